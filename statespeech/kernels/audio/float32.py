"""Arithmetic on vectors of float32, for the front end's kernels. A frame's result never depends on its row."""

import math
from typing import Any

import numpy as np

from statespeech.kernels import LANES, aligned, inline, kernel, padded
from statespeech.kernels._numba.simd import convert, polynomial, splat
from statespeech.kernels.maths import economised, split_float32_log
from statespeech.kernels.tiles import HEIGHT, add_products, six_rows, store_tile

FLOATS = 2 * LANES  # in a vector
_ATANH_SERIES = economised(lambda n: 2 / (2 * n + 1), 0, 0.02944, 4)


def table(numbers: np.ndarray) -> np.ndarray:
    """A matrix in float32, with its rows padded by zeros to whole vectors."""
    out = aligned((len(numbers), padded(numbers.shape[1])), np.float32)
    out[:, : numbers.shape[1]] = numbers
    return out


@inline
def zeros() -> Any:
    return splat(np.float32(0))


@inline
def log(x: Any) -> Any:
    """The logarithm of positive normal numbers, within 2e-7 (1 + |log x|)."""
    k, s = split_float32_log(x)
    return convert(k, np.float32) * math.log(2) + s * polynomial(s * s, _ATANH_SERIES)


@kernel
def product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x[:, : len(matrix)] @ matrix, for a matrix that `table` made."""
    out, zero = np.empty((len(x), matrix.shape[1]), np.float32), zeros()
    for top in range(0, len(x), HEIGHT):
        rows = six_rows(top, len(x))
        for column in range(0, matrix.shape[1], FLOATS):
            store_tile(out, rows, column, add_products((zero, zero, zero, zero, zero, zero), x, rows, matrix, column))
    return out
