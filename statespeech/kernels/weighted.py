"""Weights and moments of particles, block by block.

Blocks are summarised separately and pooled in a fixed order, so the result does not depend on which thread had
which. Lanes are taken 16 at a time, so those past the last particle must hold numbers, and have weight zero.
"""

import math

import numpy as np

from statespeech.kernels import LANES, Block, Matrices, Matrix, Struct, Zeros, block, inline, inner, page, rows_of
from statespeech.kernels._numba.simd import (
    convert,
    double_zeros,
    largest,
    load,
    load_double,
    load_half,
    reinterpret,
    splat,
    sqrt,
    store,
    total,
    where,
)
from statespeech.kernels.blocks import dot, lower_products, mirror
from statespeech.kernels.maths import float32_exp, log_add

MEANS, VARIANCES, COVARIANCES = range(3)  # how much a `Moments` holds
NEGLIGIBLE = 1e-25  # as a share of the total weight


class Moments(Struct):
    detail: int
    parts: Matrices  # for each block, shared between threads: the covariance's lower triangle, then the mean
    scratch: Matrix  # a block with a row to spare; it may be the very one that is summarised
    shifts = Block("1, parts.shape[1] - 1")
    mean = Zeros("parts.shape[1] - 1")
    cov = Block("parts.shape[1] - 1, parts.shape[1] - 1")


def blank_parts(blocks: int, size: int) -> np.ndarray:
    return block(blocks, size + 1, size)


@inline
def clear_spare_lanes(x: np.ndarray, count: int) -> None:
    """Where `count` ends halfway through 16 lanes, the rest may hold the NaN of a step that was taken again."""
    if count & LANES:
        for row in range(len(x)):
            store(x, row, count, splat(0.0))


@inner
def reweight(
    old: np.ndarray, scale: float, logs: np.ndarray, weights: np.ndarray, count: int
) -> tuple[float, float, float]:
    """weights = old scale exp(logs - top). Returns the top log, Σ weights and Σ weights², and spoils `logs`.

    `scale` normalises the old weights. Those that are then negligible have no say in the top, and cannot grow.
    """
    clear_spare_lanes(logs, count)
    count += count & LANES
    even = odd = splat(-1e300)
    least = NEGLIGIBLE / scale if scale > 0 else math.inf
    for lane in range(0, count, 2 * LANES):
        a = where(load(old, 0, lane) > least, load(logs, 0, lane), -math.inf)
        b = where(load(old, 0, lane + LANES) > least, load(logs, 0, lane + LANES), -math.inf)
        even, odd = where(a > even, a, even), where(b > odd, b, odd)
    top = largest(where(even > odd, even, odd))
    # Three short loops overlap their iterations far better than one long one. Between them `logs` holds float32.
    for lane in range(0, count, LANES):
        store(logs, 0, lane >> 1, reinterpret(convert(load(logs, 0, lane) - top, np.float32), np.float64))
    for lane in range(0, count >> 1, LANES >> 1):
        store(logs, 0, lane, reinterpret(float32_exp(reinterpret(load_half(logs, 0, lane), np.float32)), np.float64))
    mass = squares = double_zeros()
    for lane in range(0, count, 2 * LANES):
        growth = convert(reinterpret(load(logs, 0, lane >> 1), np.float32), np.float64)
        weight = load_double(old, 0, lane) * scale * growth
        store(weights, 0, lane, weight)
        mass += weight
        squares += weight * weight
    return top, total(mass), total(squares)


@inline
def _variances(x: np.ndarray, origin: int, weights: np.ndarray, scale: float, count: int, part: np.ndarray) -> None:
    size = len(part) - 1
    for i in range(size):
        centre, shift, squares = x[i, origin], double_zeros(), double_zeros()
        for lane in range(0, count, 2 * LANES):
            deviation = load_double(x, i, lane) - centre
            weighed = deviation * load_double(weights, 0, lane)
            shift, squares = shift + weighed, squares + weighed * deviation
        mean_shift = scale * total(shift)
        part[size, i], part[i, i] = centre + mean_shift, scale * total(squares) - mean_shift**2


