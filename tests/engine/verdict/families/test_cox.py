"""Expected values are the output of `coxph` in R's survival 3.5.3, with Efron's ties."""

import numpy as np
import pytest

from raid_engine.study.observations import Observations
from raid_engine.verdict.families.cox import fit_cox
from raid_engine.verdict.families.partial_likelihood import PartialLikelihood, build_risk_sets
from raid_engine.verdict.inference.hc2 import HC2
from raid_engine.verdict.inference.regression import (
    compute_contrast_score,
    compute_nested_scores,
    orthogonalize_block,
)
from raid_engine.verdict.settings import TermTestSettings
from tests.engine.verdict.fixed_tables import simulate_fixed_table

TABLE = simulate_fixed_table()


def build_regression(table, **weights):
    data = Observations(
        table.time.to_numpy(), table.event.to_numpy(), table.entry.to_numpy(), **weights
    )
    design = np.vstack([np.ones(len(table)), table.a, table.x])
    return HC2(TermTestSettings()).build_regression(design, fit_cox(design, data, 0), data)


def compute_statistic(regression, table):
    tested = np.vstack([table.a * table.x, table.b * table.x])
    block = orthogonalize_block(regression.projector, tested[:0], tested, 0.005)
    return np.square(compute_nested_scores(regression, block, {2})[2].score).sum()


@pytest.mark.parametrize(
    ("weights", "coefficients", "standard_error", "statistic", "score_residuals"),
    [
        (
            None,
            [-0.01955481, 0.55464039],
            0.13818273,
            2.4385517,
            [-0.0473874, -1.0390225, -0.654611],
        ),
        (
            TABLE.weight.to_numpy(),
            [0.05159018, 0.5139798],
            0.09806634,
            5.7757316,
            [-0.1899155, -2.3990636, -0.5891324],
        ),
    ],
)
def test_ties_entry_and_weights_agree_with_survival(
    weights, coefficients, standard_error, statistic, score_residuals
):
    regression = build_regression(TABLE, sampling_weight=weights)
    assert regression.estimate_coefficients()[1:] == pytest.approx(coefficients, abs=1e-4)
    assert compute_contrast_score(regression, np.eye(3)[2])[1] == pytest.approx(
        standard_error, rel=1e-4
    )
    assert compute_statistic(regression, TABLE) == pytest.approx(statistic, rel=1e-4)
    contributions = regression.fit.coupled_likelihood.compute_contributions(
        TABLE.x.to_numpy()[None]
    )
    assert contributions[0, :3] == pytest.approx(score_residuals, abs=1e-3)


def test_frequencies_equal_the_expanded_rows():
    expanded = TABLE.loc[TABLE.index.repeat(TABLE.weight.astype(int))]
    weighted = build_regression(TABLE, frequency_weight=TABLE.weight.to_numpy())
    expected = compute_statistic(build_regression(expanded), expanded)
    assert compute_statistic(weighted, TABLE) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("has_entry", [False, True])
@pytest.mark.parametrize("decimals", [0, 9], ids=["tied", "untied"])
def test_information_is_the_likelihoods_curvature_across_blocks_of_columns(has_entry, decimals):
    rng, row_count = np.random.default_rng(0), 6000
    time = 1 + rng.exponential(5, row_count).round(decimals)
    entry = time * rng.random(row_count) if has_entry else None
    risk_sets = build_risk_sets(Observations(time, rng.random(row_count) < 0.6, entry))
    eta, columns = rng.normal(size=row_count), rng.normal(size=(7, row_count))
    likelihood, direction, step = PartialLikelihood(risk_sets, eta), rng.normal(size=7), 1e-3
    low, high = (
        PartialLikelihood(risk_sets, eta + sign * step * direction @ columns) for sign in (-1, 1)
    )
    curvature = (2 * likelihood.value - low.value - high.value) / step**2
    information = likelihood.compute_information(columns)
    assert direction @ information @ direction == pytest.approx(curvature, rel=1e-4)
    assert likelihood.apply_information(columns) @ columns.T == pytest.approx(information)
