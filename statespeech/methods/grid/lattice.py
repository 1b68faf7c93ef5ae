"""A density on a sheared lattice in the plane. One state is the second coordinate, beside a first that is flat.

A sheet is one row: the lattice's geometry, then the mass of each node, in order along the second axis. Node (i, j) is
at x0 = ORIGIN + i CELL and x1 = ORIGIN + SHEAR (i CELL) + j CELL, each with its own axis' origin and cell. An axis
along which the law has no spread has one node and a cell of zero.

Blobs are Gaussians with masses, one in each column, in the rows named below.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels import LANES, inline, inner
from statespeech.kernels._numba.simd import largest, load, splat, store, total, where
from statespeech.kernels.blocks import within
from statespeech.kernels.maths import exp_of_negative

ORIGIN, CELL, NODES, SHEAR, HEAD = 0, 2, 4, 6, 8  # the first three have one place for each axis
X0, X1, Q00, Q01, Q11, MASS, REACH = range(7)  # REACH: the standard deviations beyond which a blob is negligible
MARGIN = 3  # cells beyond the law's edge
FLAT = 1e-14  # a spread this far below the coordinates is only their rounding
TINY = 1e-100  # a spread that has decayed below this is flat too, before its square underflows
ROUGHEST = 0.5  # the `roughness` of a Gaussian whose standard deviation is 0.93 cells


@inline
def tail_exp(x: Any) -> Any:
    """`exp_of_negative`, reaching four times as far."""
    root = exp_of_negative(0.25 * x)
    return (root * root) * (root * root)


@inline
def nodes_in(sheet: np.ndarray) -> int:
    return int(sheet[0, NODES] * sheet[0, NODES + 1])


@inline
def volume(sheet: np.ndarray) -> float:
    """Of one cell, along the axes that are not flat."""
    return (sheet[0, CELL] or 1.0) * (sheet[0, CELL + 1] or 1.0)


@inline
def per_cell(sheet: np.ndarray, axis: int) -> float:
    return 1 / sheet[0, CELL + axis] if sheet[0, CELL + axis] else 0.0


@inline
def locate(sheet: np.ndarray, x0: float, x1: float) -> tuple[float, float]:
    """A point's place on the lattice, in cells."""
    across = x0 - sheet[0, ORIGIN]
    return across * per_cell(sheet, 0), (x1 - sheet[0, ORIGIN + 1] - sheet[0, SHEAR] * across) * per_cell(sheet, 1)


@inner
def place_nodes(sheet: np.ndarray, x: np.ndarray) -> None:
    columns = int(sheet[0, NODES + 1])
    for i in range(int(sheet[0, NODES])):
        across = i * sheet[0, CELL]
        for j in range(columns):
            x[X0, i * columns + j] = sheet[0, ORIGIN] + across
            x[X1, i * columns + j] = sheet[0, ORIGIN + 1] + (sheet[0, SHEAR] * across + j * sheet[0, CELL + 1])


@inner
def fit(blobs: np.ndarray, count: int, points: int, sheet: np.ndarray) -> None:
    """Lay a lattice over the blobs, sheared so that its axes are uncorrelated, with `points` along each."""
    mass = mean0 = mean1 = variance = covariance = 0.0
    for n in range(count):
        mass += blobs[MASS, n]
        mean0 += blobs[MASS, n] * (blobs[X0, n] - blobs[X0, 0])
        mean1 += blobs[MASS, n] * (blobs[X1, n] - blobs[X1, 0])
    mean0, mean1 = blobs[X0, 0] + mean0 / mass, blobs[X1, 0] + mean1 / mass
    for n in range(count):
        variance += blobs[MASS, n] * ((blobs[X0, n] - mean0) ** 2 + blobs[Q00, n])
        covariance += blobs[MASS, n] * ((blobs[X0, n] - mean0) * (blobs[X1, n] - mean1) + blobs[Q01, n])
    shear = sheet[0, SHEAR] = covariance / variance if variance > mass * (FLAT * abs(mean0) + TINY) ** 2 else 0.0
    for axis in range(2):
        low, high, size = math.inf, -math.inf, 0.0
        for n in range(count):
            place, spread = blobs[X0, n] - mean0, blobs[Q00, n]
            if axis:
                place = blobs[X1, n] - mean1 - shear * place
                spread = blobs[Q11, n] - 2 * shear * blobs[Q01, n] + shear**2 * spread
                spread = spread if spread > FLAT * blobs[Q11, n] else 0.0
            reach = blobs[REACH, n] * math.sqrt(spread)
            low, high, size = min(low, place - reach), max(high, place + reach), max(size, abs(blobs[axis, n]))
        is_flat = not high - low > FLAT * (size + axis * abs(shear * mean0)) + TINY
        cell = sheet[0, CELL + axis] = 0.0 if is_flat else (high - low) / (points - 1 - 2 * MARGIN)
        sheet[0, NODES + axis] = 1 if is_flat else points
        sheet[0, ORIGIN + axis] = 0.0 if is_flat else low - MARGIN * cell
    sheet[0, ORIGIN + 1] += mean1 + shear * sheet[0, ORIGIN]
    sheet[0, ORIGIN] += mean0


