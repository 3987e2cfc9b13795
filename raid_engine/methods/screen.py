"""A verdict for every pair and triple, from the observed data alone."""

from raid_engine.compute.runtime import Runtime
from raid_engine.result import Outcome
from raid_engine.study import Study
from raid_engine.verdict import ScreenResult, scan_piece, screen_interactions, summarize_screen

__all__ = ["run_screen", "scan_piece", "screen_study"]

_NOMINATED_TRIPLE_COUNT = 10


def screen_study(study: Study, runtime: Runtime) -> ScreenResult:
    """Screen, with MSU nominating triples where there are too many to scan."""

    def nominate_triples() -> list[tuple[str, ...]]:
        from raid_engine.msu.study_search import (
            nominate_sets,
        )  # most tables need none of its kernels

        return nominate_sets(study, runtime, 3, _NOMINATED_TRIPLE_COUNT)

    return screen_interactions(study, runtime, nominate_triples=nominate_triples)


def run_screen(study: Study, runtime: Runtime) -> Outcome:
    with runtime.stage("verdict"):
        summary = summarize_screen(screen_study(study, runtime), runtime)
        return Outcome(study.build_result(**summary._asdict()))
