"""A fitted component regressed on a design, and the efficient scores of further columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import ComponentFit
from raid_engine.verdict.linalg import (
    Projector,
    combine_columns,
    compute_cross_product,
    compute_inverse_cholesky,
    invert_gram,
    project_onto,
    solve_normal_equations,
    sum_squares,
)


@dataclass(frozen=True, eq=False)
class Regression:
    """The working regression of one component, in which every test is a least-squares problem."""

    fit: ComponentFit
    projector: Projector
    data: Observations

    @cached_property
    def residuals(self) -> Floats:
        """The whitened working residuals, orthogonal to the design; shape (k, n)."""
        return self.projector.compute_residuals(self.fit.working_residuals)

    @cached_property
    def inverse_coupled_information(self) -> Floats:
        """That of a coupled likelihood, for the design without its intercept."""
        assert self.fit.coupled_likelihood is not None
        information = self.fit.coupled_likelihood.compute_information(self.projector.design[1:])
        return invert_gram(information)

    def estimate_coefficients(self) -> Floats:
        """Return the design's coefficients for the first predictor, shape (p,)."""
        return self.projector.solve_scores(self.fit.linear_predictor[0] * self.projector.weights)

    def estimate_dispersion(self, residuals: Floats, residual_df: float) -> float:
        """Return the variance of one of the whitened `residuals`, shape (k, n)."""
        if self.fit.has_unit_dispersion:
            return 1.0
        dispersion = np.square(residuals).sum() / (len(residuals) * max(residual_df, 1))
        return max(float(dispersion), self.fit.min_dispersion)


@dataclass(frozen=True, eq=False)
class EfficientScore:
    """The score of q columns, with the nuisance columns projected out. All arrays are whitened."""

    regression: Regression
    directions: Floats
    """D, orthonormal, so that the model-based information is the identity; shape (q, n)."""
    residuals: Floats
    """r, under the null hypothesis; shape (k, n)."""
    leverage: Floats
    """Of the null model, shape (n,)."""
    nuisance: Floats | None = None
    """What the null model has beyond the regression's design, shape (g, n). None if D is part of
    that design."""
    contributions: Floats | None = None
    """Each row's part of the score where that is not D r, with k = 1; shape (q, n)."""

    @cached_property
    def score(self) -> Floats:
        """U = D r', shape (q, k)."""
        if self.contributions is not None:
            return self.contributions.sum(axis=1, keepdims=True)
        return compute_cross_product(self.residuals, self.directions).T

    def compute_statistic(self, covariance: Floats) -> float:
        """Return U' V^-1 U for `covariance` V, shape (q k, q k)."""
        return float(solve_normal_equations(covariance, self.score.ravel()) @ self.score.ravel())

    @cached_property
    def alternative_residuals(self) -> Floats:
        """r - U' D, shape (k, n)."""
        return self.residuals - combine_columns(self.score.T, self.directions)

    @cached_property
    def one_minus_leverage(self) -> Floats:
        """Of one of each row's observations, shape (n,)."""
        return np.maximum(1 - self.regression.data.divide_by_frequency(self.leverage), 1e-3)

    @cached_property
    def residual_df(self) -> float:
        """The sample size less the null model's column count."""
        data = self.regression.data
        if data.is_contingency_table:
            return data.sample_size - float(self.leverage.sum())
        return float(data.apply_frequency(self.one_minus_leverage).sum())


class OrthogonalizedBlock(NamedTuple):
    """Columns to test, made orthonormal to a null model and to each other."""

    nuisance: Floats
    """What the lower-order columns add to the projector's design, shape (g, n)."""
    directions: Floats
    """Shape (q, n)."""
    is_new: Bools
    """Which of the tested columns gave a direction."""
    new_fractions: Floats
    """Of each tested column's squared norm, what no earlier column explains."""
    leverage: Floats


def orthogonalize_block(
    projector: Projector, lower_order_columns: Floats, tested: Floats, min_new_fraction: float
) -> OrthogonalizedBlock:
    count = len(lower_order_columns)
    directions, new_fractions = projector.residualize_columns(
        np.vstack([lower_order_columns, tested])
    )
    nuisance, is_new = directions[:count], new_fractions[count:] > min_new_fraction
    leverage = projector.leverage + sum_squares(nuisance)
    return OrthogonalizedBlock(
        nuisance, directions[count:][is_new], is_new, new_fractions[count:], leverage
    )


def compute_nested_scores(
    regression: Regression, block: OrthogonalizedBlock, direction_counts: set[int]
) -> dict[int, EfficientScore]:
    """Return the efficient score of the block's first q directions, for each q."""
    residuals = regression.residuals - project_onto(regression.residuals, block.nuisance)
    scores = {
        q: EfficientScore(
            regression, block.directions[:q], residuals, block.leverage, block.nuisance
        )
        for q in direction_counts
    }
    if regression.fit.coupled_likelihood is None or not len(block.directions):
        return scores
    directions, contributions = _reorthogonalize_block(regression, block)
    return {
        q: replace(s, directions=directions[:q], contributions=contributions[:q])
        for q, s in scores.items()
    }


def compute_contrast_score(
    regression: Regression, combination: Floats
) -> tuple[EfficientScore, float]:
    """Return the influence of c' b as a score of unit information, and its model-based error."""
    projector, likelihood = regression.projector, regression.fit.coupled_likelihood
    if likelihood is None:
        coefficients = projector.inverse_information @ combination
    else:  # which has no intercept
        coefficients = np.append(0, regression.inverse_coupled_information @ combination[1:])
    standard_error = float(np.sqrt(coefficients @ combination))
    influence = combine_columns(coefficients / standard_error, projector.design)[None]
    contributions = likelihood.compute_contributions(influence) if likelihood else None
    directions = influence * projector.root_weights
    leverage = projector.leverage - sum_squares(directions)
    return EfficientScore(
        regression, directions, regression.residuals, leverage, None, contributions
    ), standard_error


def _reorthogonalize_block(
    regression: Regression, block: OrthogonalizedBlock
) -> tuple[Floats, Floats]:
    """Repeat Gram-Schmidt in a coupled likelihood's information; return D and its contributions."""
    projector, likelihood = regression.projector, regression.fit.coupled_likelihood
    assert likelihood is not None
    columns = np.vstack([block.nuisance, block.directions]) / projector.root_weights
    weighted, slopes = likelihood.apply_information(columns), projector.design[1:]
    squared_norms = np.einsum("ij,ij->i", weighted, columns)
    coefficients = compute_cross_product(weighted, slopes) @ regression.inverse_coupled_information
    columns -= combine_columns(coefficients, slopes)
    inverse, _ = compute_inverse_cholesky(weighted @ columns.T, squared_norms)
    efficient = inverse[-len(block.directions) :] @ columns
    centred = efficient - (efficient @ projector.weights / projector.weights.sum())[:, None]
    return centred * projector.root_weights, likelihood.compute_contributions(efficient)


def compute_partial_score(regression: Regression, block: slice) -> EfficientScore:
    """Return the score of the design's own `block`, given the rest, by adding its fit back."""
    projector = regression.projector
    directions = projector.compute_partial_basis(block)
    fitted = project_onto(projector.whiten_values(regression.fit.working_response), directions)
    leverage = projector.leverage - sum_squares(directions)
    return EfficientScore(regression, directions, regression.residuals + fitted, leverage)
