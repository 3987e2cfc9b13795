"""What a user asks for. `docs/spec.md` is the reference."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from raid_engine.errors import InputError, describe_validation_error
from raid_engine.schema import FrozenModel

Method = Literal["discover", "screen", "raid", "sensitivity", "msu", "predict"]
Kind = Literal["continuous", "binary", "ordinal", "nominal", "count"]
Scale = Literal[
    "raw",
    "log",
    "logit",
    "cumulative_logit",
    "multinomial_logit",
    "log_hazard",
    "cumulative_probit",
]
PartitionModel = Literal["ppmx", "anova_ddp"]
Cohesion = Literal["dirichlet", "uniform"]

# The data are standardised, so values beyond these bounds say nothing more, and would overflow.
Positive = Annotated[float, Field(ge=1e-4, le=1e4)]
Location = Annotated[float, Field(ge=-100, le=100)]
Share = Annotated[float, Field(ge=0, le=1)]
Block = Annotated[list[str], Field(min_length=2, max_length=12)]
Cell = str | float | bool | None
ColumnName = Annotated[str, Field(min_length=1)]
ClusterColumns = Annotated[list[ColumnName], Field(min_length=1, max_length=12)]
EventValues = Annotated[list[str | float | bool], Field(min_length=1)]


class Prior(FrozenModel):
    """The partition model (RAID 3.1 and 5), on standardised columns."""

    model: PartitionModel = "ppmx"
    cohesion: Cohesion = "dirichlet"
    M: Positive = 1.0
    """The Dirichlet cohesion's mass: more favours more clusters."""
    A: Positive | None = None
    """The largest standard deviation of a cluster: 0.5, or 0.1 for an ordinal response."""
    m0: Location = 0.0
    k0: Positive = 0.5
    nu0: Positive = 1.0
    kappa0: Positive = 2.0
    dirichlet: Positive = 0.1
    blocks: list[Block] = []
    """Groups of continuous covariates, such as repeated measurements, with a joint similarity."""


class Grid(FrozenModel):
    """Values to try for any fields of `prior`; every combination is run."""

    model: list[PartitionModel] = []
    cohesion: list[Cohesion] = []
    M: list[Positive] = []
    A: list[Positive] = []
    m0: list[Location] = []
    k0: list[Positive] = []
    nu0: list[Positive] = []
    kappa0: list[Positive] = []
    dirichlet: list[Positive] = []
    blocks: list[list[Block]] = []


class Sampler(FrozenModel):
    """The length of each chain. Set none of `burn_in`, `draws` and `thin` to have it chosen."""

    chains: int = Field(4, ge=1, le=64)
    burn_in: int | None = Field(None, ge=0, le=10**9)
    draws: int | None = Field(None, ge=10, le=10**6)
    """Kept draws of one chain."""
    thin: int | None = Field(None, ge=1, le=10**6)
    max_sweeps: int | None = Field(None, ge=1, le=10**13)
    """Chains grow until their Monte Carlo errors are small, within this many sweeps each."""


class Rules(FrozenModel):
    """Which association rules nominate a set of covariates (RAID 3.2 and 5.1)."""

    support: Share = 0.25
    confidence: Share = 0.5
    min_cluster_size: int = Field(10, ge=1, le=10**9)
    min_probability: Share = 0.5
    per_subgroup: int = Field(6, ge=0, le=100)
    """How many rules describe each subgroup; 0 leaves `subgroups` out."""


class PredictiveTest(FrozenModel):
    """The Polya tree test of a set's predictive distributions (RAID 4)."""

    draws: int = Field(100, ge=10, le=10_000)
    permutations: int = Field(500, ge=1, le=100_000)
    replicates: int = Field(5, ge=1, le=100)
    cutoff: Share = 0.01


class MsuOptions(FrozenModel):
    """The parts of the MSU paper that are reported for the user's `sets`."""

    on_top_of: int | None = Field(None, ge=2, le=100)
    """Definition 4's j; by default one less than the number of variables."""
    max_ratio: float = Field(100.0, ge=1, le=1e12)
    """For M_L and M_U, no record is more than this many times as frequent as another."""


