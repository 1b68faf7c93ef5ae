"""Ridge regression by Gram–Schmidt on rows, which stays accurate however unlike their sizes are."""

import math

import numpy as np

from statespeech.kernels import LANES, Block, Struct, inner, rows_of
from statespeech.kernels.blocks import add_scaled, copy, dot, fill
from statespeech.kernels.elementwise import scale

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
            scale(rest, 1 / coefficients[rank, i], rest, columns)
            rank += 1
    return rank


class Ridge(Struct):
    """For the least ½ |z|² + ½ |r + J z|²: the few directions in z that J sees, and the precision along them.

    With z = basisᵀ a + the rest, the precision of the coordinates a is I + (J basisᵀ)ᵀ (J basisᵀ) = Cᵀ C.
    """

    basis = Block("most + 1, latent")
    root = Block("most, most")  # C
    # C⁻ᵀ [(J basisᵀ)ᵀ | I], which turns [residuals | a] into minus the whitened Gauss–Newton step
    whitener = Block("most + 1, seen + most")
    system = Block("most, seen + most")
    rank: int = 0


@inner
def factorise(ridge: Ridge, slopes: np.ndarray, columns: int) -> None:
    residuals = len(slopes)
    rank = ridge.rank = orthonormalise(slopes, columns, ridge.basis, ridge.system)
    for i in range(rank):
        for j in range(residuals, (residuals + rank + LANES - 1) & -LANES):
            ridge.system[i, j] = j == residuals + i
    orthonormalise(rows_of(ridge.system, 0, rank), residuals + rank, ridge.whitener, ridge.root)
