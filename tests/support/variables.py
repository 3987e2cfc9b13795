"""Variables written out in a line."""

import numpy as np

from raid_engine.table import Variable


def make_numeric(name, values, kind="continuous"):
    return Variable(name, kind, np.array(values, float))


def make_categorical(name, codes, kind="nominal"):
    codes = np.array(codes, float)
    return Variable(name, kind, codes, tuple(f"c{i}" for i in range(int(np.nanmax(codes)) + 1)))
