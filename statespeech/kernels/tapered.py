"""A rank-one update that reaches only some rows of a block, each by its own weight."""

import numpy as np

from statespeech.kernels import LANES, inner
from statespeech.kernels._numba.simd import load, splat, store, total


@inner
def subtract_tapered(x: np.ndarray, rows: np.ndarray, weights: np.ndarray, vectors: np.ndarray, count: int) -> None:
    """x[row] -= weight (x[row] · vectors[0]) vectors[1], for each of the rows. The vectors are zero from `count` on."""
    for k in range(len(rows)):
        row, products = rows[k], splat(0.0)
        for lane in range(0, count, LANES):
            products += load(x, row, lane) * load(vectors, 0, lane)
        share = weights[k] * total(products)
        for lane in range(0, count, LANES):
            store(x, row, lane, load(x, row, lane) - share * load(vectors, 1, lane))
