"""Short-time spectra and their all-pole envelopes."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from statespeech.kernels.jit import kernel

RATE = 16_000
HOP = 160
WIDTH = 512
BIN_HZ = RATE / WIDTH
BINS = 192  # up to 6 kHz, so that no resampler's edge is seen
ORDER = 18
TINY = np.float32(1e-30)
SILENT = float(np.log(2 * TINY))  # digital silence has a level below this

_WINDOW = np.hanning(WIDTH + 1)[:-1].astype(np.float32)
_LAGS = np.outer(np.arange(WIDTH // 2 + 1), np.arange(ORDER + 1)) * (2 * np.pi / WIDTH)
_COSINES = np.cos(_LAGS).astype(np.float32)
_TO_CORRELATION = _COSINES * np.r_[1, np.full(WIDTH // 2 - 1, 2), 1].astype(np.float32)[:, None] / WIDTH
_TO_RESPONSE = np.hstack([np.cos(_LAGS[:BINS].T), np.sin(_LAGS[:BINS].T)]).astype(np.float32)


class Spectra(NamedTuple):
    """T frames of audio. Nothing but `level` depends on the gain."""

    level: np.ndarray  #: (T,) log power
    shape: np.ndarray  #: (T, 2, BINS) log spectrum and log all-pole envelope, relative to the level, over 4
    predictor: np.ndarray  #: (T, ORDER + 1) coefficients of the envelope's denominator
    residual: np.ndarray  #: (T,) mean square prediction error


def emphasise(samples: np.ndarray) -> np.ndarray:
    """The first difference, which flattens the voice's spectrum and removes any DC offset."""
    out = np.zeros_like(samples)
    np.subtract(samples[..., 1:], samples[..., :-1], out=out[..., 1:])
    return out


def analyse(frames: np.ndarray, bandwidth: float) -> Spectra:
    """The spectra of emphasised frames (T, WIDTH) that hold no signal above `bandwidth` Hz."""
    power = np.square(np.abs(fft.rfft(frames * _WINDOW)))
    total = power[:, :BINS] @ np.full(BINS, 1 / BINS, np.float32) + TINY
    power *= 1 / total[:, None]
    correlation = (power @ _TO_CORRELATION).astype(float)
    correlation += np.maximum(correlation[:, :1], 0.5) * noise_floor(bandwidth)
    predictor, error = np.empty_like(correlation), np.empty(len(frames))
    _levinson(correlation, predictor, error)
    response = np.square(predictor.astype(np.float32) @ _TO_RESPONSE)
    shape = np.empty((len(frames), 2, BINS), np.float32)
    np.add(power[:, :BINS], np.float32(1e-6), out=shape[:, 0])
    np.divide(error.astype(np.float32)[:, None], response[:, :BINS] + response[:, BINS:], out=shape[:, 1])
    np.log(shape, out=shape)
    shape *= np.float32(0.25)
    shape += np.float32(0.75)
    return Spectra(np.log(total), shape, predictor, error * total / (_WINDOW @ _WINDOW))


@cache
def noise_floor(bandwidth: float) -> np.ndarray:
    """The autocorrelation of a faint noise that also fills any empty band, so that no poles are spent on its edge."""
    hertz = np.arange(WIDTH // 2 + 1) * BIN_HZ
    empty = np.clip((hertz - 0.9 * bandwidth) / (0.05 * bandwidth), 0, 1) if bandwidth < BINS * BIN_HZ else 0 * hertz
    return (1e-4 + 0.01 * empty) @ _TO_CORRELATION


@kernel
def _levinson(correlation: np.ndarray, predictor: np.ndarray, error: np.ndarray) -> None:
    for t in range(len(correlation)):
        r, a = correlation[t], predictor[t]
        a[0], left = 1.0, r[0]
        for m in range(1, ORDER + 1):
            total = 0.0
            for i in range(m):
                total += a[i] * r[m - i]
            a[m] = k = -total / left
            for i in range(1, m // 2 + 1):
                a[i], a[m - i] = a[i] + k * a[m - i], a[m - i] + k * a[i]
            left *= 1 - k * k
        error[t] = left
