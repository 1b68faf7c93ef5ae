"""Monte Carlo standard errors from a single run.

Particles err together as far as they share ancestors (Chan and Lai 2013; Olsson and Douc 2019). Systematic resampling
keeps relatives side by side, so the particles in order are correlated like the output of a Markov chain. They are cut
into batches, and the batches' residuals are summed with their autocovariances while those are positive (Geyer 1992).

A batch's residual for a mean is Σ W (x - mean). For the log-likelihood it is the weight that samples have moved to it.
"""

import math

import numpy as np

from statespeech.kernels import LANES, Block, Matrices, Struct, block, inline, page, rows_of, view
from statespeech.kernels.blocks import add_scaled, copy, dot, fill
from statespeech.kernels.elementwise import combine

FEWEST_BATCHES, MOST_BATCHES = 12, 32


class Batches(Struct):
    count: int
    lanes: int  # in each batch
    sums: Matrices  # shared: for each block, a row of Σ w x for each component and then one of Σ w, by batch
    residuals = Block("d + 1, width")  # a row for each component, and then the batches' shares of the weight
    earlier_shares = Block("1, width")  # before this sample
    moved = Block("1, width")  # the weight that samples have moved to each batch
    saved = Block("1, width")
    variance: float = 0.0  # of the log-likelihood so far


def batch_lanes(count: int, block_lanes: int) -> int:
    lanes = LANES
    while count >= 2 * lanes * FEWEST_BATCHES and lanes < block_lanes:
        lanes *= 2
    return lanes if lanes < block_lanes else block_lanes * -(-count // (block_lanes * MOST_BATCHES))


def batch_sums(count: int, size: int, block_lanes: int) -> np.ndarray:
    return block(-(-count // block_lanes), size + 1, -(-block_lanes // batch_lanes(count, block_lanes)))


def batches(count: int, size: int, block_lanes: int, sums: np.ndarray) -> Batches:
    lanes = batch_lanes(count, block_lanes)
    number = -(-count // lanes)
    result = Batches(count=number, lanes=lanes, sums=sums, d=size, width=number + number // 2 + LANES)
    result.earlier_shares[0, :number] = np.minimum(count - lanes * np.arange(number), lanes) / count
    return result


@inline
def find_residuals(batches: Batches, normalisers: np.ndarray, block_lanes: int, mean: np.ndarray) -> None:
    """From the blocks' `sums`, and what normalises each block's weights."""
    fill(batches.residuals, 0.0, batches.count)
    for index in range(len(normalisers)):
        first = index * block_lanes // batches.lanes
        out = view(batches.residuals, first, *batches.residuals.shape)
        width = min(batches.sums.shape[2], batches.count - first)
        add_scaled(page(batches.sums, index), normalisers[index], out, width)
    shares = rows_of(batches.residuals, len(mean), 1)
    for i in range(len(mean)):
        add_scaled(shares, -mean[i], rows_of(batches.residuals, i, 1), batches.count)


@inline
def initial_positive_sum(terms: np.ndarray, count: int) -> float:
    """γ₀ + 2 γ₁ + 2 γ₂ + ..., while the autocovariances γₖ = Σ termᵢ termᵢ₊ₖ are positive."""
    variance = dot(terms, 0, terms, 0, count)
    for lag in range(1, count // 2):
        autocovariance = dot(terms, 0, view(terms, lag, 1, count), 0, count)
        if not autocovariance > 0:
            break
        variance += 2 * autocovariance
    return variance


@inline
def write_mean_errors(batches: Batches, std: np.ndarray, within: np.ndarray, ess: float, out: np.ndarray) -> None:
    """When one batch has all the weight its residual vanishes, so `ess` draws of spread `within` set a floor.

    The posterior's `std` is the ceiling, which keeps rounding out of a component that is known.
    """
    # The residuals are about the particles' own mean, which takes up some of their variance.
    inflation = 1 / max(1 - dot(batches.residuals, len(std), batches.residuals, len(std), batches.count), 0.1)
    for i in range(len(std)):
        variance = inflation * initial_positive_sum(rows_of(batches.residuals, i, 1), batches.count)
        out[i] = min(math.sqrt(max(variance, within[i] ** 2 / (2 * ess))), std[i])


@inline
def added_variance(batches: Batches) -> float:
    """What the sample whose residuals have been found adds to the log-likelihood's variance."""
    count = batches.count
    shares = rows_of(batches.residuals, len(batches.residuals) - 1, 1)
    combine(1.0, shares, -1.0, batches.earlier_shares, batches.earlier_shares, count)
    add_scaled(batches.earlier_shares, 1.0, batches.moved, count)
    copy(shares, batches.earlier_shares, count)
    before = batches.variance
    batches.variance = initial_positive_sum(batches.moved, count) * (count / max(count - 1, 1))
    return batches.variance - before


@inline
def equalise_shares(batches: Batches, particles: int) -> None:
    """After a resampling."""
    for batch in range(batches.count):
        batches.earlier_shares[0, batch] = min(batches.lanes, particles - batch * batches.lanes) * (1 / particles)


@inline
def save_for_rewind(batches: Batches) -> None:
    combine(1.0, batches.moved, -1.0, batches.earlier_shares, batches.saved, batches.count)


@inline
def rewind(batches: Batches) -> None:
    """Forget the samples since `save_for_rewind`, so that the next one can stand for them all."""
    copy(batches.saved, batches.moved, batches.count)
    fill(batches.earlier_shares, 0.0, batches.count)
