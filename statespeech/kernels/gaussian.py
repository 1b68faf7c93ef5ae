"""Gaussian laws in square-root form.

A law is a block [mean | factor]: column 0 holds the mean, and each other column the effect of one independent
standard normal. Functions linearise such a block directly (see `codegen.program`). Covariances are never
subtracted or inverted, so they stay positive, and singular ones are ordinary. Unused columns must be zero.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels import LANES, Block, Struct, Zeros, inline, inner, rows_of, view
from statespeech.kernels._numba.simd import each, every, lane_numbers, load, splat, store, total, totals, where
from statespeech.kernels.blocks import dot, fill, leading_dot, within
from statespeech.kernels.gram import VANISHED, Gram, covariance, try_cholesky
from statespeech.kernels.tiles import FOUR_ROWS, add_along, four_zeros

ROUNDING = 1e-14  # a variance this far below the terms that it came from is taken as zero
MANY_ROWS = 12  # from this many, the tiled products in `gram` repay their set-up
CONTRADICTS = 1e4  # times its rounding, by which an exact sample may differ from a prediction that is certain
STUDENT_ITERATIONS = 5
NO_GRAM = Gram(rows=0, width=0)


class Workspace(Struct):
    """Scratch space for one law, and what `condition` last found."""

    gram: Gram
    vectors = Block("2, columns")  # those of a rank-one update
    products = Block("max(m, 1), rows")  # each later row's covariance with a channel, given those before it
    spreads = Zeros("m")  # each channel's predicted standard deviation, given those before it
    precisions = Zeros("m")  # one over its predicted variance, with the noise that it was taken to have
    noises = Zeros("m")  # the variance that each channel's noise was taken to have
    roundings = Zeros("m")  # for `condition` to read: positive in a channel that has no noise
    certain: int = 0  # how many of those were known already


def workspace(rows: int, columns: int, channels: int = 0) -> Workspace:
    gram = Gram(rows=rows, width=columns) if rows >= MANY_ROWS else NO_GRAM
    return Workspace(gram=gram, rows=rows, columns=columns, m=channels)


@inline
def make_standard(law: np.ndarray) -> None:
    """Make the rows independent standard normals: [0 | I]."""
    fill(law, 0.0, law.shape[1])
    for i in range(len(law)):
        law[i, 1 + i] = 1.0


@inline
def _isolate(law: np.ndarray, row: int, start: int, columns: int, vectors: np.ndarray) -> float:
    """Copy a row, from column `start` on, to vectors[0], and return its squared length."""
    squares = splat(0.0)
    for lane in range(0, columns, LANES):
        part = within(load(law, row, lane), lane, start, columns)
        store(vectors, 0, lane, part)
        squares += part * part
    return total(squares)


@inline
def _share(offset: int, products: np.ndarray, slot: int, row: int) -> float:
    return products[np.uint64(slot), np.uint64(row + offset)]


@inline
def _take(row: int, share: float, rows: np.ndarray, lane: int, direction: Any) -> None:
    store(rows, row, lane, load(rows, row, lane) - share * direction)


@inline
def _update_below(
    law: np.ndarray, top: int, start: int, end: int, vectors: np.ndarray, products: np.ndarray, slot: int
) -> None:
    """row -= (row · vectors[0]) vectors[1], for the rows under `top` and the columns from `start` up to `end`.

    The products are kept in products[slot].
    """
    tiled = top + 1 + ((len(law) - top - 1) & -4)
    for row in range(top + 1, tiled, 4):  # four rows share their loads, and their sums do not wait for each other
        rows, sums = rows_of(law, row, 4), four_zeros()
        for lane in range(start, end, LANES):
            sums = each(add_along, (FOUR_ROWS, sums), (rows, lane, load(vectors, 0, lane)))
        store(products, slot, row, totals(sums))
        shares = each(_share, (FOUR_ROWS,), (products, slot, row))
        for lane in range(start, end, LANES):
            each(_take, (FOUR_ROWS, shares), (rows, lane, load(vectors, 1, lane)))
    for rest in range(tiled, len(law)):
        running = splat(0.0)
        for lane in range(start, end, LANES):
            running = add_along(rest, running, law, lane, load(vectors, 0, lane))
        share = products[slot, rest] = total(running)
        for lane in range(start, end, LANES):
            _take(rest, share, law, lane, load(vectors, 1, lane))


@inline
def _extent(matrix: np.ndarray, row: int, columns: int) -> int:
    """Where a row's last vector that is not all zeros ends. Triangular factors and diagonal noises leave many."""
    end = (columns + LANES - 1) & -LANES
    while end > LANES and every(load(matrix, row, end - LANES) == 0):
        end -= LANES
    return end


