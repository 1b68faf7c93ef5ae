"""Jumps at random times, by Gillespie's (1977) direct method.

With the total rate Λ = Σ λⱼ, a jump comes when ∫ Λ dt has used up a unit exponential, and is of kind j with odds λⱼ.
That is exact while the rates change only by jumps. With a drift, a diffusion or rates that follow t, each sub-step is
split after Strang: jumps for half of it, g and v for all of it, and jumps for the other half (see `splitting`). A
path's exponentials belong to the interval, so when finer sub-steps are needed it keeps its jumps.
"""

import math
from functools import reduce

import numpy as np

from statespeech.codegen.graph import STEP, TIME, Reads, reads_of, substitute
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import apply, leaves
from statespeech.discretisation.local_error import DIFFUSION, DRIFT
from statespeech.discretisation.solvers import splitting
from statespeech.discretisation.transition import Transition, is_stopped, locate
from statespeech.kernels import LANES, Block, Closure, Struct, Zeros, closure, inline, inner, invoke, rows_of
from statespeech.kernels.blocks import all_finite, copy, fill
from statespeech.kernels.program import NO_PROGRAM, Program, run
from statespeech.kernels.stages import row_sum, squared_difference
from statespeech.model.traced.equations import Equations
from statespeech.model.traced.noise_structure import is_zero

# The rows that follow the state: the time that is left, and when it ends; what is left of the exponential; the next
# jump's uniform, drawn one jump ahead so that nothing waits for it, and its seed; and Λ.
LEFT, END, HAZARD, UNIFORM, SEED, RATE, ROWS = range(7)
MOST_ROUNDS = 16  # of jumps, between looks for the paths that have finished
GOLDEN = (5**0.5 - 1) / 2  # by which the seed turns at each jump, so that it never repeats
MOST_JUMPS = 1e8  # of one path in a sub-step
HOPELESS = 30.0  # the pace times a sub-step at which an attempt is given up
NEGLIGIBLE = 1e-3  # jumps in an interval, below which a rate need not be followed closely


class Jumps(Struct):
    flow: Closure  # the solver for g and v, if they move the state
    begin: Program
    jump: Program
    pace: Program  # if the splitting's error must be watched
    work = Block("d + ROWS, count + 1")
    busy = Block("d + ROWS, count + 1")  # the columns of the paths that have more jumps to make, side by side
    lanes = Zeros("count", int)  # where each of those belongs
    earlier_rates = Block("1, count")
    paces = Block("1, count")


def are_alone(equations: Equations) -> bool:
    """Whether only the jumps change the state and their rates."""
    is_still = all(map(is_zero, equations.g)) and not equations.noises
    return is_still and not reads_of(rate for rate, _ in equations.jumps) & Reads.TIME


def _begin(equations: Equations) -> BlockFunction:
    """The rows from `HAZARD` to `SEED`, at the start of an interval."""
    seed = equations.seed
    return BlockFunction([-np.log(apply("substream", seed, -1.0)), apply("substream", seed, -6.0), seed])


def _jump(equations: Equations) -> BlockFunction:
    """All the rows after the next jump, or at the end of the time if there is none."""
    left, end, hazard, u, seed = leaves("state", range(equations.size, equations.size + RATE))
    rates = [rate for rate, _ in equations.jumps]
    bounds = np.cumsum(np.array(rates, object))
    total = bounds[-1]
    least = reduce(lambda a, b: np.where(a < b, a, b), rates)
    fault = np.where(least < 0, math.nan, total - total)  # 0, or a NaN that stops the path and replaces its state
    wait = hazard / (total + fault)
    comes = wait < left
    later = np.where(comes, left - wait, 0.0)

    own = {id(equations.seed): apply("substream", u, -2.0), id(equations.known[TIME]): end - later}
    sizes = [substitute(size, own) for _, size in equations.jumps]
    change = sizes[-1]
    for bound, size in zip(bounds[-2::-1], sizes[-2::-1]):
        is_chosen = u * total < bound
        change = [a if is_zero(a) and is_zero(b) else np.where(is_chosen, a, b) for a, b in zip(size, change)]
    x = equations.clip(x + np.where(comes, dx, fault) for x, dx in zip(equations.x, change))

    hazard = np.where(comes, apply("exponential_draw", apply("companion", u)), hazard - total * left)
    seed = seed + GOLDEN * comes
    seed = seed - np.floor(seed)
    return BlockFunction([*x, later, end, hazard, apply("substream", seed, -6.0), seed, total])


def build(equations: Equations, flow: Closure, lanes: int, known: np.ndarray, is_adaptive: bool) -> Closure:
    begin = equations.derived(_begin).program("exact", max(lanes, LANES), known)
    jump = equations.derived(_jump).program("exact", max(lanes, LANES), known)
    pace = NO_PROGRAM
    if is_adaptive:
        equations.derived(splitting.refuse_windows)
        if function := equations.derived(splitting.pace):
            pace = function.program("exact", max(lanes, LANES), known)
    return closure(move, Jumps(flow=flow, begin=begin, jump=jump, pace=pace, d=equations.size, count=lanes))


