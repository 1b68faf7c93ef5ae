"""Take paths again from other parents, and change their noise so that each meets its old self.

The noise changes by K (old state - new state), with gains K that are fixed beforehand. That map keeps volumes and is
its own inverse, so a Metropolis step needs only the ratio of the noises' and the samples' densities, up to the sample
at which the two paths meet. The gains are those of a linear-quadratic regulator whose penalty on the distance grows.
"""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, log_density, measure, set_observation
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import Transition
from statespeech.kernels import (
    Block,
    Closures,
    Empty,
    Integers,
    Matrices,
    Matrix,
    Struct,
    Zeros,
    closures,
    inner,
    invoke_nth,
    kernel,
    page,
    rows_of,
)
from statespeech.kernels.blocks import BLOCK, add_product, add_scaled, copy, fill, multiply
from statespeech.kernels.elementwise import add_squares, snap
from statespeech.kernels.gaussian import Workspace, triangularise, workspace
from statespeech.kernels.random import key_for
from statespeech.kernels.resampling import gather, scatter
from statespeech.methods.particle.genealogy import Genealogy
from statespeech.methods.particle.plans import PIECES, PLAN, replay
from statespeech.model.series import Chunk

MET = 1e-5  # the distance, in the filter's deviations, at which two paths count as one
GROWTH, MOST_PENALTY = 100.0, 1e10
POINTS = 4  # at which the dynamics are linearised
NEW, OLD, NOISE, IS_APART, LABELS = range(5)  # the rows of `sums`; the first three are log densities


class RegimeModel(Struct):
    transition: Transition
    linearised: Transition
    observation: Observation
    hx = Block("outputs, lanes")


class Coupling(Struct):
    steps: Closures  # `_step`, in each regime
    noises: Integers  # of each regime
    count: int
    past: Genealogy  # one regime's after another. The paths take the place of the first's particles.
    labels = Empty("T * count", int)  # the particle that each path was: that names its regime and its bridges
    whiteners: Matrices  # (T, d, d): W Wᵀ is the filter's precision
    tolerances: Matrix  # (T, d)
    slopes = Zeros("recent * K, r + d, d")  # of the latest steps in each regime, by the noise and the state
    shares = Zeros("recent, K")  # likewise, of the paths
    gains = Zeros("recent * K, r, d")  # for each step of an attempt and each regime
    trials = Empty("1 + recent, d + r, count")  # the new parents; then each step's states over their noise
    parents = Empty("d, count")  # the old ones
    lengths = Empty("count", int)  # how many steps each path took to meet its old self; -1 until it has
    log_ratios = Empty("count")
    members = Empty("BLOCK", int)  # the paths in the block
    x = Block("d, lanes")
    old = Block("d, lanes")
    noise = Block("r, lanes")
    sums = Block("5, lanes")
    costs = Block("r + d, 1 + r + 2 * d")  # the regulator's square roots, with a column for each equation
    cost_to_go = Block("d, 1 + 2 * d")  # its square root
    work: Workspace


def coupling(
    problems: list[Problem], past: Genealogy, count: int, most_steps: int, std: np.ndarray, cov: np.ndarray
) -> Coupling:
    length, size = std.shape
    noises = past.noise.shape[1]
    lanes = max(BLOCK, 1 + size + noises)
    models = []
    for problem in problems:
        model = RegimeModel(
            problem.sizes,
            transition=problem.transition("float32", lanes, 1, is_random=True),
            linearised=problem.transition("linearised", lanes, 1),
            observation=problem.observation("float32", lanes),
            lanes=lanes,
        )
        model.transition.bridge.key = ~key_for(problem.seed, "particles")
        models.append(model)
    scales = np.maximum(std, np.maximum(1e-3 * np.median(std, axis=0), 1e-140))
    values, vectors = np.linalg.eigh(cov / scales[:, None] / scales[:, :, None])
    return Coupling(
        dict(T=length, d=size, r=noises, K=len(problems), recent=most_steps, lanes=lanes),
        steps=closures(_step, models),
        noises=np.array([problem.noises for problem in problems], np.int64),
        count=count,
        past=past,
        whiteners=np.ascontiguousarray(vectors / np.sqrt(values.clip(1e-10))[:, None] / scales[:, :, None]),
        tolerances=MET * scales,
        work=workspace(noises + size, 1 + noises + 2 * size),
    )


