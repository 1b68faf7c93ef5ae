"""How the verbs run a Gaussian filter: forward, and then backward to smooth or to draw paths."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.methods.gaussian.filter import KalmanFilter, advance
from statespeech.methods.gaussian.fixed_lag import GaussianLag
from statespeech.methods.gaussian.rts_smoother import NO_HISTORY, History, draw_paths, rts_workspace, smooth_backward
from statespeech.model.series import Chunk
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import raise_fault
from statespeech.runtime.record import Record, record


class GaussianRun:
    """If the filter was built for smoothing, each record gets a `past`."""

    def __init__(self, problem: Problem, keep: Collection[str], kf: KalmanFilter) -> None:
        self.problem, self.keep, self.kf = problem, keep, kf
        self.past = NO_HISTORY
        if len(kf.link):
            self.smooth_backward = partial(smooth_backward, *rts_workspace(problem.size))

    def record(self, length: int) -> Record:
        linked = len(self.kf.link)
        result = record(self.problem, length, self.keep, extra=3 * linked**2)
        if linked:
            self.past = History(T=length, d=linked)
        return result

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(advance(self.kf, chunk, record, offset, self.past), self.problem, chunk)

    def smooth(self) -> Record:
        result = drive(self, self.problem.series)
        self.smooth_backward(self.past, 0, result)
        return result


class GaussianFilter(Estimator):
    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> GaussianRun:
        raise NotImplementedError

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        return self.start(problem, keep, smoothing=True).smooth().results()

    def fixed_lag(self, keep: Collection[str], lag: int) -> GaussianLag:
        return GaussianLag(self, keep, lag)

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        run = self.start(problem, (), smoothing=True)
        drive(run, problem.series)
        return draw_paths(run.past, count, problem.seed)
