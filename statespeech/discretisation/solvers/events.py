"""Changes of state at known times. Sub-steps end at those times, and each change comes before the next sub-step."""

from typing import NamedTuple

import numpy as np

from statespeech.codegen.graph import TIME, substitute
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import apply
from statespeech.discretisation.transition import Transition, first_cut, locate
from statespeech.kernels import (
    Closure,
    Closures,
    Integers,
    Struct,
    Vector,
    closure,
    closures,
    inline,
    invoke,
    invoke_nth,
    rows_of,
)
from statespeech.kernels.program import Program, run
from statespeech.model.series import ROUNDING
from statespeech.model.traced.equations import Equations


class Timetable(NamedTuple):
    times: np.ndarray  # of all the events, in order
    cuts: np.ndarray  # a little later, so that one at a sample's time comes after the sample despite any rounding
    kinds: np.ndarray  # which of the model's `events` each is


class Events(Struct):
    solver: Closure
    effects: Closures
    times: Vector
    kinds: Integers


def timetable(equations: Equations) -> Timetable:
    times = np.concatenate([[], *(times for times, _ in equations.events)])
    kinds = np.repeat(np.arange(len(equations.events)), [len(times) for times, _ in equations.events])
    order = np.argsort(times, kind="stable")
    return Timetable(times[order], times[order] + 4 * ROUNDING * np.abs(times[order]), kinds[order])


def _effects(equations: Equations) -> list[BlockFunction]:
    """Each kind and time has its own draws."""
    functions = []
    for kind, (_, effect) in enumerate(equations.events):
        seed = apply("substream", apply("substream", equations.seed, -3.0 - kind), equations.known[TIME])
        functions.append(BlockFunction(substitute(equations.clip(effect), {id(equations.seed): seed})))
    return functions


def _apply(effect: Program, x: np.ndarray, seeds: np.ndarray, count: int) -> None:
    run(effect, x, seeds, x, count)


def build(equations: Equations, solver: Closure, mode: str, lanes: int, known: np.ndarray) -> Closure:
    mode = "exact" if mode == "float32" else mode
    effects = closures(_apply, [effect.program(mode, lanes, known) for effect in equations.derived(_effects)])
    times, _, kinds = equations.derived(timetable)
    return closure(move, Events(solver=solver, effects=effects, times=times, kinds=kinds))


@inline
def due(transition: Transition, substep: int) -> tuple[int, int]:
    """The range of the events that come just before this sub-step, which has been located."""
    first, start, end = 0, transition.begin, transition.end
    if transition.has_switch:
        first, start, end = transition.segment.first, transition.segment.start, transition.segment.end
    if substep != first:
        return 0, 0
    return first_cut(transition.cuts, start), first_cut(transition.cuts, end)


def move(
    events: Events, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, done: int, steps: int
) -> None:
    noises = transition.noises
    for index in range(steps):
        locate(transition, done + index)
        first, end = due(transition, done + index)
        for event in range(first, end):
            transition.known[TIME] = events.times[event]
            invoke_nth(events.effects, events.kinds[event], (x, transition.seeds, count))
        invoke(events.solver, (transition, x, rows_of(z, index * noises, noises), count, done + index, 1))
