"""The sampling error of a weighted mean under clusters and sampling weights."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.result.response import Precision
from raid_engine.study.observations import Observations

NORMAL_CRITICAL_VALUE = float(ndtri(0.975))
_MAX_LEVERAGE = 1 - 1e-9


class SamplingUnits(NamedTuple):
    """The independent units of a weighted mean: the clusters, or else the observations."""

    unit_index: Ints | None
    """Each row's cluster, shape (n,); None without clusters."""
    multiplicity: Floats
    """How many identical units each entry stands for, shape (units,)."""
    leverage: Floats
    """One unit's proportion h of the total weight, shape (units,)."""

    @classmethod
    def from_observations(cls, data: Observations, weight: Floats) -> Self:
        """`weight`, shape (n,), is each row's term in the mean's denominator."""
        if data.cluster is None:
            multiplicity = data.apply_frequency(np.ones(len(weight)))
            return cls(None, multiplicity, weight / weight.sum() / np.maximum(multiplicity, 1))
        unit_index = np.unique(data.cluster, return_inverse=True)[1]
        leverage = np.bincount(unit_index, weight) / weight.sum()
        return cls(unit_index, np.ones(len(leverage)), leverage)

    @property
    def has_replication(self) -> bool:
        return bool(self.leverage.max() < _MAX_LEVERAGE)

    def estimate_variance(self, influence: Floats) -> float:
        """Return the CR2 variance, sum(u^2 / (1 - h)), where u is a unit's total `influence`."""
        if self.unit_index is not None:
            influence = np.bincount(self.unit_index, influence)
        divisor = np.maximum(self.multiplicity, 1) * (1 - self.leverage)
        return float((np.square(influence) / divisor).sum())

    def compute_degrees_of_freedom(self) -> float:
        """Return the Satterthwaite degrees of freedom of that variance (Bell and McCaffrey)."""
        squares = np.square(self.leverage)
        inflated = squares / (1 - self.leverage)
        cross_terms = (self.multiplicity @ inflated) ** 2 - self.multiplicity @ np.square(inflated)
        return max(float(1 / (self.multiplicity @ squares + cross_terms)), 1.0)

    def compute_critical_value(self) -> float:
        return float(stdtrit(self.compute_degrees_of_freedom(), 0.975))


def has_complex_design(data: Observations) -> bool:
    """Return whether the variance formulas for independent, equally weighted rows are invalid."""
    return data.cluster is not None or data.sampling_weight is not None


def estimate_precision(data: Observations, count: int, is_categorical: bool) -> Precision:
    """Estimate the precision of the mean of `data.y`, of its rate, or of its class proportions."""
    weight = data.apply_weight(np.ones(len(data.y)))
    exposure = np.ones(len(weight)) if data.offset is None else np.exp(data.offset)
    total = weight @ exposure
    units = SamplingUnits.from_observations(data, weight * exposure)
    clusters = None if data.cluster is None else len(units.leverage)
    if not units.has_replication:
        return Precision(clusters=clusters)
    variance = independent_variance = 0.0
    for values in (data.y == code for code in np.unique(data.y)) if is_categorical else [data.y]:
        residuals = values - exposure * (weight @ values / total)
        variance += units.estimate_variance(weight * residuals / total)
        independent_variance += float(weight @ np.square(residuals) * weight.sum() / total**2)
    if not is_categorical:
        independent_variance *= count / max(count - 1, 1)
    if np.ptp(data.y) == 0:
        # A constant response shows no design effect, so each unit counts as one observation.
        effective_count = 1 / float(units.multiplicity @ np.square(units.leverage))
    else:
        effective_count = independent_variance / max(variance, independent_variance / count, 1e-300)
    correction = (NORMAL_CRITICAL_VALUE / units.compute_critical_value()) ** 2
    return Precision(
        clusters=clusters,
        standard_error=None if is_categorical else np.sqrt(variance),
        degrees_of_freedom=units.compute_degrees_of_freedom(),
        effective_count=effective_count * correction,
    )
