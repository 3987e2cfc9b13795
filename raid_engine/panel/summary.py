"""Joining the searched responses into one result."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from raid_engine.formatting import format_percent, format_set, join_names, pluralize_noun
from raid_engine.panel.cost import MAX_EXHAUSTIVE_RESPONSES
from raid_engine.panel.scan import Nomination
from raid_engine.panel.search import MIN_SEARCHED_RESPONSES, PanelSearch, SetEvidence
from raid_engine.panel.study import PanelStudy
from raid_engine.result import Interaction, Result
from raid_engine.result.panel import Panel, PanelResponse, ResponseDetails
from raid_engine.result.verdict import Coverage, MainEffect, Verdict
from raid_engine.schema import Note
from raid_engine.table.text import quote_values
from raid_engine.verdict import ScreenResult
from raid_engine.verdict.summary.classification import to_p_value

MAX_OVERVIEW_SETS = 30
_MAX_NAMES_IN_SUMMARY = 3
_FINDING_NOUNS = {
    "interaction": "interaction",
    "scale_dependent": "scale-dependent interaction",
    "suggestive": "suggestive set",
}
# Notes on a response's own rows that the panel states once for all of them.
_SHARED_NOTE_CODES = ("missing_response", "design", "missing_design_value", "empty_rows")


def count_listed_rows(panel: PanelStudy, search: PanelSearch) -> dict[int, int]:
    """Return, for each response to describe, how many of its leading sets to list; leaders first.

    Every finding is listed, and then the leading responses' other sets up to `max_results`.
    """
    order = sorted(search.evidence, key=lambda index: _rank_response(search.evidence[index]))
    describes_all = len(panel.responses) <= MAX_EXHAUSTIVE_RESPONSES or bool(panel.spec.sets)
    described = [
        index
        for rank, index in enumerate(order)
        if describes_all
        or rank < MIN_SEARCHED_RESPONSES
        or any(map(_is_finding, search.evidence[index]))
    ]
    rows = sorted(
        (_rank_set(row), index, row) for index in described for row in search.evidence[index]
    )
    counts = Counter(
        index
        for rank, (_, index, row) in enumerate(rows)
        if rank < panel.spec.max_results or _is_finding(row)
    )
    return {index: counts[index] for index in described}


def limit_screen_rows(screen: ScreenResult, row_count: int, cutoff: float) -> ScreenResult:
    """Return `screen` with `row_count` leading rows, and the panel's `discovery_cutoff`."""
    spec = screen.study.spec.model_copy(update={"max_results": row_count})
    return replace(screen, study=replace(screen.study, spec=spec), discovery_cutoff=cutoff)


def build_panel_result(
    panel: PanelStudy,
    nominations: Sequence[Nomination],
    search: PanelSearch,
    results: Mapping[int, Result],
) -> Result:
    """`results` are those of the described responses by their index, the leading one first."""
    count, keyed_rows = len(panel.responses), []
    for index, result in results.items():
        ranks = {row.variables: _rank_set(row) for row in search.evidence[index]}
        for row in result.interactions:
            key = ranks.get(tuple(row.variables), (len(_FINDING_NOUNS), math.inf))
            named_row = row.model_copy(update={"response": panel.responses[index].name})
            keyed_rows.append((key, _adjust_for_panel(named_row, count)))
    rows = [row for _, row in sorted(keyed_rows, key=lambda pair: pair[0])]
    sets = _select_overview_sets(search)
    details = {index: _build_details(panel, result) for index, result in results.items()}
    responses = [
        _build_response(panel, index, nominations[index], search, sets, details.get(index))
        for index in _order_responses(nominations, search)
    ]
    coverage = _merge_coverage([each.coverage for each in details.values()])
    return replace(panel, response=None).build_result(
        _describe_panel(panel, rows),
        [*_iter_failure_notes(panel, search), *_merge_notes(list(details.values()))],
        interactions=rows,
        coverage=coverage,
        panel=Panel(sets=[list(names) for names in sets], responses=responses),
    )


def _is_finding(row: SetEvidence) -> bool:
    return row.verdict in _FINDING_NOUNS


def _rank_set(row: SetEvidence) -> tuple[int, float]:
    verdict_rank = min(get_args(Verdict).index(row.verdict), len(_FINDING_NOUNS))
    return verdict_rank, math.inf if row.log_p is None else round(row.adjusted_log_p, 4)


def _rank_response(rows: Sequence[SetEvidence]) -> tuple[int, float]:
    return min(map(_rank_set, rows), default=(len(_FINDING_NOUNS), math.inf))


def _order_responses(nominations: Sequence[Nomination], search: PanelSearch) -> list[int]:
    def get_sort_key(index: int) -> tuple[int, float]:
        if index in search.evidence:
            return _rank_response(search.evidence[index])
        return len(_FINDING_NOUNS) + 1 + (index in search.failures), nominations[index].log_p

    return sorted(range(len(nominations)), key=get_sort_key)


def _adjust_for_panel[Row: (Interaction, MainEffect)](row: Row, response_count: int) -> Row:
    if row.p_adjusted is None:
        return row
    return row.model_copy(update={"p_adjusted": min(1.0, row.p_adjusted * response_count)})


