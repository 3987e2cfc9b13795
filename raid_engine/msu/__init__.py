"""Multivariate Symmetrical Uncertainty. Importing these functions does not load numba."""

from raid_engine.msu.functions import (
    discretize,
    entropy,
    gain,
    interaction,
    joint_entropy,
    pattern,
    symmetrical_uncertainty,
)

__all__ = [
    "discretize",
    "entropy",
    "gain",
    "interaction",
    "joint_entropy",
    "pattern",
    "symmetrical_uncertainty",
]
