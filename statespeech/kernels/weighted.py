"""Moments and resampling of weighted particles, block by block.

Blocks are summarised separately and pooled in a fixed order, so the result does not depend on which thread had
which. Lane counts here are multiples of 16, and lanes that hold no particle have weight zero.
"""

import math

import numpy as np

from statespeech.kernels.blocks import BLOCK
from statespeech.kernels.jit import inline, inner
from statespeech.kernels.maths import exp_of_negative
from statespeech.kernels.memory import block, page
from statespeech.kernels.simd import LANES, largest, load, splat, store, total, where
from statespeech.kernels.structs import Matrices, Matrix, Struct, Vector, struct

MEANS, VARIANCES, COVARIANCES = range(3)  # how much a `Moments` holds


@struct
class Moments(Struct):
    detail: int
    parts: Matrices  # for each block, shared between threads: [mean | covariance]
    centred: Matrix
    weighted: Matrix
    mean: Vector
    cov: Matrix


def moments(detail: int, parts: np.ndarray, lanes: int) -> Moments:
    size = parts.shape[1]
    centred, weighted = block(2, size, lanes)
    return Moments(
        detail=detail, parts=parts, centred=centred, weighted=weighted, mean=np.zeros(size), cov=np.zeros((size, size))
    )


@inline
def _long_dot(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int, count: int) -> float:
    even = odd = splat(0.0)
    for lane in range(0, count, 2 * LANES):
        even += load(a, a_row, lane) * load(b, b_row, lane)
        odd += load(a, a_row, lane + LANES) * load(b, b_row, lane + LANES)
    return total(even + odd)


@inner
def reweight(
    old: np.ndarray, shift: float, gain: np.ndarray, logs: np.ndarray, weights: np.ndarray, count: int
) -> tuple[float, float, float]:
    """logs = old + shift + gain, and weights = exp(logs - peak). Returns the peak, Σ weights and Σ weights²."""
    even = odd = splat(-1e300)
    for lane in range(0, count, 2 * LANES):
        a = load(old, 0, lane) + shift + load(gain, 0, lane)
        b = load(old, 0, lane + LANES) + shift + load(gain, 0, lane + LANES)
        store(logs, 0, lane, a)
        store(logs, 0, lane + LANES, b)
        even, odd = where(a > even, a, even), where(b > odd, b, odd)
    peak = largest(where(even > odd, even, odd))
    mass = squares = splat(0.0)
    for lane in range(0, count, LANES):
        weight = exp_of_negative(load(logs, 0, lane) - peak)
        store(weights, 0, lane, weight)
        mass += weight
        squares += weight * weight
    return peak, total(mass), total(squares)


@inner
def summarise(result: Moments, index: int, x: np.ndarray, weights: np.ndarray, mass: float, count: int) -> None:
    """Record the moments of block `index`, whose weights add up to `mass`."""
    part, size, scale = page(result.parts, index), len(result.mean), 1 / mass if mass > 0 else 0.0
    centred, weighted = result.centred, result.weighted
    for i in range(size):
        mean = part[i, 0] = scale * _long_dot(x, i, weights, 0, count)
        for lane in range(0, count if result.detail != MEANS else 0, LANES):
            deviation = load(x, i, lane) - mean
            store(centred, i, lane, deviation)
            store(weighted, i, lane, deviation * load(weights, 0, lane))
    if result.detail == COVARIANCES and size > 1:
        _lower_products(weighted, centred, scale, part, count)
    elif result.detail != MEANS:
        for i in range(size):
            part[i, 1 + i] = scale * _long_dot(weighted, i, centred, i, count)


@inner
def _lower_products(a: np.ndarray, b: np.ndarray, scale: float, part: np.ndarray, count: int) -> None:
    """part[i, 1 + j] = scale a[i] · b[j] for j ≤ i, two rows by two columns at a time to save loads."""
    last = len(a) - 1
    for i in range(0, last + 1, 2):
        for j in range(0, i + 1, 2):
            below, right = min(i + 1, last), min(j + 1, last)
            top_left = top_right = low_left = low_right = splat(0.0)
            for lane in range(0, count, LANES):
                top_left += load(a, i, lane) * load(b, j, lane)
                top_right += load(a, i, lane) * load(b, right, lane)
                low_left += load(a, below, lane) * load(b, j, lane)
                low_right += load(a, below, lane) * load(b, right, lane)
            part[i, 1 + j], part[i, 1 + right] = scale * total(top_left), scale * total(top_right)
            part[below, 1 + j], part[below, 1 + right] = scale * total(low_left), scale * total(low_right)


@inner
def pool(result: Moments, shares: np.ndarray) -> None:
    """Combine the blocks' moments, given each block's share of the weight."""
    parts, mean, cov = result.parts, result.mean, result.cov
    for i in range(len(mean)):
        value = 0.0
        for index in range(len(parts)):
            value += shares[index] * parts[index, i, 0]
        mean[i] = value
        for j in range(0 if result.detail == COVARIANCES else i if result.detail == VARIANCES else i + 1, i + 1):
            value = 0.0
            for index in range(len(parts)):
                between = (parts[index, i, 0] - mean[i]) * (parts[index, j, 0] - mean[j])
                value += shares[index] * (parts[index, i, 1 + j] + between)
            cov[i, j] = cov[j, i] = value


@inner
def assign_offspring(
    weights: np.ndarray, index: int, scale: float, start: float, end: float, ancestors: np.ndarray
) -> None:
    """Systematic resampling for one block: slot n descends from the particle whose stretch of the line holds n.

    The block covers the line from `start` to `end`, and a particle's stretch is its weight times `scale`.
    """
    first_slot, end_slot = math.ceil(start), min(math.ceil(end), len(ancestors))
    for slot in range(first_slot, end_slot):
        ancestors[np.uint64(slot)] = 0
    # Each particle marks its first slot, where the next overwrites it if it has none. Nothing branches at random.
    last, position = min(BLOCK, weights.shape[1]) - 1, start
    while last > 0 and weights[0, last] == 0:
        last -= 1
    for lane in range(last + 1):
        slot = math.ceil(position)
        if slot >= end_slot:
            break
        ancestors[np.uint64(slot)] = index * BLOCK + lane
        position += weights[0, lane] * scale
    ancestor = 0
    for slot in range(first_slot, end_slot):
        ancestor = ancestors[np.uint64(slot)] = max(ancestor, ancestors[np.uint64(slot)])


@inner
def gather(
    blocks: np.ndarray, first_block: int, ancestors: np.ndarray, index: int, out: np.ndarray, count: int
) -> None:
    """Copy the ancestors of block `index` into `out`. Lanes past the last particle repeat it."""
    last = len(ancestors) - 1
    for lane in range(count):
        ancestor = ancestors[np.uint64(min(index * BLOCK + lane, last))]
        source, column = page(blocks, first_block + ancestor // BLOCK), ancestor % BLOCK
        for i in range(len(out)):
            out[i, lane] = source[i, column]
