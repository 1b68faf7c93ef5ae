"""A Gaussian sampled at the nodes of the integer lattice in the plane, however narrow it is.

Along a direction in which it is narrower than a cell, a wider one stands in for it, times the Hermite series that
restores its first seven moments. So a small or singular covariance causes no numerical diffusion.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels import LANES, inline
from statespeech.kernels._numba.simd import lane_numbers, load, polynomial, splat, store, total
from statespeech.kernels.blocks import within
from statespeech.kernels.maths import exp_of_negative

NARROWEST = 1.3  # variance, in cells², that a lattice samples without ripples


@inline
def _stand_in(variance: float, is_flat: bool) -> Any:
    """The variance to use, and the coefficients in r² of Σ (-ε / 2)ⁿ He₂ₙ(r) / n!, where ε is the share added."""
    wider = 1 / (2 * math.pi) if is_flat else max(variance, NARROWEST)
    a = 0.0 if is_flat else (variance - wider) / (2 * wider)
    b, c = a * a / 2, a**3 / 6
    return wider, (1 - a + 3 * b - 15 * c, a - 6 * b + 45 * c, b - 15 * c, c)


@inline
def apply_gaussian(
    values: np.ndarray, shape: Any, mean: Any, cov: Any, mass: float, reach: float, adjoint: bool
) -> float:
    """Add mass × N(mean, cov) to the values at the nodes or, if `adjoint`, return the sum of its products with them.

    `values` is one row that holds a (rows, columns) `shape`, with a vector to spare. `cov` is its entries 00, 01, 11.
    An axis with one node is flat. Nodes beyond `reach` standard deviations and a margin are left out.
    """
    (rows, columns), (u, v), (uu, uv, vv) = shape, mean, cov
    # The principal axes are (cosine, sine) and (-sine, cosine).
    gap = math.sqrt((uu - vv) ** 2 / 4 + uv**2)
    cosine, sine = (gap + (uu - vv) / 2, uv) if uu > vv else (uv, gap + (vv - uu) / 2)
    length = math.sqrt(cosine**2 + sine**2)
    cosine, sine = (cosine / length, sine / length) if length > 0 else (1.0, 0.0) if rows > 1 else (0.0, 1.0)
    long, long_series = _stand_in((uu + vv) / 2 + gap, rows == columns == 1)
    short, short_series = _stand_in(max((uu + vv) / 2 - gap, 0.0), rows == 1 or columns == 1)
    uu, uv = long * cosine**2 + short * sine**2, (long - short) * cosine * sine

    height = mass / (2 * math.pi * math.sqrt(long * short))
    limit = reach**2 + 16
    half = math.sqrt(limit * uu)
    if not abs(u) + abs(v) + half < 1e15:
        return 0.0
    products = splat(0.0)
    for i in range(max(math.ceil(u - half), 0), min(math.floor(u + half) + 1, rows)):
        down = i - u
        middle, width = v + uv / uu * down, math.sqrt(max(limit - down**2 / uu, 0.0) * long * short / uu)
        for j in range(max(math.ceil(middle - width), 0), min(math.floor(middle + width) + 1, columns), LANES):
            along = lane_numbers() + (j - v)
            r, s = cosine * down + sine * along, cosine * along - sine * down
            r, s = r * r * (1 / long), s * s * (1 / short)
            root = exp_of_negative(-0.125 * (r + s))  # whose fourth power reaches beyond float32's range
            density = polynomial(r, long_series) * polynomial(s, short_series) * ((root * root) * (root * root))
            share = within(height * density, j, 0, columns)
            at = i * columns + j
            if adjoint:
                products += share * within(load(values, 0, at), j, 0, columns)
            else:
                store(values, 0, at, load(values, 0, at) + share)
    return total(products)
