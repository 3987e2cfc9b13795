"""Newton's method for a penalised concave log likelihood."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.verdict.families.base import ComponentFit
from raid_engine.verdict.linalg import invert_gram

MIN_WORKING_WEIGHT = 1e-8
UNPENALIZED = 1e-6
"""The ridge on an intercept, which only keeps the information invertible."""
_MAX_ITERATIONS = 200
_PARAMETERS_PER_GRADIENT = 20
"""The information of this many parameters costs about as much as an iteration without it."""
_MAX_STEP_HALVINGS = 30


class LikelihoodPoint(NamedTuple):
    """The log likelihood at one parameter vector; its derivatives are computed on demand."""

    value: float | np.floating
    compute_gradient: Callable[[], Floats]
    compute_information: Callable[[], Floats]
    build_fit: Callable[[], ComponentFit]


def maximize_likelihood(
    evaluate: Callable[[Floats], LikelihoodPoint],
    theta: Floats,
    penalty: Floats,
    tolerance: float = 1e-4,
) -> tuple[Floats, ComponentFit]:
    """Maximise l(theta) - theta' `penalty` theta / 2 from `theta`, with step halving.

    The information gets BFGS updates, and is recomputed only while the decrement falls slowly.
    `tolerance` is on the Newton decrement, which is the squared step in standard errors.
    """
    point, decrement = evaluate(theta), np.inf
    gradient = point.compute_gradient() - penalty @ theta
    covariance = invert_gram(point.compute_information() + penalty)
    refresh_interval = 1 + len(theta) // _PARAMETERS_PER_GRADIENT
    converged, iteration_count, refresh_iteration = False, 0, 1
    while iteration_count < _MAX_ITERATIONS:
        iteration_count += 1
        is_slow = gradient @ covariance @ gradient > decrement / 20
        if is_slow and iteration_count >= refresh_iteration + refresh_interval:
            covariance = invert_gram(point.compute_information() + penalty)
            refresh_iteration = iteration_count
        step = covariance @ gradient
        decrement, objective = float(step @ gradient), point.value - theta @ penalty @ theta / 2
        for _ in range(_MAX_STEP_HALVINGS):
            trial_theta = theta + step
            trial = evaluate(trial_theta)
            if trial.value - trial_theta @ penalty @ trial_theta / 2 >= objective:
                theta, point = trial_theta, trial
                break
            step = step / 2
        if converged := bool(decrement < tolerance * (1 + 1e-3 * abs(float(point.value)))):
            break
        previous_gradient, gradient = gradient, point.compute_gradient() - penalty @ theta
        covariance = _apply_bfgs_update(covariance, step, previous_gradient - gradient)
    return theta, replace(point.build_fit(), converged=converged, iteration_count=iteration_count)


def _apply_bfgs_update(covariance: Floats, step: Floats, gradient_change: Floats) -> Floats:
    """Return the inverse information, changed so that it maps `gradient_change` to `step`."""
    if (curvature := step @ gradient_change) <= 0:
        return covariance
    mapped = covariance @ gradient_change
    direction = ((1 + mapped @ gradient_change / curvature) / 2 * step - mapped) / curvature
    return covariance + np.array([step, direction]).T @ np.array([direction, step])


def build_ridge_penalty(design: Floats, strength: float) -> Floats:
    """Return a diagonal penalty on every coefficient but the intercept."""
    return np.diag(np.where(np.arange(len(design)) == 0, UNPENALIZED, strength))
