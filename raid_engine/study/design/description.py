"""The design as a part of the result, and as a sentence."""

from collections.abc import Sequence

from raid_engine.formatting import pluralize_noun
from raid_engine.result.design import Design
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study.design.event_status import resolve_event_labels
from raid_engine.study.design.fields import get_cluster_columns, get_value_columns
from raid_engine.study.observations import Observations
from raid_engine.table import Table
from raid_engine.table.text import quote_values

_NOTE_CODE = "design"


def build_design(table: Table, spec: Spec, observations: Observations) -> Design:
    """Describe `observations`, which has one element for each table row in use."""
    event = observations.event
    return Design(
        cluster=spec.cluster or None,
        **get_value_columns(spec),
        event_value=resolve_event_labels(table, spec) if spec.event else None,
        contingency_table=observations.is_contingency_table,
        rows=len(observations.y),
        observations=observations.sample_size,
        clusters=observations.cluster_count,
        events=None if event is None else int(observations.apply_frequency(event * 1.0).sum()),
    )


def build_design_notes(spec: Spec, design: Design, has_date_blocks: bool) -> list[Note]:
    """Return one note that states the design; none for independent, unweighted rows."""
    clauses = [*_describe_response(spec, design), *_describe_rows(spec, design, has_date_blocks)]
    if not clauses:
        return []
    columns = list(dict.fromkeys([*get_cluster_columns(spec), *get_value_columns(spec).values()]))
    return [Note(code=_NOTE_CODE, message=f"Design: {'; '.join(clauses)}.", columns=columns)]


def append_design_sentence(summary: str, notes: Sequence[Note]) -> str:
    return " ".join([summary, *(note.message for note in notes if note.code == _NOTE_CODE)])


def _describe_response(spec: Spec, design: Design) -> list[str]:
    response, clauses = repr(spec.response), []
    if design.events is not None:
        clauses.append(
            f"{response} is a censored time, with {pluralize_noun(design.events, 'event')} where"
            f" {design.event!r} is {quote_values(design.event_value or [])}"
        )
    if design.entry:
        clauses.append(f"a row is at risk after {design.entry!r}")
    if design.trials:
        clauses.append(
            f"{response} counts successes out of {design.trials!r},"
            f" {pluralize_noun(design.observations, 'trial')} in all"
        )
    if design.exposure:
        cells = f" in {design.rows:,} cells of a contingency table" * design.contingency_table
        clauses.append(f"{response} is a count{cells}, with the exposure {design.exposure!r}")
    elif design.contingency_table:
        clauses.append(
            f"{response} holds the counts of a contingency table of {design.rows:,} cells"
        )
    return clauses


def _describe_rows(spec: Spec, design: Design, has_date_blocks: bool) -> list[str]:
    clauses = []
    if design.frequency and design.frequency != spec.response:
        clauses.append(
            f"{design.rows:,} rows stand for {design.observations:,} observations,"
            f" counted by {design.frequency!r}"
        )
    if design.sampling_weights:
        clauses.append(f"rows have the sampling weights {design.sampling_weights!r}")
    if design.clusters is not None:
        if design.cluster is None:
            clauses.append("each row's trials form a cluster, which allows for overdispersion")
        else:
            names = quote_values(get_cluster_columns(spec))
            rule = "of consecutive dates in" if has_date_blocks else "by"
            if len(get_cluster_columns(spec)) > 1:
                rule = "with equal values of"
            clauses.append(f"{design.rows:,} rows form {design.clusters:,} clusters {rule} {names}")
    return clauses
