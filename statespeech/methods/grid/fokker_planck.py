"""One sub-step of the forward equation, Ramsay's eq. 7, and of its adjoint.

Each node's mass becomes the Gaussian that the sub-step makes of that point, and is spread over a new lattice. Along a
direction in which that Gaussian is narrower than a cell, a wider one stands in for it, times the Hermite series that
restores its first seven moments. So a small or singular v causes no numerical diffusion.
"""

import math
from typing import Any

import numpy as np

from statespeech.discretisation.transition import Transition, move
from statespeech.kernels import LANES, Integers, Matrices, Matrix, Struct, inline, inner, page, rows_of, struct
from statespeech.kernels._numba.simd import lane_numbers, load, polynomial, splat, store, total
from statespeech.kernels.blocks import copy, fill, within
from statespeech.methods.grid.lattice import (
    CELL,
    HEAD,
    MASS,
    NODES,
    Q00,
    Q01,
    Q11,
    REACH,
    SHEAR,
    X0,
    X1,
    locate,
    nodes_in,
    peak_of,
    per_cell,
    place_nodes,
    tail_exp,
)

NARROWEST = 1.3  # variance, in cells², that a lattice samples without ripples
RADIUS = math.sqrt(3)  # of the three-point Gauss–Hermite rule over each noise

PROBES = 16


@struct
class Spreader(Struct):
    transition: Transition
    probe: Transition  # measures the sub-steps that the bulk of the law needs, which the tails would hide
    size: int
    depth: float  # masses under exp(-depth) of the peak are negligible
    count: int  # of blobs
    blobs: Matrix
    sources: Integers  # each blob's node
    moved: Matrices  # the nodes without noise, and with one noise up and down
    normals: Matrix
    kicks: Matrix  # the probes' noises


@inner
def collect(spreader: Spreader, sheet: np.ndarray) -> None:
    """Make a blob of no width from each node that has mass."""
    blobs, count, peak = spreader.blobs, 0, peak_of(sheet, HEAD, nodes_in(sheet))
    place_nodes(sheet, blobs)
    floor = peak * math.exp(-spreader.depth)
    for node in range(nodes_in(sheet)):
        mass = sheet[0, HEAD + node]
        if mass > floor:
            blobs[X0, count], blobs[X1, count], blobs[MASS, count] = blobs[X0, node], blobs[X1, node], mass
            blobs[REACH, count], spreader.sources[count] = math.sqrt(2 * math.log(mass / floor)), node
            count += 1
    fill(rows_of(blobs, Q00, 3), 0.0, count)
    spreader.count = count


@inner
def probe(spreader: Spreader, substep: int) -> None:
    """Move a few nodes, at even steps through the collected mass."""
    blobs, x, n, below = spreader.blobs, page(spreader.moved, 0), 0, 0.0
    for lane in range(PROBES):
        while n < spreader.count - 1 and below + blobs[MASS, n] < (lane + 0.5) / PROBES:
            n, below = n + 1, below + blobs[MASS, n]
        x[X0, lane], x[X1, lane] = blobs[X0, n], blobs[X1, n]
    move(spreader.probe, rows_of(x, 2 - spreader.size, spreader.size), spreader.kicks, PROBES, substep, 1)


@inner
def move_blobs(spreader: Spreader, substep: int) -> None:
    """Give each collected node the mean and covariance of where this sub-step takes it."""
    transition, blobs, count, size = spreader.transition, spreader.blobs, spreader.count, spreader.size
    normals, moved = spreader.normals, spreader.moved
    still, above, below, mean = page(moved, 0), page(moved, 1), page(moved, 2), page(moved, 3)
    copy(blobs, still, count)
    move(transition, rows_of(still, 2 - size, size), normals, count, substep, 1)
    copy(still, mean, count)
    for noise in range(len(normals)):
        for side in range(1, 3):
            fill(rows_of(normals, noise, 1), RADIUS if side == 1 else -RADIUS, count)
            copy(blobs, page(moved, side), count)
            move(transition, rows_of(page(moved, side), 2 - size, size), normals, count, substep, 1)
        fill(rows_of(normals, noise, 1), 0.0, count)
        for lane in range(0, count, LANES):
            for axis in range(2):
                centre = load(still, axis, lane)
                bend = (load(above, axis, lane) - centre) + (load(below, axis, lane) - centre)
                store(mean, axis, lane, load(mean, axis, lane) + bend * (0.5 / RADIUS**2))
            across = (load(above, X0, lane) - load(below, X0, lane)) * (0.5 / RADIUS)
            along = (load(above, X1, lane) - load(below, X1, lane)) * (0.5 / RADIUS)
            store(blobs, Q00, lane, load(blobs, Q00, lane) + across * across)
            store(blobs, Q01, lane, load(blobs, Q01, lane) + across * along)
            store(blobs, Q11, lane, load(blobs, Q11, lane) + along * along)
    copy(mean, rows_of(blobs, X0, 2), count)


