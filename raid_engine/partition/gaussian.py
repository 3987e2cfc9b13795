"""A normal response (RAID 5.1): y ~ N(design . beta, sd^2) in each cluster.

The design is a column of ones for the PPMx, and adds the covariates for the ANOVA DDP. A slot's
sums are the lower triangle of the Gram matrix of the design and the response.
"""

import math

import numpy as np

from raid_engine.compute.jit import inlined, step
from raid_engine.compute.simd import WIDTH, Lanes, load
from raid_engine.partition import cholesky, sd_proposal
from raid_engine.partition.state import SIZE, Response, State


@inlined
def score_row(response: Response, state: State, row: int, offset: int) -> Lanes:
    """Return -log sd - (y - design . beta)^2 / (2 sd^2) for each cluster of a block."""
    value = response.y[row, response.y.shape[1] - 1]
    residual = compute_residuals(response, state, row, offset, value)
    return load(state.score_table, offset) + residual * residual * load(
        state.score_table, offset + 1
    )


@inlined
def compute_residuals(
    response: Response, state: State, row: int, offset: int, value: float
) -> Lanes:
    """Return `value` - design . beta for each cluster of a block."""
    residual = value - load(state.score_table, offset + 2)
    for predictor in range(1, response.y.shape[1] - 1):
        residual -= response.y[row, predictor] * load(state.score_table, offset + 2 + predictor)
    return residual


@inlined
def update_sufficient_statistics(
    response: Response, state: State, row: int, slot: int, sign: float
) -> None:
    y, offset = response.y, response.first_entry
    for last in range(y.shape[1]):
        for column in range(last + 1):
            state.sums[slot, offset] += sign * y[row, last] * y[row, column]
            offset += 1


@step
def update_score_table(response: Response, state: State, slot: int) -> None:
    block, lane, predictor_count = slot // WIDTH, slot % WIDTH, response.y.shape[1] - 1
    sd = state.parameters[slot, predictor_count]
    state.score_table[block, response.first_entry, lane] = -math.log(sd)
    state.score_table[block, response.first_entry + 1, lane] = -0.5 / sd**2
    for predictor in range(predictor_count):
        state.score_table[block, response.first_entry + 2 + predictor, lane] = state.parameters[
            slot, predictor
        ]


@step
def compute_log_joint_and_proposal(
    response: Response, state: State, slot: int, rng: np.random.Generator, resample: bool
) -> tuple[float, float]:
    """Return log p(y, sd), with the coefficients integrated out, and the log proposal density.

    If `resample`, first sample sd from the proposal, and the coefficients given sd.
    """
    predictor_count, row_count = response.y.shape[1] - 1, float(state.counts[slot, SIZE])
    min_sd, max_sd = response.min_sd, response.max_sd
    df = row_count - predictor_count
    proposal = sd_proposal.build_from_sum_of_squares(
        _compute_residual_sum_of_squares(response, state, slot), df, min_sd, max_sd
    )
    if resample:
        state.parameters[slot, predictor_count] = sd_proposal.sample_sd(proposal, rng.random())
    sd = state.parameters[slot, predictor_count]
    log_determinant, quadratic_form = _factor_precision(response, state, slot, sd)
    if resample:
        for predictor in range(predictor_count):
            state.scratch_matrix[predictor_count, predictor] += rng.standard_normal()
        _solve_coefficients(state, slot, predictor_count)
    log_joint = -0.5 * (log_determinant + quadratic_form) - row_count * math.log(sd)
    return log_joint - math.log(max_sd - min_sd), sd_proposal.compute_log_density(proposal, sd)


@step
def set_point_estimate(response: Response, state: State, slot: int) -> None:
    predictor_count, row_count = response.y.shape[1] - 1, state.counts[slot, SIZE]
    max_sd = response.max_sd
    variance = (_compute_residual_sum_of_squares(response, state, slot) + min(max_sd, 1.0) ** 2) / (
        row_count + 1
    )
    _solve_coefficients(state, slot, predictor_count)
    sd = min(max(math.sqrt(variance), response.min_sd), max_sd)
    state.parameters[slot, predictor_count] = sd * math.sqrt(1 + 1 / row_count)
    update_score_table(response, state, slot)


@step
def _compute_residual_sum_of_squares(response: Response, state: State, slot: int) -> float:
    """Return the residual sum of squares, with negligible shrinkage towards the prior mean."""
    small_sd = 1e-3 * response.max_sd
    return _factor_precision(response, state, slot, small_sd)[1] * small_sd**2


@step
def _factor_precision(
    response: Response, state: State, slot: int, sd: float
) -> tuple[float, float]:
    """Factor the coefficients' posterior precision, augmented by y, in `state.scratch_matrix`.

    Return a log determinant and a quadratic form, whose sum is -2 log p(y | sd) - 2 n log sd up to
    a constant.
    """
    matrix, last, offset = state.scratch_matrix, response.y.shape[1] - 1, response.first_entry
    for row in range(last + 1):
        for column in range(row + 1):
            matrix[row, column] = state.sums[slot, offset] / sd**2
            offset += 1
    log_variances = 0.0
    for predictor in range(last):
        mean, variance = (
            state.hyperparameters[0, predictor],
            state.hyperparameters[1, predictor] ** 2,
        )
        matrix[predictor, predictor] += 1 / variance
        matrix[last, predictor] += mean / variance
        matrix[last, last] += mean**2 / variance
        log_variances += math.log(variance)
    log_determinant = cholesky.factor_in_place(matrix, last + 1)
    quadratic_form = matrix[last, last] ** 2
    return log_variances + log_determinant - math.log(quadratic_form), quadratic_form


@step
def _solve_coefficients(state: State, slot: int, predictor_count: int) -> None:
    """Set the coefficients by back substitution in the factor that `_factor_precision` left."""
    for row in range(predictor_count - 1, -1, -1):
        value = state.scratch_matrix[predictor_count, row]
        for later in range(row + 1, predictor_count):
            value -= state.scratch_matrix[later, row] * state.parameters[slot, later]
        state.parameters[slot, row] = value / state.scratch_matrix[row, row]
