import numpy as np
import pandas as pd
import pytest

from benchmarks.memory import Shape, compare_with_estimate
from raid_engine import InputError, Table
from raid_engine.methods.cost import check_cost, estimate_cost
from raid_engine.methods.dispatch import prepare_study

MAX_HOURS, MAX_MEMORY = 100, 16 * 2**30


def build_random_study(row_count, column_count, **spec):
    values = np.random.default_rng(0).normal(size=(row_count, column_count + 1))
    table = Table.from_frame(pd.DataFrame(values).add_prefix("x"))
    return prepare_study(table, {"response": "x0", **spec})


@pytest.mark.parametrize("method", ["discover", "raid", "sensitivity", "msu"])
@pytest.mark.parametrize(("row_count", "column_count"), [(100_000, 10), (200, 1000)])
def test_large_tables_are_well_within_the_limits_of_a_server(method, row_count, column_count):
    cost = estimate_cost(build_random_study(row_count, column_count, method=method), threads=4)
    assert 0 < cost.hours < MAX_HOURS / 10
    assert 0 < cost.memory < MAX_MEMORY / 4


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"sampler": {"draws": 1000, "thin": 10**6}}, "too_much_work"),
        ({"sampler": {"chains": 64, "draws": 10**5}}, "too_much_memory"),
        ({"method": "sensitivity", "sampler": {"burn_in": 10**8}}, "too_much_work"),
        (
            {"test": {"draws": 10_000, "replicates": 100, "permutations": 1}, "max_results": 500},
            "too_much_memory",
        ),
    ],
)
def test_spec_beyond_the_limits_is_rejected(spec, code):
    with pytest.raises(InputError) as raised:
        check_cost(estimate_cost(build_random_study(2000, 12, **spec)), MAX_HOURS, MAX_MEMORY)
    assert raised.value.code == code


@pytest.mark.parametrize(
    "shape",
    [
        Shape("screen", 60, 400),
        Shape("screen", 60, 1500),
        Shape("screen", 8000, 8),
        Shape("screen", 8000, 3, 25, "positive"),
        Shape("screen", 5000, 3, 12, "positive", cluster_size=2),
        Shape("raid", 1500, 8, 500),
    ],
    ids=str,
)
def test_memory_estimate_bounds_the_measured_peak(shape):
    peak, estimate = compare_with_estimate(shape)
    assert 0 < peak <= estimate
