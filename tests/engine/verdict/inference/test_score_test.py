from functools import partial

import numpy as np
import pytest
from scipy import stats

from raid_engine.study.observations import Observations
from raid_engine.verdict.families.location_scale import fit_least_squares
from raid_engine.verdict.families.multinomial import fit_multinomial
from raid_engine.verdict.inference.hc2 import HC2
from raid_engine.verdict.inference.regression import (
    compute_nested_scores,
    compute_partial_score,
    orthogonalize_block,
)
from raid_engine.verdict.inference.score_test import run_score_test
from raid_engine.verdict.settings import TermTestSettings

COVARIANCE = HC2(TermTestSettings())


def build_regression(design, y, fit_model=fit_least_squares):
    data = Observations(y)
    return COVARIANCE.build_regression(design, fit_model(design, data), data)


def run_block_test(regression, tested):
    block = orthogonalize_block(regression.projector, tested[:0], tested, 0.005)
    (score,) = compute_nested_scores(regression, block, {len(block.directions)}).values()
    return run_score_test(score, COVARIANCE)


def compute_reference_p_values(y, design, tested):
    """The nested F test, and the sandwich score test with HC2 residuals."""
    x, z = design.T, tested.T
    hat = x @ np.linalg.pinv(x)
    e, z = y - hat @ y, z - hat @ z
    df, residual_df = z.shape[1], len(y) - x.shape[1]
    explained = e @ z @ np.linalg.solve(z.T @ z, z.T @ e)
    robust = e @ z @ np.linalg.solve((z.T * e**2 / (1 - hat.diagonal())) @ z, z.T @ e)
    return (
        stats.f.sf(
            explained / df / ((e @ e - explained) / (residual_df - df)), df, residual_df - df
        ),
        stats.beta.sf(robust / residual_df, df / 2, (residual_df - df) / 2),
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_p_value_is_the_larger_of_the_f_and_the_sandwich_tests(seed):
    rng = np.random.default_rng(seed)
    design, tested = np.vstack([np.ones(80), rng.normal(size=(3, 80))]), rng.normal(size=(3, 80))
    y = design[1] + 0.3 * tested[0] + rng.normal(size=80) * np.exp(0.3 * tested[1] * (seed % 2))
    test = run_block_test(build_regression(design, y), tested)
    assert np.exp(test.log_p) == pytest.approx(
        max(compute_reference_p_values(y, design, tested)), rel=1e-3
    )


def test_putting_a_block_back_equals_leaving_it_out():
    rng = np.random.default_rng(0)
    design = np.vstack([np.ones(100), rng.normal(size=(5, 100)).cumsum(axis=0)])
    y = 0.3 * design[4] + rng.normal(size=100)
    test = run_score_test(
        compute_partial_score(build_regression(design, y), slice(4, 6)), COVARIANCE
    )
    assert np.exp(test.log_p) == pytest.approx(
        max(compute_reference_p_values(y, design[:4], design[4:])), 1e-3
    )


@pytest.mark.parametrize(("row_count", "events"), [(40, 0), (4, 4), (2, 2)])
def test_a_rare_cell_is_never_far_more_significant_than_by_fishers_exact_test(row_count, events):
    y = np.r_[np.arange(row_count) < events, np.arange(2000) < 200] * 1.0
    design, cell = np.ones((1, len(y))), 1.0 * (np.arange(len(y)) < row_count)[None]
    exact = stats.fisher_exact([[events, row_count - events], [200, 1800]]).pvalue
    assert (
        np.exp(
            run_block_test(
                build_regression(design, y, partial(fit_multinomial, ridge=0.05)), cell
            ).log_p
        )
        > exact / 2
    )


def test_columns_that_the_model_holds_cannot_be_tested():
    rng = np.random.default_rng(0)
    design = np.vstack([np.ones(50), rng.normal(size=50)])
    assert run_block_test(build_regression(design, rng.normal(size=50)), 2 * design[1:] + 1) is None


def test_overwhelming_evidence_keeps_its_order():
    rng = np.random.default_rng(0)
    design, z = np.ones((1, 20_000)), rng.choice([-1.0, 1.0], (1, 20_000))
    noise = rng.normal(size=20_000)
    weak, strong = (run_block_test(build_regression(design, b * z[0] + noise), z) for b in (1, 2))
    assert -np.inf < strong.log_p < weak.log_p < -1000
