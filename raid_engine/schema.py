"""The base of every pydantic model in a spec or a result."""

from pydantic import BaseModel, ConfigDict


class FrozenModel(BaseModel):
    """Immutable, closed to unknown fields, and never NaN or infinite, which JSON cannot hold."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class Note(FrozenModel):
    """A decision made on the user's behalf, or a caution."""

    code: str
    """Stable, for programs."""
    message: str
    columns: list[str] = []
