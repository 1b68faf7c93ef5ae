"""What every filter writes down at each sample."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Empty, Struct, inline, inner, page, rows_of
from statespeech.kernels.gaussian import Workspace, moments
from statespeech.runtime.faults import require_memory


class Record(Struct):
    """An array is empty if it is not kept, or if the method does not give it. See `Posterior` for their meanings."""

    mean = Empty("T, d")
    std = Empty("T, d")
    cov = Empty("T, d * has_cov, d * has_cov")
    innovations = Empty("T, m")
    whitened_innovations = Empty("T, m")
    log_likelihoods = Empty("T")
    particles = Empty("T, points, d")
    weights = Empty("T, points")
    regime_probabilities = Empty("T, regimes")
    ess = Empty("T * is_sampled")
    mc_error = Empty("T * is_sampled, d")
    log_likelihood_variances = Empty("T * is_sampled")
    predicted = Empty("T, d * predicts")  # the mean before each sample is taken in
    noise_log_likelihoods = Empty("T * has_mass")  # log p(y | h = 0), for Zakai's mass

    def results(self) -> dict[str, Any]:
        fields: dict[str, Any] = {name: array for name, array in self.arrays().items() if array.size}
        fields.pop("predicted", None)
        fields.pop("noise_log_likelihoods", None)
        return {"cov": None} | fields


LEFT_OUT = dict(regimes=0, is_sampled=False, predicts=False, has_mass=False)


def record(
    problem: Problem, length: int, keep: Collection[str], points: int = 0, extra: int = 0, **more: int
) -> Record:
    """`extra` is how many more numbers the method stores for each sample, and `more` changes what is `LEFT_OUT`."""
    d, has_cov, points = problem.size, "cov" in keep, points if "particles" in keep else 0
    numbers = length * (
        2 * d + has_cov * d**2 + 2 * problem.channels + points * (d + 1) + more.get("regimes", 0) + extra
    )
    require_memory(numbers, f"keeping the results of {length:,} samples", "keep less with keep=(), or split the data")
    return Record(problem.sizes | LEFT_OUT | more, T=length, has_cov=has_cov, points=points)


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
