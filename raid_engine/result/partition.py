"""What the RAID procedure finds."""

from typing import Literal

from raid_engine.result.response import Distribution, Observed
from raid_engine.schema import FrozenModel, Note
from raid_engine.spec import Cell, Prior

StopReason = Literal["converged", "precise", "budget", "fixed_length"]


class Rule(FrozenModel):
    """Table 7's figures. The last three are means over the clusters that nominated the set."""

    probability: float
    """The share of draws in which some cluster nominated the set."""
    mcse: float | None = None
    """The Monte Carlo standard error of `probability`, with any disagreement between chains."""
    support: float | None = None
    confidence: float | None = None
    cluster_size: float | None = None


class PredictionError(FrozenModel):
    """Monte Carlo standard errors, with any disagreement between chains."""

    distribution: float
    """The largest over the distribution function, the survival curve or `probabilities`."""
    mean: float | None = None
    sd: float | None = None
    quantiles: dict[str, float] | None = None
    probabilities: dict[str, float] | None = None


class Predicted(Distribution):
    density: list[float] | None = None
    """On the `grid`: of the response, of an ordinal one's latent score, or a count's mass."""
    mcse: PredictionError | None = None


class PredictiveCell(Predicted):
    levels: list[str]
    """One level or bin of each variable."""
    values: list[float | str]
    """Where it was predicted: the category, or the bin's median."""


class Curves(FrozenModel):
    grid: list[float] | None = None
    """Where each `density` is evaluated."""
    cut_points: list[float] | None = None
    """For an ordinal response: the latent scores that part its categories."""


class Predictive(Curves):
    p_value: float
    """The mean over replicates of the Polya tree test that all cells share one distribution."""
    p_value_mcse: float | None = None
    """The standard error of that mean; null for one replicate."""
    log_bayes_factor: float
    """The mean of that test's statistic."""
    cells: list[PredictiveCell]


class PredictedRow(Predicted):
    covariates: dict[str, Cell]


class Predictions(Curves):
    rows: list[PredictedRow]


class SubgroupRule(FrozenModel):
    antecedent: list[str]
    consequent: list[str]
    support: float
    confidence: float
    lift: float


class Subgroup(FrozenModel):
    """A cluster of the point-estimate partition."""

    size: int
    response: Observed
    traits: list[str]
    """The conditions, in the user's names and units, that set it apart from the whole table."""
    rules: list[SubgroupRule]


class Mixing(FrozenModel):
    """Rank-normalised split R-hat and bulk and tail effective sample sizes; null for a constant."""

    r_hat: float | None
    ess: float | None
    tail_ess: float | None = None
    trace: list[list[float]]
    """Each chain's values at up to 100 evenly spaced draws."""


class Diagnostics(FrozenModel):
    converged: bool
    """Whether `log_posterior` and `clusters` have R-hat under 1.01, and bulk and tail effective
    sample sizes of 100 for each chain."""
    stopped: StopReason
    """Why sampling ended. `precise`: the reported figures met their target, without `converged`."""
    max_mcse: float | None = None
    """The largest Monte Carlo error of a rule's probability or of a predictive distribution."""
    mean_clusters: float
    chains: int
    sweeps: int
    """Of each chain, burn-in included."""
    burn_in: int
    thin: int
    log_posterior: Mixing
    clusters: Mixing
    rule_disagreement: float
    """The widest gap between two chains' probabilities for any one set."""
    covariates: list[str]
    rows: int
    """What the partition was fitted to; `discover` gives it part of the table."""


class PriorRun(FrozenModel):
    """One prior of a sensitivity analysis."""

    prior: Prior
    flagged: list[list[str]]
    converged: bool
    mean_clusters: float
    notes: list[Note]
