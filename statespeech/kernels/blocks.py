"""Arithmetic on blocks: (components, lanes) arrays with one particle, path or direction in each column.

Rows are padded to whole vectors, and the padding may be overwritten.
"""

from typing import Any

import numpy as np

from statespeech.kernels import LANES, inline, inner, page, rows_of, view
from statespeech.kernels._numba.simd import (
    each,
    every,
    lane_numbers,
    load,
    load_half,
    reinterpret,
    splat,
    store,
    total,
    transposed,
    where,
)
from statespeech.kernels.tiles import FOUR_ROWS, HEIGHT, add_pairs, add_products, load_tile, six_rows, store_tile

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


@inline
def _load_four(row: int, matrix: np.ndarray, column: int) -> Any:
    return load_half(matrix, row, column)


@inline
def load_square(matrix: np.ndarray, top: int, left: int) -> Any:
    """Four rows of four columns."""
    return each(_load_four, (FOUR_ROWS,), (rows_of(matrix, top, 4), left))


@inner
def transpose(source: np.ndarray, out: np.ndarray, rows: int, columns: int) -> None:
    """out[:columns, :rows] = source[:rows, :columns].T, for four or more of each. It touches no padding."""
    for top in range(0, rows, 4):
        top = min(top, rows - 4)
        for left in range(0, columns, 4):
            left = min(left, columns - 4)
            store_tile(rows_of(out, left, 4), FOUR_ROWS, top, transposed(load_square(source, top, left)))


@inner
def write_columns(x: np.ndarray, scale: float, out: np.ndarray) -> None:
    """out = scale xᵀ, for as many lanes as `out` has rows."""
    whole = len(out) & -LANES if out.shape[1] == 1 else 0
    for lane in range(0, whole, LANES):
        store(out, 0, lane, scale * load(x, 0, lane))
    for i in range(out.shape[1]):
        for lane in range(np.uint64(whole), np.uint64(len(out))):
            out[lane, i] = scale * x[i, lane]


@inline
def mirror(cov: np.ndarray) -> None:
    """Copy a square matrix's lower triangle to its upper one."""
    for i in range(np.uint64(len(cov))):
        for j in range(i):
            cov[j, i] = cov[i, j]


@inner
def add_scaled(source: np.ndarray, scale: float, out: np.ndarray, count: int) -> None:
    for row in range(len(out)):
        for lane in range(0, count, LANES):
            store(out, row, lane, load(out, row, lane) + scale * load(source, row, lane))


@inline
def _poisoned(marks: Any, vector: Any) -> Any:
    """The marks, which are zero or NaN, with NaN wherever the vector is not finite. Bits merge faster than sums."""
    return reinterpret(reinterpret(marks, np.int64) | reinterpret(vector - vector, np.int64), np.float64)


@inner
def all_finite(x: np.ndarray, count: int) -> bool:
    marks, last_marks, last = splat(0.0), splat(0.0), max(count - 1, 0) & -LANES
    for row in range(len(x)):
        for lane in range(0, last, LANES):
            marks = _poisoned(marks, load(x, row, lane))
        last_marks = _poisoned(last_marks, load(x, row, last))
    return every(marks + within(last_marks, last, 0, count) == 0)


@inline
def _product(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, count: int, adds: bool) -> None:
    tiled = len(out) if len(out) % HEIGHT > 2 else len(out) // HEIGHT * HEIGHT
    zeros = splat(0.0), splat(0.0)
    for lane in range(0, count, LANES):
        skipped = 0
        while tiled and skipped < len(x) and every(load(x, skipped, lane) == 0):  # as in a triangular factor
            skipped += 1
        weights, rest = view(matrix, skipped, len(out), matrix.shape[1]), rows_of(x, skipped, len(x) - skipped)
        for top in range(0, tiled, HEIGHT):
            rows = six_rows(top, tiled)
            tile = load_tile(out, rows, lane) if adds else zeros + zeros + zeros
            store_tile(out, rows, lane, add_products(tile, weights, rows, rest, lane))
        for row in range(tiled, len(out)):
            result = load(out, row, lane) if adds else splat(0.0)
            for k in range(len(rest)):
                result += weights[np.uint64(row), k] * load(rest, k, lane)
            store(out, row, lane, result)


