"""How an analysis used one column of the table."""

from typing import Literal

from raid_engine.schema import FrozenModel
from raid_engine.spec import Kind

Role = Literal[
    "response",
    "treatment",
    "covariate",
    "adjust_for",
    "cluster",
    "frequency",
    "trials",
    "exposure",
    "sampling_weights",
    "event",
    "entry",
    "excluded",
    "set_aside",
]


class ColumnUse(FrozenModel):
    name: str
    type: Literal[Kind, "identifier"]
    role: Role
    missing: int
    """Of the table's rows."""
    reason: str | None = None
    """Why it was set aside."""
