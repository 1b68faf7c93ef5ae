"""The damped Gauss–Newton iteration that minimises the `cost` of a path: linearise, solve, search along the step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import NumericalError
from statespeech.kernels.interrupts import raise_pending
from statespeech.methods.analysis_by_synthesis.cost import Misfit, Path
from statespeech.methods.analysis_by_synthesis.dynamics import Dynamics, linearise
from statespeech.methods.analysis_by_synthesis.information_smoother import backward_pass, forward_pass, smoother_for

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
    sizes = problem.sizes | {"T": len(y), "reach": misfit.reach}
    path, trial = Path(sizes), Path(sizes)
    smoother = smoother_for(y, sizes, misfit.dof)

    def cost_at(step_length: float) -> float:
        forward_pass(smoother, dynamics, path, step_length, trial)
        return _trial_cost(misfit, trial)

    path.states[:] = start
    linearise(problem, dynamics, path)  # F, L and ξ
    misfit.reweight(path)  # r and J
    step_length = 1.0
    for iteration in range(iterations):
        decrease = backward_pass(smoother, dynamics, path)
        negligible = max(tolerance * len(y), ROUNDING * path.cost)
        shortest = max(SHORTEST_STEP, negligible / decrease) if decrease > 0 else 1.0
        has_defects = iteration == 0 or not is_linear
        step_length = _line_search(cost_at, path.cost, min(1.0, 2 * step_length), shortest, has_defects)
        path, trial = trial, path
        converged = decrease <= negligible or step_length == 0
        if converged and (iteration or abs(trial.cost - path.cost) <= negligible):  # a start may have had defects
            break
        _update_damping(smoother.damping, misfit.dof, trial, path)
        if problem.equations.is_heteroscedastic:
            misfit.reweight(path)
        step_length = step_length or 1.0
        if is_linear:
            dynamics.defects[:] = 0
        else:
            linearise(problem, dynamics, path)
    _require_precision(dynamics, smoother.feedback[0].diagonal()[: dynamics.ranks[0]], path.states[0])
    return Minimum(path.cost, path.states, converged, dynamics.kf.transition.controller.rate)


def _require_precision(dynamics: Dynamics, pivots: np.ndarray, first: np.ndarray) -> None:
    """Rounding the first state must not move the later residuals much. `pivots` are their slopes by its noises."""
    spreads = np.abs(dynamics.jacobians[0, : len(pivots)]).max(axis=0, initial=0)
    sizes = (np.abs(first) + np.abs(dynamics.kf.start[:, 0]))[spreads > 0] / spreads[spreads > 0]
    if not np.finfo(float).eps * sizes.max(initial=0) * np.abs(pivots).max(initial=0) < 0.1:
        raise NumericalError(f"the path depends on its first state too finely for double precision. {UNSTABLE}")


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


def _trial_cost(misfit: Misfit, trial: Path) -> float:
    """It is infinite if the path strays to where the model is not finite."""
    raise_pending()
    if not (math.isfinite(trial.prior_cost) and np.isfinite(trial.states[-1]).all()):
        return math.inf
    try:
        misfit(trial)
    except NumericalError:
        return math.inf
    return trial.cost


@np.errstate(all="ignore")  # where a sample did not move, its curvature is 0 / 0 and is not used
def _update_damping(damping: np.ndarray, dof: float, path: Path, trial: Path) -> None:
    """Set D to a diagonal secant estimate of r · ∇²r, the part of the Hessian that Gauss–Newton leaves out.

    Where h fits badly a full step overshoots. With one step length for the path, the worst sample would slow them all.
    """
    r, J, earlier_J = trial.residuals[:, 0], trial.residuals[:, 1:], path.residuals[:, 1:]
    weighted = r if dof == math.inf else r * (dof + 1) / (dof + r**2)  # see `student_weight`
    secant = np.matvec(J, weighted) - np.matvec(earlier_J, weighted)
    information = np.einsum("tic,tic->i", J, J)  # the diagonal of Σ JᵀJ puts the states on a common scale
    change = (trial.states - path.states)[:, : len(information)]
    squared_step = (change**2 @ information)[:, None]
    # A state that hardly moved says little about its own curvature, so the others' steps temper it.
    curvature = information * secant * change / (information * change**2 + 0.1 * squared_step)
    np.fmax(damping / 2, curvature, out=damping, where=squared_step > 0)
