"""A factor's covariance and triangular form, from the products of its rows.

Products are quicker than rotations, but forming them squares the factor's condition number. They therefore give the
triangular form only while every row has a fair part that the rows above it cannot explain.

Both work on the transposed law, in tiles of four rows of the upper triangle. They need eight rows or more.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels import LANES, Block, Struct, inline, inner, rows_of, view
from statespeech.kernels._numba.simd import each, every, lane_numbers, load, store, where
from statespeech.kernels.blocks import copy, load_square, transpose, within
from statespeech.kernels.tiles import FOUR_ROWS, add_products, four_zeros, store_tile

VANISHED = 1e-145  # a deviation whose square is about to underflow, as when a noiseless component has decayed
FAIR_PART = 1e-4  # of a row's variance, which leaves that part twelve digits


class Gram(Struct):
    columns = Block("width + 3, rows + LANES")  # the law, transposed
    upper = Block("rows + 4, rows + LANES")  # the law that is being built, transposed
    corner = Block("8, LANES")  # a diagonal tile of the covariance, then what earlier rows of `upper` leave


@inline
def _extent(work: Gram, top: int, columns: int) -> int:
    """How many of the factor's columns reach the four rows from `top`. A triangular factor leaves many that do not."""
    while columns > 4:
        a, b, c, d = load_square(work.columns, columns - 4, top)
        if not every(abs(a) + abs(b) + abs(c) + abs(d) == 0):
            break
        columns -= 4
    return columns - 1


@inline
def _add_gram(tile: Any, transposed: np.ndarray, columns: int, top: int, lane: int) -> Any:
    """Add the products of a factor's four rows from `top` with its eight from `lane`, over its first `columns`."""
    factor = rows_of(transposed, 1, columns)
    return add_products(tile, view(factor, top, columns, factor.shape[1]).T, FOUR_ROWS, factor, lane)


@inline
def _negated(tile: Any) -> Any:
    return -tile[0], -tile[1], -tile[2], -tile[3]


@inner
def covariance(law: np.ndarray, columns: int, cov: np.ndarray, work: Gram) -> None:
    size = len(law)
    transpose(law, work.columns, size, max(columns, 4))
    for start in range(0, size, 4):
        top = min(start, size - 4)  # the last tiles overlap the ones before, as `cov` has no padding
        extent, rows = _extent(work, top, columns), rows_of(cov, top, 4)
        for end in range(top + LANES, size + LANES, LANES):
            lane = min(end, size) - LANES
            store_tile(rows, FOUR_ROWS, lane, _add_gram(four_zeros(), work.columns, extent, top, lane))
        transpose(view(cov, top, top, size), rows, top, 4)


@inline
def _factor_corner(rests: np.ndarray) -> tuple[Any, Any]:
    """The pivots of a symmetric 4 by 4 matrix, and the multiples of each row that the later ones lose."""
    a = rests[0, 0]
    ba, ca, da = rests[0, 1] / a, rests[0, 2] / a, rests[0, 3] / a
    b, bc, bd = rests[1, 1] - ba * rests[0, 1], rests[1, 2] - ba * rests[0, 2], rests[1, 3] - ba * rests[0, 3]
    cb, db = bc / b, bd / b
    c, cd = rests[2, 2] - ca * rests[0, 2] - cb * bc, rests[2, 3] - ca * rests[0, 3] - cb * bd
    dc = cd / c
    return (a, b, c, rests[3, 3] - da * rests[0, 3] - db * bd - dc * cd), (ba, ca, da, cb, db, dc)


@inline
def _eliminate(tile: Any, multiples: Any) -> Any:
    (a, b, c, d), (ba, ca, da, cb, db, dc) = tile, multiples
    b = b - ba * a
    c = c - ca * a - cb * b
    return a, b, c, d - da * a - db * b - dc * c


@inline
def _scale_of(pivot: float) -> float:
    return 1 / math.sqrt(pivot)


@inline
def _write_row(row: int, vector: Any, scale: float, rows: np.ndarray, lane: int) -> None:
    store(rows, row, lane, vector * scale)


@inline
def _add_noise(row: int, vector: Any, noises: Any) -> Any:
    return vector + where(lane_numbers() == row, noises * noises, 0.0)


@inner
def try_cholesky(law: np.ndarray, columns: int, ends_in_noises: bool, work: Gram) -> bool:
    """Replace a law's factor by a lower triangular one, unless that would cost accuracy.

    If it `ends_in_noises`, each entry of its last column is the size of a noise that only that row has.
    """
    size, upper, corner = len(law), work.upper, work.corner
    transpose(law, work.columns, size, columns)
    copy(work.columns, rows_of(upper, 0, 1), size)
    for top in range(0, size, 4):
        extent, rows = _extent(work, top, columns - ends_in_noises), rows_of(upper, 1 + top, 4)
        scales, multiples = (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for lane in range(top, size, LANES):
            tile = _add_gram(four_zeros(), work.columns, extent, top, lane)
            if lane == top:
                if ends_in_noises:
                    tile = each(_add_noise, (FOUR_ROWS, tile), (load(work.columns, columns - 1, top),))
                store_tile(corner, FOUR_ROWS, 0, tile)
            tile = _negated(_add_gram(_negated(tile), upper, top, top, lane))
            if lane == top:  # the tile on the diagonal says how to eliminate within all of these four rows
                store_tile(rows_of(corner, 4, 4), FOUR_ROWS, 0, tile)
                pivots, multiples = _factor_corner(rows_of(corner, 4, 4))
                scales = each(_scale_of, (pivots,), ())
                for i in range(min(4, size - top)):
                    if not pivots[i] > FAIR_PART * corner[i, i] + VANISHED**2:
                        return False
            each(_write_row, (FOUR_ROWS, _eliminate(tile, multiples), scales), (rows, lane))
        for i in range(1, 4):
            for j in range(i):
                rows[i, np.uint64(top + j)] = 0.0  # in place of rounding errors
    transpose(upper, law, 1 + size, size)
    for i in range(size if columns > 1 + size else 0):
        for lane in range((1 + size) & -LANES, columns, LANES):
            store(law, i, lane, within(load(law, i, lane), lane, 0, 1 + size))
    return True
