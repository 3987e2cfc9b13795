"""MSU on a study: the paper's measures for named sets, and the search for the top sets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched, chain
from typing import TYPE_CHECKING

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.msu.patterns import MAX_RECORDS, describe_pattern
from raid_engine.msu.records import Records, Subset, list_comparison_subsets
from raid_engine.msu.study_design import build_counting_design
from raid_engine.result.msu import Msu, Pattern
from raid_engine.result.response import Bins
from raid_engine.schema import Note
from raid_engine.study import Study
from raid_engine.study.binning import BinnedVariable, bin_by_spec
from raid_engine.study.defaults import DEFAULT_MSU_BINS
from raid_engine.table import Variable

if TYPE_CHECKING:
    from raid_engine.msu.search import Search

_BINNED_CELLS_PER_BATCH = 1 << 19
_NOMINATION_BUDGET = 2 * 10**9
_NOMINATION_SEEDS = 200


class CategoricalColumns:
    """A study's columns as categories, each binned when it is first used."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.design = design = build_counting_design(study)
        # Percentiles count the observations that MSU counts.
        data = replace(study.observations, frequency_weight=design.frequency)
        self._counted_study = replace(study, observations=data)
        self.response = [design.response.name] if design.response else []
        columns = [*study.covariates, *study.adjust_for, *filter(None, [design.response])]
        self._columns = {column.name: column for column in columns}
        self._binned: dict[str, BinnedVariable] = {}
        involving = set(study.spec.involving)
        self._covariate_index = {
            column.name: index for index, column in enumerate(study.covariates)
        }
        # The search numbers the covariates with those of `involving` first.
        self._search_order = sorted(self._covariate_index, key=lambda name: name not in involving)
        self._involved_count = len(involving or self._search_order)

    def __getitem__(self, name: str) -> Variable:
        if name not in self._binned:
            column = self._columns[name]
            self._binned[name] = bin_by_spec(column, self._counted_study, DEFAULT_MSU_BINS)
        return self._binned[name].variable

    def get_indices(self, names: Sequence[str]) -> tuple[int, ...]:
        """Return the search's column indices for `names`, ascending."""
        return tuple(sorted(map(self._search_order.index, names)))

    def get_names(self, members: Sequence[int]) -> list[str]:
        """Return the names of the search's column indices `members`, in covariate order."""
        return sorted(
            (self._search_order[m] for m in members), key=self._covariate_index.__getitem__
        )

    def get_bins(self) -> list[Bins]:
        """Return the bins of the continuous columns used so far."""
        used = (self._binned[name].bins for name in self._columns if name in self._binned)
        return [bins for bins in used if bins]

    def count_records(self, names: Sequence[str]) -> Records:
        """Return the distinct records of the covariates `names`, followed by the response."""
        codes = [self[name].codes for name in [*names, *self.response]]
        return Records.from_codes(codes, self.design.weight)

    def count_observations(self, names: Sequence[str] = ()) -> int:
        """Return the number of observations in which all the covariates `names` are observed."""
        is_observed = np.ones(len(self.study.rows), bool)
        for name in names:
            is_observed &= self[name].codes >= 0
        frequency = self.design.frequency
        return int(is_observed.sum() if frequency is None else frequency @ is_observed)

    def compute_measures(self, names: Sequence[str], records: Records) -> Msu:
        value, columns = records.compute_msu(), [*names, *self.response]
        if not (subsets := self._list_subsets(names)):
            return Msu(value=value, gain=None)
        subset, max_msu = records.find_best_subset(subsets)
        return Msu(value=value, gain=value - max_msu, subset=[columns[index] for index in subset])

    def compute_pattern(
        self, names: Sequence[str], records: Records, report: Callable[[], None]
    ) -> Pattern | None:
        """Return the pattern, or None if `records` is empty or exceeds `MAX_RECORDS`."""
        if not 0 < len(records.weights) <= MAX_RECORDS:
            return None
        columns = [*names, *self.response]
        labels, max_ratio = [self[name].levels for name in columns], self.study.spec.msu.max_ratio
        return describe_pattern(
            records, columns, labels, self._list_subsets(names), max_ratio, report
        )

    def build_search(self, keep_count: int, runtime: Runtime) -> Search:
        # Imported here, since `measure_sets` needs no kernel.
        from raid_engine.msu.packing import pack_columns
        from raid_engine.msu.search import Search

        batch_size = max(1, _BINNED_CELLS_PER_BATCH // len(self.study.rows))
        batches = runtime.map(
            lambda names: [self[name] for name in names],
            batched(self._search_order, batch_size, strict=False),
        )
        columns = list(chain.from_iterable(batches))
        response = self[self.response[0]] if self.response else None
        strata = [self[column.name] for column in self.study.adjust_for]
        weight = (
            None if self.design.weight is None else self.design.weight * self.design.count_scale
        )
        return Search(
            pack_columns(columns, response, strata, runtime.report, weight),
            self._involved_count,
            keep_count,
            runtime,
        )

    def _list_subsets(self, names: Sequence[str]) -> list[Subset]:
        response = len(names) if self.response else None
        on_top_of = self.study.spec.msu.on_top_of
        return list_comparison_subsets(len(names) + len(self.response), on_top_of, response)


def measure_sets(study: Study, sets: Sequence[Sequence[str]]) -> tuple[list[Msu], list[Note]]:
    """Return the MSU and gain of each set together with the response, and notes on the design."""
    categorical_columns = CategoricalColumns(study)
    measures = [
        categorical_columns.compute_measures(names, categorical_columns.count_records(names))
        for names in sets
    ]
    return measures, categorical_columns.design.build_notes()


def nominate_sets(study: Study, runtime: Runtime, order: int, count: int) -> list[tuple[str, ...]]:
    """Return the top `count` sets of `order`, strongest first, within a small budget."""
    if len(study.covariates) < order or count < 1:
        return []
    categorical_columns = CategoricalColumns(study)
    search = categorical_columns.build_search(max(count, _NOMINATION_SEEDS), runtime)
    first_order = order if search.is_within_budget(order, _NOMINATION_BUDGET) else 2
    *_, (top_sets, _) = search.iter_top_sets(range(first_order, order + 1), _NOMINATION_BUDGET)
    return [tuple(categorical_columns.get_names(top_set.members)) for top_set in top_sets[:count]]
