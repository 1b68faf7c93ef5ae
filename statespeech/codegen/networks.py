"""Recognise a network that was written out with `@` and `np.tanh`, so that it can be called as a whole."""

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
