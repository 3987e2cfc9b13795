import numpy as np
import pandas as pd
import pytest

from raid_engine.spec import Spec
from raid_engine.study import build_study
from raid_engine.study.binning import bin_by_spec, bin_variable
from raid_engine.table import Table
from tests.support.variables import make_numeric


@pytest.mark.parametrize("seed", range(40))
def test_ties_share_a_bin_and_no_bin_is_empty(seed):
    rng = np.random.default_rng(seed)
    values = np.clip(rng.normal(size=50), *np.sort(rng.normal(size=2) * 0.5 + [-1, 1])).round(
        seed % 3
    )
    values[:3] = np.nan
    binned, bins = bin_variable(make_numeric("x", values), 2 + seed % 4)
    assert binned.codes.tolist() == [-1] * 3 + [
        sum(x > c for c in bins.cut_points) for x in values[3:]
    ]
    assert set(binned.codes[3:]) == set(range(len(binned.levels))) and len(binned.levels) > 1


def test_cuts_are_percentiles():
    values = np.random.default_rng(0).normal(size=77)
    assert bin_variable(make_numeric("x", values), 3).bins.cut_points == pytest.approx(
        np.percentile(values, [33, 67])
    )


def test_frequencies_give_the_percentiles_of_the_expanded_rows():
    rng = np.random.default_rng(0)
    values, frequency = rng.normal(size=40), rng.integers(1, 9, 40)
    bins = bin_variable(make_numeric("x", values), 3, frequency=frequency * 1.0).bins
    assert bins.cut_points == pytest.approx(np.percentile(np.repeat(values, frequency), [33, 67]))


@pytest.mark.parametrize(
    ("fields", "level_counts"),
    [
        ({"method": "screen"}, [12, 2, 2]),
        ({"method": "discover"}, [12, 2, 2]),
        ({"method": "screen", "bins": 3}, [3, 3, 3]),
        ({"method": "screen", "cut_points": {"a": [4]}}, [2, 2, 2]),
        ({"method": "raid"}, [2, 2, 2]),
        ({"method": "msu"}, [3, 3, 3]),
    ],
)
def test_few_whole_numbers_are_levels_by_default(fields, level_counts):
    index = np.arange(90)
    frame = pd.DataFrame({"a": index % 12, "b": index % 13, "c": index % 5 / 2, "y": np.sin(index)})
    spec = Spec(response="y", types=dict.fromkeys("abc", "continuous"), **fields)
    study = build_study(Table.from_frame(frame), spec)
    binned = [bin_by_spec(v, study).variable for v in study.covariates]
    assert [len(variable.levels) for variable in binned] == level_counts
