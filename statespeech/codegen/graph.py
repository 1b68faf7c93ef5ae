"""The record of a traced calculation: a graph whose operands are nodes or plain numbers."""

from collections.abc import Callable, Iterable, Mapping
from enum import IntFlag
from typing import Any, Protocol

import numpy as np

from statespeech.codegen.operations import compute
from statespeech.kernels import Closure

TIME, STEP, ROOT_STEP, SPAN, FIRST_INPUT = range(5)  # the layout of `known`; the observed y follows the inputs


REAL = 3  # the widest of the types in `dtypes`


class Untraceable(TypeError):
    """The function does something that cannot be recorded."""


class Reads(IntFlag):
    STATE = 1
    NOISE = 2
    TIME = 4
    KNOWN = 8  # the step, the inputs or the observation


class Callee(Protocol):
    """A function that is called as a whole instead of being traced."""

    outputs: int
    linear: bool
    works_in_place: bool  # whether its results may be written over its inputs

    def evaluate(self, inputs: np.ndarray) -> np.ndarray: ...

    def link(self, mode: str) -> Closure:
        """Its compiled form, in one of the modes of `kernels.program`."""


class Node:
    """`detail` is a leaf's index, a call's `Callee`, or which of a call's outputs a "result" is."""

    __slots__ = ("detail", "kind", "name", "operands", "reads")

    def __init__(self, name: str, operands: tuple[Any, ...] = (), detail: Any = None, reads: int = 0) -> None:
        self.name, self.operands, self.detail = name, operands, detail
        self.reads: int = reads | reads_of(operands)
        self.kind = REAL  # one of `dtypes`; NumPy would misread an attribute of that name


def reads_of(values: Iterable[Any]) -> int:
    reads = 0
    for value in values:
        if isinstance(value, Node):
            reads |= value.reads
    return reads


def walk(outputs: Iterable[Any], is_given: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node that the outputs need, each after its operands. One that `is_given` needs none."""
    order, seen = [], set()
    pending = [(output, False) for output in reversed(list(outputs))]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            order.append(node)
        elif isinstance(node, Node) and id(node) not in seen:
            seen.add(id(node))
            pending.append((node, True))
            if not (is_given and is_given(node)):
                pending.extend((operand, False) for operand in reversed(node.operands))
    return order


def evaluate(outputs: Iterable[Any], leaves: Mapping[str, np.ndarray]) -> np.ndarray:
    """Run the graph in NumPy, at one point."""
    outputs, values = list(outputs), {}  # type: ignore[var-annotated]
    for node in walk(outputs):
        operands = [values.get(id(operand), operand) for operand in node.operands]
        if node.name in leaves:
            values[id(node)] = leaves[node.name][node.detail]
        elif node.name == "call":
            values[id(node)] = node.detail.evaluate(np.array(operands, float))
        elif node.name == "result":
            values[id(node)] = operands[0][node.detail]
        else:
            values[id(node)] = compute(node.name, *operands)
    return np.array([values.get(id(output), output) for output in outputs], float)


def substitute(outputs: Iterable[Any], values: Mapping[int, Any]) -> list[Any]:
    """The same calculation, with these values in place of the nodes whose ids they are filed under."""
    outputs, new = list(outputs), dict(values)
    for node in walk(outputs, lambda node: id(node) in values):
        if id(node) not in new and any(id(operand) in new for operand in node.operands):
            operands = tuple(new.get(id(operand), operand) for operand in node.operands)
            new[id(node)] = type(node)(node.name, operands, node.detail)
    return [new.get(id(output), output) for output in outputs]


def is_affine(outputs: Iterable[Any], variables: int = Reads.STATE) -> bool:
    """Whether the outputs are A x + b, with A and b free of the variables x."""
    for node in walk(outputs):
        moving = [bool(reads_of([operand]) & variables) for operand in node.operands]
        if any(moving) and not (
            node.name in ("add", "subtract", "negative", "positive", "result")
            or (node.name == "multiply" and not all(moving))
            or (node.name == "divide" and not moving[1])
            or (node.name == "where" and not moving[0])
            or (node.name == "call" and node.detail.linear)
        ):
            return False
    return True


def reach(outputs: Iterable[Any]) -> int:
    """How many of the state's leading components the outputs can depend on."""
    return max((node.detail + 1 for node in walk(outputs) if node.name == "state"), default=0)
