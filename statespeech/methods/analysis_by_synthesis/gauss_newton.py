"""The damped Gauss–Newton iteration that minimises the `cost` of a path: linearise, solve, search along the step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import NumericalError
from statespeech.kernels import Matrix, Vector, kernel, page
from statespeech.kernels.gaussian import student_weight
from statespeech.methods.analysis_by_synthesis.cost import Misfit, Path, blank_path
from statespeech.methods.analysis_by_synthesis.dynamics import Dynamics, linearise
from statespeech.methods.analysis_by_synthesis.information_smoother import (
    backward_pass,
    forward_pass,
    information_smoother,
    rounding_shift,
)
from statespeech.runtime.faults import raise_failure

SHORTEST_STEP = 1e-6  # as a fraction of the Gauss–Newton step
ROUNDING = 1e-14  # of the cost
UNSTABLE = "If an unstable or chaotic state has no noise, give it a little in v, or use EKF"


class Minimum(NamedTuple):
    cost: float
    states: np.ndarray
    converged: bool
    substep_rate: float  # the sub-steps in unit time that this path needed


def minimise(
    problem: Problem, dynamics: Dynamics, misfit: Misfit, start: np.ndarray, iterations: int, tolerance: float
) -> Minimum:
    y, is_linear = dynamics.chunk.y, problem.equations.is_linear
    path, trial = (blank_path(len(y), problem.size, misfit.reach, problem.channels) for _ in range(2))
    smoother = information_smoother(y, problem.size, misfit.reach, misfit.dof)

    def cost_at(step_length: float) -> float:
        forward_pass(smoother, dynamics, path, step_length, trial)
        return _trial_cost(problem, misfit, trial)

    path.states[:] = start
    linearise(problem, dynamics, path)  # F, L and ξ
    misfit(path)  # r and J
    step_length = 1.0
    for iteration in range(iterations):
        decrease = backward_pass(smoother, dynamics, path)
        negligible = max(tolerance * len(y), ROUNDING * path.cost)
        shortest = max(SHORTEST_STEP, negligible / decrease) if decrease > 0 else 1.0
        has_defects = iteration == 0 or not is_linear
        step_length = _line_search(cost_at, path.cost, min(1.0, 2 * step_length), shortest, has_defects)
        _update_damping(smoother.damping, misfit.dof, path, trial, np.empty(misfit.reach))
        path, trial = trial, path
        converged = decrease <= negligible or step_length == 0
        if converged and (iteration or abs(trial.cost - path.cost) <= negligible):  # a start may have had defects
            break
        step_length = step_length or 1.0
        if is_linear:
            dynamics.defects[:] = 0
        else:
            linearise(problem, dynamics, path)
    if not rounding_shift(smoother, dynamics, path) < 0.1:
        raise NumericalError(f"the path depends on its first state too finely for double precision. {UNSTABLE}")
    return Minimum(path.cost, path.states, converged, dynamics.kf.transition.controller.rate)


def _line_search(
    cost_at: Callable[[float], float], current: float, length: float, shortest: float, has_defects: bool
) -> float:
    """Halve the step length until the cost does not rise, or else return 0. It is the last length that was tried."""
    cost = cost_at(length)
    if has_defects and not cost <= current:  # the path may owe its low cost to defects, which every step closes
        current = cost_at(0.0)
        cost = cost_at(length)
    while length > 0 and not (cost <= current and cost < math.inf):
        length = length / 2 if length > shortest else 0.0
        cost = cost_at(length)
    if cost == math.inf:
        raise NumericalError(f"the paths that the model can make near this start are not finite. {UNSTABLE}")
    return length


def _trial_cost(problem: Problem, misfit: Misfit, trial: Path) -> float:
    """It is infinite if the path strays to where the model is not finite."""
    raise_failure(problem)
    if not (math.isfinite(trial.prior_cost) and np.isfinite(trial.states[-1]).all()):
        return math.inf
    try:
        misfit(trial)
    except NumericalError:
        return math.inf
    return trial.cost


@kernel
def _update_damping(damping: Matrix, dof: float, path: Path, trial: Path, information: Vector) -> None:
    """Set D to a diagonal secant estimate of r · ∇²r, the part of the Hessian that Gauss–Newton leaves out.

    Where h fits badly a full step overshoots. With one step length for the path, the worst sample would slow them all.
    """
    length, reach = damping.shape
    channels = path.residuals.shape[2]
    for i in range(reach):  # the diagonal of Σ JᵀJ puts the states on a common scale
        total = 0.0
        for row in range(length):
            for channel in range(channels):
                total += trial.residuals[row, 1 + i, channel] ** 2
        information[i] = total
    for row in range(length):
        before, after = page(path.residuals, row), page(trial.residuals, row)
        squared_step = 0.0
        for i in range(reach):
            squared_step += information[i] * (trial.states[row, i] - path.states[row, i]) ** 2
        if not squared_step > 0:
            continue
        for i in range(reach):
            change = trial.states[row, i] - path.states[row, i]
            secant = 0.0
            for channel in range(channels):
                weighted = after[0, channel] * student_weight(after[0, channel] ** 2, dof)
                secant += (after[1 + i, channel] - before[1 + i, channel]) * weighted
            # A state that hardly moved says little about its own curvature, so the others' steps temper it.
            curvature = information[i] * secant * change / (information[i] * change**2 + 0.1 * squared_step)
            damping[row, i] = max(damping[row, i] / 2, curvature)
