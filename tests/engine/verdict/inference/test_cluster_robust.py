"""Expected values are the output of clubSandwich 0.5.8: `Wald_test` (CR2, HTZ) and `conf_int`."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import sqrtm

from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import ComponentFit
from raid_engine.verdict.inference import cluster_robust, cr2, hat_blocks
from raid_engine.verdict.inference.exchangeable import estimate_correlation, index_clusters
from raid_engine.verdict.inference.hc2 import HC2
from raid_engine.verdict.inference.regression import compute_nested_scores, orthogonalize_block
from raid_engine.verdict.settings import TermTestSettings
from tests.engine.verdict.fixed_tables import simulate_fixed_table

TABLE = simulate_fixed_table().assign(one=1.0, ab=lambda t: t.a * t.b, ax=lambda t: t.a * t.x)
COVARIANCE = cluster_robust.ClusterRobust(TermTestSettings())


def get_columns(names):
    return TABLE[names.split()].to_numpy().T


def build_regression(design, y, cluster, covariance=COVARIANCE):
    fitted = np.linalg.lstsq(design.T, y)[0] @ design
    fit = ComponentFit((y - fitted)[None], np.ones(len(y)), fitted[None], 1e-9, is_continuous=True)
    return covariance.build_regression(design, fit, Observations(y, cluster=cluster))


def compute_score(regression, tested):
    block = orthogonalize_block(regression.projector, tested[:0], tested, 0.005)
    return compute_nested_scores(regression, block, {len(tested)})[len(tested)]


@pytest.fixture
def regress(monkeypatch):
    def regress_at_correlation(design, correlation=0.0):
        monkeypatch.setattr(cluster_robust, "estimate_correlation", lambda *_: correlation)
        return build_regression(design, TABLE.y.to_numpy(), TABLE.cluster.to_numpy())

    return regress_at_correlation


@pytest.mark.parametrize(
    ("tested", "expected"),
    [("ab", 0.036786875), ("ax", 0.021829538), ("ab ax", 0.0025049132)],
)
def test_p_values_agree_with_clubsandwich(regress, tested, expected):
    score = compute_score(regress(get_columns("one a b x")), get_columns(tested))
    assert np.exp(COVARIANCE.compute_log_p(score, -np.inf)) == pytest.approx(expected, rel=1e-4)


def test_fixed_effects_for_the_clusters_agree_with_clubsandwich(regress):
    design = np.vstack([pd.get_dummies(TABLE.cluster).to_numpy().T, get_columns("x")])
    score = compute_score(regress(design), get_columns("ax"))
    assert np.exp(COVARIANCE.compute_log_p(score, -np.inf)) == pytest.approx(0.0016443089, rel=1e-4)


def test_an_interval_agrees_with_clubsandwich(regress):
    regression = regress(get_columns("one a b x ab"))
    standard_error, critical_value = COVARIANCE.estimate_interval(regression, np.eye(5)[4])
    assert standard_error == pytest.approx(0.52006116, rel=1e-5)
    upper = regression.estimate_coefficients()[4] + critical_value * standard_error
    assert upper == pytest.approx(2.55906239, rel=1e-5)


def test_the_working_correlation_gives_the_estimate_of_nlme(regress):
    """From `gls` with `corCompSymm(0.4, fixed = TRUE)`."""
    assert regress(get_columns("one a b x ax"), 0.4).estimate_coefficients()[4] == pytest.approx(
        0.44249549
    )


def test_the_shortcuts_for_many_clusters_agree_with_the_exact_formulas(monkeypatch):
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(400), rng.integers(1, 6, 400))
    columns = np.vstack([np.ones(len(cluster)), rng.normal(size=(4, 400))[:, cluster]])
    regression = build_regression(columns[:3], rng.normal(size=len(cluster)), cluster)
    score = compute_score(regression, columns[3:])
    approximate = regression.estimate_sandwich(score, score.alternative_residuals)
    monkeypatch.setattr(hat_blocks, "_MAX_SERIES_EIGENVALUE", 0)
    monkeypatch.setattr(cr2, "_MAX_EXACT_DF_ORDER", 10**6)
    exact = regression.estimate_sandwich(score, score.alternative_residuals)
    assert approximate.covariance == pytest.approx(exact.covariance, abs=1e-3)
    assert approximate.df == pytest.approx(exact.df, rel=0.02)


@pytest.mark.parametrize("size_range", [(2, 14), (30, 45)], ids=["matrices", "bases"])
def test_adjusted_columns_agree_with_the_inverse_square_root(size_range):
    """Some clusters have a leverage too high for the series; the sizes span several batches."""
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(120), rng.integers(*size_range, 120))
    scales = np.where(cluster < 2, 12, 1) * np.exp(0.3 * rng.normal(size=120))[cluster]
    design = rng.normal(size=(len(cluster), 12))
    design[:, 0] *= scales**1.5
    basis, columns = np.linalg.qr(design)[0], rng.normal(size=(len(cluster), 3))
    clusters = index_clusters(Observations(columns[:, 0], cluster=cluster))
    series_count = 0
    for blocks in hat_blocks.build_hat_blocks(basis[:, :9].T, clusters):
        blocks = blocks.add_columns(hat_blocks.pad_records(basis[:, 9:].T))
        adjusted = blocks.adjust_columns(hat_blocks.pad_records(columns.T)[blocks.rows])
        series_count += len(adjusted) - len(blocks._inverse_root.indices)
        for rows, actual in zip(blocks.rows, adjusted, strict=True):
            q, d = basis[rows[rows >= 0]], columns[rows[rows >= 0]]
            expected = np.linalg.solve(sqrtm(np.eye(len(q)) - q @ q.T), d)
            assert np.linalg.norm(actual[: len(q)] - expected) < 2e-3 * np.linalg.norm(d)
    assert 40 < series_count < 120


def test_the_intraclass_correlation_is_the_anova_estimate():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(30, 1)) + rng.normal(size=(30, 5))
    between, within = 5 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    regression = build_regression(
        np.ones((1, 150)), y.ravel(), np.arange(150) // 5, HC2(TermTestSettings())
    )
    correlation = estimate_correlation(regression, index_clusters(regression.data))
    assert correlation == pytest.approx((between - within) / (between + 4 * within))


def test_a_column_that_one_cluster_determines_is_not_tested(regress):
    score = compute_score(
        regress(get_columns("one x")), 1.0 * (TABLE.cluster == 3).to_numpy()[None]
    )
    assert COVARIANCE.compute_log_p(score, -np.inf) is None
