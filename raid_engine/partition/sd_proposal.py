"""Proposals for a standard deviation with a uniform prior.

Each is a logistic distribution for log sd, truncated to the prior's support. Its tails are no
lighter than the posterior's, so the independence sampler's importance weights are bounded.
"""

import math
from typing import NamedTuple

from raid_engine.compute.jit import step

LOGISTIC_SCALE = 0.6
"""The scale of the logistic distribution that best covers a standard normal."""


class Proposal(NamedTuple):
    centre: float
    scale: float
    mass_below: float
    """The untruncated probability below the prior's support; `mass_within` is that inside it."""
    mass_within: float


@step
def build_around(estimate: float, scale: float, min_sd: float, max_sd: float) -> Proposal:
    centre = min(max(estimate, min_sd), max_sd)
    mass_below = 1 / (1 + (centre / min_sd) ** (1 / scale))
    return Proposal(
        math.log(centre), scale, mass_below, 1 / (1 + (centre / max_sd) ** (1 / scale)) - mass_below
    )


@step
def build_from_sum_of_squares(
    sum_of_squares: float, df: float, min_sd: float, max_sd: float
) -> Proposal:
    """Return a proposal for the likelihood sd^-df exp(-sum_of_squares / (2 sd^2))."""
    if df < 0.5:
        return build_around(max_sd, 1.0, min_sd, max_sd)
    if df < 1.5:  # flat in log sd, from the root of the squares up
        low = min(max(math.sqrt(sum_of_squares), min_sd), max_sd)
        return build_around(math.sqrt(low * max_sd), 1 + math.log(max_sd / low) / 4, min_sd, max_sd)
    sd = min(max(math.sqrt(sum_of_squares / (df - 1)), min_sd), max_sd)
    slope = abs(sum_of_squares / sd**2 - (df - 1))  # not 0 where a bound cuts the peak off
    curvature = 2 * (df - 1)
    return build_around(
        sd, 1 / (0.8 * slope + math.sqrt(curvature) / LOGISTIC_SCALE), min_sd, max_sd
    )


@step
def sample_sd(proposal: Proposal, uniform: float) -> float:
    """Return the proposal's quantile at `uniform`."""
    probability = min(max(proposal.mass_below + uniform * proposal.mass_within, 1e-300), 1 - 1e-16)
    return math.exp(proposal.centre + proposal.scale * math.log(probability / (1 - probability)))


@step
def compute_log_density(proposal: Proposal, sd: float) -> float:
    log_sd = math.log(sd)
    z_score = (log_sd - proposal.centre) / proposal.scale
    return (
        compute_logistic_log_density(z_score)
        - math.log(proposal.scale * proposal.mass_within)
        - log_sd
    )


@step
def compute_logistic_log_density(z_score: float) -> float:
    return -abs(z_score) - 2 * math.log1p(math.exp(-abs(z_score)))
