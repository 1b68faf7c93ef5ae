"""Write a graph as straight-line Numba source over vectors of lanes.

The code loops over the lanes once before each call, to fill its inputs, and once more for the outputs. Whatever is
the same in every lane is computed ahead of the loops.

An exponential or a sine is a long chain of steps that wait for each other, and a processor overlaps short loops better
than long ones. So one loop takes them halfway, and the next goes on from there. With few of them those loops run along
the lanes, and with many along the functions.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from statespeech.codegen.derivatives import tangents
from statespeech.codegen.graph import Callee, Node, Reads, walk
from statespeech.codegen.operations import COSTLY, HALVED, PRIMITIVES
from statespeech.kernels.simd import LANES

LEAVES = ("state", "noise", "result")
FEW_FUNCTIONS = 8  # with more, all lanes' halves would crowd the cache
HEADER = """\
from statespeech.kernels.angles import *
from statespeech.kernels.blocks import within
from statespeech.kernels.maths import *
from statespeech.kernels.memory import call, rows_of, view
from statespeech.kernels.simd import LANES, first, firsts, floor, libm, spread, sqrt, store, where
from statespeech.kernels.simd import load{0} as load, splat{0} as splat


def run(program, x, z, out, count):
    data, known, links, scratch = program.data, program.known, program.links, program.scratch