@inline
def _covariances(
    x: np.ndarray, origin: int, weights: np.ndarray, scale: float, count: int, part: np.ndarray, result: Moments
) -> None:
    scratch, shifts, size = result.scratch, result.shifts, len(part) - 1
    roots, deviations = rows_of(scratch, len(scratch) - 1, 1), rows_of(scratch, 0, size)
    for lane in range(0, count, LANES):
        store(roots, 0, lane, sqrt(convert(load(weights, 0, lane) * scale, np.float32)))  # 4x as fast
    for i in range(size):
        centre, shift = x[i, origin], double_zeros()
        for lane in range(0, count, 2 * LANES):
            deviation = load_double(x, i, lane) - centre
            store(deviations, i, lane, deviation * load_double(roots, 0, lane))
            shift += deviation * load_double(weights, 0, lane)
        shifts[0, i] = scale * total(shift)
        part[size, i] = centre + shifts[0, i]
    lower_products(deviations, count, part)
    for i in range(size):
        for lane in range(0, i + 1, LANES):
            store(part, i, lane, load(part, i, lane) - shifts[0, i] * load(shifts, 0, lane))


@inner
def summarise(result: Moments, index: int, x: np.ndarray, weights: np.ndarray, mass: float, count: int) -> None:
    """Record the moments of block `index`, whose weights add up to `mass`."""
    part = page(result.parts, index)
    size = len(result.mean)
    scale = 1 / mass if mass > 0 else 0.0
    if result.detail == MEANS:
        for i in range(size):
            part[size, i] = scale * dot(x, i, weights, 0, count)
        return
    # A particle with a fair share of the weight lies near the mean. Moments about it take one pass, and lose nothing.
    origin = 0
    while origin < count - 1 and weights[0, origin] * (2 * count) < mass:
        origin += 1
    if result.detail == VARIANCES or size == 1:
        _variances(x, origin, weights, scale, count, part)
    else:
        _covariances(x, origin, weights, scale, count, part, result)


@inner
def pool(result: Moments, shares: np.ndarray) -> None:
    """Combine the blocks' moments, given each block's share of the weight."""
    parts, mean, cov, shifts = result.parts, result.mean, result.cov, result.shifts
    size = np.uint64(len(mean))
    heaviest = 0
    for index in range(1, len(parts)):
        heaviest = index if shares[index] > shares[heaviest] else heaviest
    for i in range(size):
        origin, shift = parts[heaviest, size, i], 0.0  # a component on which all agree then stays exact
        for index in range(len(parts)):
            shift += shares[index] * (parts[index, size, i] - origin)
        mean[i] = origin + shift
    if result.detail == MEANS:
        return
    is_full = result.detail == COVARIANCES and size > 1
    for index in range(len(parts)):
        part, share = page(parts, index), shares[index]
        for i in range(size):
            shift = shifts[0, i] = part[size, i] - mean[i]
            if not is_full:
                cov[i, i] = (cov[i, i] if index else 0.0) + share * (part[i, i] + shift**2)
        if not is_full:
            continue
        for i in range(len(mean)):
            for lane in range(0, i + 1, LANES):
                so_far = load(cov, i, lane) if index else splat(0.0)
                store(cov, i, lane, so_far + share * (load(part, i, lane) + shifts[0, i] * load(shifts, 0, lane)))
    if is_full:
        mirror(cov)


@inner
def sum_batches(x: np.ndarray, weights: np.ndarray, lanes: int, count: int, out: np.ndarray) -> None:
    """A column of `out` for each batch of `lanes`: Σ weights x for each row of x, and then Σ weights."""
    size = np.uint64(len(x))
    batch = np.uint64(0)
    start = 0
    while start < count:
        end = min(start + lanes, count)
        mass = first = load(weights, 0, start)
        for lane in range(start + LANES, end, LANES):
            mass += load(weights, 0, lane)
        out[size, batch] = total(mass)
        for i in range(size):
            running = first * load(x, i, start)
            for lane in range(start + LANES, end, LANES):
                running += load(weights, 0, lane) * load(x, i, lane)
            out[i, batch] = total(running)
        batch += np.uint64(1)
        start = end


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
