"""Subsampling a table whose null model would exceed the operation or memory budget."""

from dataclasses import replace

from raid_engine.compute.runtime import Runtime
from raid_engine.study import Study
from raid_engine.study.subsampling import subsample_study
from raid_engine.verdict.search.stepwise import NominateTriples, SearchResult, run_stepwise_search
from raid_engine.verdict.settings import ScreenSettings


def search_within_budget(
    study: Study, runtime: Runtime, nominate_triples: NominateTriples, settings: ScreenSettings
) -> SearchResult:
    searched = _subsample_to_budget(study, runtime, settings)
    return run_stepwise_search(searched, runtime, nominate_triples, settings)


def _subsample_to_budget(study: Study, runtime: Runtime, settings: ScreenSettings) -> Study:
    """Keep every row, unless a pilot search shows that their model would exceed a budget."""
    limits = settings.search
    if len(study.rows) <= limits.min_subsample_rows:
        return study
    spec = study.spec.model_copy(update={"max_order": 2, "sets": []})
    pilot = replace(subsample_study(study, limits.pilot_rows), spec=spec)
    pilot_settings = replace(
        settings, search=replace(limits, operation_budget=limits.operation_budget / 10)
    )
    state = run_stepwise_search(pilot, runtime, list, pilot_settings).state
    set_count = sum(bool(entry.test.is_confirmed) for entry in state.fitted.values())
    # A search makes about 30 tests' worth of operations, and 20 more for each set that it fits.
    cell_count = min(
        limits.operation_budget / (30 + 20 * set_count), settings.memory.subsample_cells
    )
    row_count = max(limits.min_subsample_rows, int(cell_count / state.test_column_count))
    return subsample_study(study, row_count) if row_count < 0.8 * len(study.rows) else study
