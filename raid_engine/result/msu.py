"""What Multivariate Symmetrical Uncertainty finds."""

from raid_engine.schema import FrozenModel


class Extreme(FrozenModel):
    """The least or the greatest MSU that the optimiser reached over a pattern's frequencies."""

    value: float
    gain: float | None
    frequencies: list[float]
    """Of each record, summing to 1."""


class Pattern(FrozenModel):
    """The distinct records of a set of columns (Definition 1), and the range of MSU over them."""

    columns: list[str]
    records: list[list[str]]
    counts: list[float]
    max_ratio: float
    """In `lower` and `upper`, no record is more than this many times as frequent as another."""
    lower: Extreme
    """M_L."""
    upper: Extreme
    """M_U."""
    intrinsic: float | None
    """Definition 5: M_L if the gain is least there too, and otherwise null."""


class Synergy(FrozenModel):
    """The set's weakest link: what two members tell together beyond what they tell apart."""

    bits: float
    """Per observation, less what chance alone would give."""
    statistic: float
    freedom: int
    """`p_value` is the tail of chi-square with these degrees of freedom."""


class Msu(FrozenModel):
    """On the rows where the whole set is observed. `value` and `gain` are never adjusted."""

    value: float
    """Formula 6, of the variables together with the response."""
    gain: float | None
    """Definition 4: `value` less the MSU of `subset`. Null for two columns and no response."""
    subset: list[str] | None = None
    """The subset of `msu.on_top_of` columns with the highest MSU; it holds the response, if any."""
    synergy: Synergy | None = None
    """What method `msu` ranks and tests by."""
    pattern: Pattern | None = None
    """For the spec's `sets`, under method `msu`."""


class OrderSearched(FrozenModel):
    order: int
    """Covariates in a set."""
    possible: int
    """Sets that the spec allows. P-values are adjusted for all of them, searched or not."""
    searched: int
    too_sparse: int
    """Of those searched, the sets with too many cells to test, or with no rows in common."""


class MsuSearch(FrozenModel):
    """How much was searched."""

    orders: list[OrderSearched]
    budget: int
    """An order above 2 whose sets would take more steps (of about 1 ns) is searched in part."""
    significant: int
    """Listed sets whose `p_adjusted` is at most `alpha`."""
    significance_withheld: str | None = None
    """Why the design allows no p-values. The sets are then only ranked."""
