"""The default for nonlinear models: classical Runge–Kutta on the drift, with each sub-step's noise as a constant force.

The drift alone has order 4, so an oscillator does not gain energy as it does under Euler's method. A state-dependent v
is read where the drift alone would be at mid-step, which does not depend on the sub-step's noise, as Itô's integral
requires, and random paths also get Milstein's term, which gives them the right skew. The stages hold an embedded
estimate of the error, for `step_control`.

Where noise reaches a direction only through the drift, as a force reaches a position, it also matters when within the
sub-step it came. A second normal for each noise then sways the last two stages, which gives the noise and its integral
their exact joint law.

Where the stages diverge so fast that only thousands of sub-steps would be stable, `extrapolation` takes the sub-step.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from statespeech.codegen.derivatives import along
from statespeech.codegen.graph import ROOT_STEP, STEP, TIME, Reads, evaluate, substitute, walk
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import leaves
from statespeech.codegen.user_function import CallFailed
from statespeech.discretisation.local_error import BRAKING, CHANGE, DIFFUSION, DRIFT, MOST_MOTION, MOTION, SPREAD, WIDTH
from statespeech.discretisation.solvers import extrapolation
from statespeech.discretisation.switches import BLIND_SUBSTEPS, timetable
from statespeech.discretisation.transition import STIFF, Transition, locate
from statespeech.kernels import LANES, Closure, Matrices, Struct, block, closure, inner, page, rows_of
from statespeech.kernels.blocks import add_scaled, all_finite, copy
from statespeech.kernels.callback import Deferred, deferred, invoke_deferred
from statespeech.kernels.elementwise import add_scaled_sum
from statespeech.kernels.program import NO_PROGRAM, Program, run
from statespeech.kernels.stages import FORCE, advance_row, diverges, leading_sums, squared_difference
from statespeech.model.traced.equations import Equations

POINT, SWAYED = FORCE + 1, FORCE + 2  # the blocks after the four slopes and the force
MOST_MILSTEIN_OPERATIONS = 3000  # as more would take too long to compile
MOST_DIFFERENCES, NUDGE = 4, 1e-4  # columns of a v that makes calls; the share of a sub-step's noise that they span
LEAST_BARE_MOTION = 1e3
STABLE = 2.5  # the most that the drift's fastest rate times an explicit sub-step can be
WITHOUT_MILSTEIN = 10.0  # times the sub-steps, for a like error in the tails


class RungeKutta(Struct):
    drift: Program
    forcing: Program
    sway: Program  # if v is singular
    implicit: Deferred
    noises: int  # v's columns
    varying_noise: bool
    strictness: float  # toward changes in v
    blocks: Matrices


def _forcing(equations: Equations) -> BlockFunction:
    """The constant velocity that adds up to one sub-step's noise."""
    return BlockFunction(equations.shock(1 / equations.known[ROOT_STEP]))


def _difference_along(equations: Equations, outputs: list[Any], velocity: list[Any]) -> list[Any]:
    """`along`, by central differences. They are limited by the one-sided ones, so that a jump gives no spike."""
    nudge = NUDGE * equations.known[ROOT_STEP]
    ahead, behind = (
        substitute(outputs, {id(x): x + sign * nudge * speed for x, speed in zip(equations.x, velocity)})
        for sign in (1, -1)
    )
    limits = [2 * np.minimum(abs(a - here), abs(here - b)) for a, here, b in zip(ahead, outputs, behind)]
    return [np.clip((a - b) / 2, -limit, limit) / nudge for a, b, limit in zip(ahead, behind, limits)]


def _milstein_forcing(equations: Equations) -> BlockFunction | None:
    """The same, plus ½ Σⱼₖ (∂vₖ vⱼ)(zⱼ zₖ - δⱼₖ). None if v cannot be differentiated in a short program."""
    nodes = [node for node in walk(equations.v.flat) if node.reads & Reads.STATE]
    if not nodes:
        return equations.derived(_forcing)
    columns, has_calls = list(equations.v.T), any(node.name == "call" for node in nodes)
    if sum(len(walk(v)) for v in columns) > MOST_MILSTEIN_OPERATIONS / 6 or has_calls * len(columns) > MOST_DIFFERENCES:
        return None
    z, slope = leaves("noise", range(equations.noises)), partial(_difference_along, equations) if has_calls else along
    shock = [sum(entry * normal for entry, normal in zip(row, z)) for row in equations.v]
    terms = zip(shock, slope(shock, shock), map(sum, zip(*(slope(list(v), list(v)) for v in columns))))
    return BlockFunction(first / equations.known[ROOT_STEP] + (second - mean) / 2 for first, second, mean in terms)


def _swayed(equations: Equations) -> BlockFunction:
    """The state, moved by a third of the variance of one sub-step's noise."""
    shocks = equations.shock(equations.known[ROOT_STEP] * 3**-0.5)
    return BlockFunction(x + shock for x, shock in zip(equations.x, shocks))


def count_normals(equations: Equations) -> int:
    return equations.noises * (1 + equations.noise_structure.is_singular)


def fewest_substeps(equations: Equations) -> int:
    """One sub-step spreads noise rightly through the drift once. With no noise, nothing hides the drift's error."""
    if equations.derived(timetable).is_blind:
        return BLIND_SUBSTEPS
    depths = [depth for depth in equations.noise_structure.depths if depth < np.inf]
    if not depths:
        return 4
    return 2 if max(depths) > 1 or len(depths) > count_normals(equations) else 1


