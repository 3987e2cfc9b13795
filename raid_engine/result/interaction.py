"""One row of a result: what each method reports about a set of covariates."""

from raid_engine.result.effects import FittedCurves
from raid_engine.result.msu import Msu
from raid_engine.result.partition import (
    Predictive,
    Rule,
)
from raid_engine.result.response import ObservedCell
from raid_engine.result.verdict import Contrast, Facet, Verdict
from raid_engine.schema import FrozenModel
from raid_engine.spec import Scale


class Interaction(FrozenModel):
    """One set of covariates."""

    response: str | None = None
    """In a run over `responses`: the one that this row is about."""
    variables: list[str]
    """Never the response."""
    summary: str | None = None
    """The finding in one sentence."""
    verdict: Verdict | None = None
    affects: list[Facet] | None = None
    scale: Scale | None = None
    """For `scale_dependent`: the scale on which it shows, which its p-values then refer to."""
    scales: list[Scale] | None = None
    """For `scale_dependent`: every searched scale on which it is significant."""
    p_value: float | None = None
    p_adjusted: float | None = None
    """For the whole search."""
    effect_size: float | None = None
    """The share of the facet's residual variation that the set explains."""
    contrast: Contrast | None = None
    curves: FittedCurves | None = None
    """For a leading or named set with a continuous covariate."""
    rows: int | None = None
    """Rows on which all its variables are observed."""
    rows_tested: int | None = None
    """Fewer than `rows` where gaps in other covariates could have mimicked an interaction."""
    too_sparse: bool | None = None
    """Whether its variables have too few rows, or overlap too much, to be tested."""
    proxies: list[str] | None = None
    """Covariates that the data cannot tell from one of its variables."""
    flagged: bool | None = None
    """The RAID paper's criterion: a probable rule whose predictive cells differ."""
    borderline: bool | None = None
    """Whether `flagged` could change within two Monte Carlo errors of its rule and p-value."""
    priors_flagged: int | None = None
    """Of a sensitivity analysis's priors, how many flagged it."""
    rule: Rule | None = None
    predictive: Predictive | None = None
    msu: Msu | None = None
    observed: list[ObservedCell] | None = None
