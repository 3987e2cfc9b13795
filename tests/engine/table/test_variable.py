"""Compact variables, and their level indices."""

import numpy as np
import pandas as pd
import pytest

from raid_engine.table import Table, Variable
from raid_engine.table.variable import stack_codes

FRAME = pd.DataFrame(
    {
        "y": [0.1, 0.7, 0.3, 0.2, 0.9, 0.4],
        "snp": [0, 2, None, 1, 0, 1],
        "centred": [-1, 1, None, 0, -1, 0],
        "sparse": [5, 127, None, 20, 5, 20],
        "dosage": [0, 1, None, 0.5, 0, 0.5],
        "colour": ["blue", "red", None, "green", "blue", "green"],
    }
)


@pytest.mark.parametrize("name", ["snp", "centred", "sparse"])
def test_small_integers_take_one_byte_and_keep_their_values(name):
    variable = Table.from_frame(FRAME).variable(name)
    assert variable.data.nbytes == len(FRAME)
    assert variable.values.dtype == np.float64
    np.testing.assert_array_equal(variable.values, FRAME[name])


def test_selected_levels_stay_compact():
    variable = Table.from_frame(FRAME).variable("colour").select_levels([2, 0])
    assert variable.data.nbytes == len(FRAME)
    assert variable.codes.tolist() == [1, 0, -1, -1, 1, -1]


def test_stack_codes_ranks_numbers_and_keeps_level_indices():
    table = Table.from_frame(FRAME)
    variables = [table.variable(name) for name in FRAME.columns[1:]]
    codes = stack_codes(variables)
    assert codes.dtype == np.int8
    assert codes.tolist() == [[0, 2, -1, 1, 0, 1]] * len(variables)
    subset = stack_codes([variable.take(np.arange(3)) for variable in variables])
    assert subset.tolist() == [[0, 1, -1]] * 4 + [[0, 2, -1]]


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_stack_codes_rejects_too_many_levels(dtype):
    with pytest.raises(ValueError, match="'x' has 128 levels"):
        stack_codes([Variable("x", "continuous", np.arange(128).astype(dtype))])
