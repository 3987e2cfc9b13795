"""Cholesky factorisation of small matrices, for which a LAPACK call's overhead would dominate."""

import math

from raid_engine.compute.array_types import Floats
from raid_engine.compute.jit import step


@step
def factor_in_place(matrix: Floats, size: int) -> float:
    """Overwrite the lower triangle with its Cholesky factor; return the log determinant."""
    log_determinant = 0.0
    for row in range(size):
        for column in range(row + 1):
            value = matrix[row, column]
            for earlier in range(column):
                value -= matrix[row, earlier] * matrix[column, earlier]
            if column < row:
                matrix[row, column] = value / matrix[column, column]
            else:
                value = max(value, 1e-12 * matrix[row, row], 1e-300)  # rounding can cancel it all
                matrix[row, row] = math.sqrt(value)
                log_determinant += math.log(value)
    return log_determinant
