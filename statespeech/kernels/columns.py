"""Operations on the columns of a block."""

import numpy as np

from statespeech.kernels import LANES, inline, inner
from statespeech.kernels._numba.simd import load, splat, store, total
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
