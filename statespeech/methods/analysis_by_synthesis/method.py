"""Richards' analysis-by-synthesis: the most probable path, from several starts and through a hierarchy of h.

`cost` states eq. 1, `gauss_newton` minimises it, and `laplace` gives the error bars.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.methods.analysis_by_synthesis.cost import Misfit
from statespeech.methods.analysis_by_synthesis.dynamics import dynamics_of
from statespeech.methods.analysis_by_synthesis.gauss_newton import minimise
from statespeech.methods.analysis_by_synthesis.laplace import laplace_filter
from statespeech.methods.gaussian.ekf import extended_filter
from statespeech.methods.gaussian.filter import KalmanFilter
from statespeech.methods.gaussian.rts_smoother import draw_paths
from statespeech.methods.gaussian.run import GaussianRun
from statespeech.model.arrays import frozen
from statespeech.model.distributions import require_proper
from statespeech.model.mlp import MLP
from statespeech.model.model import Model
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import require_count, require_memory
from statespeech.runtime.record import Record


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

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        self.require_additive_noise(problem)
        require_proper(problem.model.start, self.name)
        length, size = shape = len(problem.series.t), problem.size
        for start in self.starts:
            if start is not None and start.shape not in (shape, shape[1:]):
                raise ModelError(
                    f"a start has shape {start.shape}, but `starts` is a list of paths {shape} or states {shape[1:]}"
                )
        numbers = length * (size + 3) * (8 * size + 2 * problem.channels)
        require_memory(numbers, f"analysis-by-synthesis of {length:,} samples", "split the data")
        dynamics = dynamics_of(problem)
        stages = [_stage(problem, h) for h in self.hierarchy] + [problem]
        misfits = [Misfit(stage, dynamics.chunk, dynamics.scales) for stage in stages]

        minima = []
        failure = None
        for states in self.starts:
            dynamics.kf.transition.controller.rate = 0.0
            try:
                if states is None:
                    states = _smooth(stages[0], (), extended_filter(stages[0], smoothing=True)).mean
                for misfit in misfits:
                    minimum = minimise(problem, dynamics, misfit, states, self.iterations, self.tolerance)
                    states = minimum.states
                minima.append(minimum)
            except NumericalError as error:  # another start may lie where the model is finite
                failure = error
        if failure and not minima:
            raise failure
        best = min(minima, key=lambda minimum: minimum.cost)
        record = _smooth(problem, keep, laplace_filter(problem, best.states), best.substep_rate)
        return record.results() | {"mean": best.states, "cost": best.cost, "converged": best.converged}

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        """Draws from Laplace's approximation about the best path."""
        run = GaussianRun(problem, (), laplace_filter(problem, mean))
        shift = mean - run.smooth().mean
        return draw_paths(run.past, count, problem.seed) + shift


@lru_cache(maxsize=8)
def _with_network(model: Model, h: MLP) -> Model:
    """Tracing a stage can take longer than running it. Unlike a function, a network cannot change between calls."""
    return model.replace(h=h)


def _stage(problem: Problem, h: Any) -> Problem:
    model = _with_network(problem.model, h) if isinstance(h, MLP) else problem.model.replace(h=h)
    stage = Problem(model, problem.series, problem.options)
    if stage.channels != problem.channels:
        raise ModelError(f"an h in the hierarchy gives {stage.channels} channels, not {problem.channels}")
    return stage


def _smooth(problem: Problem, keep: Collection[str], kf: KalmanFilter, rate: float = 0.0) -> Record:
    """With at least `rate` sub-steps in unit time."""
    kf.transition.controller.rate = rate
    kf.transition.controller.steady = True
    return GaussianRun(problem, keep, kf).smooth()
