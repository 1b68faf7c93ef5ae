"""Poles of two linear predictors near given frequencies: the precise measurements among which the networks choose."""

from typing import NamedTuple

import numpy as np

from statespeech.kernels.jit import inner, kernel
from statespeech.speech.front_end import cut_frames
from statespeech.speech.resonance.spectra import BIN_HZ, BINS, HOP, ORDER, RATE, TINY, Spectra, noise_floor

LANES = 64  # frames fitted side by side, so that the inner loops vectorise
SPAN = 8  # samples over which the prediction error is summed to weigh one
SOFTENING = np.float32(0.1 * SPAN)  # the summed error that halves a sample's weight


class Poles(NamedTuple):
    """For each of K frequencies in T frames: the envelope's peak beside it, then the weighted predictor's pole."""

    hertz: np.ndarray  #: (T, K, 2)
    widths: np.ndarray  #: (T, K, 2) bandwidths in Hz
    ringing: np.ndarray  #: (T,) 0 to 1: the share of the time in which the sound is the tract's free ringing


def measure(emphasised: np.ndarray, spectra: Spectra, bandwidth: float, near: np.ndarray) -> Poles:
    """The poles beside the frequencies `near` (T, K)."""
    hertz, widths = np.empty((2, *near.shape, 2), np.float32)
    weighted, ringing = weighted_predictor(emphasised, spectra, bandwidth)
    hertz[..., 0], widths[..., 0] = nearest_poles(spectra.predictor, near)
    hertz[..., 1], widths[..., 1] = nearest_poles(weighted, near)
    _climb(spectra.shape, hertz)
    return Poles(hertz, widths, ringing)


def weighted_predictor(emphasised: np.ndarray, spectra: Spectra, bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
    """Linear prediction (T, ORDER + 1) that discounts the samples which plain prediction explains worst.

    Those are the glottal pulses. What is left is the tract ringing freely, whose poles are not drawn to harmonics.
    Also gives each frame's mean weight (T,).
    """
    blocks = cut_frames(emphasised, HOP + 2 * (ORDER + SPAN // 2), HOP)[:, : HOP + ORDER + SPAN]
    blocks = blocks * (1 / np.sqrt(spectra.residual + TINY)).astype(np.float32)[:, None]
    predictor, mean_weight = np.empty_like(spectra.predictor), np.empty(len(blocks), np.float32)
    _reweighted(blocks, spectra.predictor, noise_floor(bandwidth), predictor, mean_weight)
    return predictor, mean_weight


def nearest_poles(predictor: np.ndarray, hertz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frequency and bandwidth (T, K) of the pole that Newton's method reaches from each frequency (T, K)."""
    angle = np.ascontiguousarray(hertz.T, np.float32) * np.float32(2 * np.pi / RATE)
    real, imag = np.cos(angle) * np.float32(0.985), np.sin(angle) * np.float32(0.985)
    _newton(np.ascontiguousarray(predictor.T, np.float32), real, imag)
    frequency = np.abs(np.arctan2(imag, real)) * np.float32(RATE / (2 * np.pi))
    return frequency.T, np.abs(np.log(real * real + imag * imag + TINY)).T * np.float32(RATE / (2 * np.pi))


@kernel
def _reweighted(
    blocks: np.ndarray, plain: np.ndarray, floor: np.ndarray, predictor: np.ndarray, mean_weight: np.ndarray
) -> None:
    x, a = np.empty((blocks.shape[1], LANES), np.float32), np.empty((ORDER + 1, LANES), np.float32)
    weight, weighted = np.empty((HOP + SPAN, LANES), np.float32), np.empty((HOP, LANES), np.float32)
    cov, total = np.zeros((ORDER + 1, ORDER + 1, LANES)), np.empty(LANES, np.float32)
    for first in range(-1, len(blocks) - 1, LANES - 2):  # the outer two lanes only serve as neighbours
        for v in range(LANES):
            t = min(max(first + v, 0), len(blocks) - 1)
            for n in range(len(x)):
                x[n, v] = blocks[t, n]
            for i in range(ORDER + 1):
                a[i, v] = plain[t, i]
        _weigh(x, a, weight, total)
        used = min(LANES - 1, len(blocks) - first)
        for v in range(1, used):
            mean_weight[first + v] = total[v] * SOFTENING / HOP
        _covariance(x, weight, weighted, total, cov)
        _eliminate(cov, floor, total)
        for v in range(1, used):
            row = predictor[first + v]
            row[0] = 1
            for k in range(ORDER - 1, -1, -1):
                value = 0.0
                for i in range(k + 1, ORDER + 1):
                    value -= cov[k, i, v] * row[ORDER - i]
                row[ORDER - k] = value


@inner
def _weigh(x: np.ndarray, a: np.ndarray, weight: np.ndarray, total: np.ndarray) -> None:
    """Each sample's weight, the reciprocal of the plain predictor's squared error around it, and their total."""
    for n in range(HOP + SPAN):
        for v in range(LANES):
            error = np.float32(0)
            for i in range(ORDER + 1):
                error += a[i, v] * x[n + ORDER - i, v]
            weight[n, v] = error * error
    total[:] = 0
    for n in range(HOP):
        row = weight[n]
        for v in range(LANES):
            row[v] += SOFTENING
        for i in range(1, SPAN):
            later = weight[n + i]
            for v in range(LANES):
                row[v] += later[v]
        for v in range(LANES):
            row[v] = np.float32(1) / row[v]
            total[v] += row[v]


@inner
def _covariance(x: np.ndarray, weight: np.ndarray, weighted: np.ndarray, total: np.ndarray, cov: np.ndarray) -> None:
    """The lower triangle of the weighted covariance of the samples, oldest first, with half of each neighbour's."""
    for i in range(ORDER + 1):
        for n in range(HOP):
            for v in range(LANES):
                weighted[n, v] = weight[n, v] * x[n + SPAN // 2 + i, v]
        for j in range(i, ORDER + 1):
            total[:] = 0
            other = x[SPAN // 2 + j :]
            for n in range(0, HOP, 8):
                for v in range(LANES):
                    running = total[v]
                    for m in range(8):
                        running += weighted[n + m, v] * other[n + m, v]
                    total[v] = running
            for v in range(1, LANES - 1):
                cov[j, i, v] = total[v] + 0.5 * (total[v - 1] + total[v + 1])


@inner
def _eliminate(cov: np.ndarray, floor: np.ndarray, power: np.ndarray) -> None:
    """Add the noise floor, then factor as L D Lᵀ, leaving Lᵀ in the upper triangle."""
    for v in range(LANES):
        power[v] = cov[ORDER, ORDER, v] + cov[0, 0, v] + 1e-6
    for i in range(ORDER + 1):
        for j in range(i + 1):
            for v in range(LANES):
                cov[i, j, v] += 0.5 * floor[i - j] * power[v]
    for k in range(ORDER):
        for i in range(k + 1, ORDER + 1):
            for v in range(LANES):
                cov[k, i, v] = cov[i, k, v] / cov[k, k, v]
            for j in range(k + 1, i + 1):
                for v in range(LANES):
                    cov[i, j, v] -= cov[k, i, v] * cov[j, k, v]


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
