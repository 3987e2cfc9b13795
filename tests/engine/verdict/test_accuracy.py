"""A small seeded part of the accuracy benchmark. Each bound fails by chance 1 time in 1,000."""

import pytest
from scipy.stats import binom

from benchmarks.accuracy import GROUPS, find_by_linear_model, find_by_screen, measure_rates

POWER_TARGETS = {
    "Table 4: mean": 0.99,
    "Table 4: spread": 0.99,
    "Table 4: shape": 0.96,
    "Table 4, wide: shape": 0.90,
    "5.2: spread": 0.98,
    "5.2: shape, sigma 0.1": 0.99,
    "5.2: mean, in 25% of rows": 0.93,
}


NULL_SCENARIOS = GROUPS["additive"] | GROUPS["dependent"] | GROUPS["censored"] | GROUPS["scale"]


def count_false_alarms(name, dataset_count, seed=0):
    return round(
        dataset_count * measure_rates(find_by_screen, name, dataset_count, seed).false_alarms
    )


@pytest.mark.parametrize(("name", "power"), POWER_TARGETS.items())
def test_power_on_the_papers_scenarios(name, power):
    """At a target of 0.9 this needs 16 of 24."""
    assert round(24 * measure_rates(find_by_screen, name, 24).power) >= binom.ppf(0.001, 24, power)


@pytest.mark.parametrize(
    "name", [name for name, scenario in NULL_SCENARIOS.items() if scenario.cost == 1]
)
def test_false_alarms_in_each_null_scenario(name):
    """One alarm in 3 data sets leads to 30 more, so a rate of 2/3 fails 96 times in 100."""
    assert count_false_alarms(name, 3) == 0 or count_false_alarms(name, 30, 1) <= binom.ppf(
        0.999, 30, 0.05
    )


def test_skewed_errors_do_not_inflate_the_test_of_shape():
    assert count_false_alarms("skewed errors and spread, 200 x 3", 200) <= binom.ppf(
        0.999, 200, 0.05
    )


def test_missing_cells_raise_no_alarm_where_mean_imputation_does():
    name = "20,000 rows, missing"
    assert measure_rates(find_by_linear_model, name, 2).false_alarms == 1
    assert count_false_alarms(name, 2) == 0
