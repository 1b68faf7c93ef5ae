"""Roots of many real polynomials by Newton's method, with a polynomial in each lane."""

from typing import Any

import numpy as np

from statespeech.kernels import inline, kernel
from statespeech.kernels._numba.simd import load, sqrt, store
from statespeech.kernels.audio.float32 import FLOATS, zeros
from statespeech.kernels.maths import maximum


@kernel
def newton_roots(polynomials: np.ndarray, starts: np.ndarray, steps: int, longest_step: float) -> np.ndarray:
    """Move each complex64 start (T, K) toward a root of its float32 polynomial (T, terms), highest power first."""
    count, terms = polynomials.shape
    roots = np.empty_like(starts)
    a = np.empty((terms, FLOATS), np.float32)
    z = np.empty((2, FLOATS), np.float32)
    for first in range(0, count, FLOATS):
        for lane in range(FLOATS):
            for i in range(terms):
                a[i, lane] = polynomials[min(first + lane, count - 1), i]
        for k in range(starts.shape[1]):
            for lane in range(FLOATS):
                start = starts[min(first + lane, count - 1), k]
                z[0, lane], z[1, lane] = start.real, start.imag
            x, y = load(z, 0, 0), load(z, 1, 0)
            for _ in range(steps):
                x, y = _step(a, x, y, np.float32(1 / longest_step))
            store(z, 0, 0, x)
            store(z, 1, 0, y)
            for lane in range(min(FLOATS, count - first)):
                roots[first + lane, k] = complex(z[0, lane], z[1, lane])
    return roots


@inline
def _step(a: np.ndarray, x: Any, y: Any, reciprocal_limit: Any) -> Any:
    """Horner's rule gives the polynomial p + jq at x + jy, and its derivative dp + j dq."""
    p, q = load(a, 0, 0), zeros()
    dp = dq = zeros()
    for i in range(1, len(a)):
        dp, dq = dp * x + (p - dq * y), dp * y + (q + dq * x)
        p, q = p * x + (load(a, i, 0) - q * y), p * y + q * x
    slope = dp * dp + dq * dq
    scale = 1 / (maximum(slope, reciprocal_limit * sqrt(slope * (p * p + q * q))) + 1e-30)
    return x - (p * dp + q * dq) * scale, y - (q * dp - p * dq) * scale
