"""Monte Carlo standard errors from a single run.

Particles err together as far as they share ancestors (Chan and Lai 2013; Olsson and Douc 2019). Systematic resampling
keeps relatives side by side, so the particles in order are correlated like the output of a Markov chain. They are cut
into batches, and the batches' residuals are summed with their autocovariances while those are positive (Geyer 1992).

A batch's residual for a mean is Σ W (x - mean). For the log-likelihood it is the weight that samples have moved to it.
"""

import math

import numpy as np

from statespeech.kernels.blocks import copy, dot, fill, within
from statespeech.kernels.jit import inline, inner
from statespeech.kernels.memory import block, rows_of, view
from statespeech.kernels.simd import LANES, load, splat, store, totals
from statespeech.kernels.structs import Matrix, Struct, struct
from statespeech.kernels.tiles import FOUR_ROWS, each

FEWEST_BATCHES, MOST_BATCHES = 12, 32
SHARES, EARLIER_SHARES, MOVED, ANCHORED = range(4)


@struct
class Batches(Struct):
    count: int
    lanes: int  # in each batch; if that is less than a block, each block's are summed in `sums`
    sums: Matrix  # shared: a row for each block, of Σ w (x - the block's mean) for each component and then of Σ w
    residuals: Matrix  # a row for each component; the rest of a row is zero, as in `weights`
    weights: Matrix  # SHARES, EARLIER_SHARES (before the sample), MOVED, and a saved copy of that
    variance: float  # of the log-likelihood so far


def batch_lanes(count: int, block_lanes: int) -> int:
    lanes = LANES
    while count >= 2 * lanes * FEWEST_BATCHES and lanes < block_lanes:
        lanes *= 2
    return lanes if lanes < block_lanes else block_lanes * -(-count // (block_lanes * MOST_BATCHES))


def batch_sums(count: int, size: int, block_lanes: int) -> np.ndarray:
    per_block = -(-block_lanes // batch_lanes(count, block_lanes))
    return block(-(-count // block_lanes) * (size + 1) * (per_block > 1), per_block + 3)


def batches(count: int, size: int, block_lanes: int, sums: np.ndarray) -> Batches:
    lanes = batch_lanes(count, block_lanes)
    number = -(-count // lanes)
    weights = block(4, 2 * number + LANES)
    weights[EARLIER_SHARES, :number] = np.minimum(count - lanes * np.arange(number), lanes) / count
    residuals = block(size, 2 * number + LANES)
    return Batches(count=number, lanes=lanes, sums=sums, residuals=residuals, weights=weights, variance=0.0)


@inline
def _batch_sum(
    offset: int, x: np.ndarray, centre: float, weights: np.ndarray, start: int, lanes: int, count: int
) -> np.ndarray:
    """Lane by lane. With no row in x, it is the sum of the weights."""
    running, start = splat(0.0), start + offset * lanes
    for lane in range(start, min(start + lanes, count), LANES):
        running += load(weights, 0, lane) * (load(x, 0, lane) - centre) if len(x) else load(weights, 0, lane)
    return running


@inner
def sum_block(batches: Batches, index: int, x: np.ndarray, weights: np.ndarray, means: np.ndarray, count: int) -> None:
    """Record the sums over the batches within block `index`, whose weighted means are the one row of `means`."""
    size, lanes = len(x), batches.lanes
    for i in range(size + 1 if len(batches.sums) else 0):
        row, centre, batch = rows_of(x, i, i < size), means[0, min(i, size - 1)], 0
        for start in range(0, count, 4 * lanes):
            four = each(_batch_sum, (FOUR_ROWS,), (row, centre, weights, start, lanes, count))
            store(batches.sums, index * (size + 1) + i, batch, totals(four))
            batch += 4


@inline
def add_block(
    batches: Batches, index: int, lanes: int, share: float, scale: float, means: np.ndarray, mean: np.ndarray
) -> None:
    """Add a block of this `share`, whose weights `scale` normalises, to the shares and the residuals about `mean`."""
    size, sums, residuals, weights = len(mean), batches.sums, batches.residuals, batches.weights
    if not len(sums):
        batch = index * lanes // batches.lanes
        weights[SHARES, batch] += share
        for i in range(size):
            residuals[i, batch] += share * (means[0, i] - mean[i])
        return
    first = index * (lanes // batches.lanes)
    held = min(-(-lanes // batches.lanes), batches.count - first)
    for batch in range(0, held, LANES):
        masses = within(load(sums, index * (size + 1) + size, batch), batch, 0, held) * scale
        store(weights, SHARES, first + batch, masses)
        for i in range(size):
            own = within(load(sums, index * (size + 1) + i, batch), batch, 0, held) * scale
            store(residuals, i, first + batch, own + masses * (means[0, i] - mean[i]))


@inline
def clear(batches: Batches) -> None:
    if not len(batches.sums):
        fill(batches.residuals, 0.0, batches.count)
        fill(rows_of(batches.weights, SHARES, 1), 0.0, batches.count)


@inline
def _long_run_variance(residuals: np.ndarray, count: int) -> float:
    variance = dot(residuals, 0, residuals, 0, count)
    for lag in range(1, count // 2):
        covariance = dot(residuals, 0, view(residuals, lag, 1, count), 0, count)
        if not covariance > 0:
            break
        variance += 2 * covariance
    return variance


@inner
def write_mean_errors(batches: Batches, std: np.ndarray, ess: float, out: np.ndarray) -> None:
    """When one batch has all the weight its residual vanishes, so the effective sample size sets a floor."""
    # The residuals are about the particles' own mean, which takes up this much of their variance.
    freedom = max(1 - dot(batches.weights, SHARES, batches.weights, SHARES, batches.count), 0.1)
    for i in range(len(std)):
        variance = _long_run_variance(rows_of(batches.residuals, i, 1), batches.count) / freedom
        out[i] = math.sqrt(max(variance, std[i] ** 2 / (2 * ess)))


@inner
def add_sample(batches: Batches) -> float:
    """Account for the sample that led to the shares. Returns the change in the log-likelihood's variance."""
    weights, count, before = batches.weights, batches.count, batches.variance
    for lane in range(0, count, LANES):
        shares = load(weights, SHARES, lane)
        store(weights, MOVED, lane, load(weights, MOVED, lane) + (shares - load(weights, EARLIER_SHARES, lane)))
        store(weights, EARLIER_SHARES, lane, shares)
    batches.variance = _long_run_variance(rows_of(weights, MOVED, 1), count) * count / max(count - 1, 1)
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
