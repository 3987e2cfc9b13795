"""Exact searches of the nominated responses, and the panel's false discovery rate."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.errors import InputError
from raid_engine.panel.cost import MAX_CACHED_BYTES, estimate_search_bytes
from raid_engine.panel.scan import Nomination
from raid_engine.panel.study import PanelStudy
from raid_engine.result.verdict import Verdict
from raid_engine.study import Study
from raid_engine.verdict import ScreenResult
from raid_engine.verdict.settings import DEFAULT_SETTINGS
from raid_engine.verdict.summary.classification import find_discovery_cutoff

MIN_SEARCHED_RESPONSES = 10
ALPHA_MARGIN = 200
"""A response is searched if the scan puts it within this factor of the panel's significance."""
_DISCOVERY_MARGIN = 5
"""Or within this factor of the Benjamini-Hochberg threshold for the discoveries so far."""
_FALSE_DISCOVERY_RATE = DEFAULT_SETTINGS.error_rate.false_discovery_rate

type ScreenStudy = Callable[[Study], ScreenResult]


class SetEvidence(NamedTuple):
    variables: tuple[str, ...]
    verdict: Verdict
    log_p: float | None
    """None if the set cannot be tested."""
    adjusted_log_p: float
    """For the response's own search, and not capped at 0."""


class PanelSearch(NamedTuple):
    evidence: Mapping[int, Sequence[SetEvidence]]
    """By the index of each searched response: its leading sets, strongest first."""
    discovery_cutoff: float
    """The largest `adjusted_log_p` of a `suggestive` set."""
    cached_screens: dict[int, ScreenResult]
    failures: Mapping[int, str]
    """Why a response could not be analysed on its own rows."""


def search_panel(
    panel: PanelStudy, nominations: Sequence[Nomination], screen: ScreenStudy, runtime: Runtime
) -> PanelSearch:
    """Search responses in the scan's order, until it puts the next far from being a finding.

    There is no limit on their number: each discovery raises the threshold.
    """
    count, log_p = len(nominations), np.array([each.log_p for each in nominations])
    cache_size = MAX_CACHED_BYTES // estimate_search_bytes(panel)
    evidence, screens, failures = {}, dict[int, ScreenResult](), {}
    adjusted: list[float] = []
    limit = math.log(ALPHA_MARGIN * panel.spec.alpha / count)
    nominated_count = max(MIN_SEARCHED_RESPONSES, int((log_p <= limit).sum()))
    for rank, index in enumerate(np.argsort(log_p, kind="stable").tolist()):
        if rank >= nominated_count:
            cutoff = find_discovery_cutoff(adjusted, _FALSE_DISCOVERY_RATE / count)
            discovery_count = sum(value <= cutoff for value in adjusted)
            threshold = _DISCOVERY_MARGIN * _FALSE_DISCOVERY_RATE * (discovery_count + 1) / count
            nominated_count = int((log_p <= math.log(threshold)).sum())
            if rank >= nominated_count:
                break
        runtime.report(rank / max(nominated_count, 1))
        try:
            study = panel.build_response_study(panel.responses[index].name)
        except InputError as error:
            failures[index] = error.detail
            continue
        result = replace(screen(study), discovery_cutoff=-math.inf)
        evidence[index] = list_set_evidence(result)
        adjusted += [row.adjusted_log_p for row in evidence[index]]
        if len(screens) < cache_size:
            screens[index] = result
    cutoff = find_discovery_cutoff(adjusted, _FALSE_DISCOVERY_RATE / count)
    evidence = {index: _mark_discoveries(rows, cutoff) for index, rows in sorted(evidence.items())}
    return PanelSearch(evidence, cutoff, screens, failures)


def list_set_evidence(result: ScreenResult) -> list[SetEvidence]:
    return [
        SetEvidence(
            tuple(result.state.names.to_names(row.term)),
            row.verdict,
            row.log_p if row.test.is_testable else None,
            row.adjusted_log_p,
        )
        for row in result.classified_terms
    ]


def _mark_discoveries(rows: Iterable[SetEvidence], cutoff: float) -> list[SetEvidence]:
    def is_discovery(row: SetEvidence) -> bool:
        is_small = row.log_p is not None and row.log_p < math.log(_FALSE_DISCOVERY_RATE)
        return row.verdict in ("main_effects", "none") and row.adjusted_log_p <= cutoff and is_small

    return [row._replace(verdict="suggestive") if is_discovery(row) else row for row in rows]