@inner
def locate(coupling: Coupling, label: int, row: int) -> tuple[int, int]:
    """The row of the genealogy, and the particle there, that a label at this sample stands for."""
    regime, particle = divmod(label, coupling.count) if label >= coupling.count else (0, label)
    return regime * len(coupling.tolerances) + row, particle


@inner
def noises_used(coupling: Coupling, label: int, row: int) -> int:
    regime = label // coupling.count if label >= coupling.count else 0
    return coupling.past.plans[PLAN * (regime * len(coupling.tolerances) + row) + PIECES] * coupling.noises[regime]


def _step(
    model: RegimeModel, coupling: Coupling, chunk: Chunk, row: int, regime: int, count: int, linearises: bool
) -> None:
    """Take `x` to this sample under `noise`. Unless it `linearises`, also weigh that and `old` by the sample."""
    transition = model.linearised if linearises else model.transition
    if len(transition.bridge.normals):
        copy(rows_of(coupling.sums, LABELS, 1), transition.bridge.labels, count)
    plan = coupling.past.plans[PLAN * (regime * len(chunk.t) + row) :]
    replay(transition, chunk, row, plan, coupling.x, coupling.noise, count)
    if linearises:
        return
    set_observation(model.observation, chunk, row)
    fill(rows_of(coupling.sums, NEW, 2), 0.0, count)
    if model.observation.seen:
        for side in (NEW, OLD):
            x = coupling.x if side == NEW else coupling.old
            measure(model.observation, x, model.hx, count)
            log_density(model.observation, x, model.hx, rows_of(coupling.sums, side, 1), count)


