"""A density on a sheared lattice in the plane. One state is the second coordinate, beside a first that is flat.

A density is one vector: the lattice's geometry, then the mass of each node, in order along the second axis. Node (i, j)
is at x0 = ORIGIN + i CELL and x1 = ORIGIN + SHEAR (i CELL) + j CELL, each with its own axis' origin and cell. An axis
along which the law has no spread has one node and a cell of zero.

A mixture has a Gaussian in each column: its mean, covariance and mass, and the standard deviations that it reaches.
"""

import math

import numpy as np

from statespeech.kernels import inline, inline_view, inner

ORIGIN, CELL, NODES, SHEAR, HEAD = 0, 2, 4, 6, 8  # the first three have one place for each axis
X0, X1, Q00, Q01, Q11, MASS, REACH = range(7)  # a mixture's rows
MARGIN = 3  # cells beyond the law's edge
FLAT = 1e-14  # a spread this far below the coordinates is only their rounding
TINY = 1e-100  # a spread that has decayed below this is flat too, before its square underflows
SHARPEST = 0.5  # Σ (Δ mass)² / Σ mass², which is about 1 / (2 σ²) for a peak σ cells wide, and 2 for a spike


@inline
def shape_of(density: np.ndarray) -> tuple[int, int]:
    return int(density[NODES]), int(density[NODES + 1])


@inline
def nodes_in(density: np.ndarray) -> int:
    return int(density[NODES] * density[NODES + 1])


@inline_view
def masses(density: np.ndarray) -> np.ndarray:
    return density[HEAD : HEAD + nodes_in(density)]


@inline
def per_cell(density: np.ndarray, axis: int) -> float:
    return 1 / density[CELL + axis] if density[CELL + axis] else 0.0


@inline
def locate(density: np.ndarray, x0: float, x1: float) -> tuple[float, float]:
    """A point's place on the lattice, in cells."""
    across = x0 - density[ORIGIN]
    return across * per_cell(density, 0), (x1 - density[ORIGIN + 1] - density[SHEAR] * across) * per_cell(density, 1)


@inner
def assign(source: np.ndarray, out: np.ndarray) -> None:
    for n in range(HEAD + nodes_in(source)):
        out[n] = source[n]


@inner
def place_nodes(density: np.ndarray, x: np.ndarray) -> None:
    rows, columns = shape_of(density)
    for i in range(rows):
        across = i * density[CELL]
        for j in range(columns):
            x[X0, i * columns + j] = density[ORIGIN] + across
            x[X1, i * columns + j] = density[ORIGIN + 1] + (density[SHEAR] * across + j * density[CELL + 1])


@inner
def lay_lattice(mixture: np.ndarray, count: int, points: int, density: np.ndarray) -> None:
    """Cover the mixture with `points` nodes along each axis, sheared so that the axes are uncorrelated."""
    mass = mean0 = mean1 = variance = covariance = 0.0
    for n in range(count):
        mass += mixture[MASS, n]
        mean0 += mixture[MASS, n] * (mixture[X0, n] - mixture[X0, 0])
        mean1 += mixture[MASS, n] * (mixture[X1, n] - mixture[X1, 0])
    mean0, mean1 = mixture[X0, 0] + mean0 / mass, mixture[X1, 0] + mean1 / mass
    for n in range(count):
        variance += mixture[MASS, n] * ((mixture[X0, n] - mean0) ** 2 + mixture[Q00, n])
        covariance += mixture[MASS, n] * ((mixture[X0, n] - mean0) * (mixture[X1, n] - mean1) + mixture[Q01, n])
    shear = density[SHEAR] = covariance / variance if variance > mass * (FLAT * abs(mean0) + TINY) ** 2 else 0.0
    for axis in range(2):
        low, high, size = math.inf, -math.inf, 0.0
        for n in range(count):
            place, spread = mixture[X0, n] - mean0, mixture[Q00, n]
            if axis:
                place = mixture[X1, n] - mean1 - shear * place
                spread = mixture[Q11, n] - 2 * shear * mixture[Q01, n] + shear**2 * spread
                spread = spread if spread > FLAT * mixture[Q11, n] else 0.0
            reach = mixture[REACH, n] * math.sqrt(spread)
            low, high = min(low, place - reach), max(high, place + reach)
            size = max(size, abs(mixture[axis, n]))
        is_flat = not high - low > FLAT * (size + axis * abs(shear * mean0)) + TINY
        cell = density[CELL + axis] = 0.0 if is_flat else (high - low) / (points - 1 - 2 * MARGIN)
        density[NODES + axis] = 1 if is_flat else points
        density[ORIGIN + axis] = 0.0 if is_flat else low - MARGIN * cell
    density[ORIGIN + 1] += mean1 + shear * density[ORIGIN]
    density[ORIGIN] += mean0


