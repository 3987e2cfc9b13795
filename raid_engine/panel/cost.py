"""Whether a panel is scanned in batches, and the time and memory that it adds to one search."""

import math
from typing import NamedTuple

import numpy as np

from raid_engine.panel.study import PanelStudy

MAX_EXHAUSTIVE_RESPONSES = 20
"""In a panel of at most this size, every response is searched exactly and described."""
MAX_RAID_RESPONSES = 3
"""The number of leading responses with a finding that `discover` passes to the sampler."""
BATCH_CELLS = 80_000
"""Responses x rows of one batch, so that its arrays stay in cache."""
MAX_CACHED_BYTES = 2**28
"""Of exact searches that are kept until they are summarised; the others are repeated."""

_MAX_TEST_CELLS, _MAX_COVARIATES = 100_000_000, 2000
# Preparing the columns of this many sets takes about as long as one exact search.
_SETS_PER_RESPONSE = 50
_MAX_CONTRASTS, _MAX_SET_COLUMNS = 30, 160
_SECONDS_PER_SEARCH, _SECONDS_PER_SEARCH_CELL = 0.05, 2e-6


class PanelCost(NamedTuple):
    seconds: float
    memory: float


def count_test_cells(panel: PanelStudy) -> float:
    """Return a bound on rows x columns of the shared test columns, over the three components."""
    sizes = [
        min(len(variable.levels) - 1, _MAX_CONTRASTS) if variable.levels else 0
        for variable in panel.covariates
    ]
    column_count = 0.0
    for order, set_count in _count_sets(panel).items():
        mean_size = float(np.mean([size or {2: 4, 3: 2}[order] for size in sizes]))
        column_count += 2 * set_count * min(mean_size**order, _MAX_SET_COLUMNS)
    return column_count * len(panel.rows)


def can_scan_panel(panel: PanelStudy) -> bool:
    """Return False if every response is to be searched exactly."""
    spec, response_count = panel.spec, len(panel.responses)
    return (
        response_count > MAX_EXHAUSTIVE_RESPONSES
        and not (spec.sets or spec.trials or panel.observations.is_contingency_table)
        and sum(_count_sets(panel).values()) <= _SETS_PER_RESPONSE * response_count
        and len(panel.covariates) <= _MAX_COVARIATES
        and count_test_cells(panel) <= _MAX_TEST_CELLS
    )


def estimate_search_bytes(panel: PanelStudy) -> float:
    """Return a bound on the memory that one finished exact search retains."""
    variable_count = len(panel.covariates) + len(panel.adjust_for)
    return 2**18 + 400.0 * len(panel.rows) * (variable_count + 10) + 100.0 * variable_count**2


def estimate_panel_cost(panel: PanelStudy, search_seconds: float, threads: int) -> PanelCost:
    """Assume that every response needs an exact search, whose scan takes `search_seconds`."""
    response_count, row_count = len(panel.responses), len(panel.rows)
    cell_count = row_count * (len(panel.covariates) + len(panel.adjust_for))
    search_seconds += _SECONDS_PER_SEARCH + _SECONDS_PER_SEARCH_CELL * cell_count
    memory = response_count * (24.0 * panel.table.rows + 60_000)  # the values, and the result
    memory += min(MAX_CACHED_BYTES, response_count * estimate_search_bytes(panel))
    if can_scan_panel(panel):
        batch_bytes = 1500.0 * max(BATCH_CELLS, row_count)
        memory += 8 * count_test_cells(panel) + 400.0 * cell_count + min(threads, 16) * batch_bytes
    return PanelCost(response_count * search_seconds, memory)


def _count_sets(panel: PanelStudy) -> dict[int, int]:
    """Return the number of reportable sets of each searched order."""
    covariate_count, involving = len(panel.covariates), panel.spec.involving
    other_count = covariate_count - len(involving) if involving else 0
    return {
        order: math.comb(covariate_count, order) - math.comb(other_count, order)
        for order in range(2, min(panel.spec.max_order, 3) + 1)
    }
