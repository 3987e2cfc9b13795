"""`screen` or `discover` over many responses: a batched scan, then the leaders' exact searches."""

from functools import partial

from raid_engine.compute.runtime import Runtime
from raid_engine.errors import InputError
from raid_engine.methods.screen import screen_study
from raid_engine.panel.cost import MAX_RAID_RESPONSES
from raid_engine.panel.scan import scan_panel
from raid_engine.panel.search import PanelSearch, search_panel
from raid_engine.panel.study import PanelStudy
from raid_engine.panel.summary import build_panel_result, count_listed_rows, limit_screen_rows
from raid_engine.result import Outcome, Result
from raid_engine.verdict import ScreenResult, summarize_screen


def run_panel(panel: PanelStudy, runtime: Runtime) -> Outcome:
    nested = runtime.create_nested()
    with runtime.stage("scan"):
        nominations = scan_panel(panel, runtime)
    with runtime.stage("verdict"):
        search = search_panel(panel, nominations, partial(screen_study, runtime=nested), runtime)
    if not search.evidence:
        detail = f"no response can be analysed on its own rows: {min(search.failures.values())}"
        raise InputError("unusable_response", detail)
    row_counts, results = count_listed_rows(panel, search), dict[int, Result]()
    with runtime.stage("summary"):
        for rank, (index, row_count) in enumerate(row_counts.items()):
            runtime.report(rank / len(row_counts))
            screen = _load_screen(panel, search, index, nested)
            screen = limit_screen_rows(screen, row_count, search.discovery_cutoff)
            results[index] = _describe_response(screen, rank < MAX_RAID_RESPONSES, nested)
        return Outcome(build_panel_result(panel, nominations, search, results))


def _load_screen(
    panel: PanelStudy, search: PanelSearch, index: int, runtime: Runtime
) -> ScreenResult:
    """Return a response's search from the cache, or repeat it, which gives the same result."""
    name = panel.responses[index].name
    return search.cached_screens.get(index) or screen_study(
        panel.build_response_study(name), runtime
    )


def _describe_response(screen: ScreenResult, is_leading: bool, runtime: Runtime) -> Result:
    """Under `discover`, a leading response with a significant set also gets RAID and MSU."""
    is_significant = any(
        row.verdict in ("interaction", "scale_dependent") for row in screen.ranking
    )
    if screen.study.spec.method == "discover" and is_leading and is_significant:
        from raid_engine.methods.discover import describe_screen  # loads the sampler's kernels

        return describe_screen(screen.study, screen, runtime).result
    return screen.study.build_result(**summarize_screen(screen, runtime)._asdict())
