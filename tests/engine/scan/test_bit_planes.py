import itertools

import numba
import numpy as np
import pytest

from raid_engine.scan.bit_planes import count_cells, list_rows, pack_strips, recode_by_frequency
from raid_engine.scan.tiling import STRIP_WIDTH


@numba.njit
def count_strip(lists, index, strip):
    counts = np.full((lists.offsets.shape[1] // 2, 4, STRIP_WIDTH), np.nan, np.float32)
    count_cells(lists, index, strip, counts)
    return counts


@pytest.mark.parametrize(("row_count", "group_ends"), [(11, [11]), (3000, [0, 7, 400, 3000])])
def test_cell_counts_equal_those_of_cross_tabulation(row_count, group_ends):
    rng = np.random.default_rng(row_count)
    proportions = rng.dirichlet([0.3, 1, 1, 1], 150)
    original = np.array([rng.choice([-1, 0, 1, 2], row_count, p=p) for p in proportions], np.int8)
    codes, order = original.copy(), rng.permutation(row_count)
    modes = recode_by_frequency(codes)
    for column, recoded, mode in zip(original, codes, modes, strict=True):
        assert mode == np.bincount(column[column >= 0], minlength=3).argmax()
        new_code = {-1: 3, 1: 1, 2: 2, 0: mode, mode: 0}
        assert recoded.tolist() == [new_code[code] for code in column]
    lists, strips = list_rows(codes, order, np.array(group_ends)), pack_strips(codes)
    for index in 0, 77, 149:
        counts = np.concatenate([count_strip(lists, index, strip) for strip in strips], axis=-1)
        expected = [
            [
                ((codes[index, rows] == left) & (codes[:, rows] == right)).sum(axis=1)
                for left, right in itertools.product((1, 2), repeat=2)
            ]
            for rows in np.split(order, group_ends[:-1])
        ]
        assert np.array_equal(counts[..., :150], expected)
        assert not counts[..., 150:].any()
