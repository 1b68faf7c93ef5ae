"""Move the columns of a block to and from other layouts."""

import numpy as np

from statespeech.kernels import LANES, inline, inner, page, view
from statespeech.kernels._numba.simd import each, load, load_at, prefetch, splat, store, total
from statespeech.kernels.blocks import within


@inline
def read_column(matrix: np.ndarray, column: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = matrix[i, column]


@inline
def write_column(vector: np.ndarray, out: np.ndarray, column: int) -> None:
    for i in range(len(vector)):
        out[i, column] = vector[i]


@inline
def copy_columns(source: np.ndarray, out: np.ndarray, count: int) -> None:
    """out[:, :count] = source[: len(out), :count]. Unlike `blocks.copy` it touches no others, so needs no padding."""
    for i in range(len(out)):
        for j in range(count):
            out[i, j] = source[i, j]


@inner
def centre(x: np.ndarray, scale: float, out: np.ndarray, count: int) -> None:
    """out = [mean | scale (x - mean)] of x's first columns. It needs 1 + `padded(count)` columns."""
    for i in range(len(x)):
        origin = x[i, 0]  # summing differences keeps the digits of a narrow spread
        sums = splat(0.0)
        for lane in range(0, count, LANES):
            sums += within(load(x, i, lane) - origin, lane, 0, count)
        offset = total(sums) / count
        out[i, 0] = origin + offset
        for lane in range(0, count, LANES):
            store(out, i, 1 + lane, within((load(x, i, lane) - origin - offset) * scale, lane, 0, count))


@inline
def uncentre(centred: np.ndarray, scale: float, x: np.ndarray, count: int) -> None:
    """x = mean + scale deviations, from [mean | deviations]."""
    for i in range(len(x)):
        for lane in range(0, count, LANES):
            store(x, i, lane, centred[i, 0] + scale * load(centred, i, 1 + lane))


@inner
def transfer(x: np.ndarray, stored: np.ndarray, place: tuple[int, int, int, int], is_outward: bool) -> None:
    """Copy a block to or from `stored` (components, times, paths), in the times and paths that `place` gives."""
    first_row, rows, first_path, count = place
    parts, length = (1, rows * count) if count == stored.shape[2] else (rows, count)
    for i in range(len(x)):
        for part in range(parts):
            here = view(x, i * x.shape[1] + part * count, 1, length)
            there = view(page(stored, i), (first_row + part) * stored.shape[2] + first_path, 1, length)
            source, target = (here, there) if is_outward else (there, here)
            for lane in range(0, length & -LANES, LANES):
                store(target, 0, lane, load(source, 0, lane))
                prefetch(there, 0, lane + rows * stored.shape[2])  # where the next call will be
            for lane in range(length & -LANES, length):
                target[0, lane] = source[0, lane]


@inline
def _start_of(offset: int, lane: int, length: int) -> int:
    return (lane + offset) * length


@inline
def read_transposed(rows: np.ndarray, out: np.ndarray, multiplies: bool, count: int) -> None:
    """out = rowsᵀ, or out *= rowsᵀ, where `rows` (count, len(out)) has no padding. It is read up to a whole vector."""
    flat = view(rows, 0, 1, (count + LANES) * len(out))
    for lane in range(0, count, LANES):
        starts = each(_start_of, ((0, 1, 2, 3, 4, 5, 6, 7),), (lane, len(out)))
        for i in range(len(out)):
            values = load(flat, 0, lane) if len(out) == 1 else load_at(view(flat, i, 1, flat.size - i), 0, starts)
            store(out, i, lane, values * load(out, i, lane) if multiplies else values)
