"""What an estimator of the scores' covariance must provide. Every variance here comes from one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from raid_engine.compute.array_types import Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import ComponentFit
from raid_engine.verdict.inference.regression import EfficientScore, Regression
from raid_engine.verdict.linalg import Projector
from raid_engine.verdict.settings import Component, TermTestSettings


class ScanWeights(NamedTuple):
    """A column z has the approximate statistic (sum z u)^2 / sum z^2 v, in single precision."""

    scores: Floats
    """u, shape (k, n)."""
    variances: Floats
    """v, shape (n,)."""
    correct_variances: Callable[[Floats, Floats, Floats], Floats] | None = None
    """For dependent rows: from sum z^2 v, shape (l, r), and the left and right columns whose
    products are z, the variances to use."""


class Interval(NamedTuple):
    """A 95% interval is the estimate plus or minus `critical_value` standard errors."""

    standard_error: float
    critical_value: float


@dataclass(frozen=True)
class CovarianceEstimator(ABC):
    settings: TermTestSettings

    def build_regression(self, design: Floats, fit: ComponentFit, data: Observations) -> Regression:
        """Return the working regression of `fit` on `design`, by default with independent rows."""
        return Regression(fit, Projector(design, data.apply_weight(fit.working_weights)), data)

    @abstractmethod
    def compute_log_p(self, score: EfficientScore, model_log_p: float) -> float | None:
        """Return the log p-value of the score test, or None if the data cannot support one.

        `model_log_p` is that of the model-based F test.
        """

    @abstractmethod
    def estimate_selection_variances(
        self,
        regression: Regression,
        component: Component,
        residuals: Floats,
        directions: Floats,
        dispersion: float,
    ) -> Floats | float:
        """Return the variance of the score of each of q orthonormal `directions`, shape (q,)."""

    @abstractmethod
    def compute_scan_weights(self, regression: Regression) -> ScanWeights: ...

    @abstractmethod
    def estimate_interval(self, regression: Regression, combination: Floats) -> Interval:
        """Return the uncertainty of c' b, for coefficients b and `combination` c, shape (p,)."""
