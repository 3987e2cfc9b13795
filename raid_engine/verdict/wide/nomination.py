"""Choosing the covariates that the stepwise search is given, by their main effects and pairs."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study import Study
from raid_engine.verdict.search.forward_selection import compute_block_p_values
from raid_engine.verdict.search.scan import build_pair_block
from raid_engine.verdict.search.scan_design import compute_association
from raid_engine.verdict.search.state import SearchState, list_main_effects
from raid_engine.verdict.search.stepwise import run_stepwise_search
from raid_engine.verdict.settings import SearchLimits
from raid_engine.verdict.wide.columns import Block, WideColumns
from raid_engine.verdict.wide.leaders import Leaders
from raid_engine.verdict.wide.tile_scan import TileScan


class MarginalFit(NamedTuple):
    state: SearchState
    """The search of pairs among the covariates that have main effects."""
    covariates: set[int]
    """Those, the required ones, and those whose main effect is plausible."""


def select_covariates(columns: WideColumns, indices: Collection[int]) -> Study:
    """Return the study on the covariates `indices`, which still counts the others' sets."""
    study, names = columns.study, {columns.variables[index].name for index in indices}
    return replace(
        study,
        covariates=tuple(variable for variable in study.covariates if variable.name in names),
        omitted_covariate_count=len(study.covariates) - len(names),
    )


def fit_marginal_effects(columns: WideColumns, required: set[int]) -> MarginalFit:
    """Alternate between a search of few covariates and a test of all against its residuals."""
    spec = columns.study.spec.model_copy(update={"max_order": 2, "max_results": 1})
    runtime = columns.runtime.create_nested()
    # A search needs a pair, so it starts with any two covariates.
    covariates, previous_terms = required | {0, 1}, None
    for pass_index in range(columns.settings.wide.max_main_effect_passes + 1):
        subset = replace(select_covariates(columns, covariates), spec=spec)
        state = run_stepwise_search(subset, runtime, list, columns.settings).state
        indices = sorted(covariates)
        members = list_main_effects(state.null_models, len(indices))
        terms = [{indices[i] for i in term} for term in [sorted(members), *state.fitted]]
        if terms == previous_terms or pass_index == columns.settings.wide.max_main_effect_passes:
            break
        covariates = required.union(*terms, _screen_main_effects(columns, state))
        covariates, previous_terms = (
            covariates if len(covariates) > 1 else covariates | {0, 1},
            terms,
        )
    return MarginalFit(state, covariates)


def _screen_main_effects(columns: WideColumns, state: SearchState) -> Iterator[int]:
    """Yield the covariates that are worth offering to each component's selection."""
    regressions = [(m, r) for m in state.null_models for r in m.regressions.values()]
    p_values = np.empty((len(regressions), len(columns.variables)))

    def screen_block(block: Block) -> None:
        for part in block.iter_dense_blocks():
            p_values[:, part.indices] = [
                compute_block_p_values(*each, part.columns, part.missing_cells)
                for each in regressions
            ]

    columns.runtime.map(screen_block, columns.blocks)
    for row in p_values:
        order = np.argsort(row, kind="stable")[: columns.settings.wide.main_effects_per_pass]
        yield from order[row[order] < 2 / len(row)].tolist()


def nominate_covariates(scan: TileScan, fit: MarginalFit, leaders: Leaders) -> set[int]:
    """Return the covariates of the leading pairs, their proxies, and those of likely triples."""
    columns, spec, limits = scan.columns, scan.columns.study.spec, scan.columns.settings.search
    selected = _thin_correlated_pairs(columns, leaders)
    indices = columns.find_indices(fit.state.names.indices)
    candidates = [[indices[i] for i in term] for term in fit.state.fitted if len(term) == 2]
    candidates += _list_candidates(selected, limits)
    if spec.involving and candidates:
        # A pair that is not reported can make a reported one spurious, and must then be fitted.
        outside = scan.scan_partners(np.unique(candidates).tolist())
        candidates += _list_candidates(_thin_correlated_pairs(columns, outside), limits)
    nominated = fit.covariates.union(selected.pairs.ravel().tolist(), *candidates)
    if candidates:
        nominated.update(_iter_correlates(columns, np.unique(candidates).tolist()))
    if candidates and spec.max_order > 2:
        pairs = np.array(candidates[: limits.extended_pair_count])
        nominated.update(_find_third_covariates(scan, pairs).tolist())
    return nominated