def bare_motion(equations: Equations) -> float:
    """With no spread to judge the errors by, they should stay well under the samples' noise over many turns."""
    if equations.noise_structure.rates.any():
        return 0.0
    ratio = 0.0
    if equations.channels and not equations.has_density:
        with np.errstate(all="ignore"), suppress(CallFailed):
            point = equations.points()[0]
            noise = np.abs(evaluate(equations.w.flat, point)).reshape(len(equations.w), -1).max(axis=1)
            ratio = np.fmax.reduce(np.abs(evaluate(equations.h, point)) / noise, initial=0.0)
    return min(max(30 * ratio, LEAST_BARE_MOTION), MOST_MOTION)


def build(equations: Equations, mode: str, is_random: bool, lanes: int, known: np.ndarray) -> Closure:
    sways = count_normals(equations) > equations.noises
    milstein = equations.derived(_milstein_forcing) if is_random else None
    forcing = milstein or equations.derived(_forcing)
    solver = RungeKutta(
        drift=equations.drift.program(mode, lanes, known),
        forcing=forcing.program(mode, lanes, known),
        sway=equations.derived(_swayed).program(mode, lanes, known) if sways else NO_PROGRAM,
        implicit=deferred(partial(extrapolation.build, equations, mode, lanes, known)),
        noises=equations.noises,
        varying_noise=bool(forcing.reads & (Reads.STATE | Reads.TIME)),
        strictness=WITHOUT_MILSTEIN if is_random and not milstein else 1.0,
        blocks=block(6 + sways, equations.size, lanes),
    )
    return closure(move, solver)


@inner
def _finish(transition: Transition, blocks: np.ndarray, x: np.ndarray, count: int, step: float) -> None:
    """Take the step, and record its error at the first few points, and in all lanes' differences from the first.

    The differences show how fast errors relax, even while the state follows a slow curve.
    """
    sums, weight = transition.controller.sums, step * step
    shared = 0.0 if transition.linearised else 1.0  # a direction is a difference already
    points = 1 if transition.linearised else min(count, LANES)  # one alone looks rough whenever it happens to pause
    per_lane = 0.0 if transition.controller.is_pathwise else 1.0 if transition.linearised else 1 / count
    for row in range(len(x)):
        bends, sizes, velocity, change, size = leading_sums(blocks, row, points)
        rounding = (1e-9 * (abs(x[row, 0]) / step + abs(velocity))) ** 2
        sums[row, DRIFT] += weight * bends
        sums[row, DRIFT + 1] += weight * (sizes + points * rounding)
        sums[row, MOTION] += weight * size
        sums[row, CHANGE] += weight * change**2
        bends, spread, brakes = advance_row(blocks, x, row, step, shared, count)
        sums[row, SPREAD] += weight * bends
        sums[row, SPREAD + 1] += weight * (spread + shared * count * rounding)
        sums[row, BRAKING] += weight * brakes
        sums[row, WIDTH] += weight * (per_lane * spread + blocks[FORCE, row, 0] ** 2)


@inner
def _compare_forces(transition: Transition, used: np.ndarray, final: np.ndarray, strictness: float, count: int) -> None:
    sums, weight = transition.controller.sums, transition.known[STEP] ** 2
    for row in range(len(used)):
        changes, sizes = squared_difference(used, final, row, count)
        sums[row, DIFFUSION] += weight * strictness * changes
        sums[row, DIFFUSION + 1] += weight * sizes


def move(
    solver: RungeKutta, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, done: int, steps: int
) -> None:
    known, blocks = transition.known, solver.blocks
    force, point = page(blocks, FORCE), page(blocks, POINT)
    for index in range(steps):
        normals = rows_of(z, index * transition.noises, solver.noises)
        time, earliest, latest = locate(transition, done + index)
        step = known[STEP]
        known[TIME] = max(time, earliest)
        run(solver.drift, x, normals, page(blocks, 0), count)
        if solver.varying_noise:
            known[TIME] = time + step / 2
            copy(x, point, count)
            add_scaled(page(blocks, 0), step / 2, point, count)
        run(solver.forcing, point, normals, force, count)
        if solver.sway.is_set:
            run(solver.sway, x, rows_of(normals, solver.noises, solver.noises), page(blocks, SWAYED), count)
        for stage in range(1, 4):
            start = page(blocks, SWAYED) if solver.sway.is_set and stage > 1 else x
            reach, slope = step if stage == 3 else step / 2, page(blocks, stage - 1)
            add_scaled_sum(start, reach, slope, force, point, count)
            known[TIME] = min(time + reach, latest)
            run(solver.drift, point, normals, page(blocks, stage), count)
        transition.was_stiff = False
        if diverges(blocks, max(STABLE, STIFF / transition.substeps), min(count, 2 * LANES)):
            invoke_deferred(solver.implicit, x, (transition, x, force, count, done + index))
        if not transition.was_stiff:
            _finish(transition, blocks, x, count, step)
        if solver.varying_noise:
            run(solver.forcing, x, normals, point, count)
            _compare_forces(transition, force, point, solver.strictness, count)
    if not all_finite(x, count):
        transition.survived = done