@inner
def triangularise(law: np.ndarray, rows: int, columns: int, work: Workspace) -> None:
    """Rotate the factor's columns until its first `rows` rows are lower triangular. The law does not change."""
    if not (MANY_ROWS <= rows == len(law) < columns and try_cholesky(law, columns, False, work.gram)):
        _rotate(law, rows, columns, work)


@inner
def fold_noises(law: np.ndarray, noisy: int, columns: int, work: Workspace) -> None:
    """`triangularise` a law of many rows, whose last column has the size of each row's own independent noise.

    Only the first `noisy` rows have one, and the law has room for a column for each.
    """
    if not try_cholesky(law, columns, True, work.gram):
        for i in range(1, noisy):
            law[i, columns - 1], law[i, columns - 1 + i] = 0.0, law[i, columns - 1]
        _rotate(law, len(law), columns - 1 + noisy, work)


@inner
def _rotate(law: np.ndarray, rows: int, columns: int, work: Workspace) -> None:
    vectors = work.vectors
    for row in range(min(rows, columns - 1)):
        pivot, corner = row + 1.0, law[row, row + 1]
        length = math.copysign(math.sqrt(_isolate(law, row, row + 1, columns, vectors)), corner)
        if abs(length) < VANISHED:
            for j in range(row + 1, columns):
                law[row, j] = 0.0
            continue
        scale, start = 1 / (length * (length + corner)), (row + 1) & -LANES
        end = _extent(vectors, 0, columns)
        for lane in range(start, end, LANES):
            column = lane_numbers() + lane
            mirror = load(vectors, 0, lane) + where(column == pivot, length, 0.0)
            store(vectors, 0, lane, mirror)
            store(vectors, 1, lane, mirror * scale)
            store(law, row, lane, where(column < pivot, load(law, row, lane), where(column == pivot, -length, 0.0)))
        _update_below(law, row, start, end, vectors, work.products, 0)


@inline
def student_weight(square: float, dof: float) -> float:
    """The weight of a residual with this square, with which reweighted least squares descends on `penalty`."""
    return 1.0 if dof == math.inf else (dof + 1) / (dof + square)


@inline
def _expected_precision(residual: float, variance: float, dof: float) -> float:
    """Of Student's t noise, given the residual and the variance of its prediction, by variational iteration."""
    precision = student_weight(residual**2 / (1 + variance), dof)
    for _ in range(STUDENT_ITERATIONS):
        shrink = 1 / (1 + precision * variance)
        precision = student_weight((residual * shrink) ** 2 + variance * shrink, dof)
    return precision


