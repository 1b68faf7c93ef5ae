"""Poles of two linear predictors near given frequencies: the precise measurements among which the networks choose."""

from typing import Any, NamedTuple

import numpy as np

from statespeech.kernels import inline, kernel
from statespeech.kernels._numba.simd import load, sqrt, store
from statespeech.kernels.audio.float32 import FLOATS, log, zeros
from statespeech.kernels.audio.weighted_lpc import weighted_predictor
from statespeech.kernels.maths import maximum
from statespeech.speech.models.resonance.spectra import BIN_HZ, BINS, ORDER, RATE, TINY, Spectra

HERTZ_PER_RADIAN = np.float32(RATE / (2 * np.pi))
START_RADIUS = np.float32(0.985)
# The unevenness that noise is allowed, by the mean reciprocal weight. Where a band is empty the error falls short of
# the noise floor's, and has fewer independent samples.
RECIPROCALS, NOISE_UNEVENNESS = (5.7, 10.0), (0.3, 0.212)


class Poles(NamedTuple):
    """For each of K frequencies in T frames: the envelope's peak beside it, then the weighted predictor's pole."""

    hertz: np.ndarray  #: (T, K, 2)
    widths: np.ndarray  #: (T, K, 2) bandwidths in Hz
    ringing: np.ndarray  #: (T,) 0 to 1: the share of the time in which the sound is the tract's free ringing
    pulses: np.ndarray  #: (T,) how much more unevenly the prediction error is spread in time than that of noise


def measure(spectra: Spectra, bandwidth: float, near: np.ndarray) -> Poles:
    """The poles beside the float32 frequencies `near` (T, K)."""
    weighted, ringing, reciprocals = weighted_predictor(spectra, bandwidth)
    hertz, widths = nearest_poles((spectra.predictor, weighted), near)
    _climb(spectra.shape, hertz)
    return Poles(hertz, widths, ringing, _pulses(ringing, reciprocals))


@kernel
def _pulses(weights: np.ndarray, reciprocals: np.ndarray) -> np.ndarray:
    """Unevenness is the log of the error's arithmetic over its harmonic mean, in three frames as creak may skip one."""
    out, last = np.empty(len(weights)), len(weights) - 1
    for t in range(len(weights)):
        before, after = max(t - 1, 0), min(t + 1, last)
        weight = (weights[before] + weights[t] + weights[after]) / 3
        reciprocal = (reciprocals[before] + reciprocals[t] + reciprocals[after]) / 3
        full = min(max((reciprocal - RECIPROCALS[0]) / (RECIPROCALS[1] - RECIPROCALS[0]), 0.0), 1.0)
        out[t] = np.log(weight * reciprocal) - (1 - full) * NOISE_UNEVENNESS[0] - full * NOISE_UNEVENNESS[1]
    return out


@kernel
def nearest_poles(predictors: tuple[np.ndarray, ...], near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frequency and bandwidth (T, K, P) of the pole that Newton's method reaches from each frequency (T, K).

    Each of the P predictors is (T, ORDER + 1).
    """
    count, starts = near.shape
    hertz = np.empty((count, starts, len(predictors)), np.float32)
    widths, a, z = np.empty_like(hertz), np.empty((ORDER + 1, FLOATS), np.float32), np.empty((3, FLOATS), np.float32)
    for first in range(0, count, FLOATS):
        for kind, predictor in enumerate(predictors):
            for lane in range(FLOATS):
                for i in range(ORDER + 1):
                    a[i, lane] = predictor[min(first + lane, count - 1), i]
            for k in range(starts):
                for lane in range(FLOATS):
                    angle = near[min(first + lane, count - 1), k] / HERTZ_PER_RADIAN
                    z[0, lane], z[1, lane] = START_RADIUS * np.cos(angle), START_RADIUS * np.sin(angle)
                x, y = _newton(a, load(z, 0, 0), load(z, 1, 0))
                store(z, 0, 0, x)
                store(z, 1, 0, y)
                store(z, 2, 0, log(x * x + y * y + TINY))
                for lane in range(min(FLOATS, count - first)):
                    hertz[first + lane, k, kind] = abs(np.arctan2(z[1, lane], z[0, lane])) * HERTZ_PER_RADIAN
                    widths[first + lane, k, kind] = abs(z[2, lane]) * HERTZ_PER_RADIAN
    return hertz, widths


@inline
def _newton(a: np.ndarray, x: Any, y: Any) -> Any:
    """Move x + jy toward a root of the polynomial whose coefficients are in the same lane of `a`."""
    for _ in range(7):
        p, q, dp, dq = zeros() + 1, zeros(), zeros(), zeros()  # the polynomial is p + jq, and its slope dp + j dq
        for i in range(1, ORDER + 1):
            dp, dq = dp * x + (p - dq * y), dp * y + (q + dq * x)
            p, q = p * x + (load(a, i, 0) - q * y), p * y + q * x
        # Steps are limited to about 100 Hz, lest they leap to a distant pole.
        slope = dp * dp + dq * dq
        scale = 1 / (maximum(slope, 25 * sqrt(slope * (p * p + q * q))) + TINY)
        x, y = x - (p * dp + q * dq) * scale, y - (q * dp - p * dq) * scale
    return x, y


@kernel
def _climb(shape: np.ndarray, hertz: np.ndarray) -> None:
    """Move each plain pole to the envelope's peak, if there is one within four bins."""
    for t in range(len(hertz)):
        envelope = shape[t, 1]
        for k in range(hertz.shape[1]):
            i = int(hertz[t, k, 0] / BIN_HZ + 0.5)
            for _ in range(4):
                if not 0 < i < BINS - 1:
                    break
                left, right = envelope[i - 1] - envelope[i], envelope[i + 1] - envelope[i]
                if max(left, right) < 0:
                    # The reciprocal of a resonance's power is a parabola, however sharp the peak.
                    left, right = np.expm1(np.float32(-4) * left), np.expm1(np.float32(-4) * right)
                    hertz[t, k, 0] = (i + 0.5 * (left - right) / (left + right)) * BIN_HZ
                    break
                i += 1 if right > left else -1