class Spec(FrozenModel):
    """One analysis. Only `response` or `responses` is required; `msu` works without either."""

    method: Method = "discover"
    response: str | None = None
    responses: Annotated[list[ColumnName], Field(min_length=1)] | None = None
    """In place of `response`: names or glob patterns, such as `gene_*`. `alpha` is then for all of
    them together."""
    covariates: list[str] | None = None
    """By default every other usable column."""
    exclude: list[str] = []
    adjust_for: list[str] = []
    """Columns, such as a batch or a site, that enter as main effects and are never searched."""
    cluster: ColumnName | ClusterColumns | Literal[False] | None = None
    """The column, or columns, on which dependent rows agree. Inferred unless given or false."""
    frequency: ColumnName | Literal[False] | None = None
    """The column of how many observations a row stands for. Inferred unless given or false."""
    trials: ColumnName | Literal[False] | None = None
    """The column of denominators for a count of successes. Inferred unless given or false."""
    exposure: ColumnName | None = None
    """The column of time or population at risk for a count; its logarithm is the offset."""
    sampling_weights: ColumnName | None = None
    """The column of inverse inclusion probabilities."""
    event: ColumnName | Literal[False] | None = None
    """The status column of a right-censored time. Inferred unless given or false."""
    event_value: str | float | bool | EventValues | None = None
    """The values of `event` that mean an event; by default 1, true or yes."""
    entry: ColumnName | None = None
    """The column of times after which the rows are at risk."""
    types: dict[str, Literal[Kind, "identifier"]] = {}
    levels: dict[str, list[str | float | bool]] = {}
    """A column's categories, lowest first."""
    treatment: str | None = None
    """The column of a trial's arms. It is added to `involving`."""
    control: str | float | bool | None = None
    """The reference arm; by default one named like placebo or control, or else the first."""
    involving: list[str] = []
    """Report only sets with one of these columns."""
    sets: list[Annotated[list[str], Field(min_length=2, max_length=12)]] = Field([], max_length=100)
    """Sets to report whatever the search finds and whatever `max_order` is."""
    max_order: int = Field(3, ge=2, le=8)
    max_results: int = Field(50, ge=1, le=10_000)
    """How many leading sets a result lists, beside `sets` and those that are significant."""
    alpha: float = Field(0.05, gt=0, le=0.5)
    scale: Literal["raw", "log", "logit", "cumulative_logit", "log_hazard"] | None = None
    """Test on this scale alone. For a binary response, `raw` is the risk difference and `log` the
    risk ratio."""
    bins: int | None = Field(None, ge=2, le=20)
    """Bins of a continuous column: 2 for rules and 3 for MSU unless set."""
    cut_points: dict[str, Annotated[list[float], Field(min_length=1, max_length=49)]] = {}
    """A continuous column's own bin edges, in place of percentiles."""
    seed: int = Field(0, ge=0, lt=2**63)
    prior: Prior = Prior()
    grid: Grid | None = None
    """For `sensitivity`; by default the 18 priors of RAID 6.1."""
    from_run: str | None = None
    """For `predict`: a finished run."""
    rows: list[dict[str, Cell]] | None = Field(None, min_length=1, max_length=10_000)
    """For `predict`: covariate records."""
    sampler: Sampler = Sampler()
    rules: Rules = Rules()
    test: PredictiveTest = PredictiveTest()
    msu: MsuOptions = MsuOptions()

    @model_validator(mode="after")
    def _check_method_fields(self) -> Self:
        has_response = self.response is not None or self.responses is not None
        if not has_response and self.method not in ("msu", "predict"):
            raise ValueError(f"method {self.method!r} needs a `response`")
        if self.method == "predict" and self.rows is None:
            raise ValueError("method 'predict' needs `rows`")
        if self.control is not None and self.treatment is None:
            raise ValueError("`control` needs `treatment`, the column of arms")
        if self.treatment is not None and not has_response and self.method != "predict":
            raise ValueError("`treatment` needs a `response`")
        for field, method in ("grid", "sensitivity"), ("from_run", "predict"), ("rows", "predict"):
            if getattr(self, field) is not None and self.method != method:
                raise ValueError(f"`{field}` is only for method {method!r}")
        return self

    @model_validator(mode="after")
    def _check_panel_fields(self) -> Self:
        if self.responses is None:
            return self
        if self.response is not None:
            raise ValueError("give `response` or `responses`, not both")
        if self.method not in ("discover", "screen"):
            detail = "`responses` is only for methods 'discover' and 'screen'"
            raise ValueError(f"{detail}; method {self.method!r} takes one `response`")
        for field in "event", "event_value", "entry":
            if getattr(self, field) is not None and (field, self.event) != ("event", False):
                detail = f"`responses` cannot be used with `{field}`: a censored time has a status"
                raise ValueError(f"{detail} column of its own, so analyse each as `response`")
        return self


def parse_spec(spec: Spec | Mapping[str, Any]) -> Spec:
    try:
        return Spec.model_validate(spec)
    except ValidationError as error:
        messages = (
            f"{'.'.join(['spec', *map(str, entry['loc'])])}: {describe_validation_error(entry)}"
            for entry in error.errors()
        )
        raise InputError("invalid_spec", "; ".join(messages)) from None
