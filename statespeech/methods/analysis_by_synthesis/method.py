"""Richards' analysis-by-synthesis: the one path that best explains the data, found by damped Gauss–Newton steps."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.methods.analysis_by_synthesis.cost import Dynamics, Misfit, Path, blank_path, dynamics, explain
from statespeech.methods.analysis_by_synthesis.gauss_newton import learn, plan, rounding_shift, step, take
from statespeech.methods.gaussian.ekf import NO_ANCHORS, KalmanRun
from statespeech.methods.gaussian.path_sampling import draw_paths
from statespeech.methods.gaussian.rts_smoother import smooth_backward
from statespeech.model.arrays import frozen
from statespeech.model.mlp import MLP
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import raise_failure, require_count, require_memory
from statespeech.runtime.record import Record

SHORTEST_STEP = 1e-6  # as a share of the Gauss–Newton step
ROUNDING = 1e-14  # of the cost
UNSTABLE = "If an unstable or chaotic state has no noise, give it a little in v, or use EKF"


class Minimum(NamedTuple):
    cost: float
    states: np.ndarray
    converged: bool
    pace: float  # the sub-steps in unit time that this path needed


@dataclass(frozen=True, eq=False)
class AnalysisBySynthesis(Estimator):
    """The most probable path, with Laplace error bars. Use it with `smooth`.

    hierarchy   Smoother stand-ins for h, coarsest first. Each one's best path starts the next, and the model's own h
                comes last. This avoids many local minima.
    starts      First guesses, each a path (T, d), a state (d,) or None for the extended Kalman smoother's path.
                The one that ends with the lowest cost wins.
    iterations  The most steps for each start and each h.
    tolerance   Stop when a step would lower the cost by less than this for each sample.
    """

    hierarchy: Sequence[Any] = ()
    starts: Sequence[Any] = (None,)
    iterations: int = 100
    tolerance: float = 1e-10

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < math.inf):
            raise ModelError(f"tolerance must be a number that is not negative, not {self.tolerance!r}")
        if callable(self.hierarchy):
            raise ModelError("hierarchy must be a list of functions, even if there is only one")
        starts = tuple(start if start is None else frozen("a start", start) for start in self.starts) or (None,)
        vars(self).update(
            hierarchy=tuple(self.hierarchy), starts=starts, iterations=require_count("iterations", self.iterations)
        )

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        self.require_additive_noise(problem)
        length, size = shape = len(series.t), problem.size
        for start in self.starts:
            if start is not None and start.shape not in (shape, shape[1:]):
                raise ModelError(
                    f"a start has shape {start.shape}, but `starts` is a list of paths {shape} or states {shape[1:]}"
                )
        numbers = length * (size + 3) * (8 * size + 2 * problem.channels)
        require_memory(numbers, f"analysis-by-synthesis of {length:,} samples", "split the data")
        motion = dynamics(problem, series)
        stages = [Misfit(_stage(problem, series, h), motion) for h in self.hierarchy] + [Misfit(problem, motion)]

        minima, failure = [], None
        for start in self.starts:
            motion.kalman.transition.controller.rate = 0.0
            try:
                states = (
                    _kalman_smoother(stages[0].problem, series, (), means_only=True).mean if start is None else start
                )
                for misfit in stages:
                    minimum = self.descend(problem, motion, misfit, states)
                    states = minimum.states
                minima.append(minimum)
            except NumericalError as error:  # another start may lie where the model is finite
                failure = error
        if failure and not minima:
            raise failure
        best = min(minima, key=lambda minimum: minimum.cost)
        record = _kalman_smoother(problem, series, keep, best.states, best.pace)
        return record.results() | {"mean": best.states, "cost": best.cost, "converged": best.converged}

    def paths(self, problem: Problem, series: Series, count: int, mean: np.ndarray) -> np.ndarray:
        """Draws from Laplace's approximation about the best path."""
        run = KalmanRun(problem, (), smoothing=True, anchors=mean)
        record = drive(run, series)
        smooth_backward(problem, run.past, record, means_only=True)
        return draw_paths(run.past, count, problem.seed) + (mean - record.mean)

    def descend(self, problem: Problem, motion: Dynamics, misfit: Misfit, start: np.ndarray) -> Minimum:
        """Go downhill from one start under one h."""
        y, is_linear = motion.chunk.y, problem.equations.is_linear
        path, trial = (blank_path(len(y), problem.size, misfit.reach, problem.channels) for _ in range(2))
        rules, share = step(y, problem.size, misfit.reach, misfit.dof), 1.0

        def attempt(share: float) -> float:
            take(rules, motion, path, share, trial)
            return _cost(problem, misfit, trial)

        path.states[:] = start
        explain(problem, motion, path)
        misfit(path)
        for iteration in range(self.iterations):
            gain, share, level = plan(rules, motion, path), min(1.0, 2 * share), path.cost
            negligible = max(self.tolerance * len(y), ROUNDING * level)
            found = attempt(share)
            if not found <= level and (iteration == 0 or not is_linear):
                level = attempt(0.0)  # the path may owe its low cost to defects, which every step must mend
                found = attempt(share)
            while not (found <= level and found < math.inf) and share > 0:
                share = share / 2 if share > SHORTEST_STEP and share * gain > negligible else 0.0
                found = attempt(share)
            if found == math.inf:
                raise NumericalError(f"the paths that the model can make near this start are not finite. {UNSTABLE}")
            learn(rules, path, trial)
            path, trial, converged = trial, path, gain <= negligible or share == 0
            if converged and (iteration or abs(trial.cost - found) <= negligible):
                break
            share = share or 1.0
            if not is_linear:
                explain(problem, motion, path)
            elif iteration == 0:
                motion.defects[:] = 0
        if not rounding_shift(rules, motion, path) < 0.1:
            raise NumericalError(f"the path depends on its first state too finely for double precision. {UNSTABLE}")
        return Minimum(path.cost, path.states, converged, motion.kalman.transition.controller.rate)


def _cost(problem: Problem, misfit: Misfit, path: Path) -> float:
    """A trial's cost, which is infinite if it strays to where the model is not finite."""
    raise_failure(problem)
    if not (math.isfinite(path.effort) and np.isfinite(path.states[-1]).all()):
        return math.inf
    try:
        misfit(path)
    except NumericalError:
        return math.inf
    return path.cost


@lru_cache(maxsize=8)
def _with_network(model: Model, h: MLP) -> Model:
    """Tracing a stage can take longer than running it. Unlike a function, a network cannot change between calls."""
    return model.replace(h=h)


def _stage(problem: Problem, series: Series, h: Any) -> Problem:
    model = _with_network(problem.model, h) if isinstance(h, MLP) else problem.model.replace(h=h)
    stage = Problem(model, series, problem.options)
    if stage.channels != problem.channels:
        raise ModelError(f"an h in the hierarchy gives {stage.channels} channels, not {problem.channels}")
    return stage


def _kalman_smoother(
    problem: Problem,
    series: Series,
    keep: Collection[str],
    path: np.ndarray = NO_ANCHORS,
    pace: float = 0.0,
    means_only: bool = False,
) -> Record:
    """The smoother of the model linearised along `path`, with at least `pace` sub-steps in unit time."""
    run = KalmanRun(problem, keep, smoothing=True, anchors=path)
    run.kalman.transition.controller.rate, run.kalman.transition.controller.steady = pace, True
    record = drive(run, series)
    smooth_backward(problem, run.past, record, means_only)
    return record
