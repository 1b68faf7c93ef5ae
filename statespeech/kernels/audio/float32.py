"""Products, pooling, softmax and logarithms in float32. Unlike BLAS, they start no threads, and round rows alike."""

from typing import Any

import numpy as np

from statespeech.kernels import LANES, aligned, inline, kernel, padded
from statespeech.kernels._numba.simd import convert, largest, load, polynomial, splat, store, total
from statespeech.kernels.maths import economised, float32_exp, maximum, split_float32_log
from statespeech.kernels.tiles import HEIGHT, add_products, six_rows, store_tile

FLOATS = 2 * LANES  # in a vector
_ATANH_SERIES = economised(lambda n: 2 / (2 * n + 1), 0, 0.02944, 4)


def padded_matrix(numbers: np.ndarray) -> np.ndarray:
    """A matrix in float32, with its rows padded by zeros to whole vectors."""
    out = aligned((len(numbers), padded(numbers.shape[1])), np.float32)
    out[:, : numbers.shape[1]] = numbers
    return out


@inline
def zeros() -> Any:
    return splat(np.float32(0))


@inline
def mean_of_row(x: np.ndarray, row: int, count: int) -> float:
    """Of its first `count` numbers, which is a multiple of 16."""
    mean = zeros()
    for column in range(0, count, FLOATS):
        mean += load(x, row, column) * (1 / count)
    return total(mean)


@kernel
def product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x[:, : len(matrix)] @ matrix, for a `padded_matrix`."""
    out = np.empty((len(x), matrix.shape[1]), np.float32)
    zero = zeros()
    for top in range(0, len(x), HEIGHT):
        rows = six_rows(top, len(x))
        for column in range(0, matrix.shape[1], FLOATS):
            store_tile(out, rows, column, add_products((zero, zero, zero, zero, zero, zero), x, rows, matrix, column))
    return out


@kernel
def softmax_masses(scores: np.ndarray, groups: int, size: int) -> np.ndarray:
    """exp(score - the best of its group), (T, groups, size), of each row's first scores. `size` is a multiple of 16."""
    masses = np.empty((len(scores) * groups, size), np.float32)
    for t in range(len(scores)):
        for group in range(groups):
            best = zeros() - np.inf
            for k in range(0, size, FLOATS):
                best = maximum(best, load(scores, t, group * size + k))
            for k in range(0, size, FLOATS):
                store(masses, t * groups + group, k, float32_exp(load(scores, t, group * size + k) - largest(best)))
    return masses.reshape(len(scores), groups, size)


@kernel
def take_logs(x: np.ndarray, scale: float, offset: float) -> None:
    """Replace positive normal numbers by offset + scale · log x, with log x within 2e-7 (1 + |log x|).

    The rows are a multiple of 16 long. NumPy's logarithm would nearly double the time that spectra take.
    """
    for t in range(len(x)):
        for column in range(0, x.shape[1], FLOATS):
            k, s = split_float32_log(load(x, t, column))
            log = convert(k, np.float32) * np.log(2.0) + s * polynomial(s * s, _ATANH_SERIES)
            store(x, t, column, offset + scale * log)


@kernel
def pool_rows(x: np.ndarray, counted: np.ndarray, spans: np.ndarray, stride: int) -> np.ndarray:
    """For each (least, most, divisor) in `spans`, side by side: Σ x[t - k·stride] / divisor for least ≤ k ≤ most.

    Only the rows that are `counted` are summed. They are float32, and a multiple of 16 long.
    """
    count, width = x.shape
    out = np.empty((count, len(spans) * width), np.float32)
    for t in range(count):
        for k in range(len(spans)):
            least, most = max(spans[k, 0], -((count - 1 - t) // stride)), min(spans[k, 1], t // stride)
            share = np.float32(1 / spans[k, 2])
            for column in range(0, width, FLOATS):
                summed = zeros()
                for back in range(least, most + 1):
                    if counted[np.uint64(t - back * stride)]:
                        summed += load(x, t - back * stride, column)
                store(out, t, k * width + column, summed * share)
    return out
