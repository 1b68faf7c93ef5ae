"""The extended Kalman filter and smoother, plain or iterated."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.kernels.gaussian import condition
from statespeech.kernels.jit import kernel
from statespeech.kernels.memory import rows_of
from statespeech.kernels.structs import Matrix
from statespeech.methods.driver import drive
from statespeech.methods.faults import (
    BAD_OBSERVATION,
    BAD_STATE,
    FINE,
    fault,
    fault_on_arrival,
    raise_fault,
    require_count,
)
from statespeech.methods.gaussian_paths import draw_paths
from statespeech.methods.kalman import Kalman, find_mode, kalman, predict
from statespeech.methods.method import Method
from statespeech.methods.record import Record, record, write_estimate
from statespeech.methods.smoother import History, history, remember, smooth_backward
from statespeech.model.problem import Problem
from statespeech.model.series import Chunk, Series
from statespeech.model.spares import Loan
from statespeech.model.starts import require_gaussian
from statespeech.model.transition import depart

NO_HISTORY, NO_ANCHORS = history(0, 0), np.zeros((0, 0))


@kernel
def advance(kalman: Kalman, chunk: Chunk, record: Record, offset: int, past: History, anchors: Matrix) -> int:
    observation, size, channels = kalman.observation, kalman.size, len(kalman.innovation)
    state, kalman.anchored = rows_of(kalman.law, channels, size), len(anchors) > 0
    for row in range(len(chunk.t)):
        out = offset + row
        depart(kalman.transition, chunk, row)
        has_moved = predict(kalman)
        code = fault_on_arrival(has_moved, state, 1 + size, observation, chunk, row)
        if code != FINE:
            return code
        for i in range(size if kalman.anchored else 0):
            kalman.anchor[i] = anchors[out, i]
        record.log_likelihoods[out] = 0.0
        if observation.seen:
            # The factor is triangular, so what h reads depends on only the first few components of z.
            if not find_mode(kalman, observation.reach):
                return fault(BAD_OBSERVATION, row)
            dof = math.inf if kalman.anchored else observation.dof
            gain = condition(kalman.law, channels, 1 + observation.reach, dof, kalman.work)
            record.log_likelihoods[out] = observation.constant + gain
        if not write_estimate(record, out, observation.y, kalman.innovation, kalman.law, 1 + size, kalman.work):
            return fault(BAD_STATE, row)
        if len(past.laws):
            remember(past, out, rows_of(kalman.law, channels, 2 * size))
    return FINE


class GaussianRun:
    """What the runs of the Gaussian filters share. If `smoothing`, each record gets a `past`."""

    def __init__(self, problem: Problem, keep: Collection[str], smoothing: bool) -> None:
        require_gaussian(problem.model.start)
        self.problem, self.keep, self.smoothing, self.past = problem, keep, smoothing, NO_HISTORY

    def record(self, length: int) -> Record:
        size = self.problem.size
        result = record(self.problem, length, self.keep, extra=3 * size**2 * self.smoothing)
        self.past = history(length, size) if self.smoothing else NO_HISTORY
        return result


class KalmanRun(GaussianRun):
    """With `anchors` (T, d), the model is linearised along that path instead of at the filter's own estimates."""

    def __init__(
        self,
        problem: Problem,
        keep: Collection[str],
        iterations: int = 1,
        smoothing: bool = False,
        anchors: Matrix = NO_ANCHORS,
    ) -> None:
        super().__init__(problem, keep, smoothing)
        self.loan = Loan(problem, (KalmanRun, iterations, smoothing), lambda: kalman(problem, iterations, smoothing))
        self.kalman, self.anchors = self.loan.tools, anchors

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(advance(self.kalman, chunk, record, offset, self.past, self.anchors), self.problem, chunk)


class GaussianFilter(Method):
    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> Any:
        raise NotImplementedError

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        run = self.start(problem, keep, smoothing=True)
        result = drive(run, series)
        smooth_backward(problem, run.past, result)
        return result.results()

    def paths(self, problem: Problem, series: Series, count: int, mean: np.ndarray) -> np.ndarray:
        run = self.start(problem, (), smoothing=True)
        drive(run, series)
        return draw_paths(run.past, count, problem.seed)


@dataclass(frozen=True)
class EKF(GaussianFilter):
    """The extended Kalman filter, and under `smooth` its Rauch–Tung–Striebel smoother. Exact for a linear model.

    With more than one of `iterations`, h is linearised again, up to that many times, on the way to each sample's
    posterior mode. That helps when observations are precise and h bends within the predicted spread.
    """

    iterations: int = 1

    def __post_init__(self) -> None:
        vars(self)["iterations"] = require_count("iterations", self.iterations)

    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> KalmanRun:
        self.require_additive_noise(problem)
        return KalmanRun(problem, keep, self.iterations, smoothing)
