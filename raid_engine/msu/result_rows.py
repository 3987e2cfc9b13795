"""The rows, summary and notes of an MSU result."""

import math
from collections.abc import Callable, Sequence

from raid_engine.formatting import (
    MIN_P_VALUE,
    format_plain_p_value,
    format_set,
    join_names,
    pluralize_noun,
)
from raid_engine.msu.patterns import MAX_RECORDS
from raid_engine.msu.ranking import RankedSet
from raid_engine.msu.study_search import CategoricalColumns
from raid_engine.result import Interaction
from raid_engine.result.msu import Msu, MsuSearch, Synergy
from raid_engine.schema import Note
from raid_engine.study import Study
from raid_engine.study.response_summary import summarize_cells


def build_row(
    categorical_columns: CategoricalColumns,
    ranked: RankedSet,
    *,
    with_pattern: bool,
    with_cells: bool,
    report: Callable[[], None],
) -> Interaction:
    """Build a row, with its pattern if `with_pattern` and the response by cell if `with_cells`."""
    study, test = categorical_columns.study, ranked.test
    names = categorical_columns.get_names(test.members)
    records = categorical_columns.count_records(names)
    tested_count = float(records.weights.sum()) * categorical_columns.design.count_scale
    synergy = None
    if not ranked.is_too_sparse:
        bits = max(0, test.statistic - test.degrees_of_freedom) / (
            2 * math.log(2) * max(1, tested_count)
        )
        synergy = Synergy(
            bits=bits, statistic=max(0, test.statistic), freedom=int(test.degrees_of_freedom)
        )
    pattern = categorical_columns.compute_pattern(names, records, report) if with_pattern else None
    msu = categorical_columns.compute_measures(names, records).model_copy(
        update={"synergy": synergy, "pattern": pattern}
    )
    columns = [categorical_columns[name] for name in names]
    return Interaction(
        variables=names,
        summary=_format_row_summary(categorical_columns, names, ranked, msu),
        p_value=ranked.p_value,
        p_adjusted=ranked.p_adjusted,
        rows=categorical_columns.count_observations(names),
        too_sparse=ranked.is_too_sparse,
        msu=msu,
        observed=summarize_cells(study.response, study.observations, columns)
        if study.response and with_cells
        else None,
    )


def _format_row_summary(
    columns: CategoricalColumns, names: Sequence[str], ranked: RankedSet, msu: Msu
) -> str:
    members = join_names(names)
    statistics = f"MSU {msu.value:.3f}" + ("" if msu.gain is None else f", gain {msu.gain:+.3f}")
    if msu.synergy is None:
        return f"{members} have too many combinations of levels to test ({statistics})."
    bits = f"{msu.synergy.bits:.2g} bits"
    if columns.response:
        about = f"about {columns.response[0]} together than apart"
        significant_phrase, null_phrase = f"tell {bits} more {about}", f"tell more {about}"
    elif len(names) == 2:
        significant_phrase, null_phrase = f"share {bits} of information", "are related"
    else:
        null_phrase = "are related beyond their subsets"
        significant_phrase = f"share {bits} of information beyond their subsets"
    if ranked.p_adjusted is None:
        return f"In this sample, {members} {significant_phrase} (not tested; {statistics})."
    p = (
        f"< {MIN_P_VALUE}"
        if ranked.p_adjusted < MIN_P_VALUE
        else f"= {format_plain_p_value(ranked.p_adjusted)}"
    )
    statistics = f"(adjusted p {p}; {statistics})"
    if ranked.is_significant(columns.study.spec.alpha):
        return f"{members} {significant_phrase} {statistics}."
    return f"No clear evidence that {members} {null_phrase} {statistics}."


def format_summary(study: Study, search: MsuSearch, rows: Sequence[Interaction]) -> str:
    tested_count = sum(order.searched - order.too_sparse for order in search.orders)
    if not tested_count:
        return "No set could be tested: each has too many combinations of levels for these rows."
    if search.significance_withheld:
        ranked = f"Of {pluralize_noun(tested_count, 'set')} ranked, the first is"
        return f"{ranked} {format_set(rows[0].variables)}. {search.significance_withheld}"
    scope = f"{pluralize_noun(tested_count, 'set')} tested"
    if not search.significant:
        return f"Of {scope}, none is significant at a family-wise level of {study.spec.alpha:g}."
    count = "one is" if search.significant == 1 else f"{search.significant:,} are"
    return f"Of {scope}, {count} significant. The strongest is {format_set(rows[0].variables)}."


def build_notes(
    columns: CategoricalColumns, search: MsuSearch, rows: Sequence[Interaction], is_truncated: bool
) -> list[Note]:
    study, notes = columns.study, columns.design.build_notes()
    if search.significance_withheld:
        notes.append(Note(code="msu_significance_withheld", message=search.significance_withheld))
    if search.significant and columns.response:
        message = (
            "In a significant set, every member tells something about the response that the others "
            "do not. Strong main effects can do that while merely adding up; method `screen` tests "
            "whether they interact."
        )
        notes.append(Note(code="msu_meaning", message=message))
    for order in search.orders:
        sets = f"sets of {order.order} covariates"
        if order.searched < order.possible:
            message = (
                f"The {order.possible:,} {sets} are beyond the search's budget, so only the "
                f"{order.searched:,} that extend leading smaller sets were searched. Use "
                "`involving`, or fewer covariates, to search them all."
            )
            notes.append(Note(code="msu_partial_search", message=message))
        if order.too_sparse:
            message = (
                f"Of the {sets}, {order.too_sparse:,} had too few rows for their combinations of "
                "levels, and went untested."
            )
            notes.append(Note(code="msu_too_sparse", message=message))
    if is_truncated:
        message = "More sets may be significant than are listed; raise `max_results` to see them."
        notes.append(Note(code="msu_list_cut", message=message))
    observation_count = columns.count_observations()
    if any(row.rows != observation_count for row in rows):
        message = "Each set is counted on the rows where all its variables are observed."
        notes.append(Note(code="msu_complete_rows", message=message))
    named = {frozenset(names) for names in study.spec.sets}
    for row in rows:
        if frozenset(row.variables) in named and row.msu and not row.msu.pattern:
            message = (
                f"{format_set(row.variables)} has no pattern: that needs from 1 to "
                f"{MAX_RECORDS:,} distinct records."
            )
            notes.append(Note(code="msu_no_pattern", message=message, columns=row.variables))
    return notes
