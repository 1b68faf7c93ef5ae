"""Reverse-mode differentiation of a graph (Griewank and Walther 2008, ch. 3), and the tidying that it calls for."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from statespeech.codegen.callees import DIFFERENCE
from statespeech.codegen.graph import Node, walk
from statespeech.codegen.operations import PRIMITIVES, STEEP, compute
from statespeech.codegen.symbols import Symbol, apply, call


def _is(value: Any, number: float) -> bool:
    return type(value) is float and value == number


def _folded(name: str, operands: tuple[Any, ...]) -> Any:
    """What an operation comes to if its constant operands settle that, or else None."""
    a, b = operands[0], operands[-1]
    if name == "where" and (type(a) is float or operands[1] is b):
        return operands[1] if type(a) is not float or a else b
    if name in ("call", "result"):
        return None
    if all(type(operand) is float for operand in operands):
        return float(compute(name, *operands))
    if (
        name == "positive"
        or (name in ("add", "subtract") and _is(b, 0))
        or (name in ("multiply", "divide") and _is(b, 1))
    ):
        return a
    if (name == "add" and _is(a, 0)) or (name == "multiply" and _is(a, 1)):
        return b
    return 0.0 if (name in ("multiply", "divide") and _is(a, 0)) or (name == "multiply" and _is(b, 0)) else None


@np.errstate(all="ignore")
def simplified(outputs: Iterable[Any]) -> list[Any]:
    """The same values, with no terms for zeros and nothing worked out twice. Numbers become Python's floats."""
    outputs, new = list(outputs), dict[int, Any]()
    known: dict[tuple[Any, ...], Any] = {}
    for node in walk(outputs):
        if not node.operands:
            new[id(node)] = node
            continue
        operands = tuple([new[id(one)] if isinstance(one, Node) else float(one) for one in node.operands])
        key = node.name, node.detail, *[one if type(one) is float else (id(one),) for one in operands]
        if key not in known:
            folded = _folded(node.name, operands) if float in map(type, operands) or node.name == "positive" else None
            known[key] = Symbol(node.name, operands, node.detail) if folded is None else folded
        new[id(node)] = known[key]
    return [new[id(output)] if isinstance(output, Node) else float(output) for output in outputs]


def _slopes_of_result(result: Node) -> list[Any]:
    """A function that is called in Python has no trace, so these are central differences."""
    (node,) = result.operands
    slopes = []
    for i, value in enumerate(node.operands):
        step = DIFFERENCE * apply("where", value, abs(value), 1e-2)
        above, below = ([*node.operands[:i], value + side * step, *node.operands[i + 1 :]] for side in (1, -1))
        slopes.append((call(node.detail, above)[result.detail] - call(node.detail, below)[result.detail]) / (2 * step))
    return slopes


def _times(adjoint: Any, slope: Any) -> Any:
    if type(slope) is int:
        return adjoint if slope == 1 else Symbol("negative", (adjoint,))
    return Symbol("multiply", (adjoint, slope))


@np.errstate(all="ignore")
def adjoints(outputs: Sequence[Any], weights: Sequence[Any], inputs: Sequence[Node]) -> list[Any]:
    """The derivatives of Σ weightᵢ outputᵢ by each of these leaves."""
    nodes, is_active = walk(outputs), set(map(id, inputs))
    for node in nodes:
        if not is_active.isdisjoint(map(id, node.operands)):
            is_active.add(id(node))
    # On the side that a `where` discards a slope may be NaN or infinite, which must not spread by way of 0 × ∞.
    may_be_idle = set(map(id, walk(side for node in nodes if node.name == "where" for side in node.operands[1:])))
    # And an infinite slope, as a root's at zero, must not pass through a factor that is zero, as in √(k u) with no u.
    may_be_steep = set(map(id, walk(node.operands[0] for node in nodes if node.name in STEEP)))
    found: dict[int, Any] = {}

    def add(node: Any, term: Any) -> None:
        found[id(node)] = Symbol("add", (found[id(node)], term)) if id(node) in found else term

    for output, weight in zip(outputs, weights, strict=True):
        if id(output) in is_active:
            add(output, weight)
    for node in reversed(nodes):
        if not node.operands or (adjoint := found.get(id(node))) is None:
            continue
        operands = node.operands
        if node.name == "where":
            for side, choices in (operands[1], (adjoint, 0.0)), (operands[2], (0.0, adjoint)):
                if id(side) in is_active:
                    add(side, Symbol("where", (operands[0], *choices)))
            continue
        if node.name == "result":
            operands, slopes = operands[0].operands, _slopes_of_result(node)
        elif partials := PRIMITIVES[node.name].partials:
            slopes = list(partials(node, *(one if isinstance(one, Node) else np.float64(one) for one in operands)))
        else:
            continue
        for operand, slope in zip(operands, slopes):
            if id(operand) in is_active:
                term = _times(adjoint, slope)
                if isinstance(slope, Node) and id(node) in may_be_steep:
                    term = Symbol("where", (slope, term, 0.0))
                if isinstance(slope, Node) and (id(node) in may_be_idle or node.name in STEEP):
                    term = Symbol("where", (adjoint, term, 0.0))
                add(operand, term)
    return simplified(found.get(id(leaf), 0.0) for leaf in inputs)
