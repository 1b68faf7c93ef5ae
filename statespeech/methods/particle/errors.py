"""Monte Carlo standard errors from a single run.

Particles err together as far as they share ancestors (Chan and Lai 2013; Olsson and Douc 2019). Systematic resampling
keeps relatives side by side, so the particles in order are correlated like the output of a Markov chain. They are cut
into batches, and the batches' residuals are summed with their autocovariances while those are positive (Geyer 1992).

A batch's residual for a mean is Σ W (x - mean). For the log-likelihood it is the weight that samples have moved to it.
"""

import math

import numpy as np

from statespeech.kernels import LANES, Matrices, Matrix, Struct, block, inline, inner, page, rows_of, struct, unset
from statespeech.kernels._numba.simd import lane_numbers, largest, load, splat, store, total, where
from statespeech.kernels.blocks import copy, dot, fill, within

FEWEST_BATCHES, MOST_BATCHES = 12, 32
MOST_PENDING = 16  # samples whose residuals wait, as numbers are slow to read at an offset just after they are written
EARLIER_SHARES, MOVED, ANCHORED = range(3)


@struct
class Batches(Struct):
    count: int
    lanes: int  # in each batch; if that is less than a block, each block's are summed in `sums`
    sums: Matrix  # shared: a row for each block, of Σ w x for each component and then of Σ w
    residuals: Matrices  # for each pending sample, a row for each component, then the shares, then MOVED; zero-padded
    weights: Matrix  # the shares before the sample, the weight that samples have moved, and a saved copy of that
    variance: float = unset()  # of the log-likelihood, before the pending samples
    pending: int = unset()


