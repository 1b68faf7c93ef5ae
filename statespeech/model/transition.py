"""How the state gets from one sample time to the next, as every method sees it.

An interval is cut into equal sub-steps, each driven by `noises` standard normals. `move` takes a block of states
through some of them: with random normals that samples the transition, and in a linearised transition, with unit
directions, it gives its derivatives. The scheme behind `move` is in `schemes`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from statespeech.codegen.graph import ROOT_STEP, STEP
from statespeech.kernels.blocks import copy
from statespeech.kernels.jit import address_of, inline, inner
from statespeech.kernels.memory import call
from statespeech.kernels.random import Normals, draw
from statespeech.kernels.structs import BLOCK_TYPE, Matrix, Struct, Vector, struct
from statespeech.model.series import Chunk, load_inputs, span_before

MOST_SUBSTEPS = 2**22  # that the adaptive scheme takes in one interval
DRIFT_STEP = 0.25  # sub-step times the fastest rate: a stationary variance is then right to 0.5%
DIFFUSION_STEP = 0.015  # mean squared relative change of v z over a sub-step
ACCEPT, REPEAT, GIVE_UP = range(3)


@struct
class Pace(Struct):
    """What the adaptive scheme remembers from one interval to the next."""

    rate: float  # sub-steps in unit time; zero when nothing is known yet
    span: float
    highest: float  # the highest rate so far
    steady: bool  # never slow down


@struct
class Transition(Struct):
    address: int
    scheme: Struct
    known: Vector
    linearised: bool
    adaptive: bool
    noises: int
    longest_step: float
    fewest_substeps: int
    leg: int  # the most sub-steps whose noise is drawn at once
    pace: Pace
    roughness: Matrix  # sums that the adaptive scheme keeps for each component; see `demand`
    survived: int  # how many sub-steps passed before the block stopped being finite; -1 if it has not
    # The current interval.
    begin: float
    span: float
    substeps: int


def address_of_move(function: Callable[..., None], scheme: Any) -> int:
    return address_of(
        function, Transition._numba_type_, scheme._numba_type_, BLOCK_TYPE, BLOCK_TYPE, *[types.int64] * 3
    )


@inline
def move(transition: Transition, x: np.ndarray, z: np.ndarray, count: int, first: int, steps: int) -> None:
    """Take x, in place, through `steps` sub-steps from number `first`. z has their normals, row after row."""
    call(transition.address, (transition, transition.scheme, x, z, count, first, steps))


@inline
def depart(transition: Transition, chunk: Chunk, row: int) -> None:
    """Plan the interval that ends at this row. The run's first sample has no sub-steps before it."""
    begin, end, pace = chunk.t[row - 1] if row else chunk.time_before, chunk.t[row], transition.pace
    span, slack = span_before(chunk, row)
    transition.begin = begin
    load_inputs(chunk, row - 1, transition.known)
    if chunk.index + row == 0:
        transition.span, transition.substeps = 0.0, 0
    elif transition.adaptive:
        if span > 30 * pace.span and not pace.steady:  # a far shorter interval says little about this one
            pace.rate = 0.0
        # With nothing known, an odd count is unlikely to sample a periodic force at only its zeros.
        _cut(transition, span, min(span * pace.rate, MOST_SUBSTEPS) if pace.rate else 7.0)
    elif span != transition.span:
        if np.float32(begin) == begin and np.float32(end) == end:  # the times may have been rounded to float32
            slack = max(slack, min(2.0**-22 * max(abs(begin), abs(end)), 0.01 * transition.longest_step))
        _cut(transition, span, (span - slack) / transition.longest_step * (1 - 1e-9))


@inner
def _cut(transition: Transition, span: float, substeps: float) -> None:
    transition.span, transition.substeps = span, max(math.ceil(substeps), transition.fewest_substeps)
    transition.known[STEP] = span / transition.substeps
    transition.known[ROOT_STEP] = math.sqrt(span / transition.substeps)


@inline
def plan_like(transition: Transition, other: Transition) -> None:
    """Use the sub-steps that another transition has settled on for the same interval."""
    if other.substeps:
        _cut(transition, other.span, float(other.substeps))


@inner
def demand(transition: Transition) -> float:
    """How many times the sub-steps that it took the block just moved needed. Clears the record for the next one.

    Each measure is a ratio within one component, so units do not matter.
    """
    sums, worst = transition.roughness, 0.0
    for i in range(len(sums)):
        for kind in range(3):  # the drift, the lanes' differences in drift, and the diffusion
            change, size = sums[i, 2 * kind], sums[i, 2 * kind + 1]
            sums[i, 2 * kind] = sums[i, 2 * kind + 1] = 0.0
            if change != 0:
                needed = (
                    change / size / DIFFUSION_STEP
                    if kind == 2
                    else 2 * math.sqrt(math.sqrt(change / size)) / DRIFT_STEP
                )
                worst = max(worst, needed) if needed < math.inf else math.inf
    survived, transition.survived = transition.survived, -1
    # An unstable step blows up at once. What blows up after many small steps does so by itself.
    return worst if survived < 0 else math.inf if survived < 10_000 else math.nan


@inner
def review(transition: Transition, needed: float) -> int:
    """Set the pace from a `demand`, and say whether the interval stands or, newly planned, is to be repeated."""
    pace, span, substeps = transition.pace, transition.span, transition.substeps
    if substeps == 0:
        return ACCEPT
    # Repeating an interval discards its noise, which favours quiet paths, so once the pace is known it is rare.
    if needed <= (2.5 if pace.rate else 1.25):
        pace.rate = max(needed * substeps / span, pace.rate * (1.0 if pace.steady else 0.97), 1e-3 / span)
        pace.span, pace.highest = span, max(pace.highest, pace.rate)
        return ACCEPT
    if substeps >= MOST_SUBSTEPS or math.isnan(needed):
        return GIVE_UP
    _cut(transition, span, min(substeps * min(1.1 * needed, 8.0), MOST_SUBSTEPS))
    return REPEAT


@inline
def judge(transition: Transition) -> int:
    """The `review` of the block that was just moved. Only the adaptive scheme ever doubts its sub-steps."""
    return review(transition, demand(transition)) if transition.adaptive else ACCEPT


@inline
def wander(transition: Transition, x: np.ndarray, source: Normals, count: int) -> None:
    """Take x through the planned interval with random noise."""
    done = 0
    while done < transition.substeps and transition.survived < 0:
        steps = min(transition.leg, transition.substeps - done)
        move(transition, x, draw(source, steps * transition.noises, count), count, done, steps)
        done += steps


@inline
def sample(transition: Transition, x: np.ndarray, source: Normals, count: int, backup: np.ndarray) -> bool:
    """`wander`, repeated until the sub-steps are fine enough for this block. Returns False if they cannot be."""
    if transition.adaptive:
        copy(x, backup, count)
    while True:
        wander(transition, x, source, count)
        verdict = judge(transition)
        if verdict != REPEAT:
            return verdict == ACCEPT
        copy(backup, x, count)
