"""An ordinal response (RAID 6.1): a normal latent score, cut at evenly spaced points on [0, 1].

The latent scores are integrated out, so a cluster's category counts are sufficient, and its mean
and sd avoid the autocorrelation of data augmentation.
"""

import math

import numpy as np

from raid_engine.compute.jit import step
from raid_engine.compute.simd import WIDTH
from raid_engine.partition import sd_proposal
from raid_engine.partition.state import SIZE, Response, State

_ROOT_HALF = math.sqrt(0.5)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@step
def update_score_table(response: Response, state: State, slot: int) -> None:
    mean, sd = state.parameters[slot, 0], state.parameters[slot, 1]
    for category in range(response.category_count):
        value = _compute_log_probability(response.category_count, category, mean, sd)
        state.score_table[slot // WIDTH, response.first_entry + category, slot % WIDTH] = value


@step
def compute_log_joint_and_proposal(
    response: Response, state: State, slot: int, rng: np.random.Generator, resample: bool
) -> tuple[float, float]:
    proposal, intercept, slope, fixed, relative = _fit_probit_approximation(response, state, slot)
    if resample:
        state.parameters[slot, 1] = sd_proposal.sample_sd(proposal, rng.random())
    sd = state.parameters[slot, 1]
    precision, prior_precision = (
        1 / (fixed + relative * sd**2),
        1 / state.hyperparameters[1, 0] ** 2,
    )
    centre = precision * (intercept + slope * sd) + prior_precision * state.hyperparameters[0, 0]
    centre /= precision + prior_precision
    logistic_scale = sd_proposal.LOGISTIC_SCALE / math.sqrt(precision + prior_precision)
    if resample:
        uniform = max(rng.random(), 1e-300)
        state.parameters[slot, 0] = centre + logistic_scale * math.log(uniform / (1 - uniform))
    mean = state.parameters[slot, 0]
    log_proposal = sd_proposal.compute_log_density(
        proposal, sd
    ) + sd_proposal.compute_logistic_log_density((mean - centre) / logistic_scale)
    return _compute_log_joint(response, state, slot, mean, sd), log_proposal - math.log(
        logistic_scale
    )


@step
def update_by_random_walk(
    response: Response, state: State, slot: int, rng: np.random.Generator
) -> None:
    """Take a random-walk Metropolis step, for posteriors far from normal, as under a small A."""
    mean, sd = state.parameters[slot, 0], state.parameters[slot, 1]
    step_size = 4 / math.sqrt(state.counts[slot, SIZE])
    new_mean, new_sd, log_jacobian = mean, sd, 0.0
    if rng.random() < 0.5:
        new_mean += step_size * sd * (2 * rng.random() - 1)
    else:
        log_jacobian = step_size * rng.random() * (2 * rng.random() - 1)
        new_sd *= math.exp(log_jacobian)
    if response.min_sd < new_sd < response.max_sd:
        log_ratio = _compute_log_joint(response, state, slot, new_mean, new_sd) + log_jacobian
        if math.log(rng.random()) < log_ratio - _compute_log_joint(response, state, slot, mean, sd):
            state.parameters[slot, 0], state.parameters[slot, 1] = new_mean, new_sd
            update_score_table(response, state, slot)


@step
def set_point_estimate(response: Response, state: State, slot: int) -> None:
    for category in range(response.category_count):
        proportion = (
            state.sums[slot, response.first_entry + category] + 0.5 / response.category_count
        ) / (state.counts[slot, SIZE] + 0.5)
        state.score_table[slot // WIDTH, response.first_entry + category, slot % WIDTH] = math.log(
            proportion
        )


@step
def _compute_log_joint(
    response: Response, state: State, slot: int, mean: float, sd: float
) -> float:
    """Return log p(category counts, mean, sd | mu0, sigma0)."""
    z_score = (mean - state.hyperparameters[0, 0]) / state.hyperparameters[1, 0]
    prior_range = response.max_sd - response.min_sd
    value = (
        -0.5 * z_score**2 - _LOG_ROOT_TWO_PI - math.log(state.hyperparameters[1, 0] * prior_range)
    )
    for category in range(response.category_count):
        count = state.sums[slot, response.first_entry + category]
        if count > 0:
            value += count * _compute_log_probability(response.category_count, category, mean, sd)
    return value


@step
def _compute_log_probability(category_count: int, category: int, mean: float, sd: float) -> float:
    """Return log(Phi((upper cut - mean) / sd) - Phi((lower cut - mean) / sd))."""
    cut_spacing = 1 / max(category_count - 2, 1)
    low = ((category - 1) * cut_spacing - mean) / sd if category > 0 else -math.inf
    high = (category * cut_spacing - mean) / sd if category < category_count - 1 else math.inf
    if low + high < 0:  # erfc is accurate in the upper tail
        low, high = -high, -low
    if low > 30:
        return -0.5 * low**2 - math.log(low) - _LOG_ROOT_TWO_PI
    return math.log(0.5 * (math.erfc(low * _ROOT_HALF) - math.erfc(high * _ROOT_HALF)))


@step
def _fit_probit_approximation(
    response: Response, state: State, slot: int
) -> tuple[sd_proposal.Proposal, float, float, float, float]:
    """Return a proposal for sd, and a normal approximation to the mean's likelihood given sd.

    The normal has mean `intercept + slope sd` and variance `fixed + relative sd^2`. Each cut point
    with rows on both sides gives an equation: cut = mean + sd probit(proportion of rows below it).
    """
    row_count, cut_spacing = (
        float(state.counts[slot, SIZE]),
        1 / max(response.category_count - 2, 1),
    )
    cumulative_count = weight = intercept = slope = max_information = 0.0
    cut_count = lowest_category = 0
    first = last = (0.0, 0.0)
    for category in range(response.category_count - 1):
        cumulative_count += state.sums[slot, response.first_entry + category]
        if cumulative_count == 0:
            lowest_category += 1
        elif cumulative_count < row_count:
            proportion = cumulative_count / row_count
            probit = 4.91 * (proportion**0.14 - (1 - proportion) ** 0.14)  # Tukey's approximation
            information = (
                row_count * math.exp(-(probit**2)) / (2 * math.pi * proportion * (1 - proportion))
            )
            weight, max_information = weight + information, max(max_information, information)
            intercept += information * category * cut_spacing
            slope -= information * probit
            last = (probit, 1 / information)
            first = last if cut_count == 0 else first
            cut_count += 1
    open_ended = lowest_category == 0 or lowest_category + cut_count == response.category_count - 1
    estimate = (
        response.max_sd if open_ended and cut_count == 0 else cut_spacing * (0.25 + 2 / row_count)
    )
    logistic_scale = 1.0
    if last[0] > first[0]:
        estimate = (cut_count - 1) * cut_spacing / (last[0] - first[0])
        logistic_scale = min(
            1.0, sd_proposal.LOGISTIC_SCALE * math.sqrt(first[1] + last[1]) / (last[0] - first[0])
        )
        logistic_scale /= 1 + 2 * max(0.0, math.log(estimate / response.max_sd))
    proposal = sd_proposal.build_around(estimate, logistic_scale, response.min_sd, response.max_sd)
    if cut_count:
        return proposal, intercept / weight, slope / weight, 0.0, 1 / max_information
    if not open_ended:
        return (
            proposal,
            (lowest_category - 0.5) * cut_spacing,
            0.0,
            cut_spacing**2 / 12,
            1 / row_count,
        )
    edge, side = (0.0, -1.0) if lowest_category == 0 else ((lowest_category - 1) * cut_spacing, 1.0)
    distance = 1.5 * state.hyperparameters[1, 0] + max(
        0.0, side * (state.hyperparameters[0, 0] - edge)
    )
    return proposal, edge + side * distance, side, distance**2 / 4, 1.0
