"""The `msu` method: bin, search the sets, then compute each top set's MSU, gain and p-value."""

from collections.abc import Sequence

from raid_engine.compute.runtime import Runtime
from raid_engine.methods.abbreviation import MAX_LISTED_COLUMNS
from raid_engine.methods.capabilities import MSU_TEST_STAGE, find_limitation
from raid_engine.msu import result_rows
from raid_engine.msu.ranking import RankedSet, build_pair_map, rank_sets
from raid_engine.msu.search import Search
from raid_engine.msu.study_search import CategoricalColumns
from raid_engine.result import Interaction, Outcome
from raid_engine.result.msu import MsuSearch
from raid_engine.result.response import Bins
from raid_engine.study import Study

OPERATION_BUDGET = 10**11
_EXTRA_TOP_SETS = 200
"""Sets retained per order beyond `max_results`, in case they are significant."""
_ROWS_WITH_CELLS = 50


def scan_piece(study: Study, runtime: Runtime, index: int, count: int) -> bytes:
    """Return element `index` of `count` in `Study.pieces`: the top pairs of some tiles."""
    with runtime.stage("scan"):
        search = _build_search(CategoricalColumns(study), runtime)
        return search.scan_pairs(index, count).to_bytes()


def _build_search(columns: CategoricalColumns, runtime: Runtime) -> Search:
    return columns.build_search(columns.study.spec.max_results + _EXTRA_TOP_SETS, runtime)


def _list_bins(columns: CategoricalColumns, rows: Sequence[Interaction]) -> list[Bins]:
    """Return the bins of every column; in a very wide study, only of those that `rows` use."""
    if len(columns.study.covariates) <= MAX_LISTED_COLUMNS:
        return columns.get_bins()
    unused_names = {variable.name for variable in columns.study.covariates}
    unused_names -= {name for row in rows for name in row.variables}
    return [bins for bins in columns.get_bins() if bins.column not in unused_names]


def run_msu(study: Study, runtime: Runtime) -> Outcome:
    spec, categorical_columns = study.spec, CategoricalColumns(study)
    with runtime.stage("bin"):
        search = _build_search(categorical_columns, runtime)
    with runtime.stage("search"):
        order_range = range(2, min(spec.max_order, search.column_count) + 1)
        order_results = list(search.iter_top_sets(order_range, OPERATION_BUDGET, study.pieces))
        named = {categorical_columns.get_indices(names) for names in spec.sets}
        orders = [order for _, order in order_results]
        top_sets = [top_set for order_top_sets, _ in order_results for top_set in order_top_sets]
        ranking = rank_sets(search, orders, top_sets, runtime.map(search.test_set, sorted(named)))
        pairs = withheld = None
        if limitation := find_limitation(MSU_TEST_STAGE, study):
            ranking = [RankedSet(row.test) for row in ranking]
            withheld = f"P-values are withheld under `{limitation.field}`: {limitation.reason}."
            withheld += " Method 'screen' tests this design."
        else:
            pairs = build_pair_map(categorical_columns, search, ranking)
    significant = {row.test.members for row in ranking if row.is_significant(spec.alpha)}
    leading = {row.test.members for row in ranking[: spec.max_results]}
    kept = leading | significant | named
    listed = [row for row in ranking if row.test.members in kept]

    def build_row(index: int) -> Interaction:
        runtime.report(index / len(listed))
        is_named = listed[index].test.members in named
        with_cells = is_named or index < _ROWS_WITH_CELLS
        return result_rows.build_row(
            categorical_columns,
            listed[index],
            with_pattern=is_named,
            with_cells=with_cells,
            report=runtime.report,
        )

    with runtime.stage("msu"):
        interactions = runtime.map(build_row, range(len(listed)))
    searched = MsuSearch(
        orders=orders,
        budget=OPERATION_BUDGET,
        significant=len(significant),
        significance_withheld=withheld,
    )
    is_truncated = any(
        len(order_top_sets) == search.keep_count and order_top_sets[-1].members in significant
        for order_top_sets, _ in order_results
    )
    return Outcome(
        study.build_result(
            result_rows.format_summary(study, searched, interactions),
            result_rows.build_notes(categorical_columns, searched, interactions, is_truncated),
            interactions=interactions,
            pair_map=pairs,
            bins=_list_bins(categorical_columns, interactions),
            msu=searched,
        )
    )