@inner
def condition(law: np.ndarray, channels: int, columns: int, dof: float, work: Workspace) -> float:
    """Condition a joint law on its first rows: each, plus unit noise, was seen to be zero.

    Channels are taken in turn, by Potter's update. With the channel's row [r | aᵀ] and the later rows [m | L]:

        S = aᵀ a + 1        K = L a / S        m ← m - K r        L ← L - L a aᵀ / (S + √S)

    The noise is Gaussian, or Student's t for a finite `dof`. Each row is left with its residual given those before it,
    and a row of zeros changes nothing. Returns the log-likelihood, without the noise's normalising constant.

    A channel with an entry in `work.roundings` has no noise, so S = aᵀ a. If √S is within that rounding the channel is
    certain: it tells nothing, or else it contradicts the law, and the log-likelihood is -∞.
    """
    vectors, misfit, volume = work.vectors, 0.0, 1.0
    work.certain = 0
    for channel in range(channels):
        residual, variance = law[channel, 0], _isolate(law, channel, 1, columns, vectors)
        rounding = work.roundings[channel]
        if rounding and variance <= rounding**2:
            work.certain += 1
            work.spreads[channel] = math.nan
            misfit += 0.0 if abs(residual) <= CONTRADICTS * rounding else math.inf
            continue
        unit = 0.0 if rounding else 1.0
        noise = work.noises[channel] = unit if dof == math.inf else 1 / _expected_precision(residual, variance, dof)
        S = variance + noise
        precision = work.precisions[channel] = 1 / S
        shrink = 1 / (math.sqrt(S) * (math.sqrt(S) + math.sqrt(noise)))
        for lane in range(0, columns, LANES):
            row = where(lane_numbers() + lane == 0, residual * precision, load(vectors, 0, lane) * shrink)
            store(vectors, 1, lane, row)
        _update_below(law, channel, 0, _extent(vectors, 0, columns), vectors, work.products, channel)
        spread = work.spreads[channel] = math.sqrt(unit + variance)
        misfit += penalty((residual / spread) ** 2, dof)
        volume *= spread
        if not 1e-100 < volume < 1e100:  # logarithms are slow, so one is taken only before the range runs out
            misfit, volume = misfit + math.log(volume), 1.0
    return -misfit - math.log(volume)


@inline
def gain_of(work: Workspace, channel: int, row: int) -> float:
    """How far `condition` moved a later row's mean against this channel's residual."""
    return work.products[channel, row] * work.precisions[channel]


@inline
def penalty(square: float, dof: float) -> float:
    """Minus the log density of unit noise, less its constant, at a residual with this square."""
    return square / 2 if dof == math.inf else (dof + 1) / 2 * math.log1p(square / dof)


@inner
def moments(law: np.ndarray, columns: int, mean: np.ndarray, std: np.ndarray, cov: np.ndarray, work: Workspace) -> bool:
    """Write out a law's mean, deviations and, unless `cov` is empty, covariance. Returns whether they are finite."""
    finite, is_tiled = True, len(cov) >= MANY_ROWS
    if is_tiled:
        covariance(law, columns, cov, work.gram)
    for i in range(len(law)):
        variance = cov[i, i] if is_tiled else _isolate(law, i, 1, columns, work.vectors)
        mean[i], std[i] = law[i, 0], math.sqrt(variance)
        finite &= math.isfinite(law[i, 0] + variance)
        if len(cov) and not is_tiled:
            cov[i, i] = variance
            for j in range(i):
                cov[i, j] = cov[j, i] = dot(law, j, work.vectors, 0, columns)
    return finite


@inner
def cholesky(cov: np.ndarray, factor: np.ndarray) -> None:
    """Write the lower factor of a covariance that may be singular. They may be one array."""
    size = len(cov)
    for j in range(size):
        variance, scale = cov[j, j], 0.0
        for i in range(j, size):
            rest = cov[i, j] - leading_dot(factor, i, factor, j, j)
            if i == j and not rest <= ROUNDING * variance + VANISHED**2:
                scale = 1 / math.sqrt(rest)
            factor[j, i] = 0.0
            factor[i, j] = rest * scale


@inner
def solve_lower(factor: np.ndarray, vector: np.ndarray) -> None:
    """vector = factor⁻¹ vector, with zero wherever the factor's diagonal is."""
    for i in range(len(vector)):
        rest = vector[i] - leading_dot(factor, i, view(vector, 0, 1, i), 0, i)
        vector[i] = rest / factor[i, i] if factor[i, i] != 0 else 0.0


@inner
def solve_lower_rows(factor: np.ndarray, x: np.ndarray, count: int) -> None:
    """`solve_lower` for each column of a block."""
    for i in range(len(x)):
        scale = 1 / factor[i, i] if factor[i, i] != 0 else 0.0
        for lane in range(0, count, LANES):
            rest = load(x, i, lane)
            for j in range(i):
                rest -= factor[i, j] * load(x, j, lane)
            store(x, i, lane, rest * scale)
