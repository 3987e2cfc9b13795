"""Two expansions of the covariates: low-degree columns for tests, and nested bases for fits."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.study.binning import MAX_INTEGER_LEVELS, has_few_integers
from raid_engine.study.observations import Observations
from raid_engine.table import Variable
from raid_engine.verdict.design.column_block import ColumnBlock
from raid_engine.verdict.design.levels import (
    Levels,
    evaluate_test_functions,
    find_levels,
    iter_smooth_functions,
)
from raid_engine.verdict.linalg import orthonormalize_columns, select_rows
from raid_engine.verdict.settings import MAX_DEGREE, ScreenSettings

type Term = tuple[int, ...]
"""Ascending indices of covariates: one for a main effect, more for a set."""

# The polynomials of degree 2 already span three levels.
_MIN_CODED_LEVELS = 4


class MissingCells(NamedTuple):
    fractions: Floats
    """Of each covariate's observations, shape (p,)."""
    is_missing: Bools
    """A row for each covariate whose fraction is not 0."""


@dataclass(frozen=True, eq=False)
class CovariateBasis:
    """Every column has n rows, and is 0 where a covariate that it uses is missing."""

    variables: tuple[Variable, ...]
    levels: tuple[Levels, ...]
    data: Observations
    test_columns: Floats
    """Orthonormal polynomials of each covariate's ranks, or contrasts of its categories; (m, n)."""
    covariate_index: Ints
    """The covariate of each test column, ascending; shape (m,)."""
    degrees: Ints
    """The degree of each test column, which is 1 for every contrast; shape (m,)."""
    missing_fraction: Floats
    """Of each covariate's observations."""
    is_coded: Bools
    """For each covariate, whether it is ordered but may be arbitrary codes. Its test columns of
    the highest degree then complete a basis of its levels."""
    settings: ScreenSettings
    omitted_count: int = 0
    """Of the study's covariates that were scanned, and left out of `variables`."""
    _nested_cache: dict[tuple[Term, int], Floats] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return len(self.data.y)

    @property
    def dtype(self) -> type[np.floating]:
        uses_double_precision = self.row_count <= self.settings.basis.max_double_precision_rows
        return np.float64 if uses_double_precision else np.float32

    @property
    def column_block(self) -> ColumnBlock:
        return ColumnBlock(self.test_columns, self.covariate_index, self.degrees)

    @property
    def is_low_degree(self) -> Bools:
        """For each test column, whether even the scan of a large table uses it."""
        return (self.degrees <= 2) | self.is_coded[self.covariate_index]

    @cached_property
    def missing_cells(self) -> MissingCells:
        masks = [self.levels[index].codes < 0 for index in np.flatnonzero(self.missing_fraction)]
        return MissingCells(
            self.missing_fraction, np.array(masks, bool).reshape(-1, self.row_count)
        )

    @cached_property
    def _column_starts(self) -> Ints:
        return np.searchsorted(self.covariate_index, np.arange(len(self.variables) + 1))

    @property
    def _is_tabulated(self) -> bool:
        """Whether nested bases are stored by level and looked up at each use, to save memory."""
        return self.row_count > self.settings.basis.max_exact_rows

    def is_nominal(self, term: Term) -> bool:
        return len(term) == 1 and self.variables[term[0]].kind == "nominal"

    def count_units(self, index: int) -> int:
        """Return the number of clusters if the covariate is constant in each, else observations."""
        if (cluster := self.data.cluster) is None:
            return self.data.sample_size
        codes, cluster_codes = self.levels[index].codes, np.empty(cluster.max() + 1, np.int32)
        cluster_codes[cluster] = codes
        return (
            self.data.unit_count
            if (cluster_codes[cluster] == codes).all()
            else self.data.sample_size
        )

    def find_observed_rows(self, term: Sequence[int]) -> Bools:
        masks = [self.levels[index].codes >= 0 for index in term if self.missing_fraction[index]]
        return np.all(masks, axis=0) if masks else np.ones(self.row_count, bool)

    def get_test_columns(self, index: int, degree: int) -> Floats:
        """Return one covariate's test columns up to `degree`."""
        block = slice(self._column_starts[index], self._column_starts[index + 1])
        return self.test_columns[block][: np.count_nonzero(self.degrees[block] <= degree)]

    def build_tensor_product(
        self, term: Term, degrees: Sequence[int], max_count: int
    ) -> tuple[Floats, list[int]]:
        """Return at most `max_count` products of test columns, and the count within each degree."""
        indices: dict[tuple[int, ...], None] = {}
        column_counts = []
        for degree in degrees:
            sizes = tuple(len(self.get_test_columns(index, degree)) for index in term)
            indices |= dict.fromkeys(map(tuple, _list_simplest_products(sizes, max_count).tolist()))
            column_counts.append(min(len(indices), max_count))
        selected = np.array(list(indices)[:max_count], np.intp).reshape(-1, len(term))
        factors = [self.get_test_columns(index, MAX_DEGREE) for index in term]
        return _multiply_factors(factors, selected), column_counts

    def get_nested_basis(self, term: Term, column_count: int) -> Floats:
        """Return the first `column_count` orthonormal columns that fit `term`, or all of them."""
        lengths = self.settings.basis.nested_lengths
        rank = math.prod(len(self.levels[index].values) - 1 for index in term)
        for length in (n for n in lengths if n >= min(column_count, lengths[-1])):
            columns = self._get_cached_basis(term, length)
            if len(columns) >= min(column_count, rank + self.count_missing_indicators(term)):
                break
        if len(term) == 1 and self._is_tabulated:
            return select_rows(columns[:column_count], self.levels[term[0]].codes)
        return columns[:column_count]

    def get_next_column_count(self, term: Term, column_count: int) -> int:
        """Return how many columns selection considers, for a term that uses `column_count`."""
        short, middle, full = self.settings.basis.nested_lengths
        columns_used = column_count - self.count_missing_indicators(term)
        return (
            full
            if self.is_nominal(term)
            or columns_used >= 10
            or (len(term) == 1 and self.is_coded[term[0]])
            else middle
            if columns_used > 2
            else short
        )

    def get_forced_column_count(self, term: Term) -> int:
        """Return the column count of a term that must be in the model."""
        column_count = self.get_next_column_count(term, 0) if self.is_nominal(term) else 4
        return len(self.get_nested_basis(term, column_count))

    def get_initial_column_count(self, term: Term) -> int:
        """Return the column count of a main effect at its simplest."""
        if self.is_nominal(term):
            return self.get_forced_column_count(term)
        return 1 + self.count_missing_indicators(term)

    def count_missing_indicators(self, term: Term) -> int:
        """Return 1 if the term's nested basis starts with an indicator of its missing cells."""
        return int(len(term) == 1 and self.missing_fraction[term[0]] > 0)

    def _get_cached_basis(self, term: Term, length: int) -> Floats:
        if (columns := self._nested_cache.get((term, length))) is None:
            build = self._build_main_effect_basis if len(term) == 1 else self._build_set_basis
            columns = build(term, length)
            cached_size = sum(array.size for array in [*self._nested_cache.values()])
            if columns.size + cached_size < self.settings.memory.basis_cells:
                self._nested_cache[term, length] = columns
        return columns

    def _build_set_basis(self, term: Term, length: int) -> Floats:
        sample_size = self.data.sample_size
        max_count = min(
            max(8, sample_size // 8),
            self.settings.basis.max_product_columns,
            self.settings.memory.basis_cells // (4 * self.row_count),
        )
        count = min(length, max_count)
        skipped = [self.count_missing_indicators((index,)) for index in term]
        factors = [
            self.get_nested_basis((i,), n + count)[n:] for i, n in zip(term, skipped, strict=True)
        ]
        indices = _list_simplest_products(tuple(map(len, factors)), count)
        tested, _ = self.build_tensor_product(term, (1, 2), max_count)
        columns = np.vstack([tested, _multiply_factors(factors, indices)])
        weights = self.data.apply_frequency(np.full(self.row_count, 1 / sample_size))
        return orthonormalize_columns(columns, weights).astype(self.dtype)

    def _build_main_effect_basis(self, term: Term, length: int) -> Floats:
        levels, sample_size = self.levels[term[0]], self.data.sample_size
        if self.is_nominal(term):
            max_count = min(
                length, sample_size // 2, self.settings.memory.basis_cells // self.row_count
            )
            functions = list(_build_dummies(levels, max_count, sample_size, self.settings))
        else:
            functions = list(
                itertools.islice(iter_smooth_functions(levels, self.count_units(term[0])), length)
            )
            if self.is_coded[term[0]]:
                functions = [
                    *functions[:4],
                    *_build_dummies(levels, MAX_INTEGER_LEVELS, sample_size, self.settings),
                ]
        table = levels.build_lookup_table(functions, self.dtype)
        if self.count_missing_indicators(term):
            table = np.vstack([np.arange(table.shape[1]) == len(levels.values), table])
        return table if self._is_tabulated else select_rows(table, levels.codes)


def build_basis(
    variables: Sequence[Variable],
    data: Observations,
    tie_breaker: Floats,
    settings: ScreenSettings,
    runtime: Runtime,
    omitted_count: int = 0,
) -> CovariateBasis:
    row_count, sample_size = len(data.y), data.sample_size
    max_column_count = max(2, settings.memory.basis_cells // (row_count * len(variables)))
    contrast_count = min(settings.basis.max_contrasts, max_column_count)
    all_levels, blocks, degrees, is_coded = [], [], [], []
    untied_table = None  # shared by every covariate with no ties and no missing cells
    for variable in variables:
        runtime.report()
        levels = find_levels(variable, data.frequency_weight, tie_breaker, settings.basis)
        has_few_levels = _MIN_CODED_LEVELS <= len(levels.values) <= MAX_INTEGER_LEVELS
        is_coded.append(
            has_few_levels and (variable.kind == "ordinal" or has_few_integers(variable))
        )
        if is_coded[-1]:
            functions = np.vstack(
                [
                    evaluate_test_functions(levels, 2),
                    _build_dummies(levels, MAX_INTEGER_LEVELS, sample_size, settings),
                ]
            )
            table = levels.build_lookup_table(functions, np.float32)
        elif variable.kind == "nominal":
            dummies = _build_dummies(levels, contrast_count, sample_size, settings)
            table = levels.build_lookup_table(dummies, np.float32)
        elif len(levels.values) == row_count == sample_size:
            untied_table = table = (
                _tabulate_polynomials(levels) if untied_table is None else untied_table
            )
        else:
            table = _tabulate_polynomials(levels)
        all_levels.append(levels)
        blocks.append(select_rows(table, levels.codes))
        degrees.append(
            np.minimum(1 + np.arange(len(table)) * (variable.kind != "nominal"), MAX_DEGREE)
        )
    return CovariateBasis(
        variables=tuple(variables),
        levels=tuple(all_levels),
        data=data,
        test_columns=np.concatenate(blocks),
        covariate_index=np.repeat(np.arange(len(blocks)), [len(block) for block in blocks]),
        degrees=np.concatenate(degrees),
        missing_fraction=np.array(
            [np.average(each.codes < 0, weights=data.frequency_weight) for each in all_levels]
        ),
        is_coded=np.array(is_coded),
        settings=settings,
        omitted_count=omitted_count,
    )


def _tabulate_polynomials(levels: Levels) -> Floats:
    return levels.build_lookup_table(evaluate_test_functions(levels, MAX_DEGREE), np.float32)


def _build_dummies(
    levels: Levels, max_count: int, sample_size: int, settings: ScreenSettings
) -> Floats:
    """Return an indicator for each of the most frequent levels; the others are pooled."""
    is_common = levels.proportions * sample_size > settings.basis.min_level_size - 0.5
    is_common[levels.proportions.argmax()] = True
    return 1.0 * (np.flatnonzero(is_common)[:max_count, None] == np.arange(len(is_common)))


@lru_cache(1024)
def _list_simplest_products(column_counts: tuple[int, ...], count: int) -> Ints:
    """Return the `count` index tuples (i, j, ...) with the least (i + 1)(j + 1)..., one per row."""
    indices: list[tuple[int, ...]] = [()]
    for column_count in column_counts:
        extended = ((*head, index) for head in indices for index in range(min(column_count, count)))
        indices = sorted(extended, key=lambda t: (math.prod(index + 1 for index in t), t))[:count]
    return np.array(indices, np.intp).reshape(-1, len(column_counts))


def _multiply_factors(factors: Sequence[Floats], indices: Ints) -> Floats:
    product = factors[0][indices[:, 0]]
    for factor, index in zip(factors[1:], indices.T[1:], strict=True):
        product *= factor[index]
    return product
