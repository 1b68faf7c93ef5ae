"""The extended Kalman filter and smoother, plain or iterated."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Matrix
from statespeech.methods.gaussian.filter import advance
from statespeech.methods.gaussian.fixed_lag import GaussianLag
from statespeech.methods.gaussian.kalman import kalman
from statespeech.methods.gaussian.path_sampling import draw_paths
from statespeech.methods.gaussian.rts_smoother import history, smooth_backward
from statespeech.methods.gaussian.steady_state import advance_to_rest, rest
from statespeech.model.distributions import require_gaussian
from statespeech.model.series import Chunk, Series
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import raise_fault, require_count
from statespeech.runtime.record import Record, record

NO_HISTORY, NO_ANCHORS = history(0, 0), np.zeros((0, 0))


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
        self.kalman, self.anchors = kalman(problem, iterations, smoothing), anchors

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(advance(self.kalman, chunk, record, offset, self.past, self.anchors), self.problem, chunk)


class SteadyRun(GaussianRun):
    """The filter of a linear model that does not change with time."""

    def __init__(self, problem: Problem, keep: Collection[str]) -> None:
        super().__init__(problem, keep, smoothing=False)
        self.rest = rest(kalman(problem))

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(advance_to_rest(self.rest, chunk, record, offset), self.problem, chunk)


class GaussianFilter(Estimator):
    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> Any:
        raise NotImplementedError

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        run = self.start(problem, keep, smoothing=True)
        result = drive(run, series)
        smooth_backward(problem, run.past, result)
        return result.results()

    def fixed_lag(self, keep: Collection[str], lag: int) -> GaussianLag:
        return GaussianLag(self, keep, lag)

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

    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> KalmanRun | SteadyRun:
        self.require_additive_noise(problem)
        if problem.equations.is_time_invariant and not smoothing:
            return SteadyRun(problem, keep)
        return KalmanRun(problem, keep, self.iterations, smoothing)
