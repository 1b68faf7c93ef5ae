"""Keep each sub-step within the model's bounds. With y for a component's distance from one, there are two kinds.

Where its noise does not vanish at the bound, the path is reflected. By Lépingle's (1995) scheme, a free step Δ ends
at least (Δ + √(Δ² - 2 σ² h log u)) / 2 from the bound, which is exact for constant coefficients.

Where it vanishes, a path near the bound is taken as the square-root process dy = (a - κ y) dt + σ √y dV that has the
same coefficients at mid-step. That is drawn exactly (Dornic, Chaté and Muñoz 2005):

    y' = 2 c Γ(2 a / σ² + Poisson(y e^(-κ h) / 2 c)),    c = σ² (1 - e^(-κ h)) / 4 κ.

Components that share its noise follow by their regression on it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.draws import Draws
from statespeech.codegen.graph import STEP, TIME, evaluate, substitute
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import apply, leaves, lift
from statespeech.discretisation.local_error import DIFFUSION
from statespeech.discretisation.transition import Transition, locate
from statespeech.kernels import Block, Closure, Struct, closure, invoke, rows_of
from statespeech.kernels.blocks import copy
from statespeech.kernels.program import Program, run
from statespeech.kernels.stages import row_sum
from statespeech.model.traced.equations import Equations, sparse_product
from statespeech.model.traced.noise_structure import is_zero

NEAR = 10.0  # times σ² h; from farther off, a step of Milstein's cannot reach the bound
FINEST = 0.1  # times σ² and the interval: the least y at which the changes in v must still be resolved


class Boundaries(Struct):
    flow: Closure
    confine: Program
    # The state before and after the free step. They become the confined state, and for each component a squared error
    # and two squares to judge it by, the second for each unit of the interval's length.
    work = Block("4 * d, lanes")


class _Step(NamedTuple):
    """Expressions for one sub-step."""

    equations: Equations
    middle: list[Any]  # where the drift alone would be halfway
    rng: Draws

    def at(self, values: Any, state: Any) -> np.ndarray:
        return lift(substitute(values, dict(zip(map(id, self.equations.x), state))))

    def variance(self, i: int) -> Any:
        return sum(entry * entry for entry in self.at(self.equations.v[i], self.middle) if not is_zero(entry))


def _vanishes_at(equations: Equations, i: int, bound: float) -> bool:
    """Whether the component's noise does, as far as three points show."""
    with np.errstate(all="ignore"):
        for point in equations.points():
            near = np.abs(evaluate(equations.v[i], point)).max(initial=0)
            point["state"][i] = bound
            if not np.abs(evaluate(equations.v[i], point)).max(initial=0) <= 1e-7 * near:
                return False
    return True


def _reflected(step: _Step, i: int, bound: float, side: int, free: Any) -> Any:
    """`side` is 1 above a lower bound, and -1 below an upper one."""
    move, h = side * (free - step.equations.x[i]), step.equations.known[STEP]
    least = (move + np.sqrt(move * move + 2 * step.variance(i) * h * step.rng.standard_exponential())) / 2
    return bound + side * np.maximum(side * (free - bound), least)


def _square_root_step(step: _Step, i: int, bound: float, side: int, free: Any) -> Any:
    equations, h = step.equations, step.equations.known[STEP]
    y, middle = side * (equations.x[i] - bound), side * (step.middle[i] - bound)
    on_bound = [bound if j == i else value for j, value in enumerate(step.middle)]
    a = np.maximum(side * step.at([equations.g[i]], on_bound)[0], 0.0)
    decay = (a - side * step.at([equations.g[i]], step.middle)[0]) / middle * h  # κ h
    variance = step.variance(i) / middle  # σ²
    c = variance * h / 4 * np.where(abs(decay) < 1e-8, 1.0, -np.expm1(-decay) / decay)
    width = equations.bounds[1, i] - equations.bounds[0, i]
    is_near = (middle > 0) & (y < NEAR * variance * h) & (y <= width / 2)
    count = step.rng.poisson(np.where(is_near, y * np.exp(-decay) / (2 * c), 0.0))
    drawn = step.rng.gamma(np.where(is_near, 2 * a / variance + count, 1.0), 2 * c)
    return np.where(is_near, bound + side * drawn, free)


def _confine(equations: Equations) -> BlockFunction:
    size, h = equations.size, equations.known[STEP]
    middle = equations.clip([x + g * (h / 2) for x, g in zip(equations.x, equations.g)])
    step = _Step(equations, middle, Draws(apply("substream", equations.seed, -0.5)))
    free = leaves("state", range(size, 2 * size))
    x, errors, sizes, floors = list(free), *([0.0] * size for _ in range(3))
    reflected = set()
    for (end, i), bound in np.ndenumerate(equations.bounds):
        if math.isinf(bound) or all(map(is_zero, equations.v[i])):
            continue
        side = 1 - 2 * end
        if not _vanishes_at(equations, i, bound):
            x[i] = _reflected(step, i, bound, side, x[i])
            reflected.add(i)
            continue
        shift = _square_root_step(step, i, bound, side, x[i]) - x[i]
        v = step.at(equations.v.flat, middle).reshape(equations.v.shape)
        shares = np.where(shift == 0, 0.0, shift / step.variance(i))
        x = [value if is_zero(cov) else value + cov * shares for value, cov in zip(x, sparse_product(v, v[i]))]
        distance = np.minimum(middle[i] - equations.bounds[0, i], equations.bounds[1, i] - middle[i])
        floors[i] = np.where(distance > 0, FINEST * step.variance(i) ** 2 / (distance * distance * h), 0.0)
    x = equations.clip(x)
    for i in reflected:  # the free step felt the drift of the wrong places, and must not span both bounds
        felt = step.at([equations.g[i]], x)[0] - step.at([equations.g[i]], free)[0]
        sizes[i], width = step.variance(i) / h, equations.bounds[1, i] - equations.bounds[0, i]
        errors[i] = 4 * abs(felt) * np.sqrt(sizes[i]) + (sizes[i] * h / width) ** 2 / 2
    return BlockFunction([*x, *errors, *sizes, *floors])


def build(equations: Equations, flow: Closure, lanes: int, known: np.ndarray) -> Closure:
    confine = equations.derived(_confine).program("exact", lanes, known)
    return closure(move, Boundaries(flow=flow, confine=confine, d=equations.size, lanes=lanes))


def move(
    solver: Boundaries, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, done: int, steps: int
) -> None:
    if transition.linearised:  # which only shapes a proposal
        invoke(solver.flow, (transition, x, z, count, done, steps))
        return
    size, work, sums = len(x), solver.work, transition.controller.sums
    for index in range(steps):
        normals = rows_of(z, index * transition.noises, transition.noises)
        copy(x, rows_of(work, 0, size), count)
        invoke(solver.flow, (transition, x, normals, count, done + index, 1))
        copy(x, rows_of(work, size, size), count)
        time, step = locate(transition, done + index)[0], transition.known[STEP]
        transition.known[TIME] = time + step / 2
        run(solver.confine, work, rows_of(normals, len(normals) - 2, 2), work, count)
        copy(work, x, count)
        for i in range(size):
            sums[i, DIFFUSION] += step**2 * row_sum(work, size + i, count)
            floor = transition.span * row_sum(work, 3 * size + i, count)
            sums[i, DIFFUSION + 1] += step**2 * (row_sum(work, 2 * size + i, count) + floor)
