"""Loop rerolling: outputs that are one formula in different components, as on a grid, share one loop over a table.

Straight-line code takes more than linear time to compile, and this takes the same time for any number of outputs.
Each formula fills a row of `results`: first come the outputs, and then the terms that several formulas share.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from statespeech.codegen.graph import Node, walk
from statespeech.codegen.writer import Form, Writer, indented

FEWEST_OUTPUTS = 200  # fewer compile soon enough as straight-line code, which runs faster


class Loops(NamedTuple):
    lines: list[str]  # for one vector of lanes
    rows: int  # of `results`


class _Formula(Writer):
    """Writes one formula with its constants and components left to a line of a table, which starts at data[at]."""

    prefix = "w"

    def __init__(self, outer: Writer) -> None:
        super().__init__(Form(False, outer.lanes, outer.noises_per_repeat), outer.strict)
        self.result_rows = outer.result_rows

    def constant(self, value: float) -> str:
        self.data.append(value)
        return f"data[at + {len(self.data) - 1}]"

    def index(self, number: int) -> str:
        return f"int({self.constant(number)})"

    def repeated_state(self, component: int) -> str:
        return f"load(state, {self.index(component)}, 0)"

    def write(self, value: Any, row: int, rows: dict[int, int]) -> tuple[str, ...]:
        """The lines that fill a row with the value, given the `rows` of other nodes by their ids."""

        def is_stored(node: Node) -> bool:
            return node is not value and id(node) in rows

        for node in walk([value], lambda node: is_stored(node) or _is_leaf(node)):
            code = f"load(results, {self.index(rows[id(node)])}, 0)" if is_stored(node) else self.expression(node)
            self.varying[id(node)] = self.assign(code, self.lines)
        store = f"store(results, {self.index(row)}, 0, {self.name(value)})"
        return *self.lines, store


def _is_leaf(value: Any) -> bool:
    return not isinstance(value, Node) or not value.operands or value.name == "result"


def _shared_terms(values: Sequence[Any], operations: list[Node]) -> list[Node]:
    """Those operations, other than the values, that more than one formula would need."""
    formulas = {id(value): value for value in values}  # by a node's id, the root of the formula that works it out
    shared = []
    for node in reversed(operations):
        for operand in node.operands:
            root = formulas.setdefault(id(operand), formulas[id(node)])
            if root is not formulas[id(node)] and root is not operand and not _is_leaf(operand):
                formulas[id(operand)] = operand
                shared.append(operand)
    return shared


def reroll(writer: Writer, values: Sequence[Any]) -> Loops | None:
    """None unless that at least halves the code. The tables go in the writer's data."""
    if writer.linearised or len(values) < FEWEST_OUTPUTS:
        return None
    nodes = walk(values, _is_leaf)
    operations = [node for node in nodes if not _is_leaf(node)]
    roots = [*values, *_shared_terms(values, operations)]
    rows = {id(root): row for row, root in enumerate(roots) if not _is_leaf(root)}
    stages = defaultdict[int, int](int)  # by a node's id: it reads only rows that earlier stages fill
    for node in operations:
        stages[id(node)] = max(stages[id(operand)] + (id(operand) in rows) for operand in node.operands)
    tables = defaultdict[tuple[int, tuple[str, ...]], list[list[float]]](list)
    for row, root in enumerate(roots):
        formula = _Formula(writer)
        tables[stages[id(root)], formula.write(root, row, rows)].append(formula.data)
    if 2 * sum(len(body) for _, body in tables) > len(nodes) + len(values):
        return None
    lines = []
    for (_, body), table in sorted(tables.items(), key=lambda item: item[0]):
        start = len(writer.data)
        writer.data += [number for line in table for number in line]
        lines += [f"for at in range({start}, {len(writer.data)}, {len(table[0])}):", *indented(list(body))]
    return Loops(lines, len(roots))
