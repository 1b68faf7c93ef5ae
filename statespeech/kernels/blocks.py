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
def add_tile_product(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, lane: int) -> None:
    """out += matrix[: len(out), : len(x)] @ x, on the one vector of columns that starts at `lane`."""
    rows, depth, top = len(out), len(x), 0
    while rows - top > 2:
        # Six running sums fill the registers. Past the last row they repeat it, which is cheaper than a branch.
        b, c = top + 1, top + 2
        d, e, f = min(top + 3, rows - 1), min(top + 4, rows - 1), min(top + 5, rows - 1)
        sum_a, sum_b, sum_c = load(out, top, lane), load(out, b, lane), load(out, c, lane)
        sum_d, sum_e, sum_f = load(out, d, lane), load(out, e, lane), load(out, f, lane)
        for k in range(depth):
            column = load(x, k, lane)
            sum_a += matrix[top, k] * column
            sum_b += matrix[b, k] * column
            sum_c += matrix[c, k] * column
            sum_d += matrix[d, k] * column
            sum_e += matrix[e, k] * column
            sum_f += matrix[f, k] * column
        store(out, top, lane, sum_a)
        store(out, b, lane, sum_b)
        store(out, c, lane, sum_c)
        store(out, d, lane, sum_d)
        store(out, e, lane, sum_e)
        store(out, f, lane, sum_f)
        top += 6
    for row in range(top, rows):
        result = load(out, row, lane)
        for k in range(depth):
            result += matrix[row, k] * load(x, k, lane)
        store(out, row, lane, result)


@inner
def add_product(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """out += matrix @ x."""
    for lane in range(0, count, LANES):
        add_tile_product(matrix, x, out, lane)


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