@inner
def is_resolved(density: np.ndarray) -> bool:
    """Whether its peaks are about a cell wide or more, along each axis that is not flat."""
    mass = masses(density)
    for axis in range(2):
        stride = 1 if axis else shape_of(density)[1]
        changes = squares = 0.0
        for n in range(len(mass)):
            changes += (mass[n] - (mass[n + stride] if n + stride < len(mass) else 0.0)) ** 2
            squares += mass[n] ** 2
        if density[CELL + axis] and not changes < SHARPEST * squares:
            return False
    return True


@inner
def normalise(density: np.ndarray, depth: float) -> tuple[float, float]:
    """Drop masses well under exp(-depth) of the peak, and scale. Returns their old sum, and its negative share."""
    mass = masses(density)
    floor = max(mass) * math.exp(-depth - 4)
    kept = negative = 0.0
    for value in mass:
        kept += value if value > floor else 0.0
        negative -= value if value < 0 else 0.0
    scale = 1 / kept
    for n in range(len(mass)):
        mass[n] = mass[n] * scale if mass[n] > floor else 0.0
    return kept, negative * scale


@inline
def _cubic_weights(s: float) -> tuple[float, float, float, float]:
    """Lagrange's, at s, for nodes at -1, 0, 1 and 2."""
    return -s * (1 - s) * (2 - s) / 6, (1 - s * s) * (2 - s) / 2, s * (1 + s) * (2 - s) / 2, -s * (1 - s * s) / 6


@inner
def interpolate(density: np.ndarray, logs: np.ndarray, x0: float, x1: float) -> float:
    """The log mass of a cell about this point, bicubic in the nodes' `logs`, and so exact for a Gaussian.

    Beside an edge or an empty node, where logarithms fail, the masses are interpolated linearly.
    """
    rows, columns = shape_of(density)
    u, v = locate(density, x0, x1)
    if not (-1 < u < rows and -1 < v < columns):
        return -math.inf
    i, j = math.floor(u), math.floor(v)
    u, v = u - i, v - j
    if (rows == 1 or 1 <= i < rows - 2) and (columns == 1 or 1 <= j < columns - 2):
        at, down, along = i * columns + j, columns * (rows > 1), int(columns > 1)
        a, b, c, d = _cubic_weights(v)
        value = 0.0
        for k, weight in enumerate(_cubic_weights(u)):
            n = at + (k - 1) * down
            value += weight * (a * logs[n - along] + b * logs[n] + c * logs[n + along] + d * logs[n + 2 * along])
        if math.isfinite(value):  # a cubic overshoots beside a cliff
            return min(value, max(logs[at], logs[at + along], logs[at + down], logs[at + down + along]) + 0.5)
    mass = 0.0
    for row in range(max(i, 0), min(i + 2, rows)):
        for column in range(max(j, 0), min(j + 2, columns)):
            mass += (u if row > i else 1 - u) * (v if column > j else 1 - v) * density[HEAD + row * columns + column]
    return math.log(mass) if mass > 0 else -math.inf
