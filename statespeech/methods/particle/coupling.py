"""Take paths again from other parents, and bend their noise so that each rejoins its old self.

The noise changes by -K (new state - old state), with gains K that are fixed beforehand. That map keeps volumes and is
its own inverse, so a Metropolis step needs only the ratio of the noises' and the samples' densities, up to the sample
at which the two paths meet. The gains are those of a linear-quadratic regulator whose price on the distance grows.
"""

import ctypes
import math

import numpy as np
from numba import types

from statespeech.discretisation.observation import Observation, log_density, measure, set_observation
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.propagation import follow
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import Transition, begin_interval, plan
from statespeech.kernels import (
    LANES,
    Integers,
    Matrices,
    Matrix,
    Struct,
    Vector,
    block,
    inline,
    inner,
    kernel,
    page,
    rows_of,
    struct,
)
from statespeech.kernels._numba.jit import address_of, keyed_by_source
from statespeech.kernels._numba.memory import call
from statespeech.kernels._numba.simd import load, splat, store, where
from statespeech.kernels.blocks import BLOCK, add_product, copy, fill, multiply
from statespeech.kernels.gaussian import Workspace, triangularise, workspace
from statespeech.kernels.random import key_for
from statespeech.kernels.resampling import gather
from statespeech.methods.particle.genealogy import Genealogy, fact
from statespeech.methods.particle.window import BASE, PIECES, SPLITS
from statespeech.model.series import Chunk

MET = 1e-5  # the distance, in the filter's deviations, at which two paths count as one
GROWTH, MOST_PRICE = 100.0, 1e10
POINTS = 4  # at which the dynamics are linearised


@struct
class Stepper(Struct):
    """One regime's model."""

    transition: Transition
    linearised: Transition
    observation: Observation
    hx: Matrix


@struct
class Coupling(Struct):
    step: int  # the address of `_step`
    steppers: Integers  # and theirs
    owners: object
    noises: Integers  # of each regime
    count: int
    past: Genealogy  # one regime's after another. The paths take the place of the first's particles.
    labels: Integers  # (T, count): the particle that each path was, which names its regime and its bridges' noise
    whiteners: Matrices  # (T, d, d): W Wᵀ is the filter's precision
    tolerances: Matrix  # (T, d)
    slopes: Matrices  # for each of the latest samples and each regime: the step's, transposed, in the noise and state
    shares: Matrix  # likewise, of the paths
    gains: Matrices  # for each step of an attempt and each regime
    trials: Matrices  # for each step, the new states over their controls; first come the new parents
    parents: Matrix  # the old ones
    lengths: Integers  # how many steps each path took to rejoin; -1 until it has
    log_ratios: Vector
    members: Integers  # the paths in the block
    x: Matrix
    old: Matrix
    controls: Matrix
    sums: Matrix  # a block's log densities: at the new state, at the old, and of the noises
    costs: Matrix  # the regulator's square roots: a row for each unknown and a column for each equation
    price: Matrix
    work: Workspace


def coupling(
    problems: list[Problem], past: Genealogy, count: int, most_steps: int, std: np.ndarray, cov: np.ndarray
) -> Coupling:
    (length, size), controls, regimes = std.shape, past.controls.shape[1], len(problems)
    lanes = max(BLOCK, 1 + size + controls)
    steppers = [
        Stepper(
            transition=problem.transition("float32", lanes, 1, is_random=True),
            linearised=problem.transition("linearised", lanes, 1),
            observation=problem.observation("float32", lanes),
            hx=block(len(problem.equations.h) + problem.equations.has_density, lanes),
        )
        for problem in problems
    ]
    for problem, stepper in zip(problems, steppers):
        stepper.transition.bridge.key = ~key_for(problem.seed, "particles")
    scales = np.maximum(std, np.maximum(1e-3 * np.median(std, axis=0), 1e-140))
    values, vectors = np.linalg.eigh(cov / scales[:, None] / scales[:, :, None])
    kinds = Stepper._numba_type_, Coupling._numba_type_, Chunk._numba_type_, *[types.int64] * 3, types.boolean
    return Coupling(
        step=address_of(_step, *kinds),
        steppers=np.array([ctypes.addressof(stepper) for stepper in steppers], np.int64),
        owners=steppers,
        noises=np.array([problem.noises for problem in problems], np.int64),
        count=count,
        past=past,
        labels=np.empty(length * count, np.int64),
        whiteners=np.ascontiguousarray(vectors / np.sqrt(values.clip(1e-10))[:, None] / scales[:, :, None]),
        tolerances=MET * scales,
        slopes=np.zeros((most_steps * regimes, controls + size, size)),
        shares=np.zeros((most_steps, regimes)),
        gains=np.zeros((most_steps * regimes, controls, size)),
        trials=np.empty((1 + most_steps, size + controls, count)),
        parents=np.empty((size, count)),
        lengths=np.empty(count, np.int64),
        log_ratios=np.empty(count),
        members=np.empty(BLOCK, np.int64),
        x=block(size, lanes),
        old=block(size, lanes),
        controls=block(controls, lanes),
        sums=block(4, lanes),
        costs=block(controls + size, 1 + controls + 2 * size),
        price=block(size, 1 + 2 * size),
        work=workspace(controls + size, 1 + controls + 2 * size),
    )


