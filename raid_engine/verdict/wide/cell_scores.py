"""Score statistics of pairs of three-level columns, from each row's own scores.

Unlike the filter, they use only rows that have both columns, and project out both main effects.
"""

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import kernel
from raid_engine.scan.bit_planes import MISSING_CODE
from raid_engine.verdict.wide.columns import CodedBlock

_CELL_COUNT = 9
_MAIN_EFFECT_COUNT = 5
# The functions' degrees in the left and the right column: main effects first, then products.
_DEGREES = np.array([(0, 0), (1, 0), (2, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 1), (2, 2)])


@kernel
def compute_cell_statistics(
    left: CodedBlock, right: CodedBlock, pairs: Ints, weights: Floats, min_new_fraction: float
) -> Floats:
    """Return each pair's chi-square and its number of products, for the linear one and for all.

    `weights` has the variances and then the k scores, shape (1 + k, n). The result is (2, 2, s).
    """
    statistics = np.zeros((2, 2, len(pairs)))
    cells = np.empty(weights.shape[1], np.int32)
    sums, directions = np.empty((len(weights), _CELL_COUNT)), np.empty((_CELL_COUNT, _CELL_COUNT))
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        left_codes, right_codes = left.codes[first], right.codes[second]
        for row in range(len(cells)):
            cells[row] = (MISSING_CODE + 1) * left_codes[row] + right_codes[row]
        for index in range(len(weights)):
            for level in range(3):
                code, zero = np.int32((MISSING_CODE + 1) * level), np.float32(0)
                zeros = ones = twos = zero
                for row in range(len(cells)):
                    offset, value = np.int32(cells[row] - code), weights[index, row]
                    zeros += value if offset == 0 else zero
                    ones += value if offset == 1 else zero
                    twos += value if offset == 2 else zero
                sums[index, 3 * level : 3 * level + 3] = zeros, ones, twos
        f, g, variances = left.functions[first], right.functions[second], sums[0]
        for index in range(_CELL_COUNT):
            direction, (i, j), squared_norm = directions[index], _DEGREES[index], 0.0
            for cell in range(_CELL_COUNT):
                direction[cell] = (f[i - 1, cell // 3] if i else 1) * (
                    g[j - 1, cell % 3] if j else 1
                )
                squared_norm += direction[cell] ** 2 * variances[cell]
            remainder = squared_norm
            for earlier in directions[:index]:
                coefficient = 0.0
                for cell in range(_CELL_COUNT):
                    coefficient += direction[cell] * earlier[cell] * variances[cell]
                for cell in range(_CELL_COUNT):
                    direction[cell] -= coefficient * earlier[cell]
                remainder -= coefficient**2
            is_new = remainder > min_new_fraction * squared_norm
            scale = 1 / np.sqrt(remainder) if is_new else 0.0
            for cell in range(_CELL_COUNT):
                direction[cell] *= scale
            if index < _MAIN_EFFECT_COUNT or not is_new:
                continue
            chi_square = 0.0
            for scores in sums[1:]:
                score = 0.0
                for cell in range(_CELL_COUNT):
                    score += direction[cell] * scores[cell]
                chi_square += score**2
            for test in range(int(index > _MAIN_EFFECT_COUNT), 2):
                statistics[test, 0, pair] += chi_square
                statistics[test, 1, pair] += 1
    return statistics