def batch_lanes(count: int, block_lanes: int) -> int:
    lanes = LANES
    while count >= 2 * lanes * FEWEST_BATCHES and lanes < block_lanes:
        lanes *= 2
    return lanes if lanes < block_lanes else block_lanes * -(-count // (block_lanes * MOST_BATCHES))


def batch_sums(count: int, size: int, block_lanes: int) -> np.ndarray:
    per_block = -(-block_lanes // batch_lanes(count, block_lanes))
    return block(-(-count // block_lanes) * (size + 1) * (per_block > 1), per_block)


def batches(count: int, size: int, block_lanes: int, sums: np.ndarray) -> Batches:
    lanes = batch_lanes(count, block_lanes)
    number = -(-count // lanes)
    weights = block(3, number)
    weights[EARLIER_SHARES, :number] = np.minimum(count - lanes * np.arange(number), lanes) / count
    residuals = block(max(1, min(MOST_PENDING, 64 // size)), size + 2, number + number // 2 + LANES)
    return Batches(count=number, lanes=lanes, sums=sums, residuals=residuals, weights=weights)


@inner
def sum_block(batches: Batches, index: int, x: np.ndarray, weights: np.ndarray, count: int) -> None:
    """Record the sums over the batches within block `index`."""
    if not len(batches.sums):
        return
    size, sums = np.uint64(len(x)), rows_of(batches.sums, index * (len(x) + 1), len(x) + 1)
    batch, start = np.uint64(0), 0
    while start < count:
        end = min(start + batches.lanes, count)
        mass = first = load(weights, 0, start)
        for lane in range(start + LANES, end, LANES):
            mass += load(weights, 0, lane)
        sums[size, batch] = total(mass)
        for i in range(size):
            running, lane = first * load(x, i, start), start + LANES
            while lane < end:
                running += load(weights, 0, lane) * load(x, i, lane)
                lane += LANES
            sums[i, batch] = total(running)
        batch, start = batch + np.uint64(1), end


@inline
def add_block(
    batches: Batches, index: int, lanes: int, share: float, scale: float, means: np.ndarray, mean: np.ndarray
) -> None:
    """Add a block of this `share`, whose weights `scale` normalises, to the shares and the residuals about `mean`."""
    size, sums, residuals = len(mean), batches.sums, page(batches.residuals, batches.pending)
    if not len(sums):
        if index == 0:
            fill(residuals, 0.0, batches.count)
        batch = index * lanes // batches.lanes
        residuals[size, batch] += share
        for i in range(size):
            residuals[i, batch] += share * (means[0, i] - mean[i])
        return
    first, own = index * (lanes // batches.lanes) if index else 0, rows_of(sums, index * (size + 1), size + 1)
    for batch in range(0, min(sums.shape[1], batches.count - first), LANES):
        masses = scale * load(own, size, batch)
        store(residuals, size, first + batch, masses)
        for i in range(np.uint64(size)):
            store(residuals, i, first + batch, scale * load(own, i, batch) - masses * mean[i])


@inline
def add_sample(batches: Batches) -> None:
    """Account for the sample whose blocks have been added."""
    weights, residuals = batches.weights, page(batches.residuals, batches.pending)
    for lane in range(0, batches.count, LANES):
        shares = load(residuals, len(residuals) - 2, lane)
        moved = load(weights, MOVED, lane) + (shares - load(weights, EARLIER_SHARES, lane))
        store(weights, MOVED, lane, moved)
        store(residuals, len(residuals) - 1, lane, moved)
        store(weights, EARLIER_SHARES, lane, shares)
    batches.pending += 1


@inline
def _long_run_variance(residuals: np.ndarray, count: int) -> float:
    variance, most_lags = 0.0, max(count // 2, 1)
    for first in range(0, most_lags, LANES):
        lags, covariances = lane_numbers() + first, splat(0.0)
        for batch in range(np.uint64(count - first)):
            covariances += residuals[0, batch] * load(residuals, 0, np.int64(batch) + first)
        end = -largest(where((covariances > 0) & (lags < most_lags), -math.inf, -lags))
        variance += total(where(lags < end, where(lags > 0, 2.0, 1.0) * covariances, 0.0))
        if end < math.inf:
            break
    return variance


@inline
def write_mean_errors(
    batches: Batches, sample: int, std: np.ndarray, within: np.ndarray, ess: float, out: np.ndarray
) -> None:
    """When one batch has all the weight its residual vanishes, so `ess` draws of spread `within` set a floor.

    The posterior's `std` is the ceiling, which keeps rounding out of a component that is known.
    """
    residuals, size, floor = page(batches.residuals, sample), len(std), 1 / (2 * ess)
    # The residuals are about the particles' own mean, which takes up some of their variance.
    inflation = 1 / max(1 - dot(residuals, size, residuals, size, batches.count), 0.1)
    for i in range(np.uint64(size)):
        variance = inflation * _long_run_variance(rows_of(residuals, i, 1), batches.count)
        out[i] = min(math.sqrt(max(variance, floor * within[i] ** 2)), std[i])


@inline
def added_variance(batches: Batches, sample: int) -> float:
    """What a pending sample adds to the log-likelihood's variance. Take them in order."""
    residuals, count, before = page(batches.residuals, sample), batches.count, batches.variance
    moved = rows_of(residuals, len(residuals) - 1, 1)
    batches.variance = _long_run_variance(moved, count) * (count / max(count - 1, 1))
    return batches.variance - before


@inner
def even_out(batches: Batches, particles: int) -> None:
    """After a resampling."""
    last, weights = batches.count - 1, batches.weights
    for lane in range(0, last, LANES):
        store(weights, EARLIER_SHARES, lane, within(splat(batches.lanes / particles), lane, 0, last))
    weights[EARLIER_SHARES, last] = 1 - last * batches.lanes / particles


@inner
def save_anchor(batches: Batches) -> None:
    weights = batches.weights
    for lane in range(0, batches.count, LANES):
        store(weights, ANCHORED, lane, load(weights, MOVED, lane) - load(weights, EARLIER_SHARES, lane))


@inner
def return_to_anchor(batches: Batches) -> None:
    """Forget the samples since `save_anchor`, so that the next `add_sample` can stand for them all."""
    copy(rows_of(batches.weights, ANCHORED, 1), rows_of(batches.weights, MOVED, 1), batches.count)
    fill(rows_of(batches.weights, EARLIER_SHARES, 1), 0.0, batches.count)
