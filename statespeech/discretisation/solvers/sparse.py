"""Array operations for the solvers' steps, on numbers or symbols, which leave out what is zero by construction."""

from typing import Any

import numpy as np

from statespeech.codegen.graph import Node
from statespeech.codegen.symbols import lift, plain
from statespeech.model.traced.equations import sparse_product
from statespeech.model.traced.noise_structure import is_zero


def plus(x: np.ndarray, scale: Any, column: np.ndarray) -> np.ndarray:
    """x + scale column"""
    return plain([a if is_zero(b) else a + scale * b for a, b in zip(x, column)])


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a - b, as an array of objects whose zeros are Python's own, which a trace drops."""
    pairs = zip(lift(a).flat, lift(b).flat)
    entries = [0.0 if p is q or (not isinstance(p, Node) and is_zero(p - q)) else p - q for p, q in pairs]
    return lift(entries).reshape(np.shape(a))


def times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return plain(sparse_product(matrix, vector))


def solve(rows: list[list[Any]], values: list[Any]) -> np.ndarray:
    """By Gaussian elimination with no pivoting, which a trace cannot do, and I - J Δt seldom needs."""
    for i, pivot in enumerate(rows):
        for j, row in enumerate(rows[i + 1 :], i + 1):
            if not is_zero(row[i]):
                share = row[i] / pivot[i]
                rows[j] = [a if is_zero(b) else a - share * b for a, b in zip(row, pivot)]
                values[j] = values[j] - share * values[i]
    for i, row in reversed(list(enumerate(rows))):
        known = sum(a * value for a, value in zip(row[i + 1 :], values[i + 1 :]) if not is_zero(a))
        values[i] = (values[i] - known) / row[i]
    return plain(values)
