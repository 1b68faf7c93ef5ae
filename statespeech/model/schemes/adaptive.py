"""The default for nonlinear models: classical Runge–Kutta on the drift, with each sub-step's noise as a constant force.

For additive noise this has weak order 2, and the drift alone has order 4, so an oscillator does not gain energy as it
does under Euler's method. A state-dependent v is read where the drift alone would be at mid-step, which does not
depend on the sub-step's noise, as Itô's integral requires. The stages also measure how rough the sub-steps were.
"""

from typing import Any

import numpy as np

from statespeech.codegen.graph import STEP, TIME, Reads
from statespeech.codegen.program import Program, run
from statespeech.kernels.blocks import add_scaled, all_finite, copy, within
from statespeech.kernels.jit import inline, inner, keyed_by_source
from statespeech.kernels.memory import block, page, rows_of
from statespeech.kernels.simd import LANES, first, load, splat, store, total
from statespeech.kernels.structs import Matrices, Struct, struct
from statespeech.model.equations import Equations
from statespeech.model.transition import Transition

FORCE, POINT = 4, 5  # the blocks after the four slopes


@struct
class RungeKutta(Struct):
    drift: Program
    forcing: Program
    varying_noise: bool
    blocks: Matrices


def build(equations: Equations, mode: str, lanes: int, known: np.ndarray, failures: list[BaseException]) -> RungeKutta:
    return RungeKutta(
        drift=equations.drift.program(mode, lanes, known, failures),
        forcing=equations.forcing.program(mode, lanes, known, failures),
        varying_noise=bool(equations.forcing.reads & (Reads.STATE | Reads.TIME)),
        blocks=block(6, equations.size, lanes),
    )


@inline
def _combine(blocks: np.ndarray, row: int, lane: int) -> Any:
    """The mean velocity, and the slopes' second difference, which is (rate × step)² / 4 of it."""
    ends = load(page(blocks, 0), row, lane) + load(page(blocks, 3), row, lane)
    middles = load(page(blocks, 1), row, lane) + load(page(blocks, 2), row, lane)
    change = load(page(blocks, 3), row, lane) - load(page(blocks, 0), row, lane)
    return (ends + 2 * middles) * (1 / 6) + load(page(blocks, FORCE), row, lane), ends - middles, change


@inner
def _finish(transition: Transition, blocks: np.ndarray, x: np.ndarray, count: int, step: float) -> None:
    """Take the step, and record its roughness in the first lane and in the others' differences from it.

    The differences show how fast errors relax, even while the state follows a slow curve.
    """
    sums, shared = transition.roughness, 0.0 if transition.linearised else 1.0
    for row in range(len(x)):
        velocity, bend, change = _combine(blocks, row, 0)
        velocity_0, bend_0, change_0 = first(velocity), first(bend), first(change)
        rounding = (1e-9 * (abs(x[row, 0]) / step + abs(velocity_0))) ** 2
        bends = sizes = splat(0.0)
        for lane in range(0, count, LANES):
            velocity, bend, change = _combine(blocks, row, lane)
            store(x, row, lane, load(x, row, lane) + step * velocity)
            velocity, bend, change = velocity - shared * velocity_0, bend - shared * bend_0, change - shared * change_0
            bends += within(bend * bend, lane, 1, count)
            sizes += within(velocity * velocity + change * change, lane, 1, count)
        sums[row, 0] += bend_0**2
        sums[row, 1] += velocity_0**2 + change_0**2 + bend_0**2 + rounding
        sums[row, 2] += total(bends)
        sums[row, 3] += total(sizes + bends) + shared * count * rounding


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
        time, normals = (
            transition.begin + (done + index) * step,
            rows_of(z, index * transition.noises, transition.noises),
        )
        known[TIME] = time
        run(scheme.drift, x, normals, page(blocks, 0), count)
        if scheme.varying_noise:
            known[TIME] = time + step / 2
            copy(x, point, count)
            add_scaled(page(blocks, 0), step / 2, point, count)
        run(scheme.forcing, point, normals, force, count)
        for stage in range(1, 4):
            reach, slope = step if stage == 3 else step / 2, page(blocks, stage - 1)
            for row in range(len(x)):
                for lane in range(0, count, LANES):
                    store(
                        point, row, lane, load(x, row, lane) + reach * (load(slope, row, lane) + load(force, row, lane))
                    )
            known[TIME] = time + reach
            run(scheme.drift, point, normals, page(blocks, stage), count)
        _finish(transition, blocks, x, count, step)
        if scheme.varying_noise:
            run(scheme.forcing, x, normals, point, count)
            _compare_forces(transition.roughness, force, point, count)
    if not all_finite(x, count):
        transition.survived = done
