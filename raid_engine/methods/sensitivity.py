"""A sensitivity analysis as independent runs, one per prior, and the result that joins them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from raid_engine.compute.runtime import Runtime
from raid_engine.formatting import format_set
from raid_engine.methods.prior_grid import count_priors, split_prior_grid
from raid_engine.methods.raid import run_raid
from raid_engine.methods.raid_flags import rank_by_flag
from raid_engine.methods.raid_precision import NOT_CONVERGED
from raid_engine.result import Interaction, Outcome, Result
from raid_engine.result.partition import PriorRun
from raid_engine.schema import Note
from raid_engine.spec import Prior, Spec
from raid_engine.study import Study
from raid_engine.study.design.description import append_design_sentence


def run_sensitivity(study: Study, runtime: Runtime) -> Outcome:
    pieces = study.pieces or _run_priors_in_threads(study, runtime)
    results = [Result.model_validate_json(piece) for piece in pieces]
    return Outcome(_merge_prior_results(study.spec, results))


def run_prior(study: Study, runtime: Runtime, index: int, _count: int) -> bytes:
    """Return the JSON of the `raid` result under the prior at `index` of the grid."""
    outcome = run_raid(replace(study, spec=split_prior_grid(study.spec)[index]), runtime)
    return outcome.result.model_dump_json().encode()


def _run_priors_in_threads(study: Study, runtime: Runtime) -> list[bytes]:
    prior_count, finished_indices = count_priors(study), list[int]()

    def run_in_thread(index: int) -> bytes:
        prior_runtime = Runtime(
            lambda *_: runtime.report(len(finished_indices) / prior_count), threads=1
        )
        piece = run_prior(study, prior_runtime, index, prior_count)
        finished_indices.append(index)
        return piece

    with runtime.stage("priors"):
        return runtime.map(run_in_thread, range(prior_count))


def _merge_prior_results(spec: Spec, results: Sequence[Result]) -> Result:
    """Join the results of `split_prior_grid(spec)`, given in the same order.

    A set's statistics are those of the prior nearest to the spec's own among those that flagged it,
    or else among those that tested it, or else listed it.
    """
    by_set: dict[tuple[str, ...], list[Interaction]] = {}
    for result in sorted(
        results, key=lambda result: _compute_prior_distance(result.spec.prior, spec.prior)
    ):
        for row in result.interactions:
            by_set.setdefault(tuple(row.variables), []).append(row)
    rows = rank_by_flag(
        min(set_rows, key=lambda row: (not row.flagged, row.predictive is None)).model_copy(
            update={"priors_flagged": sum(bool(row.flagged) for row in set_rows)}
        )
        for set_rows in by_set.values()
    )
    named = [set(each) for each in spec.sets]
    rows = [
        row
        for rank, row in enumerate(rows)
        if rank < spec.max_results or row.flagged or set(row.variables) in named
    ]
    shared_notes = [
        note
        for note in results[0].notes
        if note.code != NOT_CONVERGED and all(note in each.notes for each in results)
    ]
    priors = [_summarize_prior_run(result, shared_notes) for result in results]
    if imprecise_count := sum(n.code == NOT_CONVERGED for entry in priors for n in entry.notes):
        message = f"Under {imprecise_count} of {len(priors)} priors, figures may change with the"
        message += " seed; the notes of `priors` name them."
        shared_notes = [*shared_notes, Note(code=NOT_CONVERGED, message=message)]
    return results[0].model_copy(
        update={
            "method": spec.method,
            "spec": spec,
            "summary": append_design_sentence(_format_summary(rows, len(priors)), shared_notes),
            "notes": shared_notes,
            "interactions": rows,
            "diagnostics": None,
            "priors": priors,
        }
    )


def _compute_prior_distance(prior: Prior, base: Prior) -> float:
    """Return |m0 difference| + sum |log ratio| of positive fields + 100 per other change."""
    distance = abs(prior.m0 - base.m0)
    for field, value in prior:
        if field != "m0" and value != (base_value := getattr(base, field)):
            distance += abs(math.log(value / base_value)) if isinstance(value, float) else 100
    return distance


def _summarize_prior_run(result: Result, shared_notes: list[Note]) -> PriorRun:
    assert result.diagnostics is not None
    return PriorRun(
        prior=result.spec.prior,
        flagged=[row.variables for row in result.interactions if row.flagged],
        converged=result.diagnostics.converged,
        mean_clusters=result.diagnostics.mean_clusters,
        notes=[note for note in result.notes if note not in shared_notes],
    )


def _format_summary(rows: Sequence[Interaction], prior_count: int) -> str:
    flagged = [row for row in rows if row.flagged]
    if not flagged:
        return f"None of the {prior_count} priors flags any set of covariates."
    majority_count = sum((row.priors_flagged or 0) > prior_count / 2 for row in flagged)
    return (
        f"{format_set(flagged[0].variables)} is flagged under {flagged[0].priors_flagged} of"
        f" {prior_count} priors. Sets flagged under any prior: {len(flagged)};"
        f" under most: {majority_count}."
    )