@inline
def _stand_in(variance: float, is_flat: bool) -> Any:
    """The variance to use, and the coefficients in r² of Σ (-ε / 2)ⁿ He₂ₙ(r) / n!, where ε is the share added."""
    wider = 1 / (2 * math.pi) if is_flat else max(variance, NARROWEST)
    a = 0.0 if is_flat else (variance - wider) / (2 * wider)
    b, c = a * a / 2, a**3 / 6
    return wider, (1 - a + 3 * b - 15 * c, a - 6 * b + 45 * c, b - 15 * c, c)


@inner
def spread(spreader: Spreader, sheet: np.ndarray, out: np.ndarray, adjoint: bool) -> None:
    """Add the blobs to the sheet's masses or, if `adjoint`, write each one's mean of the sheet to its node in `out`."""
    blobs, shear, scale0, scale1 = spreader.blobs, sheet[0, SHEAR], per_cell(sheet, 0), per_cell(sheet, 1)
    rows, columns = int(sheet[0, NODES]), int(sheet[0, NODES + 1])
    flats = (sheet[0, CELL] == 0) + (sheet[0, CELL + 1] == 0)
    for n in range(spreader.count):
        u, v = locate(sheet, blobs[X0, n], blobs[X1, n])
        uu, uv = blobs[Q00, n] * scale0**2, (blobs[Q01, n] - shear * blobs[Q00, n]) * scale0 * scale1
        vv = max(blobs[Q11, n] - 2 * shear * blobs[Q01, n] + shear**2 * blobs[Q00, n], 0.0) * scale1**2
        # The principal axes are (cosine, sine) and (-sine, cosine).
        gap = math.sqrt((uu - vv) ** 2 / 4 + uv**2)
        cosine, sine = (gap + (uu - vv) / 2, uv) if uu > vv else (uv, gap + (vv - uu) / 2)
        length = math.sqrt(cosine**2 + sine**2)
        cosine, sine = (cosine / length, sine / length) if length > 0 else (1.0, 0.0) if rows > 1 else (0.0, 1.0)
        long, long_series = _stand_in((uu + vv) / 2 + gap, flats == 2)
        short, short_series = _stand_in(max((uu + vv) / 2 - gap, 0.0), flats > 0)
        height = (1.0 if adjoint else blobs[MASS, n]) / (2 * math.pi * math.sqrt(long * short))

        uu, uv = long * cosine**2 + short * sine**2, (long - short) * cosine * sine
        reach, to_long, to_short, gathered = blobs[REACH, n] ** 2 + 16, 1 / long, 1 / short, splat(0.0)
        half = math.sqrt(reach * uu)
        if not abs(u) + abs(v) + half < 1e15:
            continue
        for i in range(max(math.ceil(u - half), 0), min(math.floor(u + half) + 1, rows)):
            down = i - u
            middle, width = v + uv / uu * down, math.sqrt(max(reach - down**2 / uu, 0.0) * long * short / uu)
            for j in range(max(math.ceil(middle - width), 0), min(math.floor(middle + width) + 1, columns), LANES):
                along, at = lane_numbers() + (j - v), HEAD + i * columns + j
                r, s = cosine * down + sine * along, cosine * along - sine * down
                r, s = r * r * to_long, s * s * to_short
                shape = polynomial(r, long_series) * polynomial(s, short_series) * tail_exp(-0.5 * (r + s))
                share = within(height * shape, j, 0, columns)
                if adjoint:
                    gathered += share * within(load(sheet, 0, at), j, 0, columns)
                else:
                    store(sheet, 0, at, load(sheet, 0, at) + share)
        if adjoint:
            out[0, HEAD + spreader.sources[n]] = max(total(gathered), 0.0)
