"""What a run over `responses` reports about each of them."""

from raid_engine.result.effects import TreatmentEffect
from raid_engine.result.partition import Diagnostics, Subgroup
from raid_engine.result.response import Bins, ObservedCell, Response
from raid_engine.result.verdict import Coverage, MainEffect, Verdict
from raid_engine.schema import FrozenModel, Note
from raid_engine.spec import Kind


class ResponseDetails(FrozenModel):
    """The fields of a single response's result. Adjusted p-values are for the whole panel."""

    summary: str
    notes: list[Note]
    """Those that apply to this response alone."""
    response: Response
    coverage: Coverage
    main_effects: list[MainEffect]
    bins: list[Bins] | None = None
    arms: list[ObservedCell] | None = None
    treatment_effects: list[TreatmentEffect] | None = None
    subgroups: list[Subgroup] | None = None
    diagnostics: Diagnostics | None = None


class PanelResponse(FrozenModel):
    name: str
    type: Kind
    rows: int
    """Table rows in use for it."""
    searched: bool
    """Whether it got the exact search. If not, the scan put it far from any finding."""
    leading_set: list[str] | None = None
    verdict: Verdict | None = None
    """Of `leading_set`; null unless `searched`."""
    p_value: float | None = None
    """Of `leading_set`, adjusted for this response's sets alone. Approximate unless `searched`."""
    p_adjusted: float | None = None
    """The same for the whole panel; null unless `searched`."""
    set_p_values: list[float | None] | None = None
    """If `searched`: unadjusted, for each of the panel's `sets`; null for one that is untestable,
    or not among this response's leading sets."""
    details: ResponseDetails | None = None
    """For a response that has rows in `interactions`."""


class Panel(FrozenModel):
    """An overview of responses by sets."""

    sets: list[list[str]]
    """The leading sets: first those with findings in the most responses."""
    responses: list[PanelResponse]
    """Every response in use, strongest evidence first."""
