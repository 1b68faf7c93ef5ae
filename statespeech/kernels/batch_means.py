"""Sums over batches of neighbouring lanes, and the variance of a total whose terms are correlated."""

import math

import numpy as np

from statespeech.kernels import LANES, inline, inner
from statespeech.kernels._numba.simd import lane_numbers, largest, load, splat, total, where


@inner
def sum_batches(x: np.ndarray, weights: np.ndarray, lanes: int, count: int, out: np.ndarray) -> None:
    """A column of `out` for each batch of `lanes`: Σ weights x for each row of x, and then Σ weights."""
    size = np.uint64(len(x))
    batch = np.uint64(0)
    start = 0
    while start < count:
        end = min(start + lanes, count)
        mass = first = load(weights, 0, start)
        for lane in range(start + LANES, end, LANES):
            mass += load(weights, 0, lane)
        out[size, batch] = total(mass)
        for i in range(size):
            running = first * load(x, i, start)
            for lane in range(start + LANES, end, LANES):
                running += load(weights, 0, lane) * load(x, i, lane)
            out[i, batch] = total(running)
        batch += np.uint64(1)
        start = end


@inline
def initial_positive_sum(terms: np.ndarray, count: int) -> float:
    """γ₀ + 2 γ₁ + 2 γ₂ + ..., while γₖ = Σ termᵢ termᵢ₊ₖ is positive. Zeros must follow the one row of terms."""
    variance = 0.0
    most_lags = max(count // 2, 1)
    for first in range(0, most_lags, LANES):
        lags = lane_numbers() + first
        covariances = splat(0.0)
        for i in range(np.uint64(count - first)):
            covariances += terms[0, i] * load(terms, 0, np.int64(i) + first)
        end = -largest(where((covariances > 0) & (lags < most_lags), -math.inf, -lags))
        variance += total(where(lags < end, where(lags > 0, 2.0, 1.0) * covariances, 0.0))
        if end < math.inf:
            break
    return variance