@inline
def _copy_column(source: np.ndarray, lane: int, out: np.ndarray, to: int) -> None:
    for i in range(np.uint64(len(source))):
        out[i, np.uint64(to)] = source[i, np.uint64(lane)]


@inner
def _finish_busy(jumps: Jumps, transition: Transition, x: np.ndarray, count: int) -> None:
    """Let the paths that have jumped go on. Some need far more jumps than others, so those that finish drop out."""
    work, busy, lanes, left = jumps.work, jumps.busy, jumps.lanes, len(x) + LEFT
    remaining, rounds, made = 0, 1, 0
    for lane in range(count):
        if work[left, lane] > 0:
            _copy_column(work, lane, busy, remaining)
            lanes[remaining] = lane
            remaining += 1
    while remaining and not is_stopped(transition, work, count, rounds * remaining):
        for _ in range(rounds):
            run(jumps.jump, busy, busy, busy, remaining)
        made += rounds
        if made > MOST_JUMPS:
            fill(busy, math.nan, remaining)
        for n in range(remaining - 1, -1, -1):
            if not busy[left, np.uint64(n)] > 0:
                remaining -= 1
                _copy_column(busy, n, work, lanes[n])
                _copy_column(busy, remaining, busy, n)
                lanes[n] = lanes[remaining]
        rounds = min(rounds + 1, MOST_ROUNDS)


@inner
def _jump_for(jumps: Jumps, transition: Transition, x: np.ndarray, count: int, span: float, end: float) -> None:
    """Make all the jumps of this span of time, with the rates read at `known[TIME]`."""
    size, work = len(x), jumps.work
    copy(x, rows_of(work, 0, size), count)
    fill(rows_of(work, size + LEFT, 1), span, count)
    fill(rows_of(work, size + END, 1), end, count)
    run(jumps.jump, work, work, work, count)
    _finish_busy(jumps, transition, x, count)
    copy(work, x, count)


@inner
def _judge_rates(jumps: Jumps, transition: Transition, size: int, count: int) -> None:
    """Record how far g, v and time have changed Λ, as the solver does for changes in v."""
    rates, sums = rows_of(jumps.work, size + RATE, 1), transition.controller.sums
    changes, squares = squared_difference(jumps.earlier_rates, rates, 0, count)
    weight = transition.known[STEP] ** 2
    sums[size, DIFFUSION] += weight * changes
    sums[size, DIFFUSION + 1] += weight * (squares + count * (NEGLIGIBLE / transition.span) ** 2)


@inner
def _judge_splitting(jumps: Jumps, transition: Transition, x: np.ndarray, count: int) -> None:
    """Record ρ h as the solver does a drift's rate × step."""
    step, sums = transition.known[STEP], transition.controller.sums
    run(jumps.pace, x, x, jumps.paces, count)
    fourths = step**4 * row_sum(jumps.paces, 0, count)
    sums[len(x), DRIFT] += step**2 * fourths / 16
    sums[len(x), DRIFT + 1] += step**2 * count
    if fourths > HOPELESS**4 * count:  # an unstable flow can raise the rates so far that the jumps would take minutes
        fill(x, math.nan, count)
        transition.survived = 0


def move(jumps: Jumps, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, done: int, steps: int) -> None:
    known, size = transition.known, len(x)
    if transition.linearised:  # which only shapes a proposal, so it may leave the jumps out
        if jumps.flow.is_set:
            invoke(jumps.flow, (transition, x, z, count, done, steps))
        return
    if done == 0:
        run(jumps.begin, x, transition.seeds, rows_of(jumps.work, size + HAZARD, 3), count)
    for index in range(steps):
        time, earliest, latest = locate(transition, done + index)
        step = known[STEP]
        known[TIME] = max(time, earliest)
        if not jumps.flow.is_set:
            _jump_for(jumps, transition, x, count, step, time + step)
            continue
        _jump_for(jumps, transition, x, count, step / 2, time + step / 2)
        copy(rows_of(jumps.work, size + RATE, 1), jumps.earlier_rates, count)
        invoke(
            jumps.flow,
            (transition, x, rows_of(z, index * transition.noises, transition.noises), count, done + index, 1),
        )
        known[TIME] = min(time + step, latest)
        if transition.adaptive:
            _jump_for(jumps, transition, x, count, 0.0, time + step / 2)  # which only reads the rates
            _judge_rates(jumps, transition, size, count)
            if jumps.pace.is_set:
                _judge_splitting(jumps, transition, x, count)
            if transition.survived >= 0:
                return
        _jump_for(jumps, transition, x, count, step / 2, time + step)
    if transition.adaptive and transition.survived < 0 and not all_finite(x, count):
        transition.survived = done
