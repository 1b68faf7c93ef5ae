"""Recognise a network or a matrix with scaled rows, written out in symbols, so that it can be called as a whole."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from statespeech.codegen.callees import Layers, Linear
from statespeech.codegen.graph import Node


def _unit(value: Any) -> tuple[Node, int, float] | None:
    """For tanh(result + bias): the call, which of its results that is, and the bias."""
    if not (isinstance(value, Node) and value.name == "tanh"):
        return None
    (inner,) = value.operands
    terms = inner.operands if inner.name == "add" else (inner,)
    nodes = [term for term in terms if isinstance(term, Node)]
    if len(nodes) != 1 or nodes[0].name != "result":
        return None
    return nodes[0].operands[0], nodes[0].detail, sum(term for term in terms if term is not nodes[0])


def as_next_layer(matrix: np.ndarray, vector: Iterable[Any]) -> tuple[Layers, tuple[Any, ...]] | None:
    """The network that `matrix @ vector` completes and its inputs, if the vector is a whole hidden layer."""
    units = [unit for unit in map(_unit, vector) if unit]
    if len(units) != matrix.shape[1]:
        return None
    call, (calls, places, biases) = units[0][0], zip(*units)
    below = call.detail
    if not isinstance(below, Linear | Layers) or places != tuple(range(below.outputs)) or len(set(map(id, calls))) > 1:
        return None
    *earlier, last = below.biases
    return Layers([*below.weights, matrix.T], [*earlier, last + biases, np.zeros(len(matrix))]), call.operands


def _peel(entry: Any) -> tuple[float, Any]:
    """An entry as a number times a node, or times 1."""
    number = 1.0
    while isinstance(entry, Node) and entry.name in ("multiply", "divide"):
        node, other = entry.operands
        if entry.name == "multiply" and not isinstance(node, Node):
            node, other = other, node
        if isinstance(other, Node):
            break
        number, entry = number * other if entry.name == "multiply" else number / np.float64(other), node
    return (number, entry) if isinstance(entry, Node) else (entry, 1)


def as_scaled_rows(matrix: np.ndarray) -> tuple[list[Any], np.ndarray] | None:
    """Each row's scale, and the numbers that they scale, as a state-dependent v often has."""
    scales, numbers = [], np.empty(matrix.shape)
    for i, row in enumerate(matrix):
        numbers[i], nodes = zip(*map(_peel, row))
        found = {id(node): node for node, number in zip(nodes, numbers[i]) if number or isinstance(node, Node)}
        if len(found) > 1:
            return None
        scales.append(next(iter(found.values()), 1))
    return scales, numbers