def _list_candidates(leaders: Leaders, limits: SearchLimits) -> list[list[int]]:
    """Return the pairs that may be significant."""
    is_candidate = leaders.log_p < math.log(limits.candidate_p)
    return leaders.pairs[is_candidate][: limits.candidate_count].tolist()


def _thin_correlated_pairs(columns: WideColumns, leaders: Leaders) -> Leaders:
    """Skip a pair whose covariates both correlate with those of a stronger one."""
    limits, min_association = columns.settings.wide, columns.settings.proxy.proxy_association
    max_count = int(np.clip(columns.study.spec.max_results, *limits.leader_counts))
    pairs, kept = leaders.pairs[: limits.max_examined_leaders], list[int]()
    for chunk in itertools.batched(range(len(pairs)), 2 * max_count, strict=False):
        members = np.unique(pairs[[*kept, *chunk]])
        is_close = compute_association(columns.build_basis(members.tolist())) > min_association
        np.fill_diagonal(is_close, True)
        for rank in chunk:
            first, second = is_close[np.searchsorted(members, pairs[rank])]
            low, high = np.searchsorted(members, pairs[kept]).T
            if not ((first[low] & second[high]) | (first[high] & second[low])).any():
                kept.append(rank)
        if len(kept) >= max_count:
            break
    return Leaders(pairs[kept[:max_count]], leaders.log_p[kept[:max_count]])


def _iter_correlates(columns: WideColumns, indices: Sequence[int]) -> Iterator[int]:
    """Yield the covariates that are most associated with each of `indices`.

    The leaders need not have them: a pair that was fitted before the scan has no residual.
    """
    data, proxy = columns.study.observations, columns.settings.proxy
    own = columns.build_basis(indices).column_block.limit_degree(2)
    weighted = (data.apply_frequency(own.columns) / data.sample_size).astype(np.float32)
    r_squared = np.empty((len(indices), len(columns.variables)), np.float32)

    def correlate_block(block: Block) -> None:
        for part in block.iter_dense_blocks():
            by_column = part.columns.sum_by_group(np.square(part.columns.columns @ weighted.T), 2)
            r_squared[:, part.indices] = own.sum_by_group(by_column.T, 2)

    columns.runtime.map(correlate_block, columns.blocks)
    for row in r_squared:
        order = np.argsort(-row, kind="stable")[: 1 + 2 * proxy.max_candidates]
        yield from order[row[order] > proxy.rescan_association**2].tolist()


def _find_third_covariates(scan: TileScan, pairs: Ints) -> Ints:
    """Return the covariates that make the strongest triples with any of `pairs`, shape (s, 2)."""
    columns, members = scan.columns, np.unique(pairs)
    terms = list(map(tuple, np.searchsorted(members, pairs).tolist()))
    pair_block = build_pair_block(columns.build_basis(members.tolist()), terms)
    log_p: Floats = np.zeros(len(columns.variables))

    def scan_block(block: Block) -> None:
        for part in block.iter_dense_blocks():
            first, second = np.indices((len(pairs), len(part.indices))).reshape(2, -1)
            statistics = scan.run_product_tests(pair_block, part.columns, 3, (first, second))
            log_p[part.indices] = statistics.reshape(len(pairs), -1).min(axis=0)

    columns.runtime.map(scan_block, columns.blocks)
    order = np.argsort(log_p, kind="stable")[: 2 * columns.settings.search.extended_pair_count]
    return order[log_p[order] < 0]
