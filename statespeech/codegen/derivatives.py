"""Differentiate a graph exactly, along directions in the state and the noise."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from statespeech.codegen.graph import Node, Reads, substitute, walk
from statespeech.codegen.operations import PRIMITIVES, STEEP
from statespeech.codegen.symbols import Symbol, apply

MOVING = int(Reads.STATE | Reads.NOISE)


def _supplied(node: Node) -> Any:
    return Symbol("direction", (), node)


def tangents(outputs: Iterable[Any], direction: Callable[[Node], Any] = _supplied) -> dict[int, Any]:
    """The directional derivative of each node that has one, by the node's id.

    Leaves and the results of calls get theirs from `direction`: by default, a node for values that the caller supplies.
    """
    found: dict[int, Any] = {}
    for node in walk(outputs):
        if not node.reads & MOVING or node.name == "call":
            continue
        if node.name in ("state", "noise", "result"):
            found[id(node)] = direction(node)
            continue
        changes = [found.get(id(operand), 0.0) for operand in node.operands]
        if node.name == "where":
            tangent = apply("where", node.operands[0], *changes[1:])
        elif partials := PRIMITIVES[node.name].partials:
            tangent = 0.0
            for slope, change in zip(partials(node, *node.operands), changes):
                if isinstance(change, Node) or change != 0:
                    term = change * slope
                    # The root of a value that is clipped at zero has an infinite slope, but does not move.
                    tangent = tangent + (apply("where", change, term, 0.0) if node.name in STEEP else term)
        else:
            continue
        found[id(node)] = tangent
    return found


def along(outputs: Sequence[Any], velocity: Sequence[Any]) -> list[Any]:
    """The outputs' derivatives as the state moves with this velocity. They must make no calls that read the state."""
    found = tangents(outputs, lambda node: velocity[node.detail] if node.name == "state" else 0.0)
    return [found.get(id(output), 0.0) for output in outputs]


def ito_correction(x: np.ndarray, v: np.ndarray) -> list[Any]:
    """½ Σⱼ (∂vⱼ/∂x) vⱼ over the columns of v, which turns a Stratonovich drift into Itô's."""

    def slope(column: list[Any]) -> list[Any]:
        if not any(node.name == "call" and node.reads & Reads.STATE for node in walk(column)):
            return along(column, column)
        ahead, behind = (substitute(column, {id(a): a + b * step for a, b in zip(x, column)}) for step in (1e-6, -1e-6))
        return [(a - b) / 2e-6 for a, b in zip(ahead, behind)]

    slopes = [slope(list(column)) for column in v.T]
    return [sum(one[i] for one in slopes) * 0.5 for i in range(len(x))]
