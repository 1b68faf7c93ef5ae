"""How the state gets from one sample time to the next, as every method sees it.

An interval is cut into sub-steps, each driven by `noises` standard normals. They are equal, except that the default
solver also ends one at each switch in time, and all do at each event. `move` takes a block of states through some
of them: with random normals that samples the transition, and in a linearised transition, with unit directions, it gives
its derivatives.
"""

import math

import numpy as np

from statespeech.codegen.graph import ROOT_STEP, SPAN, STEP
from statespeech.discretisation.brownian import Bridge
from statespeech.discretisation.local_error import Controller
from statespeech.discretisation.switches import Switches, next_switch, scan_interval
from statespeech.kernels import Block, Closure, Integers, Struct, Vector, inline, inner, invoke, rows_of
from statespeech.kernels.blocks import fill
from statespeech.kernels.interrupts import INTERRUPT, Interrupt, is_requested
from statespeech.model.series import ROUNDING, Chunk, load_inputs, span_before

FIRST_SUBSTEPS = 7  # with nothing known, an odd count is unlikely to sample a periodic force at only its zeros
UNSTABLE = 10_000  # an unstable step blows up at once; what blows up after more sub-steps than this does so by itself
STIFF = 2000.0  # the drift's fastest rate times an interval, from which the default solver turns implicit
MOST_SUBSTEPS = 2**22  # in one interval


class Segment(Struct):
    """The part of the interval between two switches that is being crossed."""

    start: float = 0.0
    end: float = 0.0
    earliest: float = 0.0  # g and v are read only from here to `latest`, so never across a switch
    latest: float = 0.0
    first: int = 0  # of its sub-steps
    substeps: int = 0


class Transition(Struct):
    solver: Closure  # a `move` from `solvers`
    known: Vector
    linearised: bool
    is_random: bool  # whether it takes random paths, rather than the points of a quadrature or a linearisation
    adaptive: bool
    noises: int
    longest_step: float
    fewest_substeps: int
    leeway: float = 0.0  # by which an interval may exceed a whole number of the longest steps
    steps_per_call: int  # the most sub-steps whose noise is drawn at once
    controller: Controller
    switches: Switches
    cuts: Vector  # the times of events, in order, at which sub-steps must also end
    accumulated: Integers  # the components that start each interval at zero
    bridge: Bridge
    seeds = Block("2 * has_seeds, lanes")  # for the interval's jumps and events, however it is cut into sub-steps
    survived: int = -1  # how many sub-steps passed before the block stopped being finite; -1 if it has not
    interrupt: Interrupt = INTERRUPT
    patience: int  # the sub-steps of one lane between looks for Ctrl-C
    splits: int = 1  # of each sub-step of the current interval, after a rejection that kept their noise
    # The rest of the current interval.
    work: int = 0
    begin: float = 0.0
    end: float = 0.0
    span: float = 0.0
    has_switch: bool = False
    base: int = 0  # how many sub-steps it would take with no switch or split
    substeps: int = 0
    segment: Segment = Segment()
    was_stiff: bool = False  # whether the default solver took its last sub-step implicitly
    is_attempting: bool = False  # this and the next: see `step_control`
    has_underflowed: bool = False


@inline
def move(transition: Transition, x: np.ndarray, z: np.ndarray, count: int, first: int, steps: int) -> None:
    """Take x, in place, through `steps` sub-steps from number `first`. z has their normals, row after row."""
    if is_stopped(transition, x, count, steps * (count + 32)):
        return
    if first == 0:
        for i in transition.accumulated:
            fill(rows_of(x, i, 1), 0.0, count)
    invoke(transition.solver, (transition, x, z, count, first, steps))


@inline
def is_stopped(transition: Transition, x: np.ndarray, count: int, work: int) -> bool:
    """Note some more work, and now and then look for Ctrl-C."""
    transition.work += work
    return transition.work > transition.patience and _is_interrupted(transition, x, count)


@inner
def _is_interrupted(transition: Transition, x: np.ndarray, count: int) -> bool:
    """If so, the block looks as if it had blown up, which every method stops for."""
    if not is_requested(transition.interrupt):
        transition.work = 0
        return False
    fill(x, math.nan, count)
    transition.survived = UNSTABLE
    return True


@inline
def _margin(transition: Transition) -> float:
    """Times that are closer than this are not told apart."""
    return max(1e-13 * transition.span, ROUNDING * max(abs(transition.begin), abs(transition.end)))


@inner
def first_cut(cuts: np.ndarray, time: float) -> int:
    """The number of the first that is not before this time."""
    low, high = 0, len(cuts)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cuts[middle] < time else (low, middle)
    return low