@inner
def roughness(sheet: np.ndarray) -> float:
    """Σ (Δ mass)² / Σ mass² along the worse axis: about 1 / (2 σ²) for a peak σ cells wide, and 2 for a spike."""
    count, worst = nodes_in(sheet), 0.0
    for axis in range(2):
        stride, changes, squares = 1 if axis else int(sheet[0, NODES + 1]), splat(0.0), splat(0.0)
        for lane in range(0, count if sheet[0, CELL + axis] else 0, LANES):
            mass = within(load(sheet, 0, HEAD + lane), lane, 0, count)
            change = mass - within(load(sheet, 0, HEAD + min(lane + stride, count)), lane, 0, count - stride)
            changes, squares = changes + change * change, squares + mass * mass
        worst = max(worst, total(changes) / total(squares)) if sheet[0, CELL + axis] else worst
    return worst


@inner
def peak_of(values: np.ndarray, start: int, count: int) -> float:
    peaks = splat(-math.inf)
    for lane in range(0, count - LANES, LANES):
        peaks = where(load(values, 0, start + lane) > peaks, load(values, 0, start + lane), peaks)
    peak = largest(peaks)
    for n in range(max(count - LANES, 0), count):
        peak = max(peak, values[0, start + n])
    return peak


@inner
def trim(sheet: np.ndarray, depth: float) -> tuple[float, float]:
    """Drop masses under exp(-depth) of the peak, and normalise. Returns their old sum, and the negative share of it."""
    count, kept, negative = nodes_in(sheet), splat(0.0), splat(0.0)
    floor = peak_of(sheet, HEAD, count) * math.exp(-depth)
    for lane in range(0, count, LANES):
        mass = within(load(sheet, 0, HEAD + lane), lane, 0, count)
        kept, negative = kept + where(mass > floor, mass, 0.0), negative + where(mass < 0, mass, 0.0)
    scale = 1 / total(kept)
    for lane in range(0, count, LANES):
        mass = within(load(sheet, 0, HEAD + lane), lane, 0, count)
        store(sheet, 0, HEAD + lane, where(mass > floor, mass * scale, 0.0))
    return total(kept), -total(negative) * scale


@inner
def exponentiate(logs: np.ndarray, gains: np.ndarray, power: float, sheet: np.ndarray) -> float:
    """Set the masses to exp(logs + power × gains - peak), and return the peak."""
    count = nodes_in(sheet)
    for lane in range(0, count, LANES):
        store(sheet, 0, HEAD + lane, load(logs, 0, lane) + power * load(gains, 0, lane))
    peak = peak_of(sheet, HEAD, count)
    for lane in range(0, count, LANES):
        store(sheet, 0, HEAD + lane, tail_exp(within(load(sheet, 0, HEAD + lane) - peak, lane, 0, count)))
    return peak


@inline
def _cubic(logs: np.ndarray, at: int, stride: int, share: float) -> float:
    """Between the node `at` and the next, by the cubic through the four about them."""
    before, left, right, after = logs[0, at - stride], logs[0, at], logs[0, at + stride], logs[0, at + 2 * stride]
    return _through(before, left, right, after, share)


@inline
def _through(before: float, left: float, right: float, after: float, share: float) -> float:
    bend = (2 - share) * (before - 2 * left + right) + (1 + share) * (left - 2 * right + after)
    return left + share * (right - left) - share * (1 - share) * bend / 6


@inner
def interpolate(sheet: np.ndarray, logs: np.ndarray, x0: float, x1: float) -> float:
    """The log mass of a cell about this point, given the nodes' `logs`. It is exact for a Gaussian.

    Beside an edge or an empty node, where logarithms fail, the masses are interpolated linearly.
    """
    rows, columns = int(sheet[0, NODES]), int(sheet[0, NODES + 1])
    u, v = locate(sheet, x0, x1)
    if not (-1 < u < rows and -1 < v < columns):
        return -math.inf
    i, j = math.floor(u), math.floor(v)
    u, v, at, down, along = u - i, v - j, i * columns + j, columns * (rows > 1), int(columns > 1)
    if (rows == 1 or 1 <= i < rows - 2) and (columns == 1 or 1 <= j < columns - 2):
        left, right = _cubic(logs, at, along, v), _cubic(logs, at + down, along, v)
        value = _through(_cubic(logs, at - down, along, v), left, right, _cubic(logs, at + 2 * down, along, v), u)
        corners = max(logs[0, at], logs[0, at + along], logs[0, at + down], logs[0, at + down + along])
        if math.isfinite(value):
            return min(value, corners + 0.5)  # a cubic overshoots beside a cliff
    mass = 0.0
    for row in range(max(i, 0), min(i + 2, rows)):
        for column in range(max(j, 0), min(j + 2, columns)):
            mass += (u if row > i else 1 - u) * (v if column > j else 1 - v) * sheet[0, HEAD + row * columns + column]
    return math.log(mass) if mass > 0 else -math.inf
