"""The No-U-Turn sampler (Hoffman and Gelman 2014), with the multinomial choice and criterion of Betancourt (2017).

A position q has the momentum p ~ N(0, I) and the energy H = ½ pᵀp - log π(q). With the metric's factor T, the leapfrog
step is

    p ← p + ½ ε Tᵀ ∇log π        q ← q + ε T p        p ← p + ½ ε Tᵀ ∇log π

A trajectory doubles, forward or backward at random, until it or an aligned part of it turns back: until the sum ρ of
that part's momenta opposes the momentum at one of its ends. The next draw is one of its points, with odds exp(-H).

Libraries have this sampler too, but none can run between kernels without Python, or be stopped and carried on exactly.
"""

import math

import numpy as np

from statespeech.kernels import Matrices, Matrix, Struct, Vector, Zeros, inline, inner, kernel, page
from statespeech.kernels.blocks import leading_dot
from statespeech.kernels.columns import copy_columns
from statespeech.kernels.random import Normals, draw, seek, uniform
from statespeech.kernels.tape import Tape, forward_and_backward

MOST_DEPTH = 10  # doublings
DIVERGENT = 1000.0  # an error in the energy
JITTER = 0.1  # of the step, which keeps a trajectory from falling in time with an orbit
Q, P, GRADIENT, FORCE, TOTALS, ROWS = range(6)  # a point's rows. The force is Tᵀ ∇log π, and `TOTALS` has log π and H
BACKWARD, FORWARD, CHOSEN, CANDIDATE, POINTS = range(5)
STATISTICS = "lp", "energy", "acceptance_rate", "n_steps", "diverging", "step_size"  # as ArviZ calls them
# Nesterov's dual averaging, with Hoffman and Gelman's constants.
LOG_STEP, MEAN_LOG_STEP, MEAN_SHORTFALL, COUNT, ADAPTATION = range(5)
GAMMA, DELAY, KAPPA = 0.05, 10.0, 0.75


class Nuts(Struct):
    tape: Tape  # from q, at its start, to log π
    normals: Normals
    scales: Vector  # T is diag(scales) times `factor`,
    factor: Matrix  # which is lower triangular, and acts on only so many leading coordinates
    most_depth: int
    aim: float  # the mean acceptance rate that the step is adapted to; zero to leave it
    points = Zeros("POINTS, ROWS, max(len(scales), 2)")
    sums = Zeros("2, len(scales)")  # ρ of the trajectory, and of the half that is being added
    marks = Zeros("MOST_DEPTH, 2, len(scales)")  # for each size of part: its first p, and the ρ before it
    uniforms: int = 0  # that this iteration has used
    # Of the current trajectory.
    energy: float = 0.0
    acceptance: float = 0.0
    steps: int = 0
    has_diverged: bool = False


@inline
def _uniform(nuts: Nuts) -> float:
    nuts.uniforms += 1
    return uniform(nuts.normals.key, nuts.normals.step, 1, nuts.uniforms)


@inner
def _evaluate(nuts: Nuts, point: np.ndarray) -> None:
    tape, scales, factor = nuts.tape, nuts.scales, nuts.factor
    for i in range(len(scales)):
        tape.values[0, i] = point[Q, i]
    point[TOTALS, 0] = forward_and_backward(tape)
    for i in range(len(scales)):
        point[GRADIENT, i] = tape.adjoints[0, i]
        point[FORCE, i] = scales[i] * tape.adjoints[0, i]
    for j in range(len(factor)):
        force = 0.0
        for i in range(j, len(factor)):
            force += factor[i, j] * point[FORCE, i]
        point[FORCE, j] = force


@inline
def _set_energy(nuts: Nuts, point: np.ndarray) -> float:
    point[TOTALS, 1] = leading_dot(point, P, point, P, len(nuts.scales)) / 2 - point[TOTALS, 0]
    return point[TOTALS, 1]


@inline
def _leapfrog(nuts: Nuts, point: np.ndarray, step: float) -> None:
    scales, factor = nuts.scales, nuts.factor
    for i in range(len(scales)):
        point[P, i] += step / 2 * point[FORCE, i]
        velocity = leading_dot(factor, i, point, P, i + 1) if i < len(factor) else point[P, i]
        point[Q, i] += step * scales[i] * velocity
    _evaluate(nuts, point)
    for i in range(len(scales)):
        point[P, i] += step / 2 * point[FORCE, i]


@inline
def _log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@inline
def _part_turns_back(nuts: Nuts, mark: np.ndarray, end: np.ndarray) -> bool:
    at_start = at_end = 0.0
    for i in range(len(nuts.scales)):
        rho = nuts.sums[1, i] - mark[1, i]
        at_start += rho * mark[0, i]
        at_end += rho * end[P, i]
    return at_start <= 0 or at_end <= 0


