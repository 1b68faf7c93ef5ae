"""A model's functions and one sub-step of its solver, at any symbols."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, ROOT_STEP, STEP, TIME, walk
from statespeech.codegen.symbols import Symbol, apply, lift
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.solvers import fixed_step
from statespeech.gradients.kalman import tidy
from statespeech.gradients.recorder import symbols

EXTRA = 3  # after `known`, a sub-step's data hold the earliest and latest times that it may read, and its events' time


def _through_layers(callee: Any, x: np.ndarray) -> np.ndarray:
    """A constant matrix or network, written out."""
    for depth, (weight, bias) in enumerate(zip(callee.weights, callee.biases)):
        x = (np.array([apply("tanh", one) for one in x]) if depth else x) @ lift(weight.tolist()) + lift(bias.tolist())
    return x


def instantiate(outputs: Iterable[Any], x: Any, known: Any, noise: Any = ()) -> np.ndarray:
    """Traced outputs, with these values in place of their leaves."""
    outputs, given, new = list(outputs), {"state": x, "known": known, "noise": noise}, dict[int, Any]()
    for node in walk(outputs):
        operands = tuple(new.get(id(operand), operand) for operand in node.operands)
        if node.name in given:
            new[id(node)] = given[node.name][node.detail]
        elif node.name == "call":
            new[id(node)] = _through_layers(node.detail, lift(operands))
        else:
            new[id(node)] = operands[0][node.detail] if node.name == "result" else Symbol(node.name, operands)
    return tidy(lift([new.get(id(output), output) for output in outputs]))


class SubStep:
    """One with `data` of its own. θ takes the last columns of the problem's inputs; see `fitting.family`."""

    def __init__(self, problem: Problem, theta: np.ndarray, is_first: bool = False, events: Sequence[int] = ()) -> None:
        self.problem, self.equations, self.is_first, self.events = problem, problem.equations, is_first, events
        self.data = symbols(FIRST_INPUT + self.equations.inputs - len(theta) + EXTRA)
        self.known = [*self.data[:-EXTRA], *theta]
        self.earliest, self.latest, self.event_time = self.data[-EXTRA:]

    def at(self, outputs: Iterable[Any], x: Any, time: Any = None, noise: Any = ()) -> np.ndarray:
        return instantiate(outputs, x, self.known if time is None else [time, *self.known[TIME + 1 :]], noise)

    def begin(self, x: np.ndarray) -> np.ndarray:
        """The state once any accumulators have restarted, and any events have come."""
        if self.is_first:
            x = x.copy()
            x[self.equations.accumulated] = 0.0
        for kind in self.events:
            x = self.at(self.equations.events[kind][1], x, self.event_time)
        return x

    def runge_kutta(self, x: np.ndarray, q: np.ndarray) -> np.ndarray:
        """That of `discretisation.solvers.runge_kutta`."""
        equations, (time, h, root) = self.equations, (self.known[i] for i in (TIME, STEP, ROOT_STEP))
        shock, middle = equations.shock(1), time + h / 2
        slopes = [self.at(equations.g, x, apply("maximum", time, self.earliest))]
        force = self.at(shock, x + slopes[0] * lift(h / 2), middle, q) * lift(1 / root)
        swayed = x
        if len(q) > equations.noises:
            swayed = x + self.at(shock, x, middle, q[equations.noises :]) * lift(root * 3**-0.5)
        for start, reach in (x, h / 2), (swayed, h / 2), (swayed, h):
            point = start + (slopes[-1] + force) * lift(reach)
            slopes.append(self.at(equations.g, point, apply("minimum", time + reach, self.latest)))
        return x + ((slopes[0] + slopes[3] + 2 * (slopes[1] + slopes[2])) * (1 / 6) + force) * lift(h)

    def move(self, x: np.ndarray, q: np.ndarray, of_mean: bool) -> np.ndarray:
        """With the standard normals q. For `of_mean`, see `Problem.transition`."""
        problem, x = self.problem, self.begin(x)
        if problem.is_adaptive:
            return self.runge_kutta(x, q)
        step = problem.fixed_step
        if of_mean and problem.has_other_solver:
            step = fixed_step.centred(step, self.equations)
        return self.at(step.outputs, x, noise=q)


def move_through(substeps: Sequence[SubStep], of_mean: bool, x: np.ndarray, q: np.ndarray) -> np.ndarray:
    for substep, own in zip(substeps, np.split(q, len(substeps))):
        x = substep.move(x, own, of_mean)
    return x
