"""A sub-step of the default solver where the drift is stiff: extrapolated linearly implicit Euler (Deuflhard 1985).

It solves x' = g(x, t) + force in steps of its own, each as long as the tolerance allows. A step of length H is taken as
n = 1, 2... Euler steps of h = H / n,

    (I - h J) Δx = h (g(x, t + h) + force),    J = ∂g/∂x at the step's start,

and their results are extrapolated to h = 0 (Hairer and Wanner 1996, IV.9). The order holds for any J, so the directions
of a linearisation can share their point's. Points are taken one at a time.

A constant force stands for noise only while the components that it pushes relax slowly. How far they do is recorded as
an error, so noise on a stiff component still gets sub-steps that resolve it.
"""

import math

import numpy as np

from statespeech.codegen.graph import STEP, TIME
from statespeech.discretisation.local_error import DIFFUSION
from statespeech.discretisation.transition import STIFF, Transition, is_stopped, locate
from statespeech.kernels import LANES, Block, Closure, Struct, Zeros, closure, inner, lu, page, view
from statespeech.kernels.blocks import add_scaled, all_finite, copy
from statespeech.kernels.columns import copy_columns
from statespeech.kernels.elementwise import combine
from statespeech.kernels.program import Program, run
from statespeech.model.traced.equations import Equations

ORDER = 5
MOST_STEPS, TRIAL_STEPS = 20_000, 200  # in a sub-step; and before the drift must have shown itself stiff
SHORTEST = 1e-14  # of the sub-step. It is accepted, as a component that grows from zero has no relative accuracy yet.
UNRESOLVED = 0.25  # the `_noise_error` where rate × step is one
# The error in one step, as a share of the tolerance. With no noise to wash them out, errors add up.
NOISY_SHARE, NOISELESS_SHARE = 1e-2, 1e-5


class Extrapolation(Struct):
    drift: Program  # linearised
    has_noise: bool
    fastest: float = 0.0  # the largest |J[i, i]| so far in this sub-step
    is_singular: bool  # whether noise reaches some direction only through the drift
    x = Block("d, lanes")  # one point, and any directions
    force = Block("d, lanes")
    origin = Zeros("d")  # the point at the start of the sub-step
    reach = Zeros("2, d")  # how far it has since been from there; the largest that any direction has been
    change = Block("d, lanes")
    table = Block("ORDER + 1, d, lanes")  # the latest row of Aitken and Neville's, and a page to spare
    units = Block("d, 1 + d")
    jacobian = Block("d, 1 + d")  # from column 1
    factors = Zeros("d, d")
    pivots = Zeros("d", int)
    results = Block("d, count")


def build(equations: Equations, mode: str, lanes: int, known: np.ndarray) -> Closure:
    solver = Extrapolation(
        dict(d=equations.size, count=lanes, lanes=lanes if mode == "linearised" else 1),
        drift=equations.drift.program("linearised", max(lanes, 1 + equations.size), known),
        has_noise=bool(equations.noises),
        is_singular=bool(equations.noise_structure.is_singular),
    )
    return closure(move, solver)


@inner
def _find_jacobian(solver: Extrapolation) -> None:
    x, units = solver.x, solver.units
    for i in range(len(x)):
        units[i, 0] = x[i, 0]
        units[i, 1 + i] = max(abs(x[i, 0]), 1e-6 * solver.reach[0, i]) or 1.0  # which sizes any numerical derivative
    run(solver.drift, units, units, solver.jacobian, 1 + len(x))
    for i in range(len(x)):
        for j in range(len(x)):
            slope = solver.jacobian[i, 1 + j] / units[j, 1 + j]
            solver.jacobian[i, 1 + j] = slope if math.isfinite(slope) else 0.0
        solver.fastest = max(solver.fastest, abs(solver.jacobian[i, 1 + i]))


@inner
def _is_stiff(solver: Extrapolation, transition: Transition) -> bool:
    """A fast oscillation also makes the stages diverge, but no implicit step can pass over it."""
    return solver.fastest * transition.span > STIFF / 100


@inner
def _factorise(solver: Extrapolation, h: float) -> None:
    for i in range(len(solver.x)):
        for j in range(len(solver.x)):
            solver.factors[i, j] = (i == j) - h * solver.jacobian[i, 1 + j]
    lu.factorise(solver.factors, solver.pivots)


@inner
def _extrapolate(solver: Extrapolation, time: float, length: float, latest: float, columns: int) -> None:
    """Leave the step's result in the table's first page, and that of one order less in the second."""
    table, change, spare = solver.table, solver.change, page(solver.table, ORDER)
    for n in range(1, ORDER + 1):
        h, x = length / n, page(table, n - 1)
        _factorise(solver, h)
        copy(solver.x, x, columns)
        for k in range(1, n + 1):
            solver.drift.known[TIME] = min(time + k * h, latest)
            run(solver.drift, x, x, change, columns)
            combine(h, change, h, solver.force, change, columns)
            lu.solve(solver.factors, solver.pivots, change, columns)
            add_scaled(change, 1.0, x, columns)
        for j in range(n - 1, 0, -1):
            combine(1.0, page(table, j), -1.0, page(table, j - 1), spare, columns)
            combine(1.0, page(table, j), j / (n - j), spare, page(table, j - 1), columns)