"""


class Source(NamedTuple):
    text: str
    data: list[float]
    callees: list[Callee]
    scratch_rows: int


class Form(NamedTuple):
    """Which code to write for a graph."""

    linearised: bool
    lanes: int  # that are worked on together: one, half a vector or a whole one
    noises_per_repeat: int | None  # if set, the outputs are the next state, and the code takes many steps


def _in_rounds(nodes: list[Node], costly: Container[str]) -> list[list[Node]]:
    """Split nodes, which follow their operands, into rounds whose costly nodes need only earlier rounds."""
    depths: dict[int, int] = {}
    rounds: defaultdict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        depth = max((depths.get(id(operand), 0) for operand in node.operands), default=0) + (node.name in costly)
        depths[id(node)] = depth
        rounds[depth].append(node)
    return [rounds[depth] for depth in sorted(rounds)]


def _rounds_to_halve(nodes: list[Node]) -> list[list[Node]]:
    moving = [[node for node in part if node.reads & Reads.STATE] for part in _in_rounds(nodes, HALVED)]
    return [functions for part in moving if (functions := [node for node in part if node.name in HALVED])]


class _Writer:
    def __init__(self, outputs: Sequence[Any], form: Form) -> None:
        self.linearised, self.lanes, self.noises_per_repeat = form
        self.tangents = tangents(outputs) if self.linearised else {}
        self.lines: list[str] = []
        self.data: list[float] = []
        self.uniform: dict[int, str] = {}  # by id, the names of values that all lanes share
        self.varying: dict[int, str] = {}  # and of the rest, within the current loop
        self.result_rows: dict[int, int] = {}  # by a call's id, where its results start in the scratch block
        self.begun: dict[int, str] = {}  # by a function's id, the expression that fetches or finishes it
        self.variables = self.scratch_rows = 0
        self.written: dict[str, str] = {}  # the name of each expression that is in scope, so none is worked out twice

    def assign(self, expression: str, lines: list[str]) -> str:
        if expression not in self.written:
            self.variables += 1
            self.written[expression] = f"v{self.variables}"
            lines.append(f"v{self.variables} = {expression}")
        return self.written[expression]

    def reserve(self, rows: int) -> int:
        """Where these new rows of the scratch block start."""
        self.scratch_rows += rows
        return self.scratch_rows - rows

    def is_given(self, node: Node) -> bool:
        return node.name == "result" or id(node) in self.begun

    def name(self, value: Any) -> str:
        if id(value) not in self.varying and id(value) not in self.uniform:
            self.uniform[id(value)] = self.assign(f"splat(data[{len(self.data)}])", self.lines)
            self.data.append(value)
        return self.varying.get(id(value)) or self.uniform[id(value)]

    def place(self, leaf: Node) -> tuple[str, str]:
        """The block and row that hold a leaf."""
        if leaf.name == "result":
            return "scratch", str(self.result_rows[id(leaf.operands[0])] + leaf.detail)
        if leaf.name == "noise" and self.noises_per_repeat:
            return "z", f"{self.noises_per_repeat} * repeat + {leaf.detail}"
        return "x" if leaf.name == "state" else "z", str(leaf.detail)

    def read(self, block: str, row: str | int) -> str:
        return f"splat({block}[{row}, 0])" if self.linearised or self.lanes == 1 else f"load({block}, {row}, lane)"

    def expression(self, node: Node) -> str:
        if node.name == "known":
            return f"splat(known[{node.detail}])"
        if node.name == "direction":
            loaded = "load({}, {}, lane)".format(*self.place(node.detail))
            return f"within({loaded}, lane, 0, count)" if node.detail.name == "result" else loaded
        if node.name == "state" and self.noises_per_repeat is not None:
            return f"x{node.detail}"
        if node.name in LEAVES:
            return self.read(*self.place(node))
        if id(node) in self.begun:
            return self.begun[id(node)]
        return PRIMITIVES[node.name].source.format(*map(self.name, node.operands))

    def pack(self, function: str, nodes: list[Node], lines: list[str]) -> None:
        """Work out a function at several operands that each fill all lanes, by giving each a lane of one vector."""
        wanted = {self.expression(node): self.name(node.operands[0]) for node in nodes if node.name == function}
        pending, width = [code for code in wanted if code not in self.written], max(self.lanes, LANES // 2)
        source = PRIMITIVES[function].source
        for start in range(0, len(pending) - 1, width):
            group = pending[start : start + width]
            packed = self.assign(source.format(f"firsts(({', '.join(wanted[code] for code in group)}))"), lines)
            self.written |= {code: self.assign(f"spread({packed}, {lane})", lines) for lane, code in enumerate(group)}

    def compute(self, nodes: list[Node], names: dict[int, str], lines: list[str], lanes_are_alike: bool) -> None:
        for part in _in_rounds(nodes, COSTLY) if lanes_are_alike else [nodes]:
            for function in sorted(COSTLY) if lanes_are_alike else ():
                self.pack(function, part, lines)
            for node in part:
                names[id(node)] = self.assign(self.expression(node), lines)

    def start_loop(self, values: Sequence[Any]) -> list[str]:
        """The body of a loop that works out these values."""
        self.written, self.varying = {}, {}  # what the last loop worked out has gone with it
        shared, inside, body = [], dict[int, Node](), list[str]()
        for node in walk(values, self.is_given):
            is_source = node.name == "direction" if self.linearised else node.name in LEAVES or self.is_given(node)
            if is_source or any(id(operand) in inside for operand in node.operands):
                inside[id(node)] = node
            elif id(node) not in self.uniform:
                shared.append(node)
        self.compute(shared, self.uniform, self.lines, lanes_are_alike=True)
        self.compute(list(inside.values()), self.varying, body, lanes_are_alike=self.lanes == 1)
        return body

    def end_loop(self, body: list[str]) -> None:
        self.lines += ["for lane in range(0, count, LANES):", *_indented(body or ["pass"])]

    def halve_along_lanes(self, functions: list[Node]) -> None:
        """Add a loop that takes these functions halfway."""
        body, rows = self.start_loop([operand for node in functions for operand in node.operands]), {}
        for node in functions:
            begin, end = PRIMITIVES[node.name].halves
            pair = self.assign(begin.format(*map(self.name, node.operands)), body)
            if pair not in rows:
                rows[pair] = self.reserve(2)
                body += _store_pair("scratch", rows[pair], "lane", pair)
            self.begun[id(node)] = end.format(_load_pair("scratch", rows[pair], "lane"))
        self.end_loop(body)

    def halve_along_functions(self, functions: list[Node]) -> list[str]:
        """Lines for a loop's body, which put the operands of one function side by side and apply it to them all."""
        body, places = self.start_loop([operand for node in functions for operand in node.operands]), {}
        row, (begin, end) = self.reserve(len(functions)), PRIMITIVES[functions[0].name].halves
        queue = self.assign(f"view(rows_of(scratch, {row}, 1), 0, 2, {len(functions) * LANES})", self.lines)
        stores = {}
        for node in functions:
            names = tuple(map(self.name, node.operands))
            place = places.setdefault(names, len(places) * LANES)
            stores |= {f"store({queue}, {row}, {place}, {name})": [name] for row, name in enumerate(names)}
            self.begun[id(node)] = f"load({queue}, 0, {place})"
        loop = f"for place in range(0, {len(places) * LANES}, LANES):"
        first = [f"pair = {begin.format(*(f'load({queue}, {row}, place)' for row in (0, 1)))}"]
        first += _store_pair(queue, 0, "place", "pair")
        second = [f"store({queue}, 0, place, {end.format(_load_pair(queue, 0, 'place'))})"]
        return [*_as_soon_as_possible(body, stores), loop, *_indented(first), loop, *_indented(second)]

    def halve(self, values: Sequence[Any]) -> list[str]:
        """Deal with the values' costly functions, and return the lines that the loop for the values must open with."""
        self.begun, opening = {}, []
        if self.lanes < LANES or self.linearised or self.noises_per_repeat is not None:
            return []
        rounds = _rounds_to_halve(walk(values, self.is_given))
        for functions in rounds:
            if sum(map(len, rounds)) <= FEW_FUNCTIONS:
                self.halve_along_lanes(functions)
                continue
            for name in sorted({node.name for node in functions}):
                opening += self.halve_along_functions([node for node in functions if node.name == name])
        return opening

    def write(self, values: Sequence[Any], block: str, top: int) -> None:
        """Add the loops that store the values in consecutive rows."""
        opening = self.halve(values)
        stored = [self.tangents.get(id(value), 0.0) for value in values] if self.linearised else values
        body = self.start_loop([*values, *stored])
        names = [self.name(value) for value in stored]
        if self.noises_per_repeat is None:
            # A value that is stored at once frees its registers. But `out` may be x, so that row is read first.
            stores = {f"store({block}, {top + row}, lane, {name})": [name] for row, name in enumerate(names)}
            for row, awaited in enumerate(stores.values() if block == "out" else ()):
                awaited.append(self.written.get(f"load(x, {row}, lane)") or self.written.get(self.read("x", row), ""))
            body = _as_soon_as_possible(body, stores)
        else:
            body = self.repeated(body, names)
        firsts = [self.name(value) for value in values] if self.linearised else []
        self.end_loop(opening + body)
        self.lines += [f"{block}[{top + row}, 0] = first({name})" for row, name in enumerate(firsts)]

    def repeated(self, step: list[str], results: list[str]) -> list[str]:
        """Feed the results back in as the state, which then stays in registers from one step to the next."""
        rows = range(len(results))
        interval = [
            "for repeat in range(kept * program.repeats, (kept + 1) * program.repeats):",
            *_indented([*step, *(f"x{row} = {results[row]}" for row in rows)]),
            *(f"store(out, {row}, kept * count + lane, x{row})" for row in rows),
        ]
        loads = [f"x{row} = {self.read('x', row)}" for row in rows]
        return [*loads, "for kept in range(program.intervals):", *_indented(interval)]


