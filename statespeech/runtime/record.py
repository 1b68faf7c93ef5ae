"""What every filter writes down at each sample."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Matrices, Matrix, Struct, Vector, inline, inner, page, rows_of, struct
from statespeech.kernels.gaussian import Workspace, moments
from statespeech.runtime.faults import require_memory


@struct
class Record(Struct):
    mean: Matrix
    std: Matrix
    cov: Matrices  # (T, 0, 0) if it is not kept
    innovations: Matrix
    whitened_innovations: Matrix
    log_likelihoods: Vector  # of each sample, given those before it

    def results(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._arrays} | ({} if self.cov.shape[1] else {"cov": None})


def record(problem: Problem, length: int, keep: Collection[str], extra: int = 0) -> Record:
    """`extra` is how many more numbers the method stores for each sample."""
    size, channels, kept = problem.size, problem.channels, problem.size if "cov" in keep else 0
    numbers = length * (2 * size + kept**2 + 2 * channels + extra)
    require_memory(numbers, f"keeping the results of {length:,} samples", "keep less with keep=(), or split the data")
    return Record(
        mean=np.empty((length, size)),
        std=np.empty((length, size)),
        cov=np.empty((length, kept, kept)),
        innovations=np.empty((length, channels)),
        whitened_innovations=np.empty((length, channels)),
        log_likelihoods=np.empty(length),
    )


@inner
def write_innovations(
    record: Record, row: int, y: np.ndarray, innovation: np.ndarray, residuals: np.ndarray, work: Workspace
) -> None:
    """`residuals` and `work` are as `condition` left them."""
    for i in range(len(y)):
        seen = not math.isnan(y[i])
        record.innovations[row, i] = innovation[i] if seen else math.nan
        record.whitened_innovations[row, i] = -residuals[i, 0] / work.spreads[i] if seen else math.nan


@inline
def write_estimate(
    record: Record, row: int, y: np.ndarray, innovation: np.ndarray, law: np.ndarray, columns: int, work: Workspace
) -> bool:
    """From a law of the residuals and then the state, as `condition` left it. Returns whether the state's is finite."""
    write_innovations(record, row, y, innovation, law, work)
    state = rows_of(law, len(y), record.mean.shape[1])
    return moments(state, columns, record.mean[row], record.std[row], page(record.cov, row), work)