@inner
def _error_ratio(solver: Extrapolation, tolerance: float, columns: int) -> float:
    """The point's error is relative to its size or its motion, whichever is less, and a direction's to the largest."""
    best, lower, worst = page(solver.table, 0), page(solver.table, 1), 0.0
    if not all_finite(best, columns):
        return math.inf
    for i in range(len(best)):
        size = max(abs(best[i, 0]), abs(solver.x[i, 0]))
        motion = max(solver.reach[0, i], abs(best[i, 0] - solver.origin[i]))
        scale = min(max(size, 1e-6 * motion), motion) * (NOISY_SHARE if solver.has_noise else NOISELESS_SHARE)
        worst = max(worst, abs(best[i, 0] - lower[i, 0]) / (tolerance * scale + 1e-13 * size + 1e-300))
        error, spread = 0.0, 1e-6 * solver.reach[1, i]
        for j in range(1, columns):
            error = max(error, abs(best[i, j] - lower[i, j]))
            spread = max(spread, abs(best[i, j]), abs(solver.x[i, j]))
        worst = max(worst, error / (NOISY_SHARE * tolerance * spread + 1e-300))
    return worst


@inner
def _accept(solver: Extrapolation, columns: int) -> None:
    x = solver.x
    copy(page(solver.table, 0), x, columns)
    for i in range(len(x)):
        solver.reach[0, i] = max(solver.reach[0, i], abs(x[i, 0] - solver.origin[i]))
        for j in range(1, columns):
            solver.reach[1, i] = max(solver.reach[1, i], abs(x[i, j]))
    _find_jacobian(solver)


@inner
def _noise_error(solver: Extrapolation, transition: Transition, columns: int) -> float:
    """Record how much of the force the drift takes away in one implicit step, and return the largest share of it.

    With n sub-steps, the variance of the noise's integral also lacks 1 / 4n² of itself.
    """
    step, force, left, sums = transition.known[STEP], solver.force, solver.change, transition.controller.sums
    _factorise(solver, step)
    copy(force, left, columns)
    lu.solve(solver.factors, solver.pivots, left, columns)
    lacking, worst = solver.is_singular / (2 * transition.substeps**2), 0.0
    for i in range(len(force)):
        error = size = 0.0
        for j in range(columns):
            if force[i, j]:
                error += (left[i, j] - force[i, j]) ** 2
                size += force[i, j] ** 2
        sums[i, DIFFUSION] += step**2 * (error + lacking * size)
        sums[i, DIFFUSION + 1] += step**2 * size
        worst = max(worst, error / size) if size else worst
    return worst


@inner
def _integrate(solver: Extrapolation, transition: Transition, substep: int, columns: int) -> bool:
    """Take `x` through the sub-step. Returns False if it cannot, or if shorter explicit ones would serve better."""
    time, earliest, latest = locate(transition, substep)
    span = length = transition.known[STEP]
    transition.known[TIME] = max(time, earliest)
    solver.fastest = done = 0.0
    for i in range(len(solver.x)):
        solver.origin[i] = solver.x[i, 0]
        solver.reach[0, i] = solver.reach[1, i] = 0.0
    _find_jacobian(solver)
    if _noise_error(solver, transition, columns) > UNRESOLVED:
        return False
    for steps in range(MOST_STEPS):
        if steps == TRIAL_STEPS and not _is_stiff(solver, transition):
            return False
        is_last = length >= span - done
        length = min(length, span - done)
        _extrapolate(solver, max(time + done, earliest), length, latest, columns)
        ratio = _error_ratio(solver, transition.controller.tolerance, columns)
        if ratio <= 1 or (length <= SHORTEST * span and ratio < math.inf):
            _accept(solver, columns)
            if is_last:
                return _noise_error(solver, transition, columns) <= UNRESOLVED
            done += length
        elif length <= SHORTEST * span or is_stopped(transition, solver.x, columns, 1000):
            break
        length = max(length * min(max(0.8 * ratio ** (-1 / ORDER), 0.1), 6.0), SHORTEST * span)
    return False


def move(
    solver: Extrapolation, transition: Transition, x: np.ndarray, force: np.ndarray, count: int, substep: int
) -> None:
    """Set `was_stiff`, or else leave x as it is, for an explicit step."""
    columns, is_stiff = count if transition.linearised else 1, False
    for lane in range(0, count, columns):
        copy_columns(view(x, lane, len(x), x.shape[1]), solver.x, columns)
        copy_columns(view(force, lane, len(x), force.shape[1]), solver.force, columns)
        if not _integrate(solver, transition, substep, columns) or is_stopped(transition, x, count, 1000):
            return
        is_stiff |= _is_stiff(solver, transition)
        copy_columns(solver.x, view(solver.results, lane, len(x), solver.results.shape[1]), columns)
        if lane == 2 * LANES and not is_stiff:  # those were the lanes that diverged
            return
    if is_stiff:
        transition.was_stiff = True
        copy_columns(solver.results, x, count)
