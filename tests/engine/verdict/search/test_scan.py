import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.scenarios import draw_correlated_covariates
from raid_engine import Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.verdict.inference.multiplicity import get_degrees
from raid_engine.verdict.search.scan import scan_pairs, scan_triples, stack_statistics
from raid_engine.verdict.search.transitions import evaluate_term, record_tests, select_main_effects
from raid_engine.verdict.settings import ScreenSettings, SearchLimits


def build_state(frame, **limits):
    study = prepare_study(Table.from_frame(frame), {"response": "y", "method": "screen"})
    return select_main_effects(
        study, Runtime(), replace(ScreenSettings(), search=SearchLimits(**limits))
    )


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 31))).add_prefix("x")
    frame = frame.assign(a=rng.choice(list("pqrs"), 1500), b=rng.integers(0, 2, 1500))
    frame.loc[::7, "x0"] = np.nan
    return frame.assign(y=rng.normal(size=1500))


def compute_reference_log_p(state, term, component):
    residuals = state.null_models[0].regressions[component].residuals
    residuals = residuals / np.sqrt(np.mean(residuals**2))
    variances, log_p = (np.mean(residuals**2, axis=0) + 1) / 2, [0]
    weights = state.null_models[0].alpha_weights.compute_log_weights(component, len(term))
    for degree, weight in zip(get_degrees(component, len(term)), weights, strict=True):
        factors = [state.basis.get_test_columns(index, degree) for index in term]
        products = [math.prod(columns) for columns in itertools.product(*factors)]
        parts = [(z @ u) ** 2 / (z**2 @ variances) for z in products for u in residuals]
        if sum(parts) > len(parts):  # the scan gives a statistic below its mean a p-value of 1
            log_p.append(stats.chi2.logsf(sum(parts), len(parts)) - weight)
    return min(log_p)


def check_extreme_sets(state, scans):
    for scan in scans:
        for index in {*scan.log_p[0].argmin(axis=1), 0, len(scan.sets) - 1}:
            expected = [
                compute_reference_log_p(state, scan.sets[index], c) for c in state.components
            ]
            assert scan.log_p[0, :, index] == pytest.approx(expected, abs=1e-2)


def test_every_pair_is_scanned_as_by_the_reference(frame):
    state = build_state(frame)
    statistics = {
        c: scan_pairs(state.scan_design, state.null_models[0], c) for c in state.components
    }
    scan = stack_statistics(state.scan_design.pairs, [statistics], state.components)
    assert list(map(tuple, scan.sets)) == list(itertools.combinations(range(33), 2))
    check_extreme_sets(state, [scan])


@pytest.mark.parametrize(("budget", "count"), [(10**6, math.comb(33, 3)), (500, 496 + 30 + 29)])
def test_triples_are_scanned_once_each_as_by_the_reference(frame, budget, count):
    state = build_state(frame, max_triples=budget)
    scans = list(scan_triples(state.scan_design, state.null_models, [5], [(0, 1), (1, 2), (4, 5)]))
    sets = np.concatenate([scan.sets for scan in scans])
    assert len(sets) == len(np.unique(sets, axis=0)) == count
    check_extreme_sets(state, scans)


def test_the_scan_approximates_the_exact_test_of_correlated_covariates():
    rng = np.random.default_rng(0)
    x = draw_correlated_covariates(rng, 2000, 4)
    y = x[0] * x[1] - 0.47 * (x[0] ** 2 + x[1] ** 2) + 2 * rng.normal(size=2000)
    state = build_state(pd.DataFrame(x.T).add_prefix("x").assign(y=y))
    exact = evaluate_term(state, (0, 1))[0].min_log_p
    assert exact < -15
    assert scan_pairs(state.scan_design, state.null_models[0], "mean")[0, 0] < exact / 2


def test_recording_a_test_leaves_the_earlier_state_unchanged(frame):
    state = build_state(frame)
    operation_count, (_, cost) = state.operation_count, evaluate_term(state, (0, 1))
    recorded = record_tests(state, [(0, 1), (0, 1)])
    assert (state.operation_count, state.exact_tests) == (operation_count, {})
    assert recorded.operation_count == operation_count + cost > operation_count
