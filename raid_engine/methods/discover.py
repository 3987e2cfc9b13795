"""`screen`, then RAID on the active covariates, with MSU beside each row."""

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.methods.capabilities import PARTITION_STAGE, find_limitation
from raid_engine.methods.partition_sample import sample_partition_rows
from raid_engine.methods.raid import RaidFindings, fit_raid
from raid_engine.methods.raid_precision import build_precision_notes, list_interaction_errors
from raid_engine.methods.screen import screen_study
from raid_engine.msu.study_search import measure_sets
from raid_engine.result import Interaction, Outcome
from raid_engine.result.msu import Msu
from raid_engine.schema import Note
from raid_engine.study import Study
from raid_engine.study.defaults import DISCOVER_COVARIATES, DISCOVER_ROWS
from raid_engine.study.subsampling import count_expanded_rows
from raid_engine.verdict import ScreenResult, add_requested_terms, summarize_screen

_MIN_COVARIATES = 3
_RAID_FIELDS = ("flagged", "borderline", "rule", "predictive")


def run_discover(study: Study, runtime: Runtime) -> Outcome:
    with runtime.stage("verdict"):
        screen = screen_study(study, runtime)
    return describe_screen(study, screen, runtime)


def describe_screen(study: Study, screen: ScreenResult, runtime: Runtime) -> Outcome:
    """Return the result of a finished `screen`, with RAID and MSU beside its rows."""
    raid, notes = _run_partition_stage(study, screen, runtime)
    raid_rows = {frozenset(row.variables): row for row in raid.interactions} if raid else {}
    with runtime.stage("verdict"):
        flagged = [row.variables for row in raid_rows.values() if row.flagged]
        binned = [bins.column for bins in raid.bins] if raid else []
        summary = summarize_screen(add_requested_terms(screen, flagged), runtime, binned)
    with runtime.stage("msu"):
        measures, msu_notes = measure_sets(study, [row.variables for row in summary.interactions])
    rows = [
        _merge_row(row, raid_rows.get(frozenset(row.variables)), measure)
        for row, measure in zip(summary.interactions, measures, strict=True)
    ]
    if raid:
        notes += build_precision_notes(list_interaction_errors(rows), raid.diagnostics)
    summary = summary._replace(interactions=rows, notes=[*summary.notes, *notes, *msu_notes])
    if raid is None:
        return Outcome(study.build_result(**summary._asdict()))
    result = study.build_result(
        **summary._asdict(), subgroups=raid.subgroups, diagnostics=raid.diagnostics
    )
    return Outcome(result, raid.draws)


def _run_partition_stage(
    study: Study, screen: ScreenResult, runtime: Runtime
) -> tuple[RaidFindings | None, list[Note]]:
    """Run RAID on a subset of the study, or skip it if it cannot honour the design."""
    if limitation := find_limitation(PARTITION_STAGE, study):
        message = f"RAID was skipped under `{limitation.field}`: {limitation.reason}. There are no"
        message += " rules, predictive cells, subgroups or draws. The verdicts do not use them."
        return None, [Note(code="stage_skipped", message=message)]
    with runtime.stage("verdict"):
        subset, sets = _select_partition_covariates(study, screen)
    raid = fit_raid(subset, runtime, sets)
    return raid, [*_build_notes(study, subset), *raid.notes]


def _merge_row(row: Interaction, raid_row: Interaction | None, measure: Msu) -> Interaction:
    fields = {name: getattr(raid_row, name, None) for name in _RAID_FIELDS}
    return row.model_copy(update={"msu": measure, **fields})


def _select_partition_covariates(
    study: Study, screen: ScreenResult
) -> tuple[Study, list[list[str]]]:
    """Return the subset of the study that RAID is given, and the sets that it is to describe.

    Among many noise covariates the partition would follow them, and not the response.
    """
    spec, sets = study.spec, screen.list_leading_sets()
    ranked, active_count = screen.rank_covariates()
    required = [
        *(sets[0] if sets else []),
        *(name for names in (*spec.sets, spec.involving) for name in names),
    ]
    count = max(_MIN_COVARIATES, len({*required, *ranked[:active_count]}))
    selected = set(list(dict.fromkeys([*required, *ranked]))[: min(count, DISCOVER_COVARIATES)])
    selected.update(name for block in spec.prior.blocks if selected & set(block) for name in block)
    subset = sample_partition_rows(
        study.select_subset(sorted(selected), np.arange(len(study.rows))), DISCOVER_ROWS
    )
    return subset, [names for names in sets + spec.sets if selected.issuperset(names)]


def _build_notes(study: Study, subset: Study) -> list[Note]:
    notes = []
    if len(subset.covariates) < len(study.covariates):
        message = f"Rules, predictive cells and subgroups use the {len(subset.covariates)} leading"
        message += f" covariates of {len(study.covariates):,}. Verdicts use them all."
        columns = [variable.name for variable in subset.covariates]
        notes.append(Note(code="covariates_narrowed", message=message, columns=columns))
    if len(subset.rows) < (count := count_expanded_rows(study)):
        unit = "rows" if study.observations.frequency_weight is None else "observations"
        message = f"Rules, predictive cells and subgroups use a random {len(subset.rows):,} {unit}"
        message += f" of {count:,}. That has no bearing on the verdicts."
        if subset.observations.sampling_weight is not None:
            message += " Rare outcomes are oversampled, and probabilities are corrected for that."
        notes.append(Note(code="rows_subsampled", message=message))
    return notes