@inline
def _next_cut(transition: Transition, start: float) -> float:
    """One that only rounding parts from the start counts as at the start."""
    index = first_cut(transition.cuts, start + 16 * _margin(transition))
    return transition.cuts[index] if index < len(transition.cuts) else math.inf


@inline
def begin_interval(transition: Transition, chunk: Chunk, row: int) -> None:
    """Plan the interval that ends at this row. No sub-steps lead to the run's first sample, or to a repeated time."""
    begin, end, controller = chunk.t[row - 1] if row else chunk.time_before, chunk.t[row], transition.controller
    span, slack = span_before(chunk, row)
    is_planned = span == transition.span and not (
        transition.adaptive or transition.switches.program.is_set or len(transition.cuts)
    )
    transition.begin, transition.end, transition.span, transition.work = begin, end, span, 0
    transition.known[SPAN] = span
    transition.bridge.interval = chunk.index + row
    load_inputs(chunk, row - 1, transition.known)
    if chunk.index + row == 0 or end == begin:
        transition.span, transition.base, transition.substeps = 0.0, 0, 0
        transition.has_switch = False
    elif transition.adaptive:
        # A far shorter interval says little about this one. And one that needs very many sub-steps may need
        # few implicit ones, which only long ones would show.
        if (span > 30 * controller.span or span * controller.rate > 4 * STIFF) and not controller.steady:
            controller.rate = 0.0
        plan_at_least(transition, min(span * controller.rate, MOST_SUBSTEPS) if controller.rate else FIRST_SUBSTEPS)
    elif not is_planned:
        if np.float32(begin) == begin and np.float32(end) == end:  # the times may have been rounded to float32
            slack = max(slack, min(2.0**-22 * max(abs(begin), abs(end)), 0.01 * transition.longest_step))
        plan_at_least(transition, (span - max(slack, transition.leeway)) / transition.longest_step * (1 - 1e-9))


@inner
def plan_at_least(transition: Transition, substeps: float) -> None:
    transition.has_switch = False
    if transition.switches.program.is_set:
        margin = _margin(transition)
        transition.has_switch, turns = scan_interval(
            transition.switches, transition.begin + margin, transition.end - margin
        )
        substeps = max(substeps, min(turns, MOST_SUBSTEPS))
    if len(transition.cuts):
        transition.has_switch |= _next_cut(transition, transition.begin) < transition.end
    plan(transition, max(math.ceil(substeps), transition.fewest_substeps), 1)


@inner
def plan(transition: Transition, base: int, splits: int) -> None:
    """Cross the current interval in `base` sub-steps, or a few more if it has switches, each split so many ways."""
    transition.base, transition.splits, transition.substeps = base, splits, base * splits
    if transition.has_switch:
        segment = transition.segment
        _enter_segment(transition, transition.begin, 0)
        while segment.end < transition.end:
            _enter_segment(transition, segment.end, segment.first + segment.substeps)
        transition.substeps = segment.first + segment.substeps
    elif base:
        _set_step(transition, transition.span / transition.substeps)


@inline
def plan_like(transition: Transition, other: Transition) -> None:
    """Use the sub-steps that another transition has settled on for the same interval."""
    plan(transition, other.base, other.splits)


@inline
def _set_step(transition: Transition, step: float) -> None:
    transition.known[STEP], transition.known[ROOT_STEP] = step, math.sqrt(step)


@inner
def _enter_segment(transition: Transition, start: float, first: int) -> None:
    segment, margin = transition.segment, _margin(transition)
    segment.start, segment.earliest, segment.first = start, start + margin, first
    limit = min(_next_cut(transition, start), transition.end)
    segment.latest, end = limit - margin, math.inf
    if first < MOST_SUBSTEPS and transition.switches.program.is_set:
        segment.latest, end = next_switch(transition.switches, segment.earliest, segment.latest, margin)
    segment.end = min(end, limit)
    length = segment.end - start
    segment.substeps = max(math.ceil(length / transition.span * transition.base - 1e-9), 1) * transition.splits
    _set_step(transition, length / segment.substeps)


@inline
def locate(transition: Transition, substep: int) -> tuple[float, float, float]:
    """Set this sub-step's length in `known`. Returns its start, and the bounds on the times that it may read."""
    segment = transition.segment
    if not transition.has_switch:
        margin = min(_margin(transition), transition.span / 2)
        return transition.begin + substep * transition.known[STEP], transition.begin + margin, transition.end - margin
    if substep < segment.first:
        _enter_segment(transition, transition.begin, 0)
    while substep >= segment.first + segment.substeps and segment.end < transition.end:
        _enter_segment(transition, segment.end, segment.first + segment.substeps)
    return segment.start + (substep - segment.first) * transition.known[STEP], segment.earliest, segment.latest
