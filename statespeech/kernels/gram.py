"""A factor's covariance and triangular form, from the products of its rows.

Products are quicker than rotations, but forming them squares the factor's condition number. They therefore give the
triangular form only while every row has a fair part that the rows above it cannot explain.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels.blocks import fill, lower_products, within
from statespeech.kernels.jit import inline, inner
from statespeech.kernels.memory import block, rows_of
from statespeech.kernels.simd import LANES, every, load, splat, store, total
from statespeech.kernels.structs import Matrix, Struct, Vector, struct
from statespeech.kernels.tiles import add_pairs, each

FAIR_PART = 1e-4  # of a row's variance, which leaves that part twelve digits


@struct
class Gram(Struct):
    rows: Matrix  # the factor, without the mean
    variances: Vector
    lower: Matrix  # the law that is being built
    rests: Matrix  # two columns of the covariance, less what the earlier columns of `lower` explain


def gram(rows: int, columns: int) -> Gram:
    return Gram(
        rows=block(rows, columns), variances=np.zeros(rows), lower=block(rows, 1 + rows), rests=np.zeros((rows, 2))
    )


@inner
def _take_factor(law: np.ndarray, columns: int, work: Gram) -> None:
    whole = (columns - 1) & -LANES
    for i in range(len(law)):
        last = within(load(law, i, 1 + whole), whole, 0, columns - 1) if whole < columns - 1 else splat(0.0)
        store(work.rows, i, whole, last)
        squares = last * last
        for lane in range(0, whole, LANES):
            part = load(law, i, 1 + lane)
            store(work.rows, i, lane, part)
            squares += part * part
        work.variances[i] = total(squares)


@inner
def covariance(law: np.ndarray, columns: int, cov: np.ndarray, work: Gram) -> None:
    _take_factor(law, columns, work)
    lower_products(rows_of(work.rows, 0, len(law)), columns - 1, cov, 0)
    for i in range(np.uint64(len(law))):
        for j in range(i):
            cov[j, i] = cov[i, j]


@inline
def _negated(vector: Any) -> Any:
    return -vector


@inline
def _write_rest(row: int, column: int, vector: Any, rests: np.ndarray) -> None:
    rests[np.uint64(row), np.uint64(column)] = -total(vector)


@inline
def _find_rests(work: Gram, size: int, left: int, right: int, end: int) -> None:
    while end > 0 and every((load(work.rows, left, end - LANES) == 0) & (load(work.rows, right, end - LANES) == 0)):
        end -= LANES  # triangular factors and diagonal noises leave many zeros
    zeros, others = (splat(0.0), splat(0.0)), (left, right, left, right, left, right)
    for top in range(left, size, 3):
        middle, low = min(top + 1, size - 1), min(top + 2, size - 1)
        rows = top, top, middle, middle, low, low
        products = add_pairs(zeros + zeros + zeros, work.rows, rows, others, end)
        excess = add_pairs(each(_negated, (products,), ()), work.lower, rows, others, 1 + left)
        each(_write_rest, (rows, (0, 1, 0, 1, 0, 1), excess), (work.rests,))


@inner
def try_cholesky(law: np.ndarray, columns: int, work: Gram) -> bool:
    """Replace a law's factor by a lower triangular one, two columns at a time, unless that would cost accuracy."""
    size, lower, rests = len(law), work.lower, work.rests
    _take_factor(law, columns, work)
    fill(rows_of(lower, 0, size), 0.0, 1 + size)
    for left in range(0, size, 2):
        right = min(left + 1, size - 1)
        _find_rests(work, size, left, right, (columns + LANES - 2) & -LANES)
        first = rests[left, 0]
        slope = rests[right, 0] / first if right > left else 0.0
        second = rests[right, 1] - slope * rests[right, 0]
        if not (first > FAIR_PART * work.variances[left] and second > FAIR_PART * work.variances[right]):
            return False
        first_scale, second_scale = 1 / math.sqrt(first), 1 / math.sqrt(second)
        for i in range(np.uint64(right), np.uint64(size)):
            lower[i, np.uint64(1 + left)] = rests[i, 0] * first_scale
            lower[i, np.uint64(1 + right)] = (rests[i, 1] - slope * rests[i, 0]) * second_scale
        lower[left, 1 + left] = first * first_scale
    for i in range(size):
        lower[i, 0] = law[i, 0]
    for i in range(size):
        for lane in range(0, columns, LANES):
            store(law, i, lane, load(lower, i, lane) if lane <= size else splat(0.0))
    return True
