"""Arithmetic on blocks: (components, lanes) arrays with one particle, path or direction in each column.

Rows are padded to whole vectors, and the padding may be overwritten.
"""

from typing import Any

import numpy as np

from statespeech.kernels.jit import inline, inner
from statespeech.kernels.simd import LANES, lane_numbers, load, splat, store, total, where

BLOCK = 256  # lanes in a full block: few enough to stay in the fastest cache


@inline
def within(vector: Any, column: int, start: int, end: int) -> Any:
    """The vector that was loaded at `column`, with zeros outside the columns from `start` up to `end`."""
    columns = lane_numbers() + column
    return where((columns >= start) & (columns < end), vector, 0.0)


@inner
def fill(out: np.ndarray, value: float, count: int) -> None:
    for row in range(len(out)):
        for lane in range(0, count, LANES):
            store(out, row, lane, splat(value))


@inner
def copy(source: np.ndarray, out: np.ndarray, count: int) -> None:
    for row in range(len(out)):
        for lane in range(0, count, LANES):
            store(out, row, lane, load(source, row, lane))


@inner
def add_scaled(source: np.ndarray, scale: float, out: np.ndarray, count: int) -> None:
    for row in range(len(out)):
        for lane in range(0, count, LANES):
            store(out, row, lane, load(out, row, lane) + scale * load(source, row, lane))


@inner
def all_finite(x: np.ndarray, count: int) -> bool:
    poison = splat(0.0)
    for lane in range(0, count, LANES):
        part = splat(0.0)
        for row in range(len(x)):
            part += load(x, row, lane) * 0.0
        poison += within(part, lane, 0, count)
    return total(poison) == 0


@inline
def _six_rows(top: int, rows: int) -> Any:
    """Six running sums fill the registers. Past the last row they repeat it, which is cheaper than a branch."""
    a, last = np.uint64(top), np.uint64(rows - 1)  # unsigned, as Numba tests every other index for wrapping round
    b, c, d, e, f = np.uint64(top + 1), np.uint64(top + 2), np.uint64(top + 3), np.uint64(top + 4), np.uint64(top + 5)
    return a, min(b, last), min(c, last), min(d, last), min(e, last), min(f, last)


@inline
def add_six_products(sums: Any, matrix: np.ndarray, rows: Any, x: np.ndarray, lane: int) -> Any:
    """sums + matrix[rows, : len(x)] @ x, on the one vector of columns that starts at `lane`."""
    a, b, c, d, e, f = sums
    for k in range(len(x)):
        column = load(x, k, lane)
        a += matrix[rows[0], k] * column
        b += matrix[rows[1], k] * column
        c += matrix[rows[2], k] * column
        d += matrix[rows[3], k] * column
        e += matrix[rows[4], k] * column
        f += matrix[rows[5], k] * column
    return a, b, c, d, e, f


@inline
def store_six(out: np.ndarray, rows: Any, lane: int, vectors: Any) -> None:
    store(out, rows[0], lane, vectors[0])
    store(out, rows[1], lane, vectors[1])
    store(out, rows[2], lane, vectors[2])
    store(out, rows[3], lane, vectors[3])
    store(out, rows[4], lane, vectors[4])
    store(out, rows[5], lane, vectors[5])


@inner
def add_product(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """out += matrix[: len(out), : len(x)] @ x."""
    tiled = len(out) if len(out) % 6 > 2 else len(out) // 6 * 6
    for lane in range(0, count, LANES):
        for top in range(0, tiled, 6):
            a, b, c, d, e, f = rows = _six_rows(top, tiled)
            sums = (
                load(out, a, lane),
                load(out, b, lane),
                load(out, c, lane),
                load(out, d, lane),
                load(out, e, lane),
                load(out, f, lane),
            )
            store_six(out, rows, lane, add_six_products(sums, matrix, rows, x, lane))
        for row in range(tiled, len(out)):
            result = load(out, row, lane)
            for k in range(len(x)):
                result += matrix[np.uint64(row), k] * load(x, k, lane)
            store(out, row, lane, result)


@inner
def multiply(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """out = matrix @ x."""
    fill(out, 0.0, count)
    add_product(matrix, x, out, count)


@inline
def dot(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int, count: int) -> float:
    """The product of two rows, one of which must be zero from `count` to the end of that vector."""
    result = load(a, a_row, 0) * load(b, b_row, 0)
    for lane in range(LANES, count, LANES):
        result += load(a, a_row, lane) * load(b, b_row, lane)
    return total(result)
