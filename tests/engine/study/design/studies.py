"""Building studies from frames, for the tests of the design."""

import numpy as np
import pytest

from raid_engine import InputError, Table
from raid_engine.methods.dispatch import prepare_study


def prepare_frame(frame, **spec):
    """Return the study of `frame`, after checking that its filled spec gives the same study."""
    table = Table.from_frame(frame)
    study = prepare_study(table, {"response": "y", "method": "screen"} | spec)
    rebuilt = prepare_study(Table.from_bytes(table.to_bytes()), study.spec.model_dump(mode="json"))
    for attribute in "spec", "design", "notes", "data_hash":
        assert getattr(rebuilt, attribute) == getattr(study, attribute)
    np.testing.assert_equal(vars(rebuilt.observations), vars(study.observations))
    return study


def get_error(frame, **spec):
    with pytest.raises(InputError) as error:
        prepare_frame(frame, **spec)
    return error.value


def get_note(study, code):
    (message,) = [note.message for note in study.notes if note.code == code]
    return message


def is_same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
