"""The times at which g or v switches, so that sub-steps can end there and no dose between samples is missed.

The trace shows what depends on time alone. Its comparisons, floors and signs make up a signature that is constant
between switches. A narrow pulse counts too, at its peak. Each part of the signature changes at most once while the
parts within it do not change, so bisection finds the first switch.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.graph import TIME, Node, Reads, substitute, walk
from statespeech.codegen.operations import COMPARISONS
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.sketch import sketch
from statespeech.codegen.symbols import lift
from statespeech.codegen.trace import CATCHES
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
from statespeech.kernels import LANES, Block, Struct, inline, inner
from statespeech.kernels.elementwise import fill_evenly
from statespeech.kernels.program import NO_PROGRAM, Program, run
from statespeech.model.traced.couplings import states_read, unchanging
from statespeech.model.traced.equations import Equations

JUMPS = {*COMPARISONS, "floor", "fmod", "absolute", "maximum", "minimum"}
PEAKS = {"exp", "expm1", "power", "divide", "tanh", "erf", "erfc", "arctan"}  # which can make a gentle operand sharp
WAVES = {"sin", "cos"}
BLIND_SUBSTEPS = 8  # the fewest in an interval, for a function whose use of time cannot be traced


class Timetable(NamedTuple):
    function: BlockFunction | None  # from the time, in place of the state, to the signature and then the phases
    parts: int  # of the signature
    is_blind: bool


def _is_clock(value: Any) -> bool:
    """Whether it varies with time, and not with the state."""
    return isinstance(value, Node) and value.reads & (Reads.TIME | Reads.STATE) == Reads.TIME


def _signature(outputs: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """What is constant between switches, and the phases in quarter turns of the waves that need only be resolved."""
    nodes = list(filter(_is_clock, walk(outputs)))
    sharpened = {id(node) for node in walk(node for node in nodes if node.name in JUMPS | PEAKS)}
    signature: list[Any] = []
    phases = []
    for node in nodes:
        a: Any = node.operands[0] if node.operands else None
        if node.name in COMPARISONS or node.name == "floor":
            signature.append(node)
        elif node.name == "fmod":
            signature.append(np.floor((a - node) / node.operands[1] + 0.5))
        elif node.name in ("maximum", "minimum"):
            signature.append(a < node.operands[1])
        elif node.name in WAVES:
            turns = a * (2 / math.pi)
            signature += [np.floor(turns)] * (id(node) in sharpened)
            phases.append(turns)
        elif node.name in (*PEAKS, "absolute") or (node.name == "multiply" and id(node) in sharpened):
            signature += [operand < 0 for operand in node.operands if _is_clock(operand)]
    return signature, phases


def count_edges(node: Node) -> int:
    """At how many values of what it reads a node switches. Two stands for more, as in `abs(x) < 1`."""
    if node.name not in COMPARISONS:
        return 2 * (node.name == "floor")
    return 1 + any(part.name in ("absolute", "fmod") for part in walk([node]))


def _refuse_timed_windows(outputs: list[Any], equations: Equations) -> None:
    """A window that opens at a time held in the state differs from lane to lane, and leaves no trace once it shuts."""
    edges = 0
    for node in walk(outputs):
        is_timed = node.name in COMPARISONS and node.reads & Reads.TIME and node.reads & Reads.STATE
        if is_timed and equations.derived(unchanging)[states_read([node], equations.size)[0]].all():
            edges += count_edges(node)
    if edges > 1:
        raise ModelError(
            "g or v switches on and off at times that the state holds, and the default sub-steps could miss that: "
            "pass a step= well under the window's length, or make the times params"
        )


def timetable(equations: Equations) -> Timetable:
    outputs, is_blind, size = [], False, len(equations.arguments["x"])
    rates = [(f"jumps[{i}].rate", lift([rate])) for i, (rate, _) in enumerate(equations.jumps)]
    for name, values in ("g", equations.g), ("v", equations.v), *rates:
        part = equations.parts[name]
        if not (isinstance(part, UserFunction) and equations.routes[name].startswith("called")):
            outputs += list(values.flat)
        elif part.reads_time:
            symbols, is_whole = sketch(part, equations.arguments, equations.p, equations.start.mean[:size])
            outputs += symbols
            is_blind |= not is_whole or equations.routes[name].endswith(CATCHES)
    is_blind |= any(node.name == "call" and _is_clock(node) for node in walk(outputs))
    _refuse_timed_windows(outputs, equations)
    signature, phases = _signature(outputs)
    parts = substitute([*signature, *phases], {id(equations.known[TIME]): equations.x[0]})
    return Timetable(BlockFunction(parts) if parts else None, len(signature), is_blind)


class Switches(Struct):
    program: Program
    parts: int
    times = Block("1, LANES")
    values = Block("outputs, LANES")


NO_SWITCHES = Switches(program=NO_PROGRAM, parts=0, outputs=0)


def switches(equations: Equations, known: np.ndarray) -> Switches:
    function, parts, _ = equations.derived(timetable)
    if function is None:
        return NO_SWITCHES
    return Switches(program=function.program("exact", LANES, known), parts=parts, outputs=len(function.outputs))


@inline
def _first_change(switches: Switches, low: float, high: float) -> int:
    """Of some even times from low to high, the first whose signature is not the first's; zero if there is none."""
    times, values = switches.times, switches.values
    fill_evenly(low, high, times)
    run(switches.program, times, times, values, LANES)
    for lane in range(1, LANES):
        for i in range(switches.parts):
            if values[i, lane] != values[i, 0] and not (math.isnan(values[i, lane]) and math.isnan(values[i, 0])):
                return lane
    return 0


@inner
def scan_interval(switches: Switches, low: float, high: float) -> tuple[bool, float]:
    """Whether anything switches between these times, and the most quarter turns that a wave makes."""
    has_switch, values, turns = _first_change(switches, low, high) > 0, switches.values, 0.0
    for i in range(switches.parts, len(values)):
        travel = 0.0
        for lane in range(1, LANES):
            travel += abs(values[i, lane] - values[i, lane - 1])
        turns = travel if turns < travel < math.inf else turns
    return has_switch, turns


@inner
def next_switch(switches: Switches, low: float, high: float, margin: float) -> tuple[float, float]:
    """Two times within `margin` of each other that bracket the first switch; or, with none, high and infinity."""
    lane = _first_change(switches, low, high) if low < high else 0
    if lane == 0:
        return high, math.inf
    while lane:
        low, high = switches.times[0, lane - 1], switches.times[0, lane]
        lane = _first_change(switches, low, high) if high - low > margin else 0
    return low, high
