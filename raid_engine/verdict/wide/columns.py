"""All covariates of a wide study, in blocks. Those with few levels take one byte a cell."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.compute.jit import kernel
from raid_engine.compute.runtime import Runtime
from raid_engine.scan.bit_planes import MISSING_CODE, recode_by_frequency
from raid_engine.scan.tiling import MAX_PLANE_LEVELS, PRODUCT_COST, compute_block_size
from raid_engine.study import Study
from raid_engine.study.observations import Observations
from raid_engine.table import Variable
from raid_engine.table.variable import stack_codes
from raid_engine.verdict.design.basis import CovariateBasis, MissingCells, build_basis
from raid_engine.verdict.design.column_block import ColumnBlock
from raid_engine.verdict.design.levels import evaluate_linear_score
from raid_engine.verdict.families.registry import compute_tie_breaker
from raid_engine.verdict.settings import ScreenSettings

# The test columns of so many cells stay in the processor's cache between their uses.
_EXPANDED_CELLS = 2**19


class DenseBlock(NamedTuple):
    """m covariates with their test columns."""

    indices: Ints
    """In `WideColumns.variables`, shape (m,)."""
    columns: ColumnBlock
    missing_cells: MissingCells
    is_scanned: Bools
    """For each column, whether the scan of pairs uses it."""

    def iter_dense_blocks(self) -> Iterator[DenseBlock]:
        yield self


class CodedBlock(NamedTuple):
    """m covariates of at most three levels."""

    indices: Ints
    codes: Ints
    """As `recode_by_frequency` leaves them, shape (m, n)."""
    functions: Floats
    """Each code's value in the two test columns, shape (m, 2, 4). A binary one's second is 0."""
    missing_fraction: Floats
    is_nominal: Bools

    def iter_dense_blocks(self) -> Iterator[DenseBlock]:
        size = max(16, _EXPANDED_CELLS // self.codes.shape[1])
        for start in range(0, len(self.indices), size):
            chunk = slice(start, start + size)
            indices, codes, functions = (
                self.indices[chunk],
                self.codes[chunk],
                self.functions[chunk],
            )
            missing_fraction, is_nominal = self.missing_fraction[chunk], self.is_nominal[chunk]
            groups, ranks = np.nonzero(functions.any(axis=2))
            columns = _look_up_codes(codes, groups, functions[groups, ranks])
            block = ColumnBlock(columns, groups, 1 + ranks * ~is_nominal[groups])
            missing_cells = MissingCells(
                missing_fraction, codes[missing_fraction > 0] == MISSING_CODE
            )
            yield DenseBlock(indices, block, missing_cells, np.ones(len(groups), bool))


type Block = CodedBlock | DenseBlock


@dataclass(frozen=True, eq=False)
class WideColumns:
    study: Study
    variables: Sequence[Variable]
    """In the order of their names, so that the order of the table's columns breaks no tie."""
    blocks: Sequence[Block]
    settings: ScreenSettings
    runtime: Runtime

    def find_indices(self, names: Iterable[str]) -> list[int]:
        return [bisect.bisect_left(self.variables, name, key=lambda v: v.name) for name in names]

    def build_basis(self, indices: Sequence[int]) -> CovariateBasis:
        data, variables = self.study.observations, [self.variables[i] for i in indices]
        tie_breaker = compute_tie_breaker(self.study.y.kind, data)
        return build_basis(variables, data, tie_breaker, self.settings, self.runtime)

    def build_dense_block(self, indices: Sequence[int]) -> DenseBlock:
        basis = self.build_basis(indices)
        return DenseBlock(
            np.array(indices), basis.column_block, basis.missing_cells, basis.is_low_degree
        )


def build_wide_columns(study: Study, runtime: Runtime, settings: ScreenSettings) -> WideColumns:
    variables, data = sorted(study.covariates, key=lambda v: v.name), study.observations
    compact = np.flatnonzero(
        [v.is_compact and len(v.levels) <= MAX_PLANE_LEVELS for v in variables]
    )

    def build_coded_block(indices: Ints) -> CodedBlock:
        codes = stack_codes([variables[i] for i in indices])
        is_kept = codes.max(axis=1) < MAX_PLANE_LEVELS
        is_kept[is_kept] = _is_typical_of_design(codes[is_kept], data)
        is_nominal = np.array([variables[i].kind == "nominal" for i in indices])
        return _build_coded_block(indices[is_kept], codes[is_kept], is_nominal[is_kept], data)

    chunks = _split_indices(compact, compute_block_size(len(data.y)))
    coded = [block for block in runtime.map(build_coded_block, chunks) if len(block.indices)]
    is_dense = np.ones(len(variables), bool)
    for block in coded:
        is_dense[block.indices] = False
    columns = WideColumns(study, variables, coded, settings, runtime)
    chunks = _split_indices(np.flatnonzero(is_dense), compute_block_size(len(data.y), PRODUCT_COST))
    dense = runtime.map(lambda indices: columns.build_dense_block(indices.tolist()), chunks)
    return WideColumns(study, variables, [*coded, *dense], settings, runtime)


