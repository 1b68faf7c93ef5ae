"""Square linear systems, by Gaussian elimination with partial pivoting."""

import numpy as np

from statespeech.kernels import inner, rows_of
from statespeech.kernels.blocks import add_scaled
from statespeech.kernels.elementwise import scale


@inner
def _swap(x: np.ndarray, i: int, j: int, count: int) -> None:
    for lane in range(count):
        x[i, lane], x[j, lane] = x[j, lane], x[i, lane]


@inner
def factorise(matrix: np.ndarray, pivots: np.ndarray) -> None:
    """Replace the matrix by its factors L and U. Row i was swapped with row pivots[i]."""
    size = len(matrix)
    for i in range(size):
        best = i
        for j in range(i + 1, size):
            best = j if abs(matrix[j, i]) > abs(matrix[best, i]) else best
        pivots[i] = best
        _swap(matrix, i, best, size)
        for j in range(i + 1, size):
            share = matrix[j, i] = matrix[j, i] / matrix[i, i]
            if share:
                for k in range(i + 1, size):
                    matrix[j, k] -= share * matrix[i, k]


@inner
def solve(factors: np.ndarray, pivots: np.ndarray, x: np.ndarray, count: int) -> None:
    """x = matrix⁻¹ x, for each column of a block."""
    for i in range(len(x)):
        _swap(x, i, pivots[i], count)
    for i in range(len(x)):
        for j in range(i):
            if factors[i, j]:
                add_scaled(rows_of(x, j, 1), -factors[i, j], rows_of(x, i, 1), count)
    for i in range(len(x) - 1, -1, -1):
        row = rows_of(x, i, 1)
        for j in range(i + 1, len(x)):
            if factors[i, j]:
                add_scaled(rows_of(x, j, 1), -factors[i, j], row, count)
        scale(row, 1 / factors[i, i], row, count)
