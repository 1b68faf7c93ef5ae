"""Gram–Schmidt on rows, which stays accurate however unlike their sizes are."""

import math

import numpy as np

from statespeech.kernels import LANES, inner, rows_of
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.blocks import add_scaled, copy, dot, fill

DEPENDENT = 1e-24  # of a row's square, if no more is left of it


@inner
def orthonormalise(rows: np.ndarray, columns: int, basis: np.ndarray, coefficients: np.ndarray) -> int:
    """rows = coefficientsᵀ basis, with as few orthonormal rows in the basis as will do. Returns their number.

    The rows must be zero from `columns` to the end of that vector. The basis needs one row to spare.
    """
    rank = 0
    fill(rows_of(coefficients, 0, min(len(rows), columns)), 0.0, len(rows))
    for i in range(len(rows)):
        rest = rows_of(basis, rank, 1)
        copy(rows_of(rows, i, 1), rest, columns)
        whole = square = dot(rest, 0, rest, 0, columns)
        for _ in range(2):  # what cancelled badly is mended by a second round
            before = square
            for j in range(rank):
                share = dot(rest, 0, basis, j, columns)
                add_scaled(rows_of(basis, j, 1), -share, rest, columns)
                coefficients[j, i] += share
            square = dot(rest, 0, rest, 0, columns)
            if square > 1e-3 * before:
                break
        if square > DEPENDENT * whole and rank < columns:
            coefficients[rank, i] = math.sqrt(square)
            for lane in range(0, columns, LANES):
                store(rest, 0, lane, load(rest, 0, lane) * (1 / coefficients[rank, i]))
            rank += 1
    return rank
