"""Write exponentials, logarithms and sines as two short loops.

Each is a long chain of steps that wait for each other, and a processor overlaps short loops better than long ones. So
one loop takes them halfway, and the next goes on from there. With few of them those loops run along the lanes, and
with many along the functions.
"""

from collections.abc import Sequence
from typing import Any

from statespeech.codegen.graph import Node, Reads, walk
from statespeech.codegen.operations import HALVED, PRIMITIVES
from statespeech.codegen.writer import Writer, as_soon_as_possible, in_rounds, indented
from statespeech.kernels import LANES

FEW_FUNCTIONS = 8  # with more, all lanes' halves would crowd the cache
DEEPEST = 2  # of functions within functions, as each round repeats the arithmetic that leads to it


def _store_pair(block: str, row: int, column: str, pair: str) -> list[str]:
    return [f"store({block}, {row + half}, {column}, {pair}[{half}])" for half in (0, 1)]


def _load_pair(block: str, row: int, column: str) -> str:
    return f"load({block}, {row}, {column}), load({block}, {row + 1}, {column})"


def _start_loop(writer: Writer, functions: list[Node]) -> list[str]:
    return writer.start_loop([operand for node in functions for operand in node.operands])


def _along_lanes(writer: Writer, functions: list[Node]) -> None:
    """Add a loop that takes these functions halfway."""
    body, rows = _start_loop(writer, functions), {}
    for node in functions:
        begin, end = PRIMITIVES[node.name].halves
        pair = writer.assign(begin.format(*map(writer.name, node.operands)), body)
        if pair not in rows:
            rows[pair] = writer.reserve(2)
            body += _store_pair("scratch", rows[pair], "lane", pair)
        writer.begun[id(node)] = end.format(_load_pair("scratch", rows[pair], "lane"))
    writer.end_loop(body)


def _along_functions(writer: Writer, functions: list[Node]) -> list[str]:
    """Lines for a loop's body, which queue the operands of one function side by side and apply it to them all."""
    body, top = _start_loop(writer, functions), writer.reserve(len(functions))
    queue = writer.assign(f"view(rows_of(scratch, {top}, 1), 0, 2, {len(functions) * LANES})", writer.lines)
    places: dict[tuple[str, ...], int] = {}
    stores: dict[str, list[str]] = {}
    for node in functions:
        names = tuple(map(writer.name, node.operands))
        place = places.setdefault(names, len(places) * LANES)
        stores |= {f"store({queue}, {row}, {place}, {name})": [name] for row, name in enumerate(names)}
        writer.begun[id(node)] = f"load({queue}, 0, {place})"
    begin, end = PRIMITIVES[functions[0].name].halves
    operands = (f"load({queue}, {row}, place)" for row in (0, 1))
    first = [f"pair = {begin.format(*operands)}", *_store_pair(queue, 0, "place", "pair")]
    second = [f"store({queue}, 0, place, {end.format(_load_pair(queue, 0, 'place'))})"]
    loop = f"for place in range(0, {len(places) * LANES}, LANES):"
    return [*as_soon_as_possible(body, stores), loop, *indented(first), loop, *indented(second)]


def halve(writer: Writer, values: Sequence[Any]) -> list[str]:
    """Begin the values' costly functions, and return the lines that the loop for the values must open with."""
    writer.begun, opening = {}, []
    moving = [node for node in walk(values, writer.is_given) if node.reads & Reads.STATE]
    moving = [node for node in moving if node.name not in HALVED or id(node) not in writer.strict]
    rounds = [[node for node in part if node.name in HALVED] for part in in_rounds(moving, HALVED)[1 : 1 + DEEPEST]]
    for functions in rounds:
        if sum(map(len, rounds)) <= FEW_FUNCTIONS:
            _along_lanes(writer, functions)
            continue
        for name in sorted({node.name for node in functions}):
            opening += _along_functions(writer, [node for node in functions if node.name == name])
    return opening