@inner
def _extend(nuts: Nuts, end: np.ndarray, step: float, depth: int) -> float:
    """Add 2^depth points at one end, and make one the `CANDIDATE`. Returns their log weight, or -∞ if they fail."""
    size, sums, log_weight = len(nuts.scales), nuts.sums, -math.inf
    for i in range(size):
        sums[1, i] = 0.0
    for n in range(1 << depth):
        _leapfrog(nuts, end, step)
        error = _set_energy(nuts, end) - nuts.energy
        nuts.steps += 1
        if not abs(error) < math.inf or error > DIVERGENT:
            nuts.has_diverged = True
            return -math.inf
        nuts.acceptance += math.exp(-max(error, 0.0))
        log_weight = _log_add(log_weight, -error)
        if _uniform(nuts) < math.exp(-error - log_weight):
            copy_columns(end, page(nuts.points, CANDIDATE), end.shape[1])
        for level in range(depth):  # parts of 2 << level points
            if n & ((2 << level) - 1) == 0:
                for i in range(size):
                    nuts.marks[level, 0, i], nuts.marks[level, 1, i] = end[P, i], sums[1, i]
        for i in range(size):
            sums[1, i] += end[P, i]
        for level in range(depth):
            if (n + 1) & ((2 << level) - 1) == 0 and _part_turns_back(nuts, page(nuts.marks, level), end):
                return -math.inf
    return log_weight


@inner
def _transition(nuts: Nuts, step: float) -> None:
    """Replace the `CHOSEN` point by the next draw."""
    points, sums, size = nuts.points, nuts.sums, len(nuts.scales)
    chosen, momenta = page(points, CHOSEN), draw(nuts.normals, 1, size)
    for i in range(size):
        sums[0, i] = chosen[P, i] = momenta[0, i]
    nuts.energy = _set_energy(nuts, chosen)
    nuts.acceptance, nuts.steps, nuts.has_diverged = 0.0, 0, False
    for side in range(2):
        copy_columns(chosen, page(points, side), chosen.shape[1])
    log_weight = 0.0
    for depth in range(nuts.most_depth):
        side = FORWARD if _uniform(nuts) < 0.5 else BACKWARD
        added = _extend(nuts, page(points, side), step if side == FORWARD else -step, depth)
        if added == -math.inf:
            return
        if _uniform(nuts) < math.exp(added - log_weight):  # which favours the new half
            copy_columns(page(points, CANDIDATE), chosen, chosen.shape[1])
        log_weight = _log_add(log_weight, added)
        for i in range(size):
            sums[0, i] += sums[1, i]
        for side in range(2):
            if leading_dot(sums, 0, page(points, side), P, size) <= 0:
                return


@inline
def _adapt(state: np.ndarray, shortfall: float, size: int) -> None:
    """The step is drawn toward size^(-1/4), which suits a normal law that the metric fits."""
    count = state[COUNT] = state[COUNT] + 1
    state[MEAN_SHORTFALL] += (shortfall - state[MEAN_SHORTFALL]) / (count + DELAY)
    state[LOG_STEP] = -math.log(size) / 4 - math.sqrt(count) / GAMMA * state[MEAN_SHORTFALL]
    state[MEAN_LOG_STEP] += (state[LOG_STEP] - state[MEAN_LOG_STEP]) * count**-KAPPA


@kernel
def sample(nuts: Nuts, position: Vector, adaptation: Vector, first: int, draws: Matrices, statistics: Matrix) -> None:
    """Take iterations from number `first`. Each writes its position and gradient to `draws`, and its `STATISTICS`."""
    chosen, size = page(nuts.points, CHOSEN), len(position)
    for i in range(size):
        chosen[Q, i] = position[i]
    _evaluate(nuts, chosen)
    for n in range(len(draws)):
        seek(nuts.normals, first + n, 0, 0)
        nuts.uniforms = 0
        step = math.exp(adaptation[LOG_STEP if nuts.aim else MEAN_LOG_STEP]) * (1 + JITTER * (2 * _uniform(nuts) - 1))
        _transition(nuts, step)
        acceptance = nuts.acceptance / nuts.steps
        if nuts.aim:
            _adapt(adaptation, nuts.aim - acceptance, size)
        for i in range(size):
            draws[n, 0, i], draws[n, 1, i] = chosen[Q, i], chosen[GRADIENT, i]
        row = statistics[n]
        row[0], row[1], row[2] = chosen[TOTALS, 0], chosen[TOTALS, 1], acceptance
        row[3], row[4], row[5] = nuts.steps, nuts.has_diverged, step
