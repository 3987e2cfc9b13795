"""Everything that is indexed by row, apart from the covariates."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Observations:
    """Each array has shape (n,). None stands for the default of every row."""

    y: Floats
    """The response's value, class code or follow-up time."""
    event: Bools | None = None
    """False where the time `y` is right-censored."""
    entry: Floats | None = None
    """The time after which the row is at risk; less than `y`."""
    offset: Floats | None = None
    """A known term of the linear predictor, such as the log of an exposure."""
    frequency_weight: Floats | None = None
    """How many identical observations the row stands for. It changes the sample size."""
    sampling_weight: Floats | None = None
    """Inverse inclusion probabilities with mean 1. They leave the sample size as it is."""
    cluster: Ints | None = None
    """Nonnegative codes, not always consecutive. Rows with one code are dependent."""
    is_contingency_table: bool = False
    """Whether `y` counts independent events in the cells of a cross-classification."""

    @cached_property
    def sample_size(self) -> int:
        """The number of observations: in a contingency table, at least the number of events."""
        if self.is_contingency_table:
            return max(len(self.y), int(self.y.sum()))
        return len(self.y) if self.frequency_weight is None else int(self.frequency_weight.sum())

    @cached_property
    def weight(self) -> Floats | None:
        """The row's multiplier in the log likelihood: the product of both weights."""
        if self.sampling_weight is None:
            return self.frequency_weight
        return self.apply_frequency(self.sampling_weight)

    @cached_property
    def cluster_count(self) -> int | None:
        return None if self.cluster is None else len(np.unique(self.cluster))

    @cached_property
    def event_count(self) -> int:
        """The number of observations that are not censored."""
        return (
            self.sample_size
            if self.event is None
            else int(self.apply_frequency(self.event * 1.0).sum())
        )

    @property
    def unit_count(self) -> int:
        """The number of independent units: clusters, or else observations."""
        return self.cluster_count or self.sample_size

    @property
    def has_variation(self) -> bool:
        """Whether a model can be fitted: the response varies, and has an event if censored."""
        return (
            len(self.y) > 0
            and bool(np.ptp(self.y))
            and (self.event is None or bool(self.event.any()))
        )

    def select_rows(self, rows: Ints | Bools | slice) -> Self:
        arrays: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {k: v[rows] for k, v in arrays.items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def replace_response(self, y: Floats) -> Self:
        return replace(self, y=y)

    def apply_weight(self, values: Floats) -> Floats:
        """Multiply `values`, shape (..., n), by `weight`."""
        return values if self.weight is None else values * self.weight

    def apply_frequency(self, values: Floats) -> Floats:
        """Multiply `values`, shape (..., n), by `frequency_weight`."""
        return values if self.frequency_weight is None else values * self.frequency_weight

    def divide_by_frequency(self, values: Floats) -> Floats:
        """Convert rows' totals, shape (..., n), to the share of each of their observations."""
        return values if self.frequency_weight is None else values / self.frequency_weight

    def compute_mean(self, values: Floats) -> Floats:
        """Return the weighted mean along the last axis."""
        return np.average(values, axis=-1, weights=self.weight)

    def compute_median(self, values: Floats) -> float:
        if self.weight is None:
            return float(np.median(values))
        return float(np.quantile(values, 0.5, weights=self.weight, method="inverted_cdf"))

    def select_order_statistics(self, values: Floats, ranks: Ints) -> Floats:
        """Return the values with these zero-based `ranks` among the `sample_size` observations."""
        if self.weight is None and not self.is_contingency_table:
            return (np.partition(values, ranks[0]) if len(ranks) == 1 else np.sort(values))[ranks]
        levels = (ranks + 0.5) / self.sample_size
        return np.quantile(values, levels, weights=self.weight, method="inverted_cdf")
