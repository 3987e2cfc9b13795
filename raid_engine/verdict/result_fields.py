"""A screen as the fields of a `Result`."""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.result import Interaction
from raid_engine.result.effects import TreatmentEffect
from raid_engine.result.response import Bins, ObservedCell
from raid_engine.result.verdict import MAX_MAPPED_COVARIATES, Coverage, MainEffect, PairMap
from raid_engine.schema import Note
from raid_engine.study import MIN_ROWS
from raid_engine.study.binning import BinnedVariable, bin_by_spec
from raid_engine.study.response_summary import summarize_cells
from raid_engine.verdict.design.missing_data import count_disjoint_pairs
from raid_engine.verdict.screen import LEADING_ROW_COUNT, ScreenResult
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.search.transitions import evaluate_term
from raid_engine.verdict.summary.classification import to_p_value
from raid_engine.verdict.summary.notes import iter_notes
from raid_engine.verdict.summary.power import compute_detectable_effect_size
from raid_engine.verdict.summary.rows import build_row
from raid_engine.verdict.summary.sentences import describe_overall_effects, describe_screen
from raid_engine.verdict.summary.treatment_effects import (
    estimate_treatment_effects,
    iter_subgroup_notes,
)


class ScreenSummary(NamedTuple):
    """Keyword arguments of `Study.build_result`."""

    summary: str
    notes: list[Note]
    interactions: list[Interaction]
    main_effects: list[MainEffect]
    coverage: Coverage
    pair_map: PairMap
    bins: list[Bins]
    arms: list[ObservedCell] | None
    treatment_effects: list[TreatmentEffect] | None


def summarize_screen(
    result: ScreenResult, runtime: Runtime, also_binned: Sequence[str] = ()
) -> ScreenSummary:
    """`also_binned` are covariates whose bins another stage's findings refer to."""
    study, state, binned_names, rows = result.study, result.state, set(also_binned), []
    covariates = {variable.name: variable for variable in study.covariates}

    @cache
    def bin_covariate(name: str) -> BinnedVariable:
        return bin_by_spec(covariates[name], study)

    for rank, row in enumerate(result.ranking):
        runtime.report()
        names, is_leading, cells = state.names.to_names(row.term), rank < LEADING_ROW_COUNT, None
        if is_leading or row.is_finding or row.term in result.requested:
            binned = [bin_covariate(name).variable for name in names]
            cells = summarize_cells(study.y, study.observations, binned)
            binned_names.update(names)
        has_budget = rank == 0 or (is_leading and not state.is_budget_low)
        with_contrast = row.verdict == "interaction" or (row.is_finding and has_budget)
        is_named = row.term in state.multiplicity.named
        with_curves = is_named or rank == 0 or (is_leading and with_contrast)
        is_observed = np.all([~np.isnan(covariates[name].values) for name in names], axis=0)
        interaction = build_row(
            state, row, with_contrast=with_contrast or is_named, with_curves=with_curves
        )
        rows.append(
            interaction.model_copy(
                update={
                    "observed": cells,
                    "rows": study.observations.select_rows(is_observed).sample_size,
                }
            )
        )
    coverage = _build_coverage(result, runtime)
    sentences = [
        describe_screen(
            rows, result.main_effects, coverage, study, _count_reportable_sets(state, coverage)
        )
    ]
    notes, arms, effects = list(iter_notes(study, state, coverage)), None, None
    if study.spec.treatment is not None:
        paired = state.names.to_names(itertools.chain(*result.treatment_pairs))
        paired.remove(study.spec.treatment)
        effects = estimate_treatment_effects(study, state.null_models[0], paired)
        arms = summarize_cells(study.y, study.observations, [covariates[study.spec.treatment]])
        sentences[:0] = describe_overall_effects(
            effects, study.spec.treatment, str(study.spec.control)
        )
        notes += iter_subgroup_notes(study, paired)
    return ScreenSummary(
        " ".join(sentences),
        notes,
        rows,
        result.main_effects,
        coverage,
        _build_pair_map(result),
        [
            bins
            for name in covariates
            if name in binned_names and (bins := bin_covariate(name).bins)
        ],
        arms,
        effects,
    )


def _build_coverage(result: ScreenResult, runtime: Runtime) -> Coverage:
    state, count = result.state, result.state.multiplicity.covariate_count
    families = [model.family for model in state.null_models]
    families += [each.families[0] for each in state.confirmations if len(each.families) == 1]
    return Coverage(
        covariates=count,
        pairs=math.comb(count, 2),
        pairs_too_sparse=_count_untestable_pairs(result, runtime),
        triples=math.comb(count, 3),
        triples_searched=state.triples_searched,
        facets=list(state.components),
        scales=list(dict.fromkeys(family.scale for family in families)),
        detectable_effect_size=compute_detectable_effect_size(state),
    )


def _count_reportable_sets(state: SearchState, coverage: Coverage) -> tuple[int, int]:
    """Return the testable pairs and the searched triples that `involving` allows."""
    pair_count, triple_count = map(state.multiplicity.count_reportable, (2, 3))
    return pair_count - coverage.pairs_too_sparse, min(triple_count, coverage.triples_searched)


def _count_untestable_pairs(result: ScreenResult, runtime: Runtime) -> int:
    basis = result.state.basis
    failed = (
        term
        for term, test in result.tests.items()
        if len(term) == 2 and not test.is_testable and result.state.multiplicity.is_reportable(term)
        if basis.data.select_rows(basis.find_observed_rows(term)).sample_size >= MIN_ROWS
    )
    return count_disjoint_pairs(result.study, runtime) + sum(1 for _ in failed)


def _build_pair_map(result: ScreenResult) -> PairMap:
    names, state, scan = (
        result.rank_covariates()[0][:MAX_MAPPED_COVARIATES],
        result.state,
        result.pair_scan,
    )
    scan = scan.select_sets(
        np.flatnonzero(np.isin(scan.sets, state.names.to_term(names)).all(axis=1))
    )
    tests = {**result.tests, **{term: evaluate_term(state, term)[0] for term in state.fitted}}
    log_p = dict(zip(map(tuple, scan.sets.tolist()), scan.min_log_p.tolist(), strict=True))
    log_p |= {term: test.min_log_p for term, test in tests.items()}
    strength = np.zeros((len(names), len(names)))
    for (i, first), (j, second) in itertools.combinations(enumerate(names), 2):
        p_value = to_p_value(log_p[state.names.to_term([first, second])])
        strength[i, j] = strength[j, i] = abs(math.log10(p_value))
    return PairMap(variables=names, strength=strength.round(2).tolist())
