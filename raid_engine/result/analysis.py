"""What an analysis returns. A part that a method doesn't compute is null."""

from typing import NamedTuple

import pyarrow as pa

from raid_engine.result.column_use import ColumnUse
from raid_engine.result.design import Design
from raid_engine.result.effects import TreatmentEffect
from raid_engine.result.interaction import Interaction
from raid_engine.result.msu import MsuSearch
from raid_engine.result.notebook import render_notebook_html
from raid_engine.result.panel import Panel
from raid_engine.result.partition import (
    Diagnostics,
    Predictions,
    PriorRun,
    Subgroup,
)
from raid_engine.result.response import Bins, ObservedCell, Response
from raid_engine.result.verdict import (
    Coverage,
    MainEffect,
    PairMap,
)
from raid_engine.schema import FrozenModel, Note
from raid_engine.spec import Method, Spec


class Result(FrozenModel):
    method: Method
    version: str
    spec: Spec
    """With every default filled in: running it again gives this result."""
    data_hash: str
    rows_used: int
    covariate_count: int | None = None
    """Of those in use. Null only in a result that was stored before it was reported."""
    design: Design | None = None
    """Null only in a result that was stored before designs were reported."""
    response: Response | None
    summary: str
    """The outcome in plain words."""
    notes: list[Note]
    timings: dict[str, float] = {}
    """Wall seconds by stage."""
    interactions: list[Interaction] = []
    """Strongest evidence first."""
    arms: list[ObservedCell] | None = None
    """With a `treatment`: the response as observed in each arm."""
    treatment_effects: list[TreatmentEffect] | None = None
    """With a `treatment`: each arm against the control, overall and then in every subgroup."""
    main_effects: list[MainEffect] | None = None
    coverage: Coverage | None = None
    pair_map: PairMap | None = None
    bins: list[Bins] | None = None
    """The bins that cells and rules refer to."""
    subgroups: list[Subgroup] | None = None
    diagnostics: Diagnostics | None = None
    priors: list[PriorRun] | None = None
    predictions: Predictions | None = None
    msu: MsuSearch | None = None
    panel: Panel | None = None
    """With `responses`: an overview of them, and what a single response's result would hold."""
    columns: list[ColumnUse] | None = None
    """The type and the role of each of the table's columns. Of over 20,000, it lists the first 100
    and those with a role of their own, such as the response."""

    def select_response(self, name: str) -> Result:
        """Return the part of a run over `responses` that is about one response with `details`."""
        responses = self.panel.responses if self.panel else []
        details = next((each.details for each in responses if each.name == name), None)
        if details is None:
            raise KeyError(f"the result has no details of a response {name!r}")
        return self.model_copy(
            update={
                **dict(details),
                "spec": self.spec.model_copy(update={"response": name, "responses": None}),
                "interactions": [row for row in self.interactions if row.response == name],
                "panel": None,
            }
        )

    def _repr_html_(self) -> str:
        """Return the HTML that a notebook displays."""
        return render_notebook_html(self.summary, self.interactions, self.notes)


class Outcome(NamedTuple):
    result: Result
    draws: pa.Table | None = None
    """A row per kept draw, for the methods that sample."""
