"""A traced function as the two routines that a `kernels.tape` calls: forward, and backward for its adjoints."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from statespeech.codegen.adjoint import adjoints, simplified
from statespeech.codegen.cache import load_function
from statespeech.codegen.emit import IMPORTS
from statespeech.codegen.graph import Node, walk
from statespeech.codegen.symbols import leaves
from statespeech.codegen.vectoriser import Vectorised
from statespeech.codegen.writer import Form, Writer, indented, strict_nodes
from statespeech.kernels import Closure, aligned
from statespeech.kernels.program import NO_VECTOR
from statespeech.kernels.tape import ARGUMENTS, RESULTS, WIDTH, generated, interpreted

MOST_COMPILED = (
    900  # operations. More would take long to compile, and have enough alike to fill the interpreter's lanes
)


class _ScalarWriter(Writer):
    """For inputs that lie in rows of their own."""

    def __init__(self, outputs: Sequence[Any], inputs: Sequence[Sequence[Node]]) -> None:
        super().__init__(Form(False, 1, None), strict_nodes(outputs))
        self.places = {id(leaf): f"in{entry}[0, {i}]" for entry, one in enumerate(inputs) for i, leaf in enumerate(one)}

    def expression(self, node: Node) -> str:
        return super().expression(node) if node.operands else f"splat({self.places[id(node)]})"


class Routine:
    """`inputs` has the leaves of the results' adjoints and then of each argument.

    `targets` has the values that go to some entries of the call.
    """

    def __init__(self, inputs: list[list[Node]], targets: dict[int, list[Any]], is_backward: bool) -> None:
        self.inputs, self.targets, self.is_backward = inputs, targets, is_backward
        self.outputs = [value for values in targets.values() for value in values]
        nodes = walk(self.outputs)
        self.can_compile = len(nodes) <= MOST_COMPILED and not any(node.name == "call" for node in nodes)

    @cached_property
    def _source(self) -> tuple[str, np.ndarray]:
        writer = _ScalarWriter(self.outputs, self.inputs)
        writer.lines.append("data, values, adjoints = constants.data, tape.values, tape.adjoints")
        for entry, one in enumerate(self.inputs):
            memory = "values" if entry else "adjoints"
            writer.lines.append(f"place{entry} = tape.calls[at + {RESULTS + entry}]")
            writer.lines.append(f"in{entry} = view({memory}, place{entry}, 1, {len(one)})")
        with np.errstate(all="ignore"):
            writer.compute(walk(self.outputs), writer.uniform, writer.lines, lanes_are_alike=True)
        memory, sign = ("adjoints", "+=") if self.is_backward else ("values", "=")
        for entry, values in self.targets.items():
            writer.lines.append(f"out = view({memory}, place{entry - RESULTS}, 1, {len(values)})")
            for offset, value in enumerate(values):
                if isinstance(value, Node) or not self.is_backward:
                    writer.lines.append(f"out[0, {offset}] {sign} first({writer.name(value)})")
        lines = [IMPORTS.format("_half"), "def run(constants, tape, at):", *indented(writer.lines), ""]
        return "\n".join(lines), np.array(writer.data, float)

    @cached_property
    def _vectorised(self) -> Vectorised:
        padded = [value for values in self.targets.values() for value in values + [0.0] * (-len(values) % WIDTH)]
        return Vectorised(padded, [leaf for one in self.inputs for leaf in one])

    def link(self, is_compiled: bool) -> Closure:
        """For one thread."""
        if is_compiled and self.can_compile:
            return generated(load_function(self._source[0]), self._source[1])
        table = self._vectorised
        registers = aligned((1, table.size + WIDTH))
        registers[0, list(table.constants.values())] = list(table.constants)
        places = [(entry, at) for entry, values in self.targets.items() for at in range(0, len(values), WIDTH)]
        outputs = [(register, *place) for register, place in zip(table.outputs, places)]
        return interpreted(
            [function.program("exact", lanes, NO_VECTOR) for function, lanes in table.programs],
            is_backward=self.is_backward,
            registers=registers,
            sizes=np.array(list(map(len, self.inputs)), np.int64),
            code=np.array(table.code, np.int64),
            outputs=np.array(outputs, np.int64).ravel(),
        )


class Function:
    """Outputs, as expressions in the leaves of a few arguments. The last is data, by which nothing is derived."""

    def __init__(self, outputs: Iterable[Any], *arguments: Iterable[Node]) -> None:
        self.outputs, self.arguments = simplified(outputs), [list(argument) for argument in arguments]

    @cached_property
    def forward(self) -> Routine:
        return Routine([[], *self.arguments], {RESULTS: self.outputs}, False)

    @cached_property
    def backward(self) -> Routine:
        weights, varied = list(leaves("state", range(len(self.outputs)))), self.arguments[:-1]
        slopes = iter(adjoints(self.outputs, weights, [leaf for argument in varied for leaf in argument]))
        targets = {entry: list(islice(slopes, len(argument))) for entry, argument in enumerate(varied, ARGUMENTS)}
        return Routine([weights, *self.arguments], targets, True)
