"""A constant matrix times a block. As that is linear, it is its own derivative."""

import numpy as np

from statespeech.kernels import LANES, Block, Matrix, Struct, block, inline, view
from statespeech.kernels._numba.simd import each, splat
from statespeech.kernels.blocks import multiply
from statespeech.kernels.tiles import HEIGHT, add_along, six_rows, store_tile


class Product(Struct):
    matrix: Matrix
    columns: Matrix  # its transpose, with padded rows
    result = Block("1, len(matrix)")  # for one lane, in a row


def padded_columns(matrix: np.ndarray) -> np.ndarray:
    columns = block(*matrix.T.shape)
    columns[:, : len(matrix)] = matrix.T
    return columns


@inline
def _multiply_lane(product: Product, x: np.ndarray, out: np.ndarray, lane: int) -> None:
    """With the vectors along the outputs. The terms are added in the same order, so the bits are those of a block."""
    vectors, width, zeros = (len(out) + LANES - 1) // LANES, product.columns.shape[1], (splat(0.0), splat(0.0))
    for top in range(0, vectors, HEIGHT):
        rows, tile = six_rows(top, vectors), zeros + zeros + zeros
        for k in range(len(x)):
            tile = each(add_along, (rows, tile), (view(product.columns, k * width, vectors, LANES), 0, x[k, lane]))
        store_tile(view(product.result, 0, vectors, LANES), rows, 0, tile)
    for i in range(len(out)):
        out[i, lane] = product.result[0, i]


def apply(product: Product, x: np.ndarray, out: np.ndarray, count: int) -> None:
    if 2 * count > LANES or HEIGHT * count > len(out):
        multiply(product.matrix, x, out, count)
        return
    for lane in range(np.uint64(count)):
        _multiply_lane(product, x, out, lane)
