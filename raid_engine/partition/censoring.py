"""A right-censored response: a normal log time in each cluster, by data augmentation.

A censored row contributes the survival probability Phi((mean - bound) / sd). The Gibbs scan and one
random-walk step of each cluster use that likelihood. The latent log times are then redrawn into
`Response.y`, and the remaining moves condition on them (a partially collapsed Gibbs sampler).
"""

import math

import numpy as np
from scipy.special import erfcx

from raid_engine.compute.array_types import Floats
from raid_engine.compute.jit import as_int, inlined, step
from raid_engine.compute.simd import Lanes, exp, load, log, maximum
from raid_engine.partition import gaussian
from raid_engine.partition.state import SIZE, Response, State

_ROOT_HALF = math.sqrt(0.5)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# log(erfc(x) / t) + x^2 as a polynomial in t = 1 / (1 + x / 2), highest power first, fitted here by
# Chebyshev interpolation. Its error is below 2e-6.
_ERFC_COEFFICIENTS = tuple(
    np.polynomial.Chebyshev.interpolate(lambda t: np.log(erfcx(2 / t - 2) / t), 9, domain=[0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
_SHIFT, _SD, _LOG_RATIO = range(3)
PROPOSAL_COLUMNS = 3


@inlined
def is_censored(response: Response, row: int) -> bool:
    return len(response.bounds) > 0 and response.bounds[row] > -math.inf


@inlined
def score_row(response: Response, state: State, row: int, block: int) -> Lanes:
    """Return the log survival probability of a censored row in each cluster of `block`."""
    offset = block * state.score_table.shape[1] + response.first_entry
    residual = gaussian.compute_residuals(response, state, row, offset, response.bounds[row])
    return compute_log_tails(residual * exp(load(state.score_table, offset)))


@inlined
def compute_log_tails(z: Lanes) -> Lanes:
    """Return log(1 - Phi(z)) for each lane."""
    t = 1.0 / (1.0 + maximum(z, 0.0 - z) * (0.5 * _ROOT_HALF))
    series = t * 0.0
    for coefficient in _ERFC_COEFFICIENTS:
        series = series * t + coefficient
    smaller_tail = log(0.5 * t) + series - 0.5 * z * z
    larger_tail = log(1.0 - exp(smaller_tail))
    # The penalty discards the larger tail where z is positive.
    return maximum(larger_tail - maximum(z, 0.0) * 1e12, smaller_tail)


@step
def update_by_random_walk(
    response: Response, state: State, rng: np.random.Generator, proposals: Floats
) -> None:
    """Take a Metropolis step in each cluster's intercept or sd, with latent times integrated out.

    Given those times, a mostly censored cluster would barely move. `proposals` is scratch of shape
    (slots, `PROPOSAL_COLUMNS`).
    """
    slot_count, sd_index = state.slot_counts[0].slot_count, response.y.shape[1] - 1
    for slot in range(slot_count):
        if not state.counts[slot, SIZE]:
            continue
        sd, shift, log_ratio = state.parameters[slot, sd_index], 0.0, 0.0
        distance = float(state.counts[slot, SIZE]) ** (-0.5 * rng.random()) * rng.standard_normal()
        if rng.random() < 0.5:
            shift, offset = (
                3 * distance * sd,
                state.parameters[slot, 0] - state.hyperparameters[0, 0],
            )
            log_ratio = -shift * (offset + 0.5 * shift) / state.hyperparameters[1, 0] ** 2
        else:
            sd *= math.exp(distance)
            log_ratio = distance if response.min_sd < sd < response.max_sd else -math.inf
        proposals[slot, _SHIFT], proposals[slot, _SD] = shift, sd
        proposals[slot, _LOG_RATIO] = log_ratio
    for row in range(len(state.labels)):
        slot = as_int(state.labels[row])
        mean, sd = _compute_mean(response, state, row, slot), state.parameters[slot, sd_index]
        proposals[slot, _LOG_RATIO] += _compute_log_likelihood(
            response, row, mean + proposals[slot, _SHIFT], proposals[slot, _SD]
        ) - _compute_log_likelihood(response, row, mean, sd)
    for slot in range(slot_count):
        if state.counts[slot, SIZE] and math.log(rng.random()) < proposals[slot, _LOG_RATIO]:
            state.parameters[slot, 0] += proposals[slot, _SHIFT]
            state.parameters[slot, sd_index] = proposals[slot, _SD]
            gaussian.update_score_table(response, state, slot)


@step
def impute_latent_times(response: Response, state: State, rng: np.random.Generator) -> None:
    """Draw each censored row's log time given its cluster, and rebuild the response's sums."""
    last = response.y.shape[1] - 1
    for slot in range(state.slot_counts[0].slot_count):
        for entry in range(response.first_entry, state.sums.shape[1]):
            state.sums[slot, entry] = 0.0
    for row in range(len(state.labels)):
        slot = as_int(state.labels[row])
        if is_censored(response, row):
            mean, sd = _compute_mean(response, state, row, slot), state.parameters[slot, last]
            z = _sample_truncated_normal((response.bounds[row] - mean) / sd, rng)
            response.y[row, last] = mean + sd * z
        gaussian.update_sufficient_statistics(response, state, row, slot, 1.0)


@step
def compute_latent_log_density(response: Response, state: State) -> float:
    """Return the log density of the latent times given the clusters, up to a constant."""
    value, last = 0.0, response.y.shape[1] - 1
    for row in range(len(state.labels)):
        if is_censored(response, row):
            slot = as_int(state.labels[row])
            mean, sd = _compute_mean(response, state, row, slot), state.parameters[slot, last]
            value -= 0.5 * ((response.y[row, last] - mean) / sd) ** 2 + math.log(sd)
            value -= _compute_log_likelihood(response, row, mean, sd)
    return value


@inlined
def _compute_mean(response: Response, state: State, row: int, slot: int) -> float:
    mean = 0.0
    for predictor in range(response.y.shape[1] - 1):
        mean += response.y[row, predictor] * state.parameters[slot, predictor]
    return mean


@inlined
def _compute_log_likelihood(response: Response, row: int, mean: float, sd: float) -> float:
    """Return a row's observed-data log likelihood, up to a constant."""
    if not is_censored(response, row):
        return -0.5 * ((response.y[row, response.y.shape[1] - 1] - mean) / sd) ** 2 - math.log(sd)
    z = (response.bounds[row] - mean) / sd
    if z > 30:
        return -0.5 * z**2 - math.log(z) - _LOG_ROOT_TWO_PI
    return math.log(0.5 * math.erfc(z * _ROOT_HALF)) if z > -8 else 0.0


@step
def _sample_truncated_normal(lower: float, rng: np.random.Generator) -> float:
    """Draw a standard normal above `lower`; in the tail, from an exponential (Robert 1995)."""
    rate, z, is_rejected = 0.5 * (lower + math.sqrt(lower**2 + 4)), lower, True
    while is_rejected:
        if lower < 0:
            z = rng.standard_normal()
            is_rejected = z < lower
        else:
            z = lower - math.log1p(-rng.random()) / rate
            is_rejected = rng.random() > math.exp(-0.5 * (z - rate) ** 2)
    return z
