"""Estimates that describe a study, and test nothing: treatment effects and fitted curves."""

from typing import Literal

from raid_engine.result.verdict import Facet, Measure
from raid_engine.schema import FrozenModel

CurveQuantity = Literal[
    "mean",
    "rate",
    "probability",
    "relative_odds",
    "relative_hazard",
    "relative_time",
    "relative_sd",
]


class TreatmentEffect(FrozenModel):
    """One arm against the control, in all rows or in a subgroup; adjusted for `adjust_for` alone.

    The interval is no test of whether subgroups differ. That test is the row of `interactions`
    that pairs the treatment with `variable`.
    """

    variable: str | None
    """Null for the overall effect."""
    level: str | None
    """A category of `variable`, or a range of its values."""
    arm: str
    rows: int
    """The subgroup's observations in this arm and in the control."""
    measure: Measure
    estimate: float | None
    """Null if the subgroup has too few rows or events in the arm or in the control."""
    interval: list[float] | None
    """95%."""
    outcome: str | None = None
    """What the odds are of."""
    arm_rows: int
    control_rows: int
    arm_events: int | None = None
    control_events: int | None = None
    continuity_corrected: bool = False
    """Whether 0.5 was added to each cell of the 2 x 2 table, because one was empty."""


class Slope(FrozenModel):
    """The change for one unit of the curves' `variable`, in their `measure`."""

    estimate: float
    interval: list[float]
    """95%."""


class SlopeContrast(Slope):
    """The slope of the curve at the level `other`, less or over that at `baseline`."""

    baseline: str
    other: str


class CurvePoints(FrozenModel):
    """A curve's rows in bins of the covariate: the fitted value plus their mean residual."""

    x: list[float]
    y: list[float]
    rows: list[int]


class Curve(FrozenModel):
    """Fitted values in one group of rows, with a pointwise 95% band from `low` to `high`."""

    levels: list[str]
    """For each variable of `by`: a category, or the quantile at which the curve is evaluated."""
    rows: int
    grid: list[float]
    """Ascending values of the covariate, within the group's own range."""
    fitted: list[float]
    low: list[float]
    high: list[float]
    slope: Slope | None = None
    """If a straight line fits, on the scale of the `measure`."""
    step: float | None = None
    """The value of the covariate at which the curve jumps, if it does."""
    points: CurvePoints


class FittedCurves(FrozenModel):
    """The response along a continuous covariate, with the model's other terms at their means."""

    variable: str
    by: list[str]
    """The set's other variables."""
    at_quantiles: list[str] = []
    """Those of `by` whose levels are quantiles."""
    facet: Facet
    quantity: CurveQuantity
    """What is fitted. A relative one is 1 at the mean of the linear predictor."""
    measure: Measure
    outcome: str | None = None
    """What the probability or the odds are of."""
    log_shift: float | None = None
    """For a skewed covariate x: its grid is even in log(x + `log_shift`), the scale to draw."""
    series: list[Curve]
    slope_contrast: SlopeContrast | None = None
    """For a pair whose curves are all lines: between the two whose slopes differ most."""
