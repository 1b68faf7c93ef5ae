"""The directions along which a filter differentiates the model. They are the columns of a block, after its point."""

import numpy as np

from statespeech.discretisation.observation import measure
from statespeech.kernels import Matrices, Struct, block, inline, inline_view, page, rows_of
from statespeech.kernels.blocks import copy
from statespeech.methods.gaussian.filter import KalmanFilter


class UnitNoises(Struct):
    """The blocks [0 | 0 | I], which give each noise one of the columns that the state's factor leaves free."""

    blocks: Matrices  # for an interval's first sub-steps, and for later ones, when the link has columns too


def unit_noises(count: int, size: int, rows: int, columns: int) -> UnitNoises:
    blocks = block(2, count, columns)
    np.fill_diagonal(blocks[0, :, 1 + size :], 1)
    np.fill_diagonal(blocks[1, :, 1 + rows :], 1)
    return UnitNoises(blocks=blocks)


@inline_view
def noise_directions(noises: UnitNoises, first: int, count: int) -> np.ndarray:
    return rows_of(page(noises.blocks, min(first, 1)), 0, count)


@inline
def expand_about(law: np.ndarray, point: np.ndarray, column: int) -> None:
    """Turn [m | L] into [a | L | m - a], so that a function is linearised at the point a instead of at the mean."""
    for i in range(len(law)):
        law[i, column] = law[i, 0] - point[i]
        law[i, 0] = point[i]


@inline
def extrapolate(law: np.ndarray, column: int) -> None:
    """Turn [f(a) | F L | F (m - a)] into [f(a) + F (m - a) | F L]."""
    for i in range(len(law)):
        law[i, 0] += law[i, column]
        law[i, column] = 0.0


@inline
def measure_about(kf: KalmanFilter, point: np.ndarray, columns: int) -> None:
    """Leave [h(a) | H L | H (m - a)] in `kf.residuals`."""
    law = rows_of(kf.backup, 0, len(kf.state))
    copy(kf.state, law, columns + 1)
    expand_about(law, point, columns)
    measure(kf.observation, law, kf.residuals, columns + 1)
