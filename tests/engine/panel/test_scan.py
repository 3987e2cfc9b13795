"""The batched scan against least squares, and against the exact search."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.panel_scenarios import KINDS, simulate_panel
from raid_engine import Table
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.methods.screen import screen_study
from raid_engine.panel.scan import scan_panel
from raid_engine.panel.scores import compute_log_p
from raid_engine.panel.search import ALPHA_MARGIN
from raid_engine.verdict.settings import DEFAULT_SETTINGS


def run_scan(frame, spec, threads=1):
    study, runtime = prepare_study(Table.from_frame(frame), spec), Runtime(threads=threads)
    with runtime.stage("scan"):
        return study, scan_panel(study, runtime)


def list_log_p(nominations):
    return np.array([nomination.log_p for nomination in nominations])


@pytest.mark.parametrize(("df", "residual_df"), [(1, 20), (1, 290), (4, 60), (16, 290)])
def test_the_tail_approximation_follows_the_f_distribution(df, residual_df):
    p_values = np.array([1e-2, 1e-5, 1e-8])
    r_squared = stats.beta.isf(p_values, df / 2, (residual_df - df) / 2)
    log_p = compute_log_p(r_squared, np.array(df), np.array(residual_df))
    np.testing.assert_allclose(log_p, np.log(p_values), rtol=0.02)


def test_a_two_by_two_table_gets_the_f_test_on_each_responses_own_rows():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 200))
    y = (rng.normal(size=(24, 200)) + a + b + 1.5 * a * b).round().clip(-3, 6)
    y[rng.random(y.shape) < 0.1] = np.nan
    frame = pd.DataFrame(y.T).add_prefix("y").assign(a=a, b=b)
    spec = {"method": "screen", "responses": ["y*"], "scale": "raw", "types": {"y*": "continuous"}}
    expected = []
    for values in y:
        design, observed = (
            np.c_[a * 0 + 1, a, b, a * b][~np.isnan(values)],
            values[~np.isnan(values)],
        )
        null, full = (np.linalg.lstsq(design[:, :k], observed)[1][0] for k in (3, 4))
        expected.append(
            stats.f.logsf((null / full - 1) * (len(observed) - 4), 1, len(observed) - 4)
        )
    # The scan bounds the only set's weight by 1 + the heredity weight, and projects on all rows.
    policy = DEFAULT_SETTINGS.error_rate
    expected = np.array(expected) - math.log1p(
        policy.interpolate_weight(policy.heredity_weights, 200)
    )
    assert list_log_p(run_scan(frame, spec)[1]) == pytest.approx(expected, rel=0.03, abs=0.4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_scan_is_within_its_margin_of_the_exact_search(kind):
    panel = simulate_panel(np.random.default_rng(1), kind, 40, 200, 5, (0.5, 0.8))
    study, nominations = run_scan(panel.frame, panel.spec)
    for name, nomination in zip(panel.planted, nominations, strict=False):
        screen = screen_study(study.build_response_study(name), Runtime(threads=1))
        exact = min(row.adjusted_log_p for row in screen.classified_terms)
        assert -math.inf < nomination.log_p <= max(exact, -15) + math.log(ALPHA_MARGIN)
    assert np.median(list_log_p(nominations[5:])) > math.log(0.02) or len(panel.transformed) == 40
    assert np.median(list_log_p(nominations[:5])) < math.log(1e-3)


def test_frequencies_scan_as_the_expanded_table():
    panel = simulate_panel(np.random.default_rng(2), "normal", 21, 150, 3)
    counts = np.random.default_rng(2).integers(1, 4, 150)
    spec = panel.spec | {"cluster": False}
    weighted = run_scan(panel.frame.assign(weight=counts), spec | {"frequency": "weight"})[1]
    expanded = run_scan(panel.frame.loc[panel.frame.index.repeat(counts)], spec)[1]
    np.testing.assert_allclose(list_log_p(weighted), list_log_p(expanded), rtol=0.02, atol=0.05)


def test_units_and_a_gross_outlier_do_not_hide_a_pair():
    panel = simulate_panel(np.random.default_rng(3), "normal", 21, 300, 2, (0.7, 0.7))
    frame = panel.frame.assign(y0000=1e12 + 1e3 * panel.frame["y0000"])
    frame.loc[7, "y0001"] = 3e7
    for nomination, pair in zip(
        run_scan(frame, panel.spec)[1], panel.planted.values(), strict=False
    ):
        assert (nomination.variables, nomination.log_p < -15) == (pair, True)


def test_responses_that_the_scan_does_not_cover_are_always_nominated():
    panel = simulate_panel(np.random.default_rng(4), response_count=21, row_count=100)
    frame = panel.frame.assign(y0000=list("abcd") * 25, y0001=panel.frame["y0001"][:30])
    study, nominations = run_scan(frame, panel.spec)
    assert np.isinf(list_log_p(nominations)).tolist() == [True] * 2 + [False] * 19
    with_sets = replace(study, spec=study.spec.model_copy(update={"sets": [["age", "sex"]]}))
    assert np.isinf(list_log_p(scan_panel(with_sets, Runtime()))).all()


def test_the_scan_does_not_depend_on_the_thread_count():
    panel = simulate_panel(np.random.default_rng(5), "mixed types", 40, 100)
    assert run_scan(panel.frame, panel.spec, 1)[1] == run_scan(panel.frame, panel.spec, 3)[1]
