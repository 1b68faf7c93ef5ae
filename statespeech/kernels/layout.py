"""Move numbers between blocks and other layouts."""

import numpy as np

from statespeech.kernels import LANES, inline, inner, page, view
from statespeech.kernels._numba.simd import each, load, load_at, prefetch, store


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
