"""Categorical columns as codes and bitsets, for counting."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bits, Floats, Ints
from raid_engine.compute.jit import kernel
from raid_engine.msu.g_test import SCORE_CACHE_SIZE
from raid_engine.msu.popcount import VECTOR_WORDS, count_intersection
from raid_engine.msu.records import index_cells
from raid_engine.scan.bit_planes import allocate_aligned
from raid_engine.table import Variable

_BLOCK_CELLS = 1 << 19
MAX_PACKED_LEVELS = 20
WEIGHT_FRACTION_BITS = 20
_MAX_TABULATED_COUNT = 2**18
"""The most observations, beyond the number of rows, that size the lookup and contingency tables."""


class PackedColumns(NamedTuple):
    """Columns encoded for the kernel. A row's group is stratum * `class_count` + response class."""

    codes: Ints
    """(columns, rows): 0 for the most frequent level, and -1 where missing."""
    levels: Ints
    missing_counts: Ints
    weights: Ints
    """(rows,) in fixed point, or empty if every row counts once. Bitsets cannot count weights."""
    group: Ints
    stratum_count: int
    class_count: int
    has_response: bool
    bits: Bits
    """(bitsets, words): the rows at each level of each low-cardinality column, by group."""
    first_bitset: Ints
    """(columns + 1,): each column's offset in `bits`."""
    first_word: Ints
    """(groups + 1,): each group's word offset in a bitset."""
    totals: Ints
    """(bitsets, groups): the number of set bits."""
    n_log_n: Floats
    log_factorial: Floats
    score_cache: Floats
    """The cache of small 2 x 2 tables' exact scores; 0 until computed."""
    max_cells: int
    """A larger table is too sparse to test. This bounds the search's memory."""


def pack_columns(
    columns: Sequence[Variable],
    response: Variable | None,
    adjust_for: Sequence[Variable],
    report: Callable[[], None],
    weight: Floats | None = None,
) -> PackedColumns:
    """Encode categorical variables as bitsets. A missing cell of `adjust_for` is a level.

    `weight`, shape (rows,), is what each row adds to its cell; its sum must be below 2^43.
    """
    row_count = len(columns[0].data)
    stratum_codes = np.array([variable.codes + 1 for variable in adjust_for], np.int32)
    stratum = index_cells(stratum_codes.reshape(-1, row_count))
    outcome = np.zeros((1, row_count), np.int16)
    if response:
        _encode_by_frequency([response], weight, outcome)
    stratum_count, class_count = int(stratum.max()) + 1, int(outcome.max()) + 1
    group = (stratum * class_count + outcome[0]).astype(np.int32)
    first_word, bit_index = _align_groups_to_words(group, stratum_count * class_count)

    max_levels = max(len(column.levels) for column in columns)
    codes = np.empty((len(columns), row_count), np.int16 if max_levels < 2**15 else np.int32)
    levels, missing_counts = np.empty((2, len(columns)), np.int64)
    block_size = max(1, _BLOCK_CELLS // row_count)
    blocks = [slice(start, start + block_size) for start in range(0, len(columns), block_size)]
    for block in blocks:
        report()
        _encode_by_frequency(columns[block], weight, codes[block])
        levels[block] = np.maximum(1, codes[block].max(axis=1) + 1)
        missing_counts[block] = (codes[block] < 0).sum(axis=1)
    first_bitset = np.append(0, np.cumsum(levels * (levels <= MAX_PACKED_LEVELS)))
    bits = allocate_aligned((first_bitset[-1], first_word[-1]), np.uint64)
    totals = np.zeros((len(bits), len(first_word) - 1), np.int32)
    for block in blocks:
        report()
        _fill_bitsets(
            codes[block], first_bitset[block.start :], bit_index, first_word, bits, totals
        )
    max_count, weights = row_count, np.empty(0)
    if weight is not None:
        max_count = max(row_count, min(round(weight.sum()), _MAX_TABULATED_COUNT))
        weights = np.rint(weight * 2**WEIGHT_FRACTION_BITS)
    counts = np.arange(max_count + 1, dtype=np.float64)
    logs = np.log(np.maximum(counts, 1))
    return PackedColumns(
        codes=codes,
        levels=levels,
        missing_counts=missing_counts,
        weights=weights.astype(np.int64),
        group=group,
        stratum_count=stratum_count,
        class_count=class_count,
        has_response=response is not None,
        bits=bits,
        first_bitset=first_bitset,
        first_word=first_word,
        totals=totals,
        n_log_n=counts * logs,
        log_factorial=np.cumsum(logs),
        score_cache=np.zeros(SCORE_CACHE_SIZE, np.float32),
        max_cells=max(2**14, 4 * max_count),
    )


def _encode_by_frequency(variables: Sequence[Variable], weight: Floats | None, codes: Ints) -> None:
    """Fill `codes` (variables, rows) in descending order of level frequency; -1 where missing."""
    for row, variable in zip(codes, variables, strict=True):
        row[:] = variable.data if variable.is_compact else variable.codes
    np.maximum(codes, -1, out=codes)
    frequencies = _sum_by_level(
        codes, np.ones(codes.shape[1]) if weight is None else weight.astype(float), codes.max() + 1
    )
    _replace_codes(codes, np.argsort(np.argsort(-frequencies, kind="stable")))


@kernel
def _sum_by_level(codes: Ints, weight: Floats, level_count: int) -> Floats:
    sums = np.zeros((len(codes), level_count))
    # Consecutive additions go to different columns, so that none waits for the one before it.
    for start in range(0, len(codes), 8):
        for row in range(codes.shape[1]):
            for index in range(start, min(start + 8, len(codes))):
                code = codes[np.uint64(index), row]
                if code >= 0:
                    sums[np.uint64(index), np.uint64(code)] += weight[row]
    return sums


@kernel
def _replace_codes(codes: Ints, new_codes: Ints) -> None:
    for index in range(len(codes)):
        for row in range(codes.shape[1]):
            code = codes[index, row]
            if code >= 0:
                codes[index, row] = new_codes[index, np.uint64(code)]


@kernel
def _fill_bitsets(
    codes: Ints, first_bitset: Ints, bit_index: Ints, first_word: Ints, bits: Bits, totals: Ints
) -> None:
    for index in range(len(codes)):
        first, end = first_bitset[index], first_bitset[index + 1]
        for row in range(codes.shape[1] if end > first else 0):
            code = codes[index, row]
            if code >= 0:
                word, bit = np.uint64(bit_index[row] >> 6), np.uint64(bit_index[row] & 63)
                bits[np.uint64(first + code), word] |= np.uint64(1) << bit
        for bitset in range(first, end):
            for group in range(totals.shape[1]):
                words = first_word[group], first_word[group + 1]
                totals[bitset, group] = count_intersection(bits, bitset, bits, bitset, *words)


def _align_groups_to_words(group: Ints, group_count: int) -> tuple[Ints, Ints]:
    """Return each group's first word (groups + 1,) and each row's bit index (rows,)."""
    sizes = np.bincount(group, minlength=group_count)
    words = -(-sizes // 64)
    words += -words % VECTOR_WORDS * (words > VECTOR_WORDS // 2)
    first_word = np.append(0, np.cumsum(words))
    padding_before = 64 * first_word[:-1] - (np.cumsum(sizes) - sizes)
    return first_word, np.argsort(np.argsort(group, kind="stable")) + padding_before[group]
