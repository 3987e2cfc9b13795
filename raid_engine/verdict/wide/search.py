"""The search of a wide study: fit main effects, scan all pairs, and search the nominated ones."""

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.study import Study
from raid_engine.verdict.search.pilot import search_within_budget
from raid_engine.verdict.search.stepwise import SearchResult
from raid_engine.verdict.settings import ScreenSettings
from raid_engine.verdict.wide.columns import WideColumns, build_wide_columns
from raid_engine.verdict.wide.leaders import Leaders, merge_leaders
from raid_engine.verdict.wide.nomination import (
    fit_marginal_effects,
    nominate_covariates,
    select_covariates,
)
from raid_engine.verdict.wide.tile_scan import build_tile_scan


def scan_wide_piece(
    study: Study, runtime: Runtime, settings: ScreenSettings, index: int, count: int
) -> bytes:
    """Return element `index` of `count` in `Study.pieces`."""
    columns = build_wide_columns(study, runtime, settings)
    fit = fit_marginal_effects(columns, _list_required_covariates(columns))
    return build_tile_scan(columns, fit.state).scan_piece(index, count).to_bytes()


def search_wide_study(study: Study, runtime: Runtime, settings: ScreenSettings) -> SearchResult:
    """Return the search of the nominated covariates.

    All pairs are scanned again only after a set that explains enough to have masked others.
    """
    columns = build_wide_columns(study, runtime, settings)
    required, pieces = _list_required_covariates(columns), study.pieces
    involving = columns.find_indices(study.spec.involving)
    for _ in range(settings.wide.max_scans):
        fit = fit_marginal_effects(columns, required)
        scan = build_tile_scan(columns, fit.state)
        if pieces:
            leaders, pieces = merge_leaders(map(Leaders.from_bytes, pieces)), ()
        else:
            leaders = scan.scan_partners(involving) if involving else scan.scan_piece(0, 1)
        nominated = select_covariates(columns, nominate_covariates(scan, fit, leaders))
        result = search_within_budget(nominated, runtime, list, settings)
        known = [fit.state.names.to_names(term) for term in fit.state.fitted]
        new_pairs = {
            tuple(names): entry.test.partial_r_squared
            for term, entry in result.state.fitted.items()
            if len(term) == 2 and (names := result.state.names.to_names(term)) not in known
        }
        members = set(columns.find_indices(name for names in new_pairs for name in names))
        if np.max(sum(new_pairs.values())) < settings.wide.rescan_r_squared or members <= required:
            break
        required |= members
    return result


def _list_required_covariates(columns: WideColumns) -> set[int]:
    spec = columns.study.spec
    return set(columns.find_indices(n for names in (spec.involving, *spec.sets) for n in names))
