"""How MSU reads a study's design: the response that it bins, and the weights that it counts."""

from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.schema import Note
from raid_engine.study import Study
from raid_engine.study.kaplan_meier import compute_martingale_residuals
from raid_engine.table import Variable

_MAX_TESTED_TOTAL = 1e12
"""Above this total count, the rounding error of n log n would reach the G statistic."""


class CountingDesign(NamedTuple):
    response: Variable | None
    """The study's response or its reduction; None if MSU relates the covariates alone."""
    frequency: Floats | None
    """The number of observations in each row, shape (n,)."""
    weight: Floats | None
    """What each row adds to its cell, shape (n,)."""
    count_scale: float
    """The factor that converts `weight` to the counts of the G-test."""
    reduction: str | None
    """A sentence that states how the response was replaced."""

    def build_notes(self) -> list[Note]:
        return [Note(code="msu_reduction", message=self.reduction)] if self.reduction else []


def build_counting_design(study: Study) -> CountingDesign:
    data, response, reduction = study.observations, study.response, None
    frequency, weight = data.frequency_weight, data.weight
    if data.event is not None:
        name, values = f"{study.y.name} (residual)", compute_martingale_residuals(data)
        response = Variable(name, "continuous", values)
        reduction = f"MSU bins the martingale residual of the censored {study.y.name!r}: the event"
        reduction += " indicator less the Nelson-Aalen cumulative hazard over the time at risk."
    elif data.offset is not None:
        # float32 restores the ties between equal rates that exp(log(exposure)) breaks.
        rates = (data.y / np.exp(data.offset)).astype(np.float32).astype(np.float64)
        response = Variable(f"{study.y.name} (rate)", "continuous", rates)
        reduction = f"MSU bins the rate of {study.y.name!r}: the count divided by its exposure."
    elif data.is_contingency_table:
        response, frequency, weight = None, data.apply_frequency(data.y), data.apply_weight(data.y)
        reduction = f"MSU takes {study.y.name!r} as the frequency of each row, and measures the"
        reduction += " association among the covariates."
    count_scale = 1.0
    if weight is not None:
        tested_total = total = float(weight.sum())
        if data.sampling_weight is not None:
            tested_total = total**2 / float(weight @ data.sampling_weight)  # Kish's effective size
        count_scale = min(tested_total, _MAX_TESTED_TOTAL) / total
    return CountingDesign(response, frequency, weight, count_scale, reduction)
