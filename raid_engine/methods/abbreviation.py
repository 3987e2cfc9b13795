"""Shortening the lists with an entry for each column, which are megabytes for a genome."""

from collections.abc import Iterable
from dataclasses import replace

from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study import Study

MAX_LISTED_COLUMNS = 20_000
"""A table with more columns has abbreviated lists."""
ABBREVIATED_LENGTH = 100
_BULK_ROLES = ("covariate", "excluded", "set_aside")


def abbreviate_study(study: Study, requested_spec: Spec) -> Study:
    """Shorten what a run and its result repeat of a wide table. The analysis is unaffected.

    Default `covariates` stay None, so the spec still builds the same study.
    """
    if len(study.columns) <= MAX_LISTED_COLUMNS:
        return study
    spec = study.spec
    if requested_spec.covariates is None:
        spec = spec.model_copy(update={"covariates": None})
    columns = tuple(
        use
        for index, use in enumerate(study.columns)
        if index < ABBREVIATED_LENGTH or use.role not in _BULK_ROLES
    )
    return replace(study, spec=spec, columns=columns, notes=tuple(abbreviate_notes(study.notes)))


def abbreviate_notes(notes: Iterable[Note]) -> list[Note]:
    return [
        note.model_copy(update={"columns": note.columns[:ABBREVIATED_LENGTH]}) for note in notes
    ]