def _split_indices(indices: Ints, size: int) -> list[Ints]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def _is_typical_of_design(codes: Ints, data: Observations) -> Bools:
    """Return which columns are, like most of `codes`, constant within clusters, or else are not.

    The scan by cell counts has one design effect for all pairs of a tile.
    """
    if data.cluster is None:
        return np.ones(len(codes), bool)
    _, first_rows, cluster_indices = np.unique(data.cluster, return_index=True, return_inverse=True)
    is_constant = (codes == codes[:, first_rows[cluster_indices]]).all(axis=1)
    return is_constant == (2 * is_constant.sum() > len(codes))


def _build_coded_block(
    indices: Ints, codes: Ints, is_nominal: Bools, data: Observations
) -> CodedBlock:
    """Tabulate the orthonormal linear and quadratic functions that `build_basis` would give."""
    modes = recode_by_frequency(codes)
    counts = sum_by_code(codes, data.apply_frequency(np.ones((1, len(data.y)), np.float32)))[:, 0]
    # Swapping the mode with level 0 is its own inverse.
    swap = np.tile(np.arange(MAX_PLANE_LEVELS), (len(codes), 1))
    swap[np.arange(len(codes)), modes], swap[:, 0] = 0, modes
    proportions = np.take_along_axis(counts, swap, 1)
    proportions /= proportions.sum(axis=1, keepdims=True)
    mid_ranks = np.clip(np.cumsum(proportions, axis=1) - proportions / 2, 1e-9, 1 - 1e-9)
    linear = evaluate_linear_score(mid_ranks)
    linear -= (linear * proportions).sum(axis=1, keepdims=True)
    # The cross product is orthogonal to the constant and to `linear` under `proportions`.
    functions = np.stack([linear, np.cross(proportions, proportions * linear)], axis=1)
    functions[:, 1] *= (proportions > 0).all(axis=1, keepdims=True)
    functions /= (
        np.sqrt((np.square(functions) * proportions[:, None]).sum(2, keepdims=True)) + 1e-300
    )
    table = np.zeros((len(codes), 2, MISSING_CODE + 1), np.float32)
    table[..., :MISSING_CODE] = np.take_along_axis(functions, swap[:, None], 2)
    return CodedBlock(
        indices, codes, table, counts[:, MISSING_CODE] / counts.sum(axis=1), is_nominal
    )


def sum_by_code(codes: Ints, values: Floats) -> Floats:
    """Sum each row of `values`, shape (k, n), by each column's code; shape (m, k, 4)."""
    return _sum_by_code(codes, np.ascontiguousarray(values, np.float32))


@kernel
def _sum_by_code(codes: Ints, values: Floats) -> Floats:
    sums = np.empty((len(codes), len(values), MISSING_CODE + 1))
    zero = np.float32(0)
    for index in range(len(codes)):
        for value_index in range(len(values)):
            total = ones = twos = missing = zero
            for row in range(codes.shape[1]):
                code, value = codes[index, row], values[value_index, row]
                total += value
                ones += value if code == 1 else zero
                twos += value if code == 2 else zero
                missing += value if code == MISSING_CODE else zero
            target = sums[index, value_index]
            target[0] = total - ones - twos - missing
            target[1], target[2], target[MISSING_CODE] = ones, twos, missing
    return sums


@kernel
def _look_up_codes(codes: Ints, groups: Ints, tables: Floats) -> Floats:
    """Return tables[i, codes[groups[i]]] for each i, by selections, which are vectorised."""
    columns = np.empty((len(groups), codes.shape[1]), np.float32)
    for index in range(len(groups)):
        column, (first, second, third, missing) = codes[groups[index]], tables[index]
        for row in range(len(column)):
            low = second if column[row] & 1 else first
            high = missing if column[row] & 1 else third
            columns[index, row] = high if column[row] & 2 else low
    return columns
