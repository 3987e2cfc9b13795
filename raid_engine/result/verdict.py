"""What the verdict stage finds."""

from typing import Literal

from raid_engine.result.response import ObservedCell
from raid_engine.schema import FrozenModel
from raid_engine.spec import Scale

Verdict = Literal["interaction", "scale_dependent", "suggestive", "main_effects", "none"]
Facet = Literal["mean", "spread", "shape"]
Measure = Literal["mean_difference", "mean_ratio", "sd_ratio", "odds_ratio", "hazard_ratio"]


class Comparison(FrozenModel):
    """Two groups of one variable's values, in the user's names and units."""

    variable: str
    baseline: str
    other: str


class AdditiveContrast(FrozenModel):
    """Two exposures of two groups each and a binary response, in risks. Intervals are 95%."""

    estimate: float
    """The interaction contrast: p11 - p10 - p01 + p00, with 0 for a `baseline` group."""
    interval: list[float]
    reri: float | None = None
    """The relative excess risk due to interaction, RR11 - RR10 - RR01 + 1. Like the next fields,
    it is null if a cell has no event."""
    reri_interval: list[float] | None = None
    """By the delta method."""
    ratio_of_risk_ratios: float | None = None
    """RR11 / (RR10 RR01)."""
    ratio_interval: list[float] | None = None


class Contrast(FrozenModel):
    """How far one variable's effect changes with the others, adjusted for the rest of the model.

    The groups are those that show the interaction best, so the interval is a description, not a
    second test.
    """

    measure: Measure
    """How an effect is measured."""
    comparisons: list[Comparison]
    """The effect is that of the first; for a triple, its change with the second."""
    effects: list[float]
    """The effect in the `baseline` group, then in the `other` group, of the last comparison."""
    estimate: float
    """The second effect less the first, or over it for a ratio."""
    interval: list[float]
    """95%."""
    outcome: str | None = None
    """What the odds are of."""
    additive: AdditiveContrast | None = None
    cells: list[ObservedCell] | None = None
    """If its groups are finer than `bins`: the rows tested, in each; levels as in `comparisons`."""


class MainEffect(FrozenModel):
    """A covariate that matters by itself, given the others."""

    variable: str
    affects: list[Facet]
    p_value: float
    p_adjusted: float
    effect_size: float


class Coverage(FrozenModel):
    """What was searched. P-values are adjusted for all sets, searched or not."""

    covariates: int
    pairs: int
    """Every pair is searched."""
    pairs_too_sparse: int
    """Of those, the pairs known to have too few rows in common, or to overlap too much."""
    triples: int
    triples_searched: int
    facets: list[Facet]
    scales: list[Scale]
    """Searched, then confirmed on. An `interaction` holds on all of them."""
    detectable_effect_size: float | None = None
    """The `effect_size` at which a pair's simplest pattern in the mean is found 4 times in 5."""


MAX_MAPPED_COVARIATES = 30
"""The maximum number of covariates in a map of pairs."""


class PairMap(FrozenModel):
    """The evidence for every pair of the leading covariates."""

    variables: list[str]
    strength: list[list[float]]
    """-log10 of the unadjusted p-value; symmetric, with 0 on the diagonal."""
