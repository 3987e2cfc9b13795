"""The response model's interface to the sampler, dispatched on the family.

Binary and nominal responses are Dirichlet-multinomial, which `encode.py` scores as one more
categorical covariate; their parameters here are only the posterior means. Counts are
gamma-Poisson, with the sums of counts and of exposures as statistics.
Both are conjugate, so their proposals are exact.
"""

import math

import numpy as np

from raid_engine.compute.jit import inlined, step
from raid_engine.compute.simd import WIDTH, Lanes, load, log, maximum, splat
from raid_engine.partition import gaussian, ordinal, sd_proposal
from raid_engine.partition.state import (
    CATEGORICAL,
    COUNT,
    GAUSSIAN,
    ORDINAL,
    SIZE,
    Response,
    State,
)

CATEGORY_CONCENTRATION = 0.5
"""The Dirichlet concentration of a cluster's category probabilities (the Jeffreys prior)."""

HYPER_SD = 10.0
"""mu0 ~ N(0, 10^2) and sigma0 ~ U(0, 10)."""


@inlined
def score_row(response: Response, state: State, row: int, block: int) -> Lanes:
    """Return the row's log likelihood in each cluster of `block`, up to a constant."""
    offset = block * state.score_table.shape[1] + response.first_entry
    if response.family == GAUSSIAN:
        return gaussian.score_row(response, state, row, offset)
    value = response.y[row, 1]
    if response.family == ORDINAL:
        return load(state.score_table, offset + int(value))
    if response.family == COUNT:
        return _score_poisson(value, load(state.score_table, offset) * response.y[row, 0])
    return splat(0.0)


@inlined
def _score_poisson(count: float, rate: Lanes) -> Lanes:
    """Return count log(rate / count) - (rate - count)."""
    excess = rate - count
    if count < 1000:
        return count * log(maximum(rate / max(count, 1.0), 1e-37)) - excess
    # The two terms would cancel beyond float32's digits. This series is close wherever the
    # likelihood is not negligible.
    ratio = excess / (rate + count)
    square = ratio * ratio
    return ratio * (count * square * (2 / 3 + square * (2 / 5 + square * (2 / 7))) - excess)


@inlined
def update_sufficient_statistics(
    response: Response, state: State, row: int, slot: int, sign: float
) -> None:
    """Add `row` to the statistics of `slot` if `sign` is 1, or remove it if -1."""
    if response.family == GAUSSIAN:
        gaussian.update_sufficient_statistics(response, state, row, slot, sign)
    elif response.family == COUNT:
        state.sums[slot, response.first_entry] += sign * response.y[row, 1]
        state.sums[slot, response.first_entry + 1] += sign * response.y[row, 0]
    else:
        state.sums[slot, response.first_entry + int(response.y[row, 1])] += sign


@step
def update_score_table(response: Response, state: State, slot: int) -> None:
    """Copy the parameters of `slot` to the score table."""
    if response.family == GAUSSIAN:
        gaussian.update_score_table(response, state, slot)
    elif response.family == ORDINAL:
        ordinal.update_score_table(response, state, slot)
    elif response.family == COUNT:
        state.score_table[slot // WIDTH, response.first_entry, slot % WIDTH] = state.parameters[
            slot, 0
        ]


@step
def compute_log_joint_and_proposal(
    response: Response, state: State, slot: int, rng: np.random.Generator, resample: bool
) -> tuple[float, float]:
    """Return log p(y, parameters) of `slot`, and the log proposal density of those parameters.

    If `resample`, first replace the parameters with a draw from the proposal.
    """
    if response.family == GAUSSIAN:
        return gaussian.compute_log_joint_and_proposal(response, state, slot, rng, resample)
    if response.family == ORDINAL:
        return ordinal.compute_log_joint_and_proposal(response, state, slot, rng, resample)
    if response.family == CATEGORICAL:
        _set_probabilities(response, state, slot)
        return 0.0, 0.0
    shape = 1 + state.sums[slot, response.first_entry]
    rate = response.prior_rate + state.sums[slot, response.first_entry + 1]
    if resample:
        state.parameters[slot, 0] = rng.standard_gamma(shape) / rate
    return math.log(response.prior_rate) + math.lgamma(shape) - shape * math.log(rate), 0.0