@inner
def linearise(coupling: Coupling, chunk: Chunk, row: int, parents: np.ndarray) -> None:
    """Note each regime's share of the paths at this sample, and its step's mean slopes at a few of their `parents`."""
    x, count = coupling.x, coupling.count
    noises = len(coupling.noise)
    slot = row % len(coupling.shares)
    shares = coupling.shares[slot]
    labels = coupling.labels[row * count :]
    for regime in range(len(shares)):
        shares[regime] = 0.0 if len(shares) > 1 else count
    if len(shares) > 1:
        for path in range(count):
            shares[labels[path] // count] += 1
    for regime in range(len(shares)):
        slopes = page(coupling.slopes, slot * len(shares) + regime)
        points = min(POINTS, int(shares[regime]))
        for point in range(points):
            path = count * point // points
            while labels[path] // count != regime:
                path = (path + 1) % count
            at, particle = locate(coupling, parents[path], row - 1)
            fill(x, 0.0, 1 + len(slopes))
            fill(coupling.noise, 0.0, 1 + len(slopes))
            for i in range(len(x)):
                x[i, 0] = coupling.past.states[at, i, particle]
                x[i, 1 + noises + i] = coupling.tolerances[row - 1, i] / MET
            for j in range(noises):
                coupling.noise[j, 1 + j] = 1.0
            invoke_nth(coupling.steps, regime, (coupling, chunk, row, regime, 1 + len(slopes), True))
            for j in range(len(slopes)):
                scale = (MET / coupling.tolerances[row - 1, j - noises] if j >= noises else 1.0) / points
                for i in range(len(x)):
                    slope = scale * x[i, 1 + j]
                    slopes[j, i] = (slopes[j, i] if point else 0.0) + (slope if math.isfinite(slope) else 0.0)


@kernel
def find_gains(coupling: Coupling, first: int, steps: int, horizon: int) -> None:
    """Riccati's recursion in square roots, back from the last step. The penalty grows beyond the `horizon`."""
    costs, to_go = coupling.costs, coupling.cost_to_go
    size, noises, regimes = len(coupling.x), len(coupling.noise), len(coupling.noises)
    fill(to_go, 0.0, to_go.shape[1])
    for step in range(steps - 1, -1, -1):
        slot = (first + step) % len(coupling.shares)
        root = math.sqrt(min(GROWTH ** max(step + 1 - horizon, 0) / horizon, MOST_PENALTY))
        for i in range(size):
            for j in range(size):
                to_go[i, 1 + size + j] = root * coupling.whiteners[first + step, i, j]
        commonest = coupling.shares[slot].argmax()
        for turn in range(regimes):
            regime = (commonest + 1 + turn) % regimes  # the commonest comes last, and sets the cost to go
            if coupling.shares[slot, regime] == 0:
                continue
            fill(costs, 0.0, costs.shape[1])
            multiply(page(coupling.slopes, slot * regimes + regime), to_go, costs, 1 + 2 * size)
            for j in range(noises):
                costs[j, 1 + 2 * size + j] = 1.0
            triangularise(costs, len(costs), 1 + 2 * size + noises, coupling.work)
            gains = page(coupling.gains, step * regimes + regime)
            for i in range(size):
                for j in range(noises - 1, -1, -1):
                    rest = costs[noises + i, 1 + j]
                    for later in range(j + 1, noises):
                        rest -= costs[later, 1 + j] * gains[later, i]
                    gains[j, i] = rest / costs[j, 1 + j]
        for i in range(size):
            for j in range(size):
                to_go[i, 1 + j] = costs[noises + i, 1 + noises + j]


@inner
def _advance_block(coupling: Coupling, chunk: Chunk, row: int, step: int, regime: int, count: int) -> None:
    x, old, members, sums = coupling.x, coupling.old, coupling.members, coupling.sums
    noise = rows_of(coupling.noise, 0, noises_used(coupling, regime * coupling.count, row))
    gather(page(coupling.trials, step), members, 0, x, count)
    gather(page(coupling.past.states, row - 1) if step else coupling.parents, members, 0, old, count)
    gather(page(coupling.past.noise, row), members, 0, noise, count)
    for n in range(count):
        sums[LABELS, n] = coupling.labels[row * coupling.count + members[n]] - regime * coupling.count

    log_ratio = rows_of(sums, NOISE, 1)
    fill(log_ratio, 0.0, count)
    add_squares(noise, 0.5, log_ratio, count)
    add_scaled(x, -1.0, old, count)
    add_product(page(coupling.gains, step * len(coupling.noises) + regime), old, noise, count)
    add_squares(noise, -0.5, log_ratio, count)
    gather(page(coupling.past.states, row), members, 0, old, count)
    invoke_nth(coupling.steps, regime, (coupling, chunk, row, regime, count, False))
    snap(x, old, coupling.tolerances[row], rows_of(sums, IS_APART, 1), count)

    scatter(x, members, page(coupling.trials, step + 1), count)
    scatter(noise, members, rows_of(page(coupling.trials, step + 1), len(x), len(noise)), count)
    for n in range(count):
        path = np.uint64(members[n])
        coupling.log_ratios[path] += sums[NOISE, n] + (sums[NEW, n] - sums[OLD, n] if sums[IS_APART, n] else 0.0)
        if not sums[IS_APART, n] or row == len(chunk.t) - 1 or not coupling.log_ratios[path] > -math.inf:
            coupling.lengths[path] = step + 1


@inner
def meet(coupling: Coupling, chunk: Chunk, first: int, steps: int) -> None:
    """Take the paths whose `lengths` are -1 on from `trials[0]`, adding to their `log_ratios`, until they have met."""
    count = coupling.count
    for step in range(steps):
        row = first + step
        labels = coupling.labels[row * count :]
        is_done = True
        for regime in range(len(coupling.noises)):
            if not coupling.shares[row % len(coupling.shares), regime]:
                continue
            filled = 0
            for path in range(count):
                coupling.members[filled] = path
                filled += (coupling.lengths[path] < 0) & (np.uint64(labels[path] - regime * count) < np.uint64(count))
                if filled == BLOCK or (filled and path == count - 1):
                    _advance_block(coupling, chunk, row, step, regime, filled)
                    filled = 0
                    is_done = False
        if is_done:
            return
