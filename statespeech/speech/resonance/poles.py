"""Poles of two linear predictors near given frequencies: the precise measurements among which the networks choose."""

import numpy as np

from statespeech.kernels.jit import kernel
from statespeech.speech.front_end import cut_frames
from statespeech.speech.resonance.spectra import BIN_HZ, BINS, HOP, ORDER, RATE, TINY, Spectra, noise_floor

LANES = 64  # frames fitted side by side, so that the inner loops vectorise


def measure(
    emphasised: np.ndarray, spectra: Spectra, bandwidth: float, near: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies and bandwidths (T, K, 2) beside `near` (T, K): of the envelope's peak, and of the weighted pole."""
    hertz, widths = np.empty((2, *near.shape, 2), np.float32)
    hertz[..., 0], widths[..., 0] = nearest_poles(spectra.predictor, near)
    hertz[..., 1], widths[..., 1] = nearest_poles(weighted_predictor(emphasised, spectra, bandwidth), near)
    _climb(spectra.shape, hertz)
    return hertz, widths


def weighted_predictor(emphasised: np.ndarray, spectra: Spectra, bandwidth: float) -> np.ndarray:
    """Linear prediction (T, ORDER + 1) that discounts the samples which plain prediction explains worst.

    Those are the glottal pulses. What is left is the tract ringing freely, whose poles are not drawn to harmonics.
    """
    blocks = cut_frames(emphasised, HOP + 2 * (ORDER + 4), HOP)[:, : HOP + ORDER + 8]
    out = np.empty_like(spectra.predictor)
    _reweighted(np.ascontiguousarray(blocks), spectra.predictor, spectra.residual + TINY, noise_floor(bandwidth), out)
    return out


def nearest_poles(predictor: np.ndarray, hertz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frequency and bandwidth (T, K) of the pole that Newton's method reaches from each frequency (T, K)."""
    angle = np.ascontiguousarray(hertz.T, np.float32) * np.float32(2 * np.pi / RATE)
    real, imag = np.cos(angle) * np.float32(0.985), np.sin(angle) * np.float32(0.985)
    _newton(np.ascontiguousarray(predictor.T, np.float32), real, imag)
    frequency = np.abs(np.arctan2(imag, real)) * np.float32(RATE / (2 * np.pi))
    return frequency.T, np.abs(np.log(real * real + imag * imag + TINY)).T * np.float32(RATE / (2 * np.pi))


@kernel
def _reweighted(
    blocks: np.ndarray, plain: np.ndarray, residual: np.ndarray, floor: np.ndarray, out: np.ndarray
) -> None:
    size, count = ORDER + 1, len(blocks)
    x, a = np.empty((blocks.shape[1], LANES), np.float32), np.empty((size, LANES), np.float32)
    error, weighted = np.empty((HOP + 8, LANES), np.float32), np.empty((HOP, LANES), np.float32)
    weight, total = np.empty((HOP, LANES), np.float32), np.empty(LANES, np.float32)
    cov = np.zeros((size, size, LANES))
    for first in range(-1, count - 1, LANES - 2):  # the outer two lanes only serve as neighbours
        for v in range(LANES):
            t = min(max(first + v, 0), count - 1)
            scale = np.float32(1 / np.sqrt(residual[t]))
            for n in range(len(x)):
                x[n, v] = blocks[t, n] * scale
            for i in range(size):
                a[i, v] = plain[t, i]
        for n in range(HOP + 8):
            for v in range(LANES):
                e = np.float32(0)
                for i in range(ORDER + 1):
                    e += a[i, v] * x[n + ORDER - i, v]
                error[n, v] = e * e
        for n in range(HOP):
            for v in range(LANES):
                e = np.float32(0.8)
                for i in range(8):
                    e += error[n + i, v]
                weight[n, v] = np.float32(1) / e
        for i in range(size):
            for n in range(HOP):
                for v in range(LANES):
                    weighted[n, v] = weight[n, v] * x[n + 4 + ORDER - i, v]
            for j in range(i + 1):
                for v in range(LANES):
                    total[v] = 0
                past = x[4 + ORDER - j :]
                for n in range(0, HOP, 8):
                    for v in range(LANES):
                        e = total[v]
                        for m in range(8):
                            e += weighted[n + m, v] * past[n + m, v]
                        total[v] = e
                # Lags are stored in reverse, so that eliminating them in order leaves the present sample for last.
                for v in range(1, LANES - 1):
                    cov[ORDER - j, ORDER - i, v] = total[v] + 0.5 * (total[v - 1] + total[v + 1])
        for v in range(LANES):
            total[v] = cov[ORDER, ORDER, v] + cov[0, 0, v] + 1e-6
        for i in range(size):
            for j in range(i + 1):
                for v in range(LANES):
                    cov[i, j, v] += 0.5 * floor[i - j] * total[v]
        for k in range(ORDER):
            for i in range(k + 1, size):
                for v in range(LANES):
                    cov[k, i, v] = cov[i, k, v] / cov[k, k, v]
                for j in range(k + 1, i + 1):
                    for v in range(LANES):
                        cov[i, j, v] -= cov[k, i, v] * cov[j, k, v]
        for v in range(1, min(LANES - 1, count - first)):
            row = out[first + v]
            row[0] = 1
            for k in range(ORDER - 1, -1, -1):
                value = 0.0
                for i in range(k + 1, size):
                    value -= cov[k, i, v] * row[ORDER - i]
                row[ORDER - k] = value


@kernel
def _newton(predictor: np.ndarray, real: np.ndarray, imag: np.ndarray) -> None:
    work = np.empty((4, real.shape[1]), np.float32)
    p, q, dp, dq = work[0], work[1], work[2], work[3]  # the polynomial is p + jq, and its slope dp + j dq
    for k in range(len(real)):
        x, y = real[k], imag[k]
        for _ in range(7):
            for t in range(len(x)):
                p[t], q[t], dp[t], dq[t] = 1, 0, 0, 0
            for i in range(1, ORDER + 1):
                a = predictor[i]
                for t in range(len(x)):
                    dp[t], dq[t] = dp[t] * x[t] - dq[t] * y[t] + p[t], dp[t] * y[t] + dq[t] * x[t] + q[t]
                for t in range(len(x)):
                    p[t], q[t] = p[t] * x[t] - q[t] * y[t] + a[t], p[t] * y[t] + q[t] * x[t]
            for t in range(len(x)):
                # Steps are limited to about 100 Hz, lest they leap to a distant pole.
                slope = dp[t] * dp[t] + dq[t] * dq[t]
                limit = np.float32(25) * np.sqrt(slope * (p[t] * p[t] + q[t] * q[t]))
                scale = np.float32(1) / (max(slope, limit) + TINY)
                x[t] -= (p[t] * dp[t] + q[t] * dq[t]) * scale
                y[t] -= (q[t] * dp[t] - p[t] * dq[t]) * scale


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
