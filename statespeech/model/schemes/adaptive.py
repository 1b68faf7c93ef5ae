"""The default for nonlinear models: classical Runge–Kutta on the drift, with each sub-step's noise as a constant force.

The drift alone has order 4, so an oscillator does not gain energy as it does under Euler's method. A state-dependent v
is read where the drift alone would be at mid-step, which does not depend on the sub-step's noise, as Itô's integral
requires. The stages also measure how rough the sub-steps were.

Where noise reaches a direction only through the drift, as a force reaches a position, it also matters when within the
sub-step it came. A second normal for each noise then sways the last two stages, which gives the noise and its integral
their exact joint law.
"""

from typing import Any

import numpy as np

from statespeech.codegen.graph import STEP, TIME, Reads
from statespeech.codegen.program import NO_PROGRAM, Program, run
from statespeech.kernels.blocks import add_scaled, all_finite, copy, within
from statespeech.kernels.jit import inline, inner, keyed_by_source
from statespeech.kernels.memory import block, page, rows_of
from statespeech.kernels.simd import LANES, first, load, splat, store, total
from statespeech.kernels.structs import Matrices, Struct, struct
from statespeech.model.equations import Equations
from statespeech.model.transition import Transition

FORCE, POINT, SWAYED = 4, 5, 6  # the blocks after the four slopes


@struct
class RungeKutta(Struct):
    drift: Program
    forcing: Program
    sway: Program  # if v is singular
    noises: int  # v's columns
    varying_noise: bool
    blocks: Matrices


def count_normals(equations: Equations) -> int:
    return equations.noises * (1 + equations.stirring.is_singular)


def fewest_substeps(equations: Equations) -> int:
    """One sub-step spreads noise rightly through the drift once. With no noise, nothing hides the drift's error."""
    depths = [depth for depth in equations.stirring.depths if depth < np.inf]
    if not depths:
        return 4
    return 2 if max(depths) > 1 or len(depths) > count_normals(equations) else 1


def build(equations: Equations, mode: str, lanes: int, known: np.ndarray, failures: list[BaseException]) -> RungeKutta:
    sways = count_normals(equations) > equations.noises
    return RungeKutta(
        drift=equations.drift.program(mode, lanes, known, failures),
        forcing=equations.forcing.program(mode, lanes, known, failures),
        sway=equations.swayed.program(mode, lanes, known, failures) if sways else NO_PROGRAM,
        noises=equations.noises,
        varying_noise=bool(equations.forcing.reads & (Reads.STATE | Reads.TIME)),
        blocks=block(6 + sways, equations.size, lanes),
    )


@inline
def _combine(blocks: np.ndarray, row: int, lane: int) -> Any:
    """The mean velocity, and the slopes' second difference, which is (rate × step)² / 4 of it."""
    ends = load(page(blocks, 0), row, lane) + load(page(blocks, 3), row, lane)
    middles = load(page(blocks, 1), row, lane) + load(page(blocks, 2), row, lane)
    change = load(page(blocks, 3), row, lane) - load(page(blocks, 0), row, lane)
    return (ends + 2 * middles) * (1 / 6) + load(page(blocks, FORCE), row, lane), ends - middles, change


@inline
def _squares(velocity: Any, bend: Any, change: Any) -> Any:
    """The bend's square, and the size that it is judged against."""
    return bend * bend, velocity * velocity + change * change + bend * bend


@inner
def _finish(transition: Transition, blocks: np.ndarray, x: np.ndarray, count: int, step: float) -> None:
    """Take the step, and record its roughness at the first few points, and in all lanes' differences from the first.

    The differences show how fast errors relax, even while the state follows a slow curve.
    """
    sums, shared = transition.roughness, 0.0 if transition.linearised else 1.0
    points = 1 if transition.linearised else min(count, LANES)  # one alone looks rough whenever it happens to pause
    for row in range(len(x)):
        velocity, bend, change = _combine(blocks, row, 0)
        rounding = (1e-9 * (abs(x[row, 0]) / step + abs(first(velocity)))) ** 2
        bends, sizes = _squares(velocity, bend, change)
        sums[row, 0] += total(within(bends, 0, 0, points))
        sums[row, 1] += total(within(sizes, 0, 0, points)) + points * rounding
        velocity_0, bend_0, change_0 = shared * first(velocity), shared * first(bend), shared * first(change)
        bends = sizes = splat(0.0)
        for lane in range(0, count, LANES):
            velocity, bend, change = _combine(blocks, row, lane)
            store(x, row, lane, load(x, row, lane) + step * velocity)
            bend, size = _squares(velocity - velocity_0, bend - bend_0, change - change_0)
            if lane == 0 or lane + LANES > count:
                bend, size = within(bend, lane, 1, count), within(size, lane, 1, count)
            bends, sizes = bends + bend, sizes + size
        sums[row, 2] += total(bends)
        sums[row, 3] += total(sizes) + shared * count * rounding


@inner
def _compare_forces(sums: np.ndarray, used: np.ndarray, final: np.ndarray, count: int) -> None:
    for row in range(len(used)):
        changes = sizes = splat(0.0)
        for lane in range(0, count, LANES):
            a, b = within(load(used, row, lane), lane, 0, count), within(load(final, row, lane), lane, 0, count)
            changes += (a - b) * (a - b)
            sizes += (a * a + b * b) * 0.5
        sums[row, 4] += total(changes)
        sums[row, 5] += total(sizes)


@keyed_by_source
def move(
    transition: Transition, scheme: RungeKutta, x: np.ndarray, z: np.ndarray, count: int, done: int, steps: int
) -> None:
    known, blocks, step = transition.known, scheme.blocks, transition.known[STEP]
    force, point = page(blocks, FORCE), page(blocks, POINT)
    for index in range(steps):
        normals = rows_of(z, index * transition.noises, scheme.noises)
        known[TIME] = time = transition.begin + (done + index) * step
        run(scheme.drift, x, normals, page(blocks, 0), count)
        if scheme.varying_noise:
            known[TIME] = time + step / 2
            copy(x, point, count)
            add_scaled(page(blocks, 0), step / 2, point, count)
        run(scheme.forcing, point, normals, force, count)
        if scheme.sway.address:
            run(scheme.sway, x, rows_of(normals, scheme.noises, scheme.noises), page(blocks, SWAYED), count)
        for stage in range(1, 4):
            start = page(blocks, SWAYED) if scheme.sway.address and stage > 1 else x
            reach, slope = step if stage == 3 else step / 2, page(blocks, stage - 1)
            for row in range(len(x)):
                for lane in range(0, count, LANES):
                    velocity = load(slope, row, lane) + load(force, row, lane)
                    store(point, row, lane, load(start, row, lane) + reach * velocity)
            known[TIME] = time + reach
            run(scheme.drift, point, normals, page(blocks, stage), count)
        _finish(transition, blocks, x, count, step)
        if scheme.varying_noise:
            run(scheme.forcing, x, normals, point, count)
            _compare_forces(transition.roughness, force, point, count)
    if not all_finite(x, count):
        transition.survived = done
