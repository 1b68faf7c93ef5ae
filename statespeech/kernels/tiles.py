"""Tiles: tuples of vectors, one for each of a few rows, which stay in registers while products are added to them.

A tile has as many vectors as the tuple of `rows` that comes with it. Six fill the registers of AVX2.
"""

from typing import Any

import numpy as np

from statespeech.kernels import LANES, inline
from statespeech.kernels._numba.simd import each, load, splat, store

HEIGHT = 6
FOUR_ROWS = 0, 1, 2, 3


@inline
def _row(offset: int, top: int, last: int) -> Any:
    return np.uint64(min(top + offset, last))  # unsigned, as Numba tests every other index for wrapping round


@inline
def _load(row: int, matrix: np.ndarray, lane: int) -> Any:
    return load(matrix, row, lane)


@inline
def _store(row: int, vector: Any, matrix: np.ndarray, lane: int) -> None:
    store(matrix, row, lane, vector)


@inline
def _scaled(row: int, matrix: np.ndarray, column: int, vector: Any) -> Any:
    return matrix[row, column] * vector


@inline
def _add_scaled(row: int, running: Any, matrix: np.ndarray, column: int, vector: Any) -> Any:
    return running + matrix[row, column] * vector


@inline
def _add_pair(row: int, other: int, running: Any, x: np.ndarray, lane: int) -> Any:
    return running + load(x, row, lane) * load(x, other, lane)


@inline
def add_along(row: int, running: Any, matrix: np.ndarray, lane: int, factor: Any) -> Any:
    """running + the row's vector at `lane`, times a number or a vector. It suits `each`."""
    return running + load(matrix, row, lane) * factor


@inline
def four_zeros() -> Any:
    return splat(0.0), splat(0.0), splat(0.0), splat(0.0)


@inline
def six_rows(top: int, end: int) -> Any:
    """The rows from `top` on. At `end` they repeat the last, which is cheaper than a branch."""
    return each(_row, ((0, 1, 2, 3, 4, 5),), (top, end - 1))


@inline
def load_tile(matrix: np.ndarray, rows: Any, lane: int) -> Any:
    return each(_load, (rows,), (matrix, lane))


@inline
def store_tile(matrix: np.ndarray, rows: Any, lane: int, tile: Any) -> None:
    each(_store, (rows, tile), (matrix, lane))


@inline
def outer(matrix: np.ndarray, rows: Any, column: int, vector: Any) -> Any:
    """matrix[rows, column], each times the vector."""
    return each(_scaled, (rows,), (matrix, column, vector))


@inline
def add_products(tile: Any, matrix: np.ndarray, rows: Any, x: np.ndarray, lane: int) -> Any:
    """tile + matrix[rows, : len(x)] @ x, on the one vector of columns that starts at `lane`."""
    for k in range(len(x)):
        tile = each(_add_scaled, (rows, tile), (matrix, k, load(x, k, lane)))
    return tile


@inline
def add_pairs(tile: Any, x: np.ndarray, rows: Any, others: Any, count: int) -> Any:
    """tile + x[rows] * x[others], summed over the vectors that cover `count` columns."""
    for lane in range(0, count, LANES):
        tile = each(_add_pair, (rows, others, tile), (x, lane))
    return tile
