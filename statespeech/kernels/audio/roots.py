"""Roots of many real polynomials by Newton's method, with a polynomial in each lane."""

from typing import Any

import numpy as np

from statespeech.kernels import inline, kernel
from statespeech.kernels._numba.simd import load, sqrt, store
from statespeech.kernels.audio.float32 import FLOATS, zeros
from statespeech.kernels.maths import maximum


@kernel
def newton_roots(
    polynomials: tuple[np.ndarray, ...], starts: np.ndarray, radius: Any, steps: int, longest_step: float
) -> tuple[np.ndarray, np.ndarray]:
    """|arg z| and |log |z|²|, (T, K, P), of the roots z that are reached from radius · exp(j·starts), (T, K).

    Each of the P polynomials is (T, terms), highest power first. Everything is in float32.
    """
    count, terms = polynomials[0].shape
    angles = np.empty((count, starts.shape[1], len(polynomials)), np.float32)
    logs = np.empty_like(angles)
    a, z = np.empty((terms, FLOATS), np.float32), np.empty((2, FLOATS), np.float32)
    for first in range(0, count, FLOATS):
        for kind, polynomial in enumerate(polynomials):
            for lane in range(FLOATS):
                for i in range(terms):
                    a[i, lane] = polynomial[min(first + lane, count - 1), i]
            for k in range(starts.shape[1]):
                for lane in range(FLOATS):
                    angle = starts[min(first + lane, count - 1), k]
                    z[0, lane], z[1, lane] = radius * np.cos(angle), radius * np.sin(angle)
                x, y = load(z, 0, 0), load(z, 1, 0)
                for _ in range(steps):
                    x, y = _step(a, x, y, np.float32(1 / longest_step))
                store(z, 0, 0, x)
                store(z, 1, 0, y)
                for lane in range(min(FLOATS, count - first)):
                    real, imag = z[0, lane], z[1, lane]
                    angles[first + lane, k, kind] = abs(np.arctan2(imag, real))
                    logs[first + lane, k, kind] = abs(np.log(real * real + imag * imag + np.float32(1e-30)))
    return angles, logs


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