@inline
def controls_used(tools: Coupling, regime: int, row: int) -> int:
    return fact(tools.past, regime * len(tools.tolerances) + row, PIECES) * tools.noises[regime]


@inline
def place_of(tools: Coupling, index: int) -> tuple[int, int]:
    """The regime and the particle that an index stands for."""
    return divmod(index, tools.count) if index >= tools.count else (0, index)


@keyed_by_source
def _step(stepper: Stepper, tools: Coupling, chunk: Chunk, row: int, regime: int, count: int, linearises: bool) -> None:
    """Take `x` to this sample under `controls`. Unless it `linearises`, also weigh that and `old` by the sample."""
    transition, at = stepper.linearised if linearises else stepper.transition, regime * len(chunk.t) + row
    pieces, observation = fact(tools.past, at, PIECES), stepper.observation
    begin_interval(transition, chunk, row)
    plan(transition, fact(tools.past, at, BASE), fact(tools.past, at, SPLITS))
    copy(rows_of(tools.sums, 3, 1), transition.bridge.labels, count if len(transition.bridge.normals) else 0)
    follow(transition, tools.x, tools.controls, pieces, count)
    error_ratio(transition)  # the filter has settled the sub-steps, so this only clears the record
    if linearises:
        return
    set_observation(observation, chunk, row)
    fill(rows_of(tools.sums, 0, 2), 0.0, count)
    for side in range(2 if observation.seen else 0):
        measure(observation, tools.old if side else tools.x, stepper.hx, count)
        log_density(observation, stepper.hx, rows_of(tools.sums, side, 1), count)


