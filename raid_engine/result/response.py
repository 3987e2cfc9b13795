"""Descriptions of the response: overall, observed in a cell, or predicted there."""

from raid_engine.schema import FrozenModel
from raid_engine.spec import Kind

QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)


class NumberAtRisk(FrozenModel):
    time: float
    count: int
    """Observations that have entered by `time` and have not left before it."""


class SurvivalCurve(FrozenModel):
    """The probability of no event up to each of `times`.

    An observed curve is a right-continuous Kaplan-Meier step function, from the origin to the last
    follow-up, at a bounded number of its steps. A predicted curve is smooth between `times`.
    """

    times: list[float]
    survival: list[float]
    lower: list[float] | None = None
    upper: list[float] | None = None
    """A pointwise 95% band; null if the observations are all of one cluster."""
    median: float | None = None
    """Null if survival stays above one half throughout the follow-up."""
    at_risk: list[NumberAtRisk] | None = None
    """For an observed curve: at round times, which the cells of a set share."""


class Precision(FrozenModel):
    """The design-based sampling error (CR2). With a single cluster, only `clusters` is set."""

    clusters: int | None = None
    standard_error: float | None = None
    """Of `rate` if there is one, and otherwise of `mean`."""
    degrees_of_freedom: float | None = None
    """Satterthwaite's, for a t interval with `standard_error`."""
    effective_count: float | None = None
    """Replaces `count` in a normal or Wilson interval. It includes the t correction, is at most
    `count`, and can be less than 1."""


class Distribution(FrozenModel):
    """In the user's units.

    A categorical response has only `probabilities`, and a censored one only `curve`.
    """

    mean: float | None = None
    sd: float | None = None
    quantiles: dict[str, float] | None = None
    """By probability: 0.025, 0.25, 0.5, 0.75 and 0.975."""
    probabilities: dict[str, float] | None = None
    """By category, in the response's order."""
    curve: SurvivalCurve | None = None
    exposure: float | None = None
    """For a count with an exposure: the observed total, or the value predicted at."""
    rate: float | None = None
    """The count per unit of exposure."""


class Observed(Distribution):
    """Sampling weights apply to every statistic but the totals `count`, `events` and `exposure`."""

    count: int
    """Observations: a row counts as often as its frequency."""
    events: int | None = None
    """For a censored response: the observations that are not censored."""
    precision: Precision | None = None
    """With clusters, sampling weights or an exposure. A censored response has its band instead."""


class ObservedCell(Observed):
    levels: list[str]
    """One level or bin of each variable."""


class Response(Observed):
    name: str
    type: Kind
    levels: list[str] | None = None


class Bins(FrozenModel):
    """How a continuous column was cut. A value equal to a cut point is in the lower bin."""

    column: str
    cut_points: list[float]
    labels: list[str]
