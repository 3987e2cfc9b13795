"""The study design that an analysis used."""

from raid_engine.schema import FrozenModel


class Design(FrozenModel):
    """The spec's design fields, whether given or inferred. A field that is not in use is null."""

    cluster: str | list[str] | None = None
    frequency: str | None = None
    trials: str | None = None
    exposure: str | None = None
    sampling_weights: str | None = None
    event: str | None = None
    event_value: list[str] | None = None
    """The labels of `event` that mean an event."""
    entry: str | None = None
    contingency_table: bool = False
    """Whether the response counts independent events in the cells of a cross-classification."""
    rows: int
    """Table rows in use."""
    observations: int
    """What those rows stand for: the sum of their frequencies or trials."""
    clusters: int | None = None
    events: int | None = None
