"""How the verbs run a Gaussian filter: forward, and then backward to smooth or to draw paths."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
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
            self.backward = partial(smooth_backward, *rts_workspace(problem.size))

    def record(self, length: int) -> Record:
        linked = len(self.kf.link)
        result = record(self.problem, length, self.keep, extra=3 * linked**2)
        if linked:
            self.past = History(T=length, d=linked)
        return result

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(advance(self.kf, chunk, record, offset, self.past), self.problem, chunk)

    def smooth_backward(self, past: History, first: int, record: Record) -> None:
        self.backward(past, first, record)

    def smooth(self) -> Record:
        result = drive(self, self.problem.series)
        self.smooth_backward(self.past, 0, result)
        return result

    def paths(self, count: int) -> np.ndarray:
        return draw_paths(self.past, count, self.problem.seed)


class GaussianFilter(Estimator):
    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> GaussianRun:
        raise NotImplementedError

    def filter(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        if problem.model.start.is_diffuse and np.isnan(problem.series.y).all():
            raise ModelError("with no samples, a diffuse start gives no distribution: give x0 a finite std")
        return super().filter(problem, keep)

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        return self.start(problem, keep, smoothing=True).smooth().results()

    def fixed_lag(self, keep: Collection[str], lag: int) -> GaussianLag:
        return GaussianLag(self, keep, lag)

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        run = self.start(problem, (), smoothing=True)
        drive(run, problem.series)
        return run.paths(count)