def _as_soon_as_possible(body: list[str], extra: dict[str, list[str]]) -> list[str]:
    """The body, with each extra line put straight after the last of the names that it waits for."""
    places = {line.split()[0]: place for place, line in enumerate(body)}
    placed = [(max(places.get(name, -1) for name in names), line) for line, names in extra.items()]
    return [line for _, line in sorted([*enumerate(body), *placed], key=lambda pair: pair[0])]


def _store_pair(block: str, row: int, column: str, pair: str) -> list[str]:
    return [f"store({block}, {row + half}, {column}, {pair}[{half}])" for half in (0, 1)]


def _load_pair(block: str, row: int, column: str) -> str:
    return f"load({block}, {row}, {column}), load({block}, {row + 1}, {column})"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _are_in_order(values: Sequence[Any], name: str, count: int, call: Node | None = None) -> bool:
    """Whether the values are the first `count` states, or results of this call."""
    return len(values) == count and all(
        isinstance(value, Node)
        and (value.name, value.detail) == (name, i)
        and (call is None or value.operands[0] is call)
        for i, value in enumerate(values)
    )


def emit(outputs: Sequence[Any], form: Form) -> Source:
    writer, linearised = _Writer(outputs, form), form.linearised
    calls = [node for node in walk(outputs) if node.name == "call"]
    for index, node in enumerate(calls):
        inputs, results = len(node.operands), node.detail.outputs
        rows = writer.reserve(inputs + results)
        writer.result_rows[id(node)] = rows + inputs
        source, target = f"rows_of(scratch, {rows}, {inputs})", f"rows_of(scratch, {rows + inputs}, {results})"
        # A call reads x and writes `out` directly where it can. Linearised, it may write to the lanes past `count`.
        reads_x = _are_in_order(node.operands, "state", inputs)
        may_write_out = not linearised and (node.detail.works_in_place or not reads_x)
        if reads_x:
            source = f"rows_of(x, 0, {inputs})"
        else:
            writer.write(node.operands, "scratch", rows)
        if may_write_out and _are_in_order(outputs, "result", results, node):
            target, outputs = f"rows_of(out, 0, {results})", ()
        writer.lines.append(f"call(links[{2 * index}], (links[{2 * index + 1}], {source}, {target}, count))")
    if outputs:
        writer.write(outputs, "out", 0)
    text = HEADER.format("_half" if form.lanes < LANES else "") + "\n".join(_indented(writer.lines)) + "\n"
    return Source(text, writer.data, [node.detail for node in calls], writer.scratch_rows)