def _select_overview_sets(search: PanelSearch) -> list[tuple[str, ...]]:
    finding_counts, ranks = Counter[tuple[str, ...]](), dict[tuple[str, ...], tuple[int, float]]()
    for rows in search.evidence.values():
        for row in rows:
            finding_counts[row.variables] += _is_finding(row)
            ranks[row.variables] = min(_rank_set(row), ranks.get(row.variables, _rank_set(row)))
    ordered = sorted(ranks, key=lambda names: (-finding_counts[names], ranks[names], names))
    return ordered[:MAX_OVERVIEW_SETS]


def _build_details(panel: PanelStudy, result: Result) -> ResponseDetails:
    fields = {name: getattr(result, name) for name in ResponseDetails.model_fields}
    shared_codes = {*_SHARED_NOTE_CODES, *(note.code for note in panel.notes)}
    shared_codes.discard("constant_covariate")  # which depends on the response's own rows
    fields["notes"] = [
        n for n in result.notes if n.code not in shared_codes and n not in panel.notes
    ]
    fields["main_effects"] = [
        _adjust_for_panel(effect, len(panel.responses)) for effect in result.main_effects or []
    ]
    return ResponseDetails(**fields)


def _build_response(
    panel: PanelStudy,
    index: int,
    nomination: Nomination,
    search: PanelSearch,
    sets: Sequence[tuple[str, ...]],
    details: ResponseDetails | None,
) -> PanelResponse:
    variable, rows = panel.responses[index], search.evidence.get(index)
    fields: dict[str, object] = {}
    if rows:
        p_values = {row.variables: to_p_value(row.log_p) for row in rows if row.log_p is not None}
        fields["set_p_values"] = [p_values.get(names) for names in sets]
        if (leader := min(rows, key=_rank_set)).log_p is not None:
            fields |= {"leading_set": leader.variables, "verdict": leader.verdict}
            fields["p_value"] = to_p_value(leader.adjusted_log_p)
            fields["p_adjusted"] = min(1, to_p_value(leader.adjusted_log_p) * len(panel.responses))
    elif nomination.variables and index not in search.failures:
        # Two digits: single precision does not reproduce more on another processor.
        p_value = float(f"{to_p_value(nomination.log_p):.2g}")
        fields = {"leading_set": nomination.variables, "p_value": p_value}
    return PanelResponse.model_validate(
        {
            "name": variable.name,
            "type": "binary" if panel.spec.trials else variable.kind,
            "rows": np.count_nonzero(~np.isnan(variable.values)),
            "searched": rows is not None,
            "details": details,
            **fields,
        }
    )


def _merge_coverage(coverages: Sequence[Coverage]) -> Coverage:
    """Return the leading response's coverage, with the facets and the scales of all."""
    return coverages[0].model_copy(
        update={
            field: list(dict.fromkeys(x for each in coverages for x in getattr(each, field)))
            for field in ("facets", "scales")
        }
    )


def _iter_failure_notes(panel: PanelStudy, search: PanelSearch) -> Iterator[Note]:
    if failures := {panel.responses[index].name: text for index, text in search.failures.items()}:
        name, text = next(iter(failures.items()))
        message = f"{quote_values(list(failures))}: not analysed. On the rows of {name!r}, {text}."
        yield Note(code="response_not_analyzed", message=message, columns=list(failures))


def _merge_notes(details: Sequence[ResponseDetails]) -> Iterator[Note]:
    """Yield one note for each code: the leading response's message, and the others' names."""
    messages: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for each in details:
        for note in each.notes:
            messages[note.code].setdefault(each.response.name, note.message)
    for code, by_name in messages.items():
        name, *others = by_name
        suffix = f" Likewise for {quote_values(others)}." if others else ""
        yield Note(code=code, message=f"For {name!r}: {by_name[name]}{suffix}", columns=[*by_name])


def _describe_panel(panel: PanelStudy, rows: Sequence[Interaction]) -> str:
    total, sentences = pluralize_noun(len(panel.responses), "response"), list[str]()
    for verdict, noun in _FINDING_NOUNS.items():
        if findings := [row for row in rows if row.verdict == verdict]:
            names = [f"{format_set(row.variables)} for {row.response}" for row in findings]
            if (omitted_count := len(names) - _MAX_NAMES_IN_SUMMARY) > 1:
                names[_MAX_NAMES_IN_SUMMARY:] = [f"{omitted_count:,} more"]
            response_count = len({row.response for row in findings})
            if sentences or verdict == "suggestive":
                scope = pluralize_noun(response_count, "response")
                lead = "There is" if len(findings) == 1 else "There are"
            else:
                lead, scope = "Found", f"{response_count:,} of {total}"
            count = pluralize_noun(len(findings), noun)
            sentences.append(f"{lead} {count} in {scope}: {join_names(names)}.")
    if not any(row.verdict in ("interaction", "scale_dependent") for row in rows):
        is_untestable = all(row.too_sparse for row in rows)
        lead = "No set could be tested" if is_untestable else "No interaction was found"
        sentences.insert(0, f"{lead} for any of {total}.")
    level = format_percent(panel.spec.alpha).replace(".0%", "%")
    sentences.append(f"The {level} family-wise error rate is for all the responses together.")
    if panel.spec.treatment:
        sentences.append(f"Only interactions with {panel.spec.treatment} are reported.")
    return " ".join(sentences)
