"""Recognise a matrix of symbols that is a constant one with its rows scaled, as a state-dependent v often is."""

from typing import Any

import numpy as np

from statespeech.codegen.graph import Node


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
    """Each row's scale, and the numbers that they scale."""
    scales, numbers = [], np.empty(matrix.shape)
    for i, row in enumerate(matrix):
        numbers[i], nodes = zip(*map(_peel, row))
        found = {id(node): node for node, number in zip(nodes, numbers[i]) if number or isinstance(node, Node)}
        if len(found) > 1:
            return None
        scales.append(next(iter(found.values()), 1))
    return scales, numbers
