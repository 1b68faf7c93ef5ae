"""The way to a local maximum: SciPy's L-BFGS-B, preconditioned by the BHHH information.

Each run works in coordinates z, with θ = θ₀ + B z, that whiten the information at its start θ₀. So its first step is
BHHH's, and its secant updates correct that toward the true Hessian.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from statespeech.fitting.objective import LONGEST_STEP, Objective, Point, whitening_basis

TOLERANCE, NOISY_TOLERANCE = 4e-4, 1.0  # of the decrement; the quadratic fit does the rest
LARGE_ARRAY = 8
GRADIENT_COST = 4  # in runs of the filter


class Iterate(NamedTuple):
    point: Point
    gradient: np.ndarray
    information: np.ndarray
    limits: np.ndarray  # the bound that each coordinate has run into, or NaN
    basis: np.ndarray  # which whitens the information, over the other coordinates
    decrement: float  # gradientᵀ information⁻¹ gradient: the squared distance from the maximum, in standard errors
    has_stopped: bool  # because it is a maximum, or because no step from it gains


def _ridge(objective: Objective, theta: np.ndarray) -> np.ndarray:
    """Keeps the step of a large array within its size, as a network's weights are free in most directions."""
    ridge = np.zeros(len(theta))
    for place, _ in objective.free.places.values():
        if len(theta[place]) > LARGE_ARRAY and theta[place].any():
            ridge[place] = 1 / np.mean(theta[place] ** 2)
    return ridge


def _iterate(objective: Objective, point: Point) -> Iterate:
    scores = objective.scores(point)
    gradient, information = scores.sum(axis=1), scores @ scores.T
    curvatures = information.diagonal()

    # In a logarithmic coordinate, the gradient is all that is left to gain on the way to the bound.
    little, flat = (0.3, 1.0) if objective.noise else (1e-5, 1e-4)
    bound = np.where(gradient > 0, objective.free.high, objective.free.low)
    is_at_bound = (gradient != 0) & (np.abs(gradient) < little) & (curvatures < flat) & np.isfinite(bound)
    active = ~is_at_bound & (curvatures > 0)

    # Levenberg's damping keeps a step toward a bound finite without holding back the other coordinates.
    damping = np.abs(gradient) * objective.bounded / LONGEST_STEP
    basis = whitening_basis(information + np.diag(damping + _ridge(objective, point.theta)), active)[0]
    decrement = math.hypot(*gradient @ basis) ** 2
    if objective.noise:
        is_maximum = decrement <= NOISY_TOLERANCE
    else:  # close to a bound a logarithmic coordinate is flat, however much there is to gain farther on
        is_maximum = decrement <= TOLERANCE and not (active & (damping > curvatures)).any()
    limits = np.where(is_at_bound, bound, np.nan)
    return Iterate(point, gradient, information, limits, basis, decrement, is_maximum or not decrement > 0)


def _stale_iterate(objective: Objective, point: Point, start: Iterate) -> Iterate:
    """From the exact gradient and an earlier iterate's information, if there is such a gradient."""
    gradient = objective.gradient(point.theta)
    if gradient is None:
        return _iterate(objective, point)
    decrement = math.hypot(*gradient @ start.basis) ** 2
    return start._replace(point=point, gradient=gradient, decrement=decrement, has_stopped=decrement <= TOLERANCE)


def _run(objective: Objective, start: Iterate, iterations: int) -> tuple[Iterate, int]:
    """The best iterate of one run of L-BFGS-B, and how many iterations it took."""
    from scipy.optimize import minimize  # which is slow to import

    # SciPy's first step has length one. Overdispersed terms inflate the information, so that step is stretched.
    stretch = max(float(start.point.terms.std()), 1.0) if start.decrement > 1 else 1.0
    basis = start.basis * math.sqrt(start.decrement) * stretch
    best = previous = start
    due = len(basis) // GRADIENT_COST * objective.has_gradient  # iterations that cost what new information does

    def gain(since: Iterate) -> float:
        return best.point.log_likelihood - since.point.log_likelihood

    def cost(z: np.ndarray) -> tuple[float, np.ndarray]:
        """An infinite cost would end the run. So a failed trial is shown as level ground, and the step shrinks."""
        nonlocal best
        if z.any():
            theta = start.point.theta + basis @ z
            is_near = np.abs(theta - best.point.theta)[objective.bounded].max(initial=0) <= 1.5 * LONGEST_STEP
            if not (is_near and (trial := objective.at(theta)).log_likelihood > best.point.log_likelihood):
                return -gain(start) / start.decrement, np.zeros_like(z)
            best = _stale_iterate(objective, trial, start)
        return -gain(start) / start.decrement, -best.gradient @ basis / start.decrement

    def after_iteration(_: Any) -> None:
        """Far from the maximum new information beats a secant update, unless wild scores made its step too short."""
        nonlocal previous, due
        due -= 1
        if best.has_stopped or (due <= 0 and gain(previous) > 1 and gain(start) < 1.5 * stretch * start.decrement):
            raise StopIteration
        previous = best

    options = {"maxiter": iterations, "maxls": 5 if objective.noise else 20, "ftol": 0, "gtol": 0}
    origin = np.zeros(basis.shape[1])
    result = minimize(cost, origin, method="L-BFGS-B", jac=True, callback=after_iteration, options=options)
    is_stale = best is not start and best.information is start.information
    return _iterate(objective, best.point) if is_stale else best, max(result.nit, 1)


def quasi_newton(objective: Objective, point: Point, iterations: int) -> Iterate:
    iterate = _iterate(objective, point)
    while iterations > 0 and not iterate.has_stopped:
        better, spent = _run(objective, iterate, iterations)
        iterate = better._replace(has_stopped=True) if better is iterate else better
        iterations -= spent
        if objective.noise:
            objective.measure_noise(iterate.point)
    return iterate
