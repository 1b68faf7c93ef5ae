"""Moments and resampling of weighted particles, block by block.

Blocks are summarised separately and pooled in a fixed order, so the result does not depend on which thread had
which. Lane counts here are multiples of 16, and lanes that hold no particle have weight zero.
"""

import math

import numpy as np

from statespeech.kernels.blocks import BLOCK
from statespeech.kernels.jit import inline, inner
from statespeech.kernels.maths import exp_of_negative, log_add
from statespeech.kernels.memory import page, rows_of, view
from statespeech.kernels.simd import LANES, convert, largest, load, splat, sqrt, store, total, where
from statespeech.kernels.structs import Matrices, Matrix, Struct, Vector, struct

MEANS, VARIANCES, COVARIANCES = range(3)  # how much a `Moments` holds
NEGLIGIBLE = 1e-25  # as a share of the total weight


@struct
class Moments(Struct):
    detail: int
    parts: Matrices  # for each block, shared between threads: [mean | covariance]
    scratch: Matrix  # a block with a row to spare
    mean: Vector
    cov: Matrix


def moments(detail: int, parts: np.ndarray, scratch: np.ndarray) -> Moments:
    size = parts.shape[1]
    return Moments(detail=detail, parts=parts, scratch=scratch, mean=np.zeros(size), cov=np.zeros((size, size)))


@inline
def _long_dot(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int, count: int) -> float:
    even = odd = splat(0.0)
    for lane in range(0, count, 2 * LANES):
        even += load(a, a_row, lane) * load(b, b_row, lane)
        odd += load(a, a_row, lane + LANES) * load(b, b_row, lane + LANES)
    return total(even + odd)


@inner
def reweight(
    old: np.ndarray, scale: float, gain: np.ndarray, weights: np.ndarray, count: int
) -> tuple[float, float, float]:
    """weights = old scale exp(gain - peak). Returns the peak, Σ weights and Σ weights².

    `scale` normalises the old weights. Those that are then negligible have no say in the peak, and cannot grow.
    """
    even = odd = splat(-1e300)
    least = NEGLIGIBLE / scale if scale > 0 else math.inf
    for lane in range(0, count, 2 * LANES):
        a = where(load(old, 0, lane) > least, load(gain, 0, lane), -math.inf)
        b = where(load(old, 0, lane + LANES) > least, load(gain, 0, lane + LANES), -math.inf)
        even, odd = where(a > even, a, even), where(b > odd, b, odd)
    peak = largest(where(even > odd, even, odd))
    mass = squares = splat(0.0)
    for lane in range(0, count, LANES):
        weight = load(old, 0, lane) * scale * exp_of_negative(load(gain, 0, lane) - peak)
        store(weights, 0, lane, weight)
        mass += weight
        squares += weight * weight
    return peak, total(mass), total(squares)


@inner
def summarise(result: Moments, index: int, x: np.ndarray, weights: np.ndarray, mass: float, count: int) -> None:
    """Record the moments of block `index`, whose weights add up to `mass`."""
    part, size, scale = page(result.parts, index), len(result.mean), 1 / mass if mass > 0 else 0.0
    for i in range(size):
        part[i, 0] = scale * _long_dot(x, i, weights, 0, count)
    if result.detail == COVARIANCES and size > 1:
        roots, deviations = rows_of(result.scratch, size, 1), rows_of(result.scratch, 0, size)
        for lane in range(0, count, LANES):
            store(roots, 0, lane, sqrt(convert(load(weights, 0, lane) * scale, np.float32)))  # 4x as fast
        for i in range(size):
            mean = part[i, 0]
            for lane in range(0, count, LANES):
                store(deviations, i, lane, (load(x, i, lane) - mean) * load(roots, 0, lane))
        _lower_products(deviations, part, count)
    elif result.detail != MEANS:
        for i in range(size):
            mean, even, odd = part[i, 0], splat(0.0), splat(0.0)
            for lane in range(0, count, 2 * LANES):
                a, b = load(x, i, lane) - mean, load(x, i, lane + LANES) - mean
                even, odd = even + a * a * load(weights, 0, lane), odd + b * b * load(weights, 0, lane + LANES)
            part[i, 1 + i] = scale * total(even + odd)


@inner
def _lower_products(rows: np.ndarray, part: np.ndarray, count: int) -> None:
    """part[i, 1 + j] = rows[i] · rows[j] for j ≤ i, two rows by two columns at a time to save loads."""
    last = len(rows) - 1
    for i in range(0, last + 1, 2):
        for j in range(0, i + 1, 2):
            below, right = min(i + 1, last), min(j + 1, last)
            top_left = top_right = low_left = low_right = splat(0.0)
            for lane in range(0, count, LANES):
                top_left += load(rows, i, lane) * load(rows, j, lane)
                top_right += load(rows, i, lane) * load(rows, right, lane)
                low_left += load(rows, below, lane) * load(rows, j, lane)
                low_right += load(rows, below, lane) * load(rows, right, lane)
            part[i, 1 + j], part[i, 1 + right] = total(top_left), total(top_right)
            part[below, 1 + j], part[below, 1 + right] = total(low_left), total(low_right)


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
def shrink(x: np.ndarray, centre: np.ndarray, width: float, out: np.ndarray, count: int) -> None:
    """Draw particles toward their centre, to make room for a blur of `width` times their spread."""
    kept = math.sqrt(1 - width**2)
    for i in range(len(x)):
        for lane in range(0, count, LANES):
            store(out, i, lane, kept * load(x, i, lane) + (1 - kept) * centre[i])


@inner
def keep_one(
    x: np.ndarray, logs: np.ndarray, other: np.ndarray, other_logs: np.ndarray, z: np.ndarray, count: int
) -> None:
    """In each lane, choose between two particles by their log weights, and give the one kept in x the sum of both.

    `z` has two rows of normals to choose with.
    """
    for lane in range(0, count, LANES):
        both, a, b = log_add(load(logs, 0, lane), load(other_logs, 0, lane)), load(z, 0, lane), load(z, 1, lane)
        take_other = -0.5 * (a * a + b * b) < load(other_logs, 0, lane) - both  # the left is the log of a uniform
        store(logs, 0, lane, both)
        for i in range(len(x)):
            store(x, i, lane, where(take_other, load(other, i, lane), load(x, i, lane)))


@inner
def assign_offspring(
    weights: np.ndarray, place: int, scale: float, start: float, end: float, ancestors: np.ndarray
) -> None:
    """Systematic resampling for one block: slot n descends from the particle whose stretch of the line holds n.

    The block covers the line from `start` to `end`, and a particle's stretch is its weight times `scale`. An
    ancestor is named by where it starts in memory, counted in doubles, which for the block's first is `place`.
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
        ancestors[np.uint64(slot)] = place + lane
        position += weights[0, lane] * scale
    ancestor = 0
    for slot in range(first_slot, end_slot):
        ancestor = ancestors[np.uint64(slot)] = max(ancestor, ancestors[np.uint64(slot)])


@inner
def gather(
    blocks: np.ndarray, first_block: int, ancestors: np.ndarray, index: int, out: np.ndarray, count: int
) -> None:
    """Copy the ancestors of block `index` into `out`. Lanes past the last particle repeat it."""
    first, members = index * BLOCK, min(count, len(ancestors) - index * BLOCK)
    for i in range(len(out)):
        source = view(blocks, (first_block * blocks.shape[1] + i) * blocks.shape[2], 1, 0)
        for lane in range(members):
            out[i, lane] = source[0, np.uint64(ancestors[np.uint64(first + lane)])]
        for lane in range(members, count):
            out[i, lane] = out[i, members - 1]
