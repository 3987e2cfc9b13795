"""The Monte Carlo errors of the figures that a result reports, and the note on large ones."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from raid_engine.formatting import format_set
from raid_engine.result import Interaction
from raid_engine.result.partition import Diagnostics, PredictedRow
from raid_engine.schema import Note

TARGET_MCSE = 0.03
"""Sampling can stop once no reported probability has a larger error."""
MAX_MCSE = 0.04
"""A larger error gets the note. Four chains whose estimates span over 0.2 always exceed it."""
NOT_CONVERGED = "not_converged"
_MAX_NAMED_FIGURES = 3


class FigureError(NamedTuple):
    mcse: float
    """On the probability scale."""
    name: str
    columns: Sequence[str] = ()


def list_interaction_errors(rows: Iterable[Interaction]) -> list[FigureError]:
    """Return the error of each row's rule probability, and the largest of its predictive cells."""
    errors = []
    for row in rows:
        name = format_set(row.variables)
        if row.rule and row.rule.mcse:
            figure = f"the rule probability of {name}"
            errors.append(FigureError(row.rule.mcse, figure, row.variables))
        if row.predictive:
            mcse = max(cell.mcse.distribution for cell in row.predictive.cells if cell.mcse)
            errors.append(FigureError(mcse, f"the predictive cells of {name}", row.variables))
    return errors


def list_prediction_errors(rows: Iterable[PredictedRow]) -> list[FigureError]:
    return [
        FigureError(row.mcse.distribution, f"the prediction for `rows[{index}]`")
        for index, row in enumerate(rows)
        if row.mcse
    ]


def build_precision_notes(errors: Iterable[FigureError], diagnostics: Diagnostics) -> list[Note]:
    """Return a note that names the figures with an error over `MAX_MCSE`, if there are any."""
    affected = sorted((e for e in errors if e.mcse > MAX_MCSE), key=lambda error: -error.mcse)
    if not affected:
        return []
    named = [f"{error.name} ({error.mcse:.3f})" for error in affected[:_MAX_NAMED_FIGURES]]
    if omitted_count := len(affected) - len(named):
        named.append(f"and {omitted_count:,} more")
    field = "thin" if diagnostics.stopped == "fixed_length" else "max_sweeps"
    message = (
        f"After {diagnostics.sweeps:,} sweeps, these figures have a Monte Carlo error over"
        f" {MAX_MCSE} and may change with the seed: {'; '.join(named)}."
        f" Fit again with a larger `sampler.{field}` to reduce it."
    )
    columns = list(dict.fromkeys(name for error in affected for name in error.columns))
    return [Note(code=NOT_CONVERGED, message=message, columns=columns)]
