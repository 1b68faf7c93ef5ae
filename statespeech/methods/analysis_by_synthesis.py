"""Richards' analysis-by-synthesis: the one path that best explains the data, found by damped Gauss–Newton steps.

Each step is a Kalman smoother of the model linearised along the current path. That takes time linear in the length,
and unlike the normal equations it needs no inverse of the state's noise, which second-order dynamics do not have.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.errors import ModelError, NumericalError
from statespeech.methods.driver import drive
from statespeech.methods.ekf import NO_ANCHORS, KalmanRun
from statespeech.methods.faults import require_count
from statespeech.methods.method import Method
from statespeech.methods.path_cost import PathCost
from statespeech.methods.record import Record
from statespeech.methods.smoother import History, smooth_backward
from statespeech.model.arrays import frozen
from statespeech.model.problem import Problem
from statespeech.model.series import Series

SHORTEST_STEP = 1e-6  # as a share of the Gauss–Newton step


def _linearised_smoother(
    problem: Problem, series: Series, keep: Collection[str], path: np.ndarray, rate: float
) -> tuple[Record, History]:
    """Smooth the means of the model linearised along `path`, with at least `rate` sub-steps in unit time."""
    run = KalmanRun(problem, keep, smoothing=True, anchors=path)
    run.kalman.transition.pace.rate, run.kalman.transition.pace.steady = rate, True
    record = drive(run, series)
    smooth_backward(run.past, record, means_only=True)
    return record, run.past


@dataclass(frozen=True, eq=False)
class AnalysisBySynthesis(Method):
    """The most probable path, with Laplace error bars. Use it with `smooth`.

    hierarchy   Smoother stand-ins for h, coarsest first. Each one's best path starts the next, and the model's own h
                comes last. This avoids many local minima.
    starts      First guesses, each a path (T, d), a state (d,) or None for the extended Kalman smoother's path.
                The one that ends with the lowest cost wins.
    iterations  The most steps for each start and each h.
    tolerance   Stop when a step lowers the cost by less than this for each sample.
    """

    hierarchy: Sequence[Any] = ()
    starts: Sequence[Any] = (None,)
    iterations: int = 100
    tolerance: float = 1e-10

    def __post_init__(self) -> None:
        starts = tuple(start if start is None else frozen("a start", start) for start in self.starts) or (None,)
        vars(self).update(
            hierarchy=tuple(self.hierarchy), starts=starts, iterations=require_count("iterations", self.iterations)
        )

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        self.require_additive_noise(problem)
        shape, stages = (len(series.t), problem.size), []
        for start in self.starts:
            if start is not None and start.shape not in (shape, shape[1:]):
                raise ModelError(f"a start has shape {start.shape}, but must be a path {shape} or a state {shape[1:]}")
        for h in self.hierarchy:
            stages.append(Problem(problem.model.replace(h=h), series, problem.step, problem.frame, problem.seed))
            if stages[-1].channels != problem.channels:
                raise ModelError(f"an h in the hierarchy gives {stages[-1].channels} channels, not {problem.channels}")
        costs = [PathCost(stage, series) for stage in (*stages, problem)]

        outcomes, failure = [], None
        for start in self.starts:
            path = NO_ANCHORS if start is None else np.broadcast_to(start, shape).copy()
            try:
                for cost in costs:
                    lowest, path, converged = self._descend(cost, series, path)
                outcomes.append((lowest, path, converged))
            except NumericalError as error:  # another start may lie where the model is finite
                failure = error
        if failure and not outcomes:
            raise failure
        lowest, path, converged = min(outcomes, key=lambda outcome: outcome[0])
        record, past = _linearised_smoother(problem, series, keep, path, costs[-1].kalman.transition.pace.rate)
        smooth_backward(past, record)
        return record.results() | {"mean": path, "cost": lowest, "converged": converged}

    def _descend(self, cost: PathCost, series: Series, path: np.ndarray) -> tuple[float, np.ndarray, bool]:
        """The lowest cost found from this path, its path, and whether the steps had become negligible."""
        problem, pace = cost.problem, cost.kalman.transition.pace
        if path is NO_ANCHORS:
            path = _linearised_smoother(problem, series, (), path, pace.rate)[0].mean
        step, lowest = 1.0, np.inf
        for iteration in range(self.iterations):
            target = _linearised_smoother(problem, series, (), path, pace.rate)[0]
            if iteration == 0 or not problem.equations.is_linear:
                cost.hold_noise(path, target.std)
                lowest = cost(path)
            step, before, negligible = min(1.0, 2 * step), lowest, self.tolerance * len(path)
            while step >= SHORTEST_STEP:
                trial = path + step * (target.mean - path)
                if (found := cost(trial)) <= before + negligible * step:
                    path, lowest = trial, found
                    break
                step /= 2
            if before - lowest <= negligible * step:
                return lowest, path, True
        return lowest, path, False
