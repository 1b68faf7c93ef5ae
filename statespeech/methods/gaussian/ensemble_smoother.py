"""The ensemble Rauch–Tung–Striebel smoother (Raanes 2016), over a whole series or with a fixed lag.

Going backward, each member x of the filter moves by the regression of the members on their own next forecasts x⁻':

    xˢ = x + G (xˢ' - x⁻')        G = C (P⁻)⁺        or, localised,        G = (ρ ∘ C) (ρ ∘ P⁻)⁻¹

where P⁻ is the covariance of x⁻', and C that of x with x⁻'. Inflation stands for noise that is independent of x, so it
counts in P⁻ and not in C. A smoothed member, followed through time, is a draw of the whole path.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Empty, Struct
from statespeech.kernels.gram import VANISHED
from statespeech.runtime.fixed_lag import FixedLag, Rows, join, part, revise

LEAST_SPREAD = 1e-10  # of a component's size: less is mostly rounding
LEAST_SINGULAR_VALUE = 1e-6  # of the standardised anomalies, for the same reason


class EnsembleHistory(Struct):
    """What a forward pass leaves for smoothing."""

    forecasts = Empty("T, d, count")  # after inflation
    analyses = Empty("T, d, count")
    factors = Empty("T, d")  # of that inflation


def _anomalies(x: np.ndarray) -> np.ndarray:
    differences = x - x[:, :1]  # which keep the digits of a narrow spread
    return differences - differences.mean(axis=1, keepdims=True)


def _tapered_product(rho: Any, a: np.ndarray, b: np.ndarray) -> Any:
    """ρ ∘ (a bᵀ), worked out only where ρ is not zero."""
    product = rho.copy()
    product.data *= np.einsum("kn,kn->k", a.repeat(np.diff(rho.indptr), axis=0), b.take(rho.indices, axis=0))
    return product


def _times_gain(x: np.ndarray, forecast: np.ndarray, factors: np.ndarray, rho: Any, change: np.ndarray) -> np.ndarray:
    """G change. The forecast's components are standardised, so that units do not matter."""
    A, B = _anomalies(x), _anomalies(forecast)
    lengths = np.linalg.norm(B, axis=1, keepdims=True)
    is_known = lengths <= LEAST_SPREAD * np.linalg.norm(forecast, axis=1, keepdims=True) + VANISHED
    lengths[is_known] = np.inf
    B, change = B / lengths, change / lengths
    if rho is None:  # all the factors are then the same
        return np.linalg.multi_dot([A, np.linalg.pinv(B, LEAST_SINGULAR_VALUE), change]) / factors[0]
    from scipy.sparse.linalg import splu  # which is slow to import

    C, P = _tapered_product(rho, A, B / factors[:, None]), _tapered_product(rho, B, B)
    P.setdiag(1 + LEAST_SINGULAR_VALUE**2)  # known components, and copies in one place, would make it singular
    return C @ splu(P.T).solve(change)


def smooth_backward(past: Rows, rho: Any) -> Iterator[tuple[int, np.ndarray]]:
    """Each row of an `EnsembleHistory`'s arrays from the last to the first, with its smoothed members (d, count)."""
    forecasts, analyses, factors = past["forecasts"], past["analyses"], past["factors"]
    smoothed = analyses[-1]
    yield len(analyses) - 1, smoothed
    for row in reversed(range(len(analyses) - 1)):
        x, forecast = analyses[row], forecasts[row + 1]
        smoothed = x + _times_gain(x, forecast, factors[row + 1], rho, smoothed - forecast)
        yield row, smoothed


def revise_by_members(rows: Rows, row: int, x: np.ndarray) -> None:
    """Put the members x (d, count), and their moments, in this row of some results."""
    L = _anomalies(x) / np.sqrt(x.shape[1] - 1)
    law = {"mean": x.mean(axis=1), "std": np.linalg.norm(L, axis=1), "particles": x.T}
    if rows.get("cov") is not None:
        law["cov"] = L @ L.T
    revise(rows, row, law)


class EnsembleLag(FixedLag):
    """The backward pass over each window."""

    most_samples = 16

    def __init__(self, method: Any, keep: Collection[str], lag: int) -> None:
        super().__init__(method, keep, lag)
        self.past: Rows = {}

    def start(self, problem: Problem) -> Any:
        return self.method.start(problem, self.keep, smoothing=True)

    def _smooth(self, run: Any, rows: Rows, finished: Rows) -> None:
        past = join(self.past, run.past)
        for row in range(len(finished["t"])):
            *_, (_, x) = smooth_backward(part(past, row, row + self.lag + 1), run.rho)
            revise_by_members(finished, row, x)
        self.past = part(past, len(finished["t"]))

    def pending(self, run: Any) -> Rows:
        rows = part(self.held, 0)
        for row, x in smooth_backward(self.past, run.rho):
            revise_by_members(rows, row, x)
        return rows