@inner
def linearise(tools: Coupling, chunk: Chunk, row: int, parents: np.ndarray) -> None:
    """Note each regime's share of the paths at this sample, and its step's mean slopes at a few of their `parents`."""
    count, size, controls, regimes = tools.count, len(tools.x), len(tools.controls), len(tools.steppers)
    slot, labels, columns = row % len(tools.shares), tools.labels[row * count :], 1 + size + controls
    for regime in range(regimes):
        tools.shares[slot, regime] = 0.0 if regimes > 1 else count
    for path in range(count if regimes > 1 else 0):
        tools.shares[slot, labels[path] // count] += 1
    for regime in range(regimes):
        slopes, points = page(tools.slopes, slot * regimes + regime), min(POINTS, int(tools.shares[slot, regime]))
        for point in range(points):
            path = count * point // points
            while labels[path] // count != regime:
                path = (path + 1) % count
            source, particle = place_of(tools, parents[path])
            fill(tools.x, 0.0, columns)
            fill(tools.controls, 0.0, columns)
            for i in range(size):
                tools.x[i, 0] = tools.past.states[source * len(chunk.t) + row - 1, i, particle]
                tools.x[i, 1 + controls + i] = tools.tolerances[row - 1, i] / MET
            for j in range(controls):
                tools.controls[j, 1 + j] = 1.0
            call(tools.step, (tools.steppers[regime], tools, chunk, row, regime, columns, True))
            for j in range(controls + size):
                scale = (MET / tools.tolerances[row - 1, j - controls] if j >= controls else 1.0) / points
                for i in range(size):
                    slope = scale * tools.x[i, 1 + j]
                    slopes[j, i] = (slopes[j, i] if point else 0.0) + (slope if math.isfinite(slope) else 0.0)


@kernel
def find_gains(tools: Coupling, first: int, steps: int, gentle: int) -> None:
    """Riccati's recursion in square roots, back from the last step. The price rises after the `gentle` ones.

    It leaves in `price` the root of the whole cost of a change in the parent.
    """
    costs, price = tools.costs, tools.price
    size, controls, regimes = len(tools.x), len(tools.controls), len(tools.steppers)
    fill(price, 0.0, price.shape[1])
    for step in range(steps - 1, -1, -1):
        row, root = first + step, math.sqrt(min(GROWTH ** max(step + 1 - gentle, 0) / gentle, MOST_PRICE))
        shares, commonest = tools.shares[row % len(tools.shares)], 0
        for i in range(size):
            for j in range(size):
                price[i, 1 + size + j] = root * tools.whiteners[row, i, j]
        for regime in range(regimes):
            commonest = regime if shares[regime] > shares[commonest] else commonest
        for turn in range(regimes):
            regime = (commonest + 1 + turn) % regimes  # the commonest comes last, and sets the earlier steps' price
            if shares[regime] == 0:
                continue
            fill(costs, 0.0, costs.shape[1])
            multiply(page(tools.slopes, row % len(tools.shares) * regimes + regime), price, costs, 1 + 2 * size)
            for j in range(controls):
                costs[j, 1 + 2 * size + j] = 1.0
            triangularise(costs, len(costs), 1 + 2 * size + controls, tools.work)
            gains = page(tools.gains, step * regimes + regime)
            for i in range(size):
                for j in range(controls - 1, -1, -1):
                    rest = costs[controls + i, 1 + j]
                    for later in range(j + 1, controls):
                        rest += costs[later, 1 + j] * gains[later, i]
                    gains[j, i] = -rest / costs[j, 1 + j]
        for i in range(size):
            for j in range(size):
                price[i, 1 + j] = costs[controls + i, 1 + controls + j]


@inner
def _deliver(block: np.ndarray, members: np.ndarray, out: np.ndarray, count: int) -> None:
    for i in range(len(block)):
        row, target = rows_of(block, i, 1), rows_of(out, i, 1)
        for lane in range(count):
            target[0, np.uint64(members[lane])] = row[0, lane]


@inner
def _add_squares(controls: np.ndarray, scale: float, out: np.ndarray, count: int) -> None:
    for j in range(len(controls)):
        for lane in range(0, count, LANES):
            store(out, 0, lane, load(out, 0, lane) + scale * load(controls, j, lane) * load(controls, j, lane))


@inner
def _advance_block(tools: Coupling, chunk: Chunk, row: int, step: int, regime: int, count: int) -> None:
    x, old, members, past, sums, size = tools.x, tools.old, tools.members, tools.past, tools.sums, len(tools.x)
    controls, noises = rows_of(tools.controls, 0, controls_used(tools, regime, row)), rows_of(sums, 2, 1)
    gather(page(tools.trials, step), members, 0, x, count)
    gather(page(past.states, row - 1) if step else tools.parents, members, 0, old, count)
    gather(page(past.controls, row), members, 0, controls, count)
    for lane in range(count):
        sums[3, lane] = tools.labels[row * tools.count + members[lane]] - regime * tools.count
    fill(noises, 0.0, count)
    _add_squares(controls, 0.5, noises, count)
    for i in range(size):
        for lane in range(0, count, LANES):
            store(old, i, lane, load(x, i, lane) - load(old, i, lane))
    add_product(page(tools.gains, step * len(tools.steppers) + regime), old, controls, count)
    _add_squares(controls, -0.5, noises, count)
    gather(page(past.states, row), members, 0, old, count)
    call(tools.step, (tools.steppers[regime], tools, chunk, row, regime, count, False))

    for lane in range(0, count, LANES):
        apart = splat(0.0)
        for i in range(size):
            before = load(old, i, lane)
            apart = where(abs(load(x, i, lane) - before) <= tools.tolerances[row, i] + 1e-14 * abs(before), apart, 1.0)
        for i in range(size):
            store(x, i, lane, where(apart == 0, load(old, i, lane), load(x, i, lane)))
        store(sums, 0, lane, load(noises, 0, lane) + where(apart == 0, 0.0, load(sums, 0, lane) - load(sums, 1, lane)))
        store(sums, 1, lane, apart)
    _deliver(x, members, page(tools.trials, step + 1), count)
    _deliver(controls, members, rows_of(page(tools.trials, step + 1), size, len(controls)), count)
    for lane in range(count):
        path = np.uint64(members[lane])
        tools.log_ratios[path] += sums[0, lane]
        if sums[1, lane] == 0 or row == len(chunk.t) - 1 or not tools.log_ratios[path] > -math.inf:
            tools.lengths[path] = step + 1


@inner
def rejoin(tools: Coupling, chunk: Chunk, first: int, steps: int) -> None:
    """Take the paths whose `lengths` are -1 on from `trials[0]`, adding to their `log_ratios`, until they rejoin."""
    count = tools.count
    for step in range(steps):
        row, is_done = first + step, True
        for regime in range(len(tools.steppers)):
            filled, labels = 0, tools.labels[row * count :]
            for path in range(count if tools.shares[row % len(tools.shares), regime] else 0):
                tools.members[filled] = path
                filled += (tools.lengths[path] < 0) & (np.uint64(labels[path] - regime * count) < np.uint64(count))
                if filled == BLOCK or (filled and path == count - 1):
                    _advance_block(tools, chunk, row, step, regime, filled)
                    filled, is_done = 0, False
        if is_done:
            return


@inline
def keep_trial(tools: Coupling, first: int, path: int) -> None:
    size, past = len(tools.x), tools.past
    for step in range(tools.lengths[path]):
        row = first + step
        for i in range(size):
            past.states[row, i, path] = tools.trials[step + 1, i, path]
        for j in range(controls_used(tools, place_of(tools, tools.labels[row * tools.count + path])[0], row)):
            past.controls[row, j, path] = tools.trials[step + 1, size + j, path]
