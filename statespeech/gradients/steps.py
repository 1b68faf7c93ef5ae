"""The kinds of step that a Kalman filter's tape is made of, each traced when it is first needed."""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, Reads, reads_of, walk
from statespeech.codegen.symbols import lift
from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.gradients import exact_linear
from statespeech.gradients.dynamics import SubStep, instantiate, move_through
from statespeech.gradients.kalman import Law, cholesky, condition, extended_transform, unknown_law, unscented_transform
from statespeech.gradients.recorder import Step, symbols
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.methods.gaussian.ukf import UKF, steps_together
from statespeech.model.traced.angles import nearest
from statespeech.model.traced.couplings import states_read

MOST_OPERATIONS = 1_000_000  # in a step, which take about a minute to trace
Start = tuple[bool, tuple[int, ...]]  # of a sub-step: whether accumulators restart, and the kinds of its events


class NoGradient(ModelError):
    """The likelihood can be evaluated, but not differentiated."""


def _operations(outputs: Sequence) -> int:
    nodes = walk(outputs)
    return len(nodes) + 2 * sum(w.size for node in nodes if node.name == "call" for w in node.detail.weights)


class Steps:
    """The problem's last inputs are the parameters θ. On a linear model the UKF is the EKF."""

    def __init__(self, problem: Problem, method: GaussianFilter, theta: np.ndarray) -> None:
        self.problem, self.equations, self.theta = problem, problem.equations, theta
        is_unscented = isinstance(method, UKF) and not self.equations.is_linear_gaussian
        self.weights = method.weights(problem.size) if is_unscented else None  # type: ignore[attr-defined]
        self.together = steps_together(problem) if is_unscented and not problem.is_exact else 1
        self.prediction, self.update = cache(self._prediction), cache(self._update)
        points = (1 + is_unscented) * (problem.size + self.together * problem.noises)
        moving = self.together * (4 if problem.is_adaptive else 1) * _operations(self.equations.dynamics)
        tracing = points * (moving * (not problem.is_exact) + _operations(list(self.equations.h)))
        if tracing + (8 if problem.is_exact else 3) * (problem.size + problem.channels / 2) ** 3 > MOST_OPERATIONS:
            raise NoGradient(f"one step of its filter takes more than {MOST_OPERATIONS:,} operations")
        self.integrator = exact_linear.Integrator(problem, theta) if problem.is_exact else None

    def _prediction(self, starts: tuple[Start, ...], is_diffuse: bool) -> Step:
        """Through sub-steps that start in these ways. Its arguments are any exact transition's matrices, and data."""
        problem, law = self.problem, unknown_law(self.problem.size, is_diffuse)
        substeps = [SubStep(problem, self.theta, *start) for start in starts]
        data, noises, matrices = [leaf for one in substeps for leaf in one.data], len(starts) * problem.noises, []
        if problem.is_exact:
            exact = exact_linear.Matrices.unknown(problem.size)
            begun = extended_transform(law, lambda x, _: substeps[0].begin(x), 0)
            moved, matrices = exact_linear.predict(begun, exact, substeps[0]), exact.flat()
        elif self.weights:
            is_multiplicative = bool(reads_of(self.equations.v.flat) & Reads.STATE)
            f = partial(move_through, substeps, False)
            moved = unscented_transform(law, f, noises, self.weights, is_multiplicative)
        else:
            moved = extended_transform(law, partial(move_through, substeps, True), noises)
        return Step(moved.flat(), law.flat(), self.theta, matrices, data)

    def _noise(self, law: Law, known: list) -> np.ndarray:
        """R. If it depends on the state, see `methods.gaussian.heteroscedastic`."""
        w, points = self.equations.w, [law.mean]
        read = np.flatnonzero(states_read(list(w.flat), len(law.mean)).any(axis=0))
        if self.weights and len(read):
            shifts = np.full((len(read), len(law.mean)), 0.0, object)
            shifts[:, read] = math.sqrt(len(read)) * cholesky(law.cov[np.ix_(read, read)]).T
            points = [*law.mean + shifts, *law.mean - shifts]
        sizes = [instantiate(w.flat, x, known).reshape(w.shape) for x in points]
        total = np.sum([np.diag(one * one) if w.ndim == 1 else one for one in sizes], axis=0)
        return total * (1 / (len(points) * self.problem.frame))

    def _update(self, is_diffuse: bool, is_complete: bool) -> Step:
        """Its data are the time and inputs, laid out as `known`, and y; then the flags of `condition`.

        Those are not read if every channel `is_complete`: seen, and taken in as usual.
        """
        equations, law, m = self.equations, unknown_law(self.problem.size, is_diffuse), self.problem.channels
        own, y, flags = symbols(FIRST_INPUT + equations.inputs - len(self.theta)), symbols(m), symbols(2 * m)
        known = [*own, *self.theta, *y]
        centre = instantiate(equations.nearest_h, law.mean, known)

        def seen(x: np.ndarray, _: np.ndarray) -> np.ndarray:
            """(h, x). The UKF keeps each angle's points together."""
            hx = nearest(instantiate(equations.h, x, known), centre, equations.periods) if self.weights else centre
            return lift([*hx, *x])

        joint = unscented_transform(law, seen, 0, self.weights) if self.weights else extended_transform(law, seen, 0)
        is_ordinary = [1.0] * m if is_complete else flags[:m]
        updated = condition(joint, y, self._noise(law, known), equations.dof, is_ordinary, flags[m:])
        return Step(updated.flat(), law.flat(), self.theta, (), [*own, *y, *flags])
