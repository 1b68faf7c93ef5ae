"""Turn a graph's nodes into named lines of Numba source, inside loops over vectors of lanes.

Whatever is the same in every lane is computed ahead of the loops.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.graph import Node, Reads, walk
from statespeech.codegen.operations import COMPARISONS, COSTLY, PRIMITIVES, STEPS
from statespeech.kernels import LANES

LEAVES = ("state", "noise", "result")
MANY = 8  # uses of one costly function, from which they share a loop


class Form(NamedTuple):
    """Which code to write for a graph."""

    linearised: bool
    lanes: int  # that are worked on together: one, half a vector or a whole one
    noises_per_repeat: int | None  # if set, the outputs are the next state, and the code takes many steps


def in_rounds(nodes: list[Node]) -> list[list[Node]]:
    """Split nodes, which follow their operands, into rounds whose costly nodes need only earlier rounds."""
    depths: dict[int, int] = {}
    rounds: defaultdict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        depth = max((depths.get(id(operand), 0) for operand in node.operands), default=0) + (node.name in COSTLY)
        depths[id(node)] = depth
        rounds[depth].append(node)
    return [rounds[depth] for depth in sorted(rounds)]


def as_soon_as_possible(body: list[str], extra: dict[str, list[str]]) -> list[str]:
    """The body, with each extra line put straight after the last of the names that it waits for."""
    places = {line.split()[0]: place for place, line in enumerate(body)}
    placed = [(max(places.get(name, -1) for name in names), line) for line, names in extra.items()]
    return [line for _, line in sorted([*enumerate(body), *placed], key=lambda pair: pair[0])]


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def strict_nodes(outputs: Sequence[Any]) -> set[int]:
    """The ids of the nodes that must round as in NumPy, because a jump follows, as in `t / 49 >= 1`.

    Most functions of the state keep their fast forms, as it lands on no threshold of theirs by design.
    """
    nodes = walk(outputs)
    stepped = walk(node for node in nodes if node.name in STEPS)
    jumped = walk(node for node in nodes if node.name in STEPS | COMPARISONS)
    cheap = (node for node in jumped if node.name in ("multiply", "divide") or not node.reads & Reads.STATE)
    return set(map(id, (*cheap, *(node for node in stepped if node.name in ("power", "log", "log2", "log10")))))


class Writer:
    prefix = "v"  # of its variables

    def __init__(self, form: Form, strict: set[int]) -> None:
        self.linearised, self.lanes, self.noises_per_repeat = form
        self.strict = strict
        self.lines: list[str] = []
        self.data: list[float] = []
        self.uniform: dict[int, str] = {}  # by id, the names of values that all lanes share
        self.varying: dict[int, str] = {}  # and of the rest, within the current loop
        self.result_rows: dict[int, int] = {}  # by a call's id, where its results start in the scratch block
        self.reciprocals: dict[int, float] = {}  # by the id of a constant divisor
        self.variables = self.scratch_rows = 0
        self.written: dict[str, str] = {}  # the name of each expression that is in scope, so none is worked out twice
        self.ready: dict[str, str] = {}  # where to read those that were worked out together

    def assign(self, expression: str, lines: list[str]) -> str:
        if expression not in self.written:
            self.variables += 1
            self.written[expression] = f"{self.prefix}{self.variables}"
            lines.append(f"{self.written[expression]} = {expression}")
        return self.written[expression]

    def reserve(self, rows: int) -> int:
        """Where these new rows of the scratch block start."""
        self.scratch_rows += rows
        return self.scratch_rows - rows

    def queue(self, rows: int) -> str:
        """New scratch space for so many vectors, one after another."""
        return f"view(rows_of(scratch, {self.reserve(rows)}, 1), 0, {rows}, LANES)"

    def constant(self, value: float) -> str:
        self.data.append(value)
        return f"data[{len(self.data) - 1}]"

    def index(self, number: int) -> str:
        return str(number)

    def repeated_state(self, component: int) -> str:
        return f"x{component}"

    def name(self, value: Any) -> str:
        if id(value) not in self.varying and id(value) not in self.uniform:
            self.uniform[id(value)] = self.assign(f"splat({self.constant(value)})", self.lines)
        return self.varying.get(id(value)) or self.uniform[id(value)]

    def place(self, leaf: Node) -> tuple[str, str]:
        """The block and row that hold a leaf."""
        if leaf.name == "result":
            return "scratch", self.index(self.result_rows[id(leaf.operands[0])] + leaf.detail)
        if leaf.name == "noise" and self.noises_per_repeat:
            return "z", f"{self.noises_per_repeat} * repeat + {self.index(leaf.detail)}"
        return "x" if leaf.name == "state" else "z", self.index(leaf.detail)

    def read(self, block: str, row: str | int) -> str:
        return f"splat({block}[{row}, 0])" if self.linearised or self.lanes == 1 else f"load({block}, {row}, lane)"

    def expression(self, node: Node) -> str:
        if node.name == "known":
            return f"splat(known[{self.index(node.detail)}])"
        if node.name == "direction":
            loaded = "load({}, {}, lane)".format(*self.place(node.detail))
            return f"within({loaded}, lane, 0, count)" if node.detail.name == "result" else loaded
        if node.name == "state" and self.noises_per_repeat is not None:
            return self.repeated_state(node.detail)
        if node.name in LEAVES:
            return self.read(*self.place(node))
        primitive, last = PRIMITIVES[node.name], node.operands[-1]
        if id(node) in self.strict:
            return (primitive.strict or primitive.source).format(*map(self.name, node.operands))
        if node.name == "divide" and not isinstance(last, Node):
            self.reciprocals.setdefault(id(last), 1 / np.float64(last))
            return f"{self.name(node.operands[0])} * {self.name(self.reciprocals[id(last)])}"
        if node.name in ("maximum", "minimum") and not isinstance(last, Node) and not np.isnan(last):  # one instruction
            a, b = map(self.name, node.operands)
            return f"where({a} {'<' if node.name == 'maximum' else '>'} {b}, {b}, {a})"
        return primitive.source.format(*map(self.name, node.operands))

    def pack(self, function: str, operands: dict[str, str], lines: list[str]) -> None:
        """Work out a function at several operands that each fill all lanes, by giving each a lane of one vector."""
        pending, width = list(operands), max(self.lanes, LANES // 2)
        for start in range(0, len(pending) - 1, width):
            group = pending[start : start + width]
            packed = f"firsts(({', '.join(operands[code] for code in group)}))"
            results = self.assign(PRIMITIVES[function].source.format(packed), lines)
            self.ready |= {code: f"spread({results}, {lane})" for lane, code in enumerate(group)}

    def loop(self, function: str, operands: dict[str, str], lines: list[str]) -> None:
        """Work out a function at many operands in one loop, which compiles several times as fast as its copies."""
        names = [*operands.values(), *list(operands.values())[: len(operands) % 2]]  # the loop takes two at a time
        rows = len(names)
        queue = self.assign(self.queue(rows), self.lines)
        stores = {f"store({queue}, {row}, 0, {name})": [name] for row, name in enumerate(names)}
        result = PRIMITIVES[function].source.format(f"load_double({queue}, row, 0)")
        loop = f"for row in range(0, {rows}, 2): store({queue}, row, 0, {result})"
        lines[:] = [*as_soon_as_possible(lines, stores), loop]
        self.ready |= {code: f"load({queue}, {row}, 0)" for row, code in enumerate(operands)}

    def compute(self, nodes: list[Node], names: dict[int, str], lines: list[str], lanes_are_alike: bool) -> None:
        together, fewest = (self.pack, 2) if lanes_are_alike else (self.loop, MANY)
        costly = Counter(node.name for node in nodes if node.name in COSTLY)
        shared = sorted(
            function
            for function, count in costly.items()
            if count >= fewest and (lanes_are_alike or self.lanes == LANES)
        )
        for part in in_rounds(nodes) if shared else [nodes]:
            for function in shared:
                uses = [node for node in part if node.name == function and id(node) not in self.strict]
                if len(operands := {self.expression(node): self.name(node.operands[0]) for node in uses}) >= fewest:
                    together(function, operands, lines)
            for node in part:
                code = self.expression(node)
                names[id(node)] = self.assign(self.ready.get(code, code), lines)

    def start_loop(self, values: Sequence[Any]) -> list[str]:
        """The body of a loop that works out these values."""
        self.written, self.ready, self.varying = {}, {}, {}  # what the last loop worked out has gone with it
        shared, inside, body = [], dict[int, Node](), list[str]()
        for node in walk(values, lambda node: node.name == "result"):
            is_source = node.name == "direction" if self.linearised else node.name in LEAVES
            if is_source or any(id(operand) in inside for operand in node.operands):
                inside[id(node)] = node
            elif id(node) not in self.uniform:
                shared.append(node)
        self.compute(shared, self.uniform, self.lines, lanes_are_alike=True)
        self.compute(list(inside.values()), self.varying, body, lanes_are_alike=self.lanes == 1)
        return body

    def end_loop(self, body: list[str]) -> None:
        self.lines += ["for lane in range(0, count, LANES):", *indented(body or ["pass"])]