@inner
def add_product(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """out += matrix[: len(out), : len(x)] @ x."""
    _product(matrix, x, out, count, True)


@inner
def multiply(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, count: int) -> None:
    """out = matrix[: len(out), : len(x)] @ x."""
    _product(matrix, x, out, count, False)


@inner
def copy_transposed(matrix: np.ndarray, out: np.ndarray, columns: int) -> None:
    """out[:columns] = matrix[:, :columns].T, of any size."""
    for i in range(np.uint64(len(matrix))):
        for j in range(np.uint64(columns)):
            out[j, i] = matrix[i, j]


@inner
def add_gram(matrix: np.ndarray, columns: int, scale: float, out: np.ndarray, scratch: np.ndarray) -> None:
    """out += scale A Aᵀ, where A is the matrix's first columns. Pages 1 and 2 of `scratch` are overwritten."""
    turned, product = rows_of(page(scratch, 1), 0, columns), rows_of(page(scratch, 2), 0, len(out))
    copy_transposed(matrix, turned, columns)
    multiply(matrix, turned, product, len(out))
    add_scaled(product, scale, out, len(out))


@inner
def add_congruent(matrix: np.ndarray, middle: np.ndarray, scale: float, out: np.ndarray, scratch: np.ndarray) -> None:
    """out += scale A middle Aᵀ, for a symmetric middle. The scratch is as for `add_gram`."""
    turned, product = rows_of(page(scratch, 1), 0, len(middle)), rows_of(page(scratch, 2), 0, len(out))
    multiply(matrix, middle, product, len(middle))
    copy_transposed(product, turned, len(middle))
    multiply(matrix, turned, product, len(out))
    add_scaled(product, scale, out, len(out))


@inline
def dot(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int, count: int) -> float:
    """The product of two rows, one of which must be zero from `count` to the end of that vector."""
    result = load(a, a_row, 0) * load(b, b_row, 0)
    for lane in range(LANES, count, LANES):
        result += load(a, a_row, lane) * load(b, b_row, lane)
    return total(result)


@inline
def leading_dot(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int, count: int) -> float:
    """The product of two rows' first `count` numbers. It reads no others, so the rows need no padding."""
    result, whole = 0.0, count & -4
    if whole:
        running = load_half(a, a_row, 0) * load_half(b, b_row, 0)
        for lane in range(4, whole, 4):
            running += load_half(a, a_row, lane) * load_half(b, b_row, lane)
        result = total(running)
    for k in range(np.uint64(whole), np.uint64(count)):
        result += a[np.uint64(a_row), k] * b[np.uint64(b_row), k]
    return result


@inline
def _write_pair(i: int, j: int, running: Any, out: np.ndarray) -> None:
    out[np.uint64(i), np.uint64(j)] = total(running)


@inline
def _multiply_pairs(tile: Any, rows: Any, columns: Any, x: np.ndarray, count: int, out: np.ndarray) -> None:
    each(_write_pair, (rows, columns, add_pairs(tile, x, rows, columns, count)), (out,))


@inner
def lower_products(x: np.ndarray, count: int, out: np.ndarray) -> None:
    """out[i, j] = x[i] · x[j] for j ≤ i, and some just above. Rows are zero from `count` to a vector's end."""
    zeros = splat(0.0), splat(0.0)
    for top in range(0, len(x), 2):
        low, j = min(top + 1, len(x) - 1), 0
        while j <= low:  # two rows share their loads with three others, or with two where that wastes less
            if low - j == 2 or low - j > 3:
                columns = j, j, j + 1, j + 1, j + 2, j + 2
                _multiply_pairs(zeros + zeros + zeros, (top, low, top, low, top, low), columns, x, count, out)
                j += 3
            else:
                right = min(j + 1, low)
                _multiply_pairs(zeros + zeros, (top, low, top, low), (j, j, right, right), x, count, out)
                j += 2
