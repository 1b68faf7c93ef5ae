"""A hidden Markov chain that chooses among sets of parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
from statespeech.model.arrays import frozen
from statespeech.model.series import Chunk

SUM_TOLERANCE = 1e-5  # probabilities that were typed or stored in float32 add up only to a few digits


@dataclass(frozen=True, eq=False)
class Regimes:
    """K regimes, of which one holds at each sample and over the interval that leads to it.

    params      For each regime, a dict of the values that it adds to the model's `params`, or changes.
    transition  (K, K): row i has the probabilities of the next sample's regime, given regime i.
                Samples that share a time share a regime. It may be a SciPy sparse array.
    rates       Instead of `transition`, (K, K): switches from i to j in unit time. The diagonal is ignored.
    start       (K,): the probabilities at the first sample. By default they are equal.
    evidence    A function of t, `u` and `p` that gives the log-likelihood (K,) of any other data at each sample.

    The first four may be functions of the model's `p`, so that `fit` can learn them.
    """

    params: Any
    transition: Any = None
    rates: Any = None
    start: Any = None
    evidence: Any = None

    def __post_init__(self) -> None:
        if (self.transition is None) == (self.rates is None):
            raise ModelError("give Regimes either transition, for each sample, or rates, in unit time")


def _table(name: str, values: Any, shape: tuple[int, ...], ignored: Any = False) -> np.ndarray:
    table = frozen(f"the regimes' {name}", values.toarray() if hasattr(values, "toarray") else values)
    if table.shape != shape:
        raise ModelError(f"the regimes' {name} has shape {table.shape}, but for {shape[0]} regimes it must be {shape}")
    table = np.where(ignored, 0.0, table)
    if (table < 0).any():
        raise ModelError(f"the regimes' {name} must not be negative, but holds {table.min():g}")
    return table


def _probabilities(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    table = _table(name, values, shape)
    return table / _sums(name, table)[..., None]


def _sums(name: str, table: Any) -> np.ndarray:
    sums = table.sum(axis=-1)
    if not np.abs(sums - 1).max() <= SUM_TOLERANCE:
        raise ModelError(f"{'each row of ' * (table.ndim - 1)}the regimes' {name} must sum to 1, not {sums.ravel()}")
    return sums


def _start(start: Any, count: int) -> np.ndarray:
    return np.full(count, 1 / count) if start is None else _probabilities("start", start, (count,))


def sparse_chain(regimes: Regimes) -> tuple[Any, np.ndarray]:
    """The checked `transition`, as a `csr_array`, and `start` of regimes that stand without a model."""
    from scipy.sparse import csr_array

    if not isinstance(regimes, Regimes):
        raise TypeError(f"regimes must be a Regimes, not {type(regimes).__name__}")
    if regimes.transition is None or any(map(callable, vars(regimes).values())):
        raise ModelError("without a model, Regimes needs a transition and takes no functions")
    count, transition = len(regimes.params), csr_array(regimes.transition, dtype=float, copy=True)
    if transition.shape != (count, count) or (transition.data < 0).any():
        raise ModelError(f"the regimes' transition must be ({count}, {count}) probabilities, none negative")
    transition.sum_duplicates()
    transition.data /= _sums("transition", transition).repeat(np.diff(transition.indptr))
    return transition, _start(regimes.start, count)


class Chain:
    """`Regimes`, checked, at one value of the model's parameters."""

    def __init__(self, regimes: Regimes, p: Any) -> None:
        if not isinstance(regimes, Regimes):
            raise TypeError(f"regimes must be a Regimes, not {type(regimes).__name__}")
        given = (regimes.params, regimes.transition, regimes.rates, regimes.start)
        sets, transition, rates, start = (part(p) if callable(part) else part for part in given)
        self.sets, self.p = list(sets), p
        if not self.sets or not all(isinstance(values, Mapping) for values in self.sets):
            raise ModelError(f"the regimes' params must be a list with one dict for each regime, not {sets!r}")
        self.count = count = len(self.sets)
        self.start = _start(start, count)
        self.evidence = regimes.evidence and UserFunction("the regimes' evidence", regimes.evidence, ("t",))
        self.in_unit_time = transition is None
        if self.in_unit_time:
            rates = _table("rates", rates, (count, count), np.eye(count, dtype=bool))
            self.matrix = rates - np.diag(rates.sum(axis=1))
        else:
            self.matrix = _probabilities("transition", transition, (count, count))

    def transitions(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Some matrices, and which leads to each sample. Every row of the one for a run's first sample is `start`."""
        spans = np.diff(chunk.t, prepend=chunk.time_before if chunk.index else -np.inf)
        if self.in_unit_time:
            from scipy.linalg import expm

            spans, which = np.unique(np.where(spans < np.inf, spans, 0.0), return_inverse=True)
            matrices = np.maximum(expm(spans[:, None, None] * self.matrix), 0)
        else:
            which = (spans == 0).astype(np.int64)  # no switch comes between samples that share a time
            matrices = np.stack([self.matrix, np.eye(self.count)]) if which.any() else self.matrix[None]
        if chunk.index == 0:
            which[0] = len(matrices)
            matrices = np.concatenate([matrices, np.tile(self.start, (1, self.count, 1))])
        return np.ascontiguousarray(matrices), which.astype(np.int64)

    def log_evidence(self, chunk: Chunk) -> np.ndarray:
        """(T, K)"""
        logs = np.zeros((len(chunk.t), self.count))
        for row, (t, u) in enumerate(zip(chunk.t, chunk.inputs) if self.evidence else ()):
            values = self.evidence({"t": t, "u": u, "p": self.p})
            if values.shape != (self.count,) or not values.max() < np.inf:
                raise ModelError(f"the regimes' evidence must give {self.count} logarithms, not {values} at t = {t:g}")
            logs[row] = values
        return logs
