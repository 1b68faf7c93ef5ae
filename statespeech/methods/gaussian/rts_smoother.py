"""The backward pass of a square-root Rauch–Tung–Striebel smoother."""

from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Matrices, Matrix, Struct, block, inner, kernel, page, rows_of, struct
from statespeech.kernels.blocks import copy, multiply
from statespeech.kernels.gaussian import Workspace, moments, triangularise, workspace
from statespeech.runtime.record import Record


@struct
class History(Struct):
    """What a forward pass leaves for smoothing. At sample k the state is laws[k] @ (1, z[k]), and

    z[k - 1] = links[k] @ (1, z[k], e), where e is standard normal and independent of all later samples.
    """

    laws: Matrices  # (T, d, 1 + d)
    links: Matrices  # (T, d, 1 + 2d)


def history(length: int, size: int) -> History:
    return History(laws=np.empty((length, size, 1 + size)), links=np.empty((length, size, 1 + 2 * size)))


@inner
def remember(past: History, row: int, law: np.ndarray) -> None:
    """Store a filtered law, whose rows are the state and then the previous z."""
    laws, links = page(past.laws, row), page(past.links, row)
    for i in range(len(laws)):
        for j in range(laws.shape[1]):
            laws[i, j] = law[i, j]
        for j in range(links.shape[1]):
            links[i, j] = law[len(laws) + i, j]


@kernel
def _retrace(past: History, record: Record, latent: Matrix, law: Matrix, work: Workspace, means_only: bool) -> None:
    size = len(law)
    columns = 1 if means_only else 1 + 2 * size
    for row in range(len(past.laws) - 1, -1, -1):
        multiply(page(past.laws, row), rows_of(latent, 0, 1 + size), law, min(columns, 1 + size))
        if means_only:
            for i in range(size):
                record.mean[row, i] = law[i, 0]
        else:
            moments(law, 1 + size, record.mean[row], record.std[row], page(record.cov, row), work)
        multiply(page(past.links, row), rows_of(latent, 0, 1 + size if means_only else len(latent)), law, columns)
        triangularise(law, size, columns, work)
        copy(law, rows_of(latent, 1, size), columns)


def _tools(size: int) -> list[Any]:
    latent = block(1 + 2 * size, 1 + 2 * size)  # the law of (1, z, e)
    np.fill_diagonal(latent, 1)
    return [latent, block(size, 1 + 2 * size), workspace(size, 1 + 2 * size)]


def smooth_backward(problem: Problem, past: History, record: Record, means_only: bool = False) -> None:
    """Replace the record's filtered moments by smoothed ones."""
    latent, law, work = _tools(problem.size)
    _retrace(past, record, latent, law, work, means_only)
