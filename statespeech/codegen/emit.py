"""Write a graph as straight-line Numba source over vectors of lanes.

The code loops over the lanes before each call, to fill its inputs, and once more for the outputs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from statespeech.codegen.derivatives import tangents
from statespeech.codegen.graph import Callee, Node, walk
from statespeech.codegen.rerolling import Loops, reroll
from statespeech.codegen.writer import Form, Writer, as_soon_as_possible, indented, strict_nodes
from statespeech.kernels import LANES

IMPORTS = """\
from statespeech.kernels.angles import *
from statespeech.kernels.blocks import within
from statespeech.kernels.draws import *
from statespeech.kernels.maths import *
from statespeech.kernels._numba.memory import call, rows_of, view
from statespeech.kernels._numba.simd import LANES, first, firsts, floor, libm, rounded_product, spread, sqrt
from statespeech.kernels._numba.simd import load{0} as load, load_double, splat{0} as splat, store, where
"""
HEADER = """
def run(program, x, z, out, count):
    data, known, links, scratch = program.data, program.known, program.links, program.scratch
"""


class Source(NamedTuple):
    text: str
    data: list[float]
    callees: list[Callee]
    scratch_rows: int


def _write(writer: Writer, values: Sequence[Any], slopes: dict[int, Any], block: str, top: int) -> None:
    """Add the loops that store the values in consecutive rows."""
    if loops := reroll(writer, values):
        _write_rerolled(writer, loops, len(values), block, top)
        return
    stored = [slopes.get(id(value), 0.0) for value in values] if writer.linearised else values
    body = writer.start_loop([*values, *stored])
    names = [writer.name(value) for value in stored]
    if writer.noises_per_repeat is None:
        # A value that is stored at once frees its registers. But `out` may be x, so that row is read first.
        stores = {f"store({block}, {top + row}, lane, {name})": [name] for row, name in enumerate(names)}
        for row, awaited in enumerate(stores.values() if block == "out" else ()):
            awaited.append(writer.written.get(f"load(x, {row}, lane)") or writer.written.get(writer.read("x", row), ""))
        body = as_soon_as_possible(body, stores)
    else:
        body = _repeated(writer, body, names)
    firsts = [writer.name(value) for value in values] if writer.linearised else []
    writer.end_loop(body)
    writer.lines += [f"{block}[{top + row}, 0] = first({name})" for row, name in enumerate(firsts)]


def _each_interval(step: list[str], stores: list[str]) -> list[str]:
    repeats = ["for repeat in range(kept * program.repeats, (kept + 1) * program.repeats):", *indented(step)]
    return ["for kept in range(program.intervals):", *indented([*repeats, *stores])]


def _repeated(writer: Writer, step: list[str], results: list[str]) -> list[str]:
    """Feed the results back in as the state, which then stays in registers from one step to the next."""
    rows = range(len(results))
    loads = [f"x{row} = {writer.read('x', row)}" for row in rows]
    feedback = [f"x{row} = {results[row]}" for row in rows]
    stores = [f"store(out, {row}, kept * count + lane, x{row})" for row in rows]
    return [*loads, *_each_interval([*step, *feedback], stores)]


def _write_rerolled(writer: Writer, loops: Loops, outputs: int, block: str, top: int) -> None:
    """The outputs wait in `results` until all are known, as `out` may be x."""
    each_row = f"for row in range({outputs}):"
    writer.lines.append(f"results = {writer.queue(loops.rows)}")
    if writer.noises_per_repeat is None:
        writer.end_loop([*loops.lines, f"{each_row} store({block}, {top} + row, lane, load(results, row, 0))"])
        return
    writer.lines.append(f"state = {writer.queue(outputs)}")
    loads = f"{each_row} store(state, row, 0, {writer.read('x', 'row')})"
    feedback = f"{each_row} store(state, row, 0, load(results, row, 0))"
    stores = f"{each_row} store(out, row, kept * count + lane, load(state, row, 0))"
    writer.end_loop([loads, *_each_interval([*loops.lines, feedback], [stores])])


def _are_in_order(values: Sequence[Any], name: str, count: int, call: Node | None = None) -> bool:
    """Whether the values are the first `count` states, or results of this call."""
    return len(values) == count and all(
        isinstance(value, Node)
        and (value.name, value.detail) == (name, i)
        and (call is None or value.operands[0] is call)
        for i, value in enumerate(values)
    )


def emit(outputs: Sequence[Any], form: Form) -> Source:
    writer, linearised = Writer(form, strict_nodes(outputs)), form.linearised
    slopes = tangents(outputs) if linearised else {}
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
            _write(writer, node.operands, slopes, "scratch", rows)
        if may_write_out and _are_in_order(outputs, "result", results, node):
            target, outputs = f"rows_of(out, 0, {results})", ()
        writer.lines.append(f"call(links[{2 * index}], (links[{2 * index + 1}], {source}, {target}, count))")
    if outputs:
        _write(writer, outputs, slopes, "out", 0)
    text = IMPORTS.format("_half" if form.lanes < LANES else "") + HEADER + "\n".join(indented(writer.lines)) + "\n"
    return Source(text, writer.data, [node.detail for node in calls], writer.scratch_rows)