@step
def set_point_estimate(response: Response, state: State, slot: int) -> None:
    """Write a regularised point estimate to the score table, for a split's allocation of rows."""
    if response.family == GAUSSIAN:
        gaussian.set_point_estimate(response, state, slot)
    elif response.family == ORDINAL:
        ordinal.set_point_estimate(response, state, slot)
    elif response.family == COUNT:
        rate = (1 + state.sums[slot, response.first_entry]) / (
            response.prior_rate + state.sums[slot, response.first_entry + 1]
        )
        state.score_table[slot // WIDTH, response.first_entry, slot % WIDTH] = rate


@step
def draw_from_prior(response: Response, state: State, slot: int, rng: np.random.Generator) -> None:
    if response.family == CATEGORICAL:
        _set_probabilities(response, state, slot)
    elif response.family == COUNT:
        state.parameters[slot, 0] = -math.log1p(-rng.random()) / response.prior_rate
    else:
        predictor_count = state.hyperparameters.shape[1]
        for predictor in range(predictor_count):
            offset = state.hyperparameters[1, predictor] * rng.standard_normal()
            state.parameters[slot, predictor] = state.hyperparameters[0, predictor] + offset
        prior_range = response.max_sd - response.min_sd
        state.parameters[slot, predictor_count] = response.min_sd + prior_range * rng.random()
    update_score_table(response, state, slot)


@step
def update_parameters(
    response: Response, state: State, slot: int, rng: np.random.Generator
) -> None:
    """Update a cluster's parameters by one Metropolis-Hastings step."""
    if response.family == ORDINAL and rng.random() < 0.25:
        ordinal.update_by_random_walk(response, state, slot, rng)
        return
    for index in range(state.parameters.shape[1]):
        state.parameters[-1, index] = state.parameters[slot, index]
    log_ratio = 0.0
    for attempt in range(2):
        log_joint, log_proposal = compute_log_joint_and_proposal(
            response, state, slot, rng, attempt == 1
        )
        log_ratio = log_joint - log_proposal - log_ratio
    if log_ratio >= 0 or math.log(rng.random()) < log_ratio:
        update_score_table(response, state, slot)
    else:
        for index in range(state.parameters.shape[1]):
            state.parameters[slot, index] = state.parameters[-1, index]


@step
def update_hyperparameters(response: Response, state: State, rng: np.random.Generator) -> None:
    """Draw sigma0 with mu0 integrated out, and then mu0, for each coefficient."""
    if response.family != GAUSSIAN and response.family != ORDINAL:
        return
    cluster_count = float(state.slot_counts[0].cluster_count)
    for predictor in range(state.hyperparameters.shape[1]):
        mean = sum_of_squares = visited_count = 0.0
        for slot in range(state.slot_counts[0].slot_count):
            if state.counts[slot, SIZE]:
                visited_count += 1
                distance = state.parameters[slot, predictor] - mean
                mean += distance / visited_count
                sum_of_squares += distance**2 * (1 - 1 / visited_count)
        proposal = sd_proposal.build_from_sum_of_squares(
            sum_of_squares, cluster_count - 1, 1e-6, HYPER_SD
        )
        candidates = (
            state.hyperparameters[1, predictor],
            sd_proposal.sample_sd(proposal, rng.random()),
        )
        log_ratio = 0.0
        for sd in candidates:
            variance_of_mean = HYPER_SD**2 + sd**2 / cluster_count
            quadratic_form = (
                sum_of_squares / sd**2 + mean**2 / variance_of_mean + math.log(variance_of_mean)
            )
            log_joint = -0.5 * quadratic_form - (cluster_count - 1) * math.log(sd)
            log_ratio = log_joint - sd_proposal.compute_log_density(proposal, sd) - log_ratio
        sd = candidates[1] if math.log(rng.random()) < log_ratio else candidates[0]
        variance = 1 / (cluster_count / sd**2 + 1 / HYPER_SD**2)
        noise = math.sqrt(variance) * rng.standard_normal()
        state.hyperparameters[0, predictor] = variance * cluster_count * mean / sd**2 + noise
        state.hyperparameters[1, predictor] = sd


@step
def _set_probabilities(response: Response, state: State, slot: int) -> None:
    weight = state.counts[slot, SIZE] + CATEGORY_CONCENTRATION * response.category_count
    for category in range(response.category_count):
        count = state.sums[slot, response.first_entry + category]
        state.parameters[slot, category] = (count + CATEGORY_CONCENTRATION) / weight
