"""Jumps at random times, by Gillespie's (1977) direct method.

With the total rate Λ = Σ λⱼ, a jump comes when ∫ Λ dt has used up a unit exponential, and is of kind j with odds λⱼ.
That is exact while the rates change only by jumps. With a drift, a diffusion or rates that follow t, each sub-step is
split after Strang: jumps for half of it, g and v for all of it, and jumps for the other half. A path's exponentials
belong to the interval, so when finer sub-steps are needed it keeps its jumps.
"""

import math

import numpy as np

from statespeech.codegen.graph import STEP, TIME, Reads, reads_of, substitute
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import apply, leaves
from statespeech.discretisation.local_error import DIFFUSION
from statespeech.discretisation.transition import Transition, is_stopped, locate
from statespeech.kernels import LANES, Block, Closure, Struct, closure, inner, invoke, rows_of, view
from statespeech.kernels.blocks import all_finite, any_positive, copy, fill
from statespeech.kernels.program import Program, run
from statespeech.kernels.stages import squared_difference
from statespeech.model.traced.equations import Equations
from statespeech.model.traced.noise_structure import is_zero

# The rows that follow the state: the time that is left, and when it ends; what is left of the exponential; the
# interval's seed, and its number of jumps so far; and Λ.
LEFT, END, HAZARD, SEED, NUMBER, RATE, ROWS = range(7)
GROUP = 2 * LANES  # lanes that jump in step, and so wait for the busiest among them
MOST_JUMPS = 1e8  # of one path in an interval
NEGLIGIBLE = 1e-3  # jumps in an interval, below which a rate need not be followed closely


class Jumps(Struct):
    flow: Closure  # the solver for g and v, if they move the state
    begin: Program
    jump: Program
    work = Block("d + ROWS, lanes + GROUP")
    earlier_rates = Block("1, lanes")


def are_alone(equations: Equations) -> bool:
    """Whether only the jumps change the state and their rates."""
    is_still = all(map(is_zero, equations.g)) and not equations.noises
    return is_still and not reads_of(rate for rate, _ in equations.jumps) & Reads.TIME


def _begin(equations: Equations) -> BlockFunction:
    """The rows from `HAZARD` to `NUMBER`, at the start of an interval."""
    return BlockFunction([-np.log(apply("substream", equations.seed, -1.0)), equations.seed, 0.0])


def _jump(equations: Equations) -> BlockFunction:
    """All the rows after the next jump, or at the end of the time if there is none."""
    left, end, hazard, seed, number = leaves("state", range(equations.size, equations.size + RATE))
    rates = [apply("where", rate >= 0, rate, math.nan) for rate, _ in equations.jumps]
    bounds = np.cumsum(np.array(rates, object))
    total = bounds[-1]
    comes = total * left > hazard
    later = np.where(comes, np.maximum(left - hazard / total, 1e-300), 0.0)
    u = apply("substream", seed, number)
    own = {id(equations.seed): apply("substream", u, -2.0), id(equations.known[TIME]): end - later}
    sizes = [substitute(size, own) for _, size in equations.jumps]
    change = sizes[-1]
    for bound, size in zip(bounds[-2::-1], sizes[-2::-1]):
        is_chosen = u * total < bound
        change = [a if is_zero(a) and is_zero(b) else np.where(is_chosen, a, b) for a, b in zip(size, change)]
    is_sound = (total < math.inf) & (number < MOST_JUMPS)
    x = [np.where(is_sound, np.where(comes, x + dx, x), math.nan) for x, dx in zip(equations.x, change)]
    x = equations.clip(x)
    hazard = np.where(comes, -np.log(apply("substream", u, -1.0)), hazard - total * left)
    return BlockFunction([*x, np.where(is_sound, later, 0.0), end, hazard, seed, number + comes, total])


def build(equations: Equations, flow: Closure, lanes: int, known: np.ndarray) -> Closure:
    begin = equations.derived(_begin).program("exact", max(lanes, LANES), known)
    jump = equations.derived(_jump).program("exact", GROUP, known)
    return closure(move, Jumps(flow=flow, begin=begin, jump=jump, d=equations.size, lanes=lanes))


@inner
def _jump_for(jumps: Jumps, transition: Transition, x: np.ndarray, count: int, span: float, end: float) -> None:
    """Make all the jumps of this span of time, with the rates read at `known[TIME]`."""
    size, work = len(x), jumps.work
    copy(x, rows_of(work, 0, size), count)
    fill(rows_of(work, size + LEFT, 1), span, count)
    fill(rows_of(work, size + END, 1), end, count)
    for first in range(0, count, GROUP):
        group, lanes = view(work, first, len(work), work.shape[1]), min(GROUP, count - first)
        is_busy = True
        while is_busy:
            run(jumps.jump, group, group, group, lanes)
            is_busy = any_positive(rows_of(group, size + LEFT, 1), lanes)
            if is_stopped(transition, x, count, lanes):
                return
    copy(work, x, count)


@inner
def _judge_rates(jumps: Jumps, transition: Transition, size: int, count: int) -> None:
    """Record how far g, v and time have changed Λ, as the solver does for changes in v."""
    rates, sums = rows_of(jumps.work, size + RATE, 1), transition.controller.sums
    changes, squares = squared_difference(jumps.earlier_rates, rates, 0, count)
    weight = transition.known[STEP] ** 2
    sums[size, DIFFUSION] += weight * changes
    sums[size, DIFFUSION + 1] += weight * (squares + count * (NEGLIGIBLE / transition.span) ** 2)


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
        _jump_for(jumps, transition, x, count, step / 2, time + step)
    if transition.adaptive and transition.survived < 0 and not all_finite(x, count):
        transition.survived = done
