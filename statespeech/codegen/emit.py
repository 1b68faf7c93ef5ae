"""Write a graph as straight-line Numba source over vectors of lanes.

The code loops over the lanes once before each call, to fill its inputs, and once more for the outputs. Whatever is
the same in every lane is computed ahead of the loops.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from statespeech.codegen.derivatives import tangents
from statespeech.codegen.graph import Callee, Node, walk
from statespeech.codegen.operations import PRIMITIVES

HEADER = """\
from statespeech.kernels.blocks import within
from statespeech.kernels.maths import cos, exp, expm1, log, log1p, maximum, minimum, power, sin, tanh
from statespeech.kernels.memory import call, rows_of
from statespeech.kernels.simd import LANES, first, floor, libm, load{0} as load, splat{0} as splat, sqrt, store, where


def run(program, x, z, out, count):
    data, known, links, scratch = program.data, program.known, program.links, program.scratch
"""


class Source(NamedTuple):
    text: str
    data: list[float]
    callees: list[Callee]
    scratch_rows: int


class _Writer:
    def __init__(self, outputs: Sequence[Any], linearised: bool, noises_per_repeat: int | None) -> None:
        self.linearised, self.noises_per_repeat = linearised, noises_per_repeat
        self.tangents = tangents(outputs) if linearised else {}
        self.lines: list[str] = []
        self.data: list[float] = []
        self.uniform: dict[int, str] = {}  # by id, the names of values that all lanes share
        self.result_rows: dict[int, int] = {}  # by a call's id, where its results start in the scratch block
        self.variables = 0
        self.written: dict[str, str] = {}  # the name of each expression that is in scope, so none is worked out twice

    def assign(self, expression: str, lines: list[str]) -> str:
        if expression not in self.written:
            self.variables += 1
            self.written[expression] = f"v{self.variables}"
            lines.append(f"v{self.variables} = {expression}")
        return self.written[expression]

    def name(self, value: Any, varying: dict[int, str]) -> str:
        if id(value) not in varying and id(value) not in self.uniform:
            self.uniform[id(value)] = self.assign(f"splat(data[{len(self.data)}])", self.lines)
            self.data.append(value)
        return varying.get(id(value)) or self.uniform[id(value)]

    def place(self, leaf: Node) -> tuple[str, str]:
        """The block and row that hold a leaf."""
        if leaf.name == "result":
            return "scratch", str(self.result_rows[id(leaf.operands[0])] + leaf.detail)
        if leaf.name == "noise" and self.noises_per_repeat:
            return "z", f"{self.noises_per_repeat} * repeat + {leaf.detail}"
        return "x" if leaf.name == "state" else "z", str(leaf.detail)

    def expression(self, node: Node, varying: dict[int, str]) -> tuple[str, bool]:
        """The code for a node, and whether it differs between lanes."""
        if node.name == "known":
            return f"splat(known[{node.detail}])", False
        if node.name == "direction":
            loaded = "load({}, {}, lane)".format(*self.place(node.detail))
            return f"within({loaded}, lane, 0, count)" if node.detail.name == "result" else loaded, True
        if node.name == "state" and self.noises_per_repeat is not None:
            return f"x{node.detail}", True
        if node.name in ("state", "noise", "result"):
            template = "splat({}[{}, 0])" if self.linearised else "load({}, {}, lane)"
            return template.format(*self.place(node)), not self.linearised
        code = PRIMITIVES[node.name].source.format(*(self.name(operand, varying) for operand in node.operands))
        return code, any(id(operand) in varying for operand in node.operands)

    def write(self, values: Sequence[Any], block: str, top: int) -> None:
        """Add a loop that stores the values in consecutive rows."""
        stored = [self.tangents.get(id(value), 0.0) for value in values] if self.linearised else values
        body: list[str] = []
        self.written.clear()  # what the last loop worked out has gone with it
        varying: dict[int, str] = {}
        for node in walk([*values, *stored], through_calls=False):
            if id(node) not in self.uniform:
                code, varies = self.expression(node, varying)
                (varying if varies else self.uniform)[id(node)] = self.assign(code, body if varies else self.lines)
        names = [self.name(value, varying) for value in stored]
        if self.noises_per_repeat is not None:
            body, names = _repeated(body, names)
        body += [f"store({block}, {top + row}, lane, {name})" for row, name in enumerate(names)]
        firsts = [self.name(value, varying) for value in values] if self.linearised else []
        self.lines += ["for lane in range(0, count, LANES):", *_indented(body or ["pass"])]
        self.lines += [f"{block}[{top + row}, 0] = first({name})" for row, name in enumerate(firsts)]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _repeated(body: list[str], results: list[str]) -> tuple[list[str], list[str]]:
    """Feed the results back in as the state, which then stays in registers from one step to the next."""
    states = [f"x{row}" for row in range(len(results))]
    loads = [f"{state} = load(x, {row}, lane)" for row, state in enumerate(states)]
    body = [*body, *(f"{state} = {result}" for state, result in zip(states, results))]
    return [*loads, "for repeat in range(program.repeats):", *_indented(body)], states


def _are_in_order(values: Sequence[Any], name: str, count: int, call: Node | None = None) -> bool:
    """Whether the values are the first `count` states, or results of this call."""
    return len(values) == count and all(
        isinstance(value, Node)
        and (value.name, value.detail) == (name, i)
        and (call is None or value.operands[0] is call)
        for i, value in enumerate(values)
    )


def emit(
    outputs: Sequence[Any], linearised: bool, noises_per_repeat: int | None = None, is_narrow: bool = False
) -> Source:
    """With `noises_per_repeat`, the outputs are the next state, and the code takes `program.repeats` steps.

    Narrow code serves at most half a vector of lanes.
    """
    writer, rows = _Writer(outputs, linearised, noises_per_repeat), 0
    calls = [node for node in walk(outputs) if node.name == "call"]
    for index, node in enumerate(calls):
        inputs, results = len(node.operands), node.detail.outputs
        writer.result_rows[id(node)] = rows + inputs
        source, target = f"rows_of(scratch, {rows}, {inputs})", f"rows_of(scratch, {rows + inputs}, {results})"
        # A call reads x and writes `out` directly where it can. Linearised, it needs the scratch block's extra lanes.
        if not linearised and _are_in_order(node.operands, "state", inputs):
            source = f"rows_of(x, 0, {inputs})"
        else:
            writer.write(node.operands, "scratch", rows)
        if not linearised and _are_in_order(outputs, "result", results, node):
            target, outputs = f"rows_of(out, 0, {results})", ()
        writer.lines.append(f"call(links[{2 * index}], (links[{2 * index + 1}], {source}, {target}, count))")
        rows += inputs + results
    if outputs:
        writer.write(outputs, "out", 0)
    text = HEADER.format("_half" if is_narrow else "") + "\n".join(_indented(writer.lines)) + "\n"
    return Source(text, writer.data, [node.detail for node in calls], rows)
