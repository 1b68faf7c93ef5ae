"""Differentiate a graph exactly, along directions in the state and the noise."""

from collections.abc import Iterable
from typing import Any

from statespeech.codegen.graph import Node, Reads, walk
from statespeech.codegen.operations import PRIMITIVES, STEEP
from statespeech.codegen.symbols import Symbol, apply

MOVING = int(Reads.STATE | Reads.NOISE)


def tangents(outputs: Iterable[Any]) -> dict[int, Any]:
    """The directional derivative of each node that has one, by the node's id.

    Leaves and the results of calls get a "direction" node, which stands for values that the caller supplies.
    """
    found: dict[int, Any] = {}
    for node in walk(outputs):
        if not node.reads & MOVING or node.name == "call":
            continue
        if node.name in ("state", "noise", "result"):
            found[id(node)] = Symbol("direction", (), node)
            continue
        changes = [found.get(id(operand), 0.0) for operand in node.operands]
        if node.name == "where":
            tangent = apply("where", node.operands[0], *changes[1:])
        elif partials := PRIMITIVES[node.name].partials:
            tangent = 0.0
            for slope, change in zip(partials(node, *node.operands), changes):
                if isinstance(change, Node):
                    term = change * slope
                    # The root of a value that is clipped at zero has an infinite slope, but does not move.
                    tangent = tangent + (apply("where", change, term, 0.0) if node.name in STEEP else term)
        else:
            continue
        found[id(node)] = tangent
    return found
