"""Short-time spectra and their all-pole envelopes."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from statespeech.kernels import LANES, kernel, padded, page
from statespeech.kernels._numba.simd import load, splat, store, total
from statespeech.kernels.audio.float32 import FLOATS, log, product, table, zeros
from statespeech.speech.dsp.front_end import mirrored

RATE = 16_000
HOP = 160
WIDTH = 512
BIN_HZ = RATE / WIDTH
BINS = 192  # up to 6 kHz, so that no resampler's edge is seen
ORDER = 18
TINY = np.float32(1e-30)
SILENT = float(np.log(2 * TINY))  # digital silence has a level below this
#: (1, BINS): what `emphasise` adds to `Spectra.shape`
EMPHASIS = table(np.log(np.sin(np.pi * np.arange(BINS)[None].clip(1) / WIDTH)) / 2)

_WINDOW = np.hanning(WIDTH + 1)[:-1].astype(np.float32)
_WINDOW_POWER = float(_WINDOW @ _WINDOW)
_ALL_BINS = WIDTH // 2 + 1
_ROW = padded(_ALL_BINS)
_LAGS = np.outer(np.arange(_ALL_BINS), np.arange(ORDER + 1)) * (2 * np.pi / WIDTH)
_TO_CORRELATION = table(np.cos(_LAGS) * np.r_[1, np.full(_ALL_BINS - 2, 2), 1][:, None] / WIDTH)
_TO_RESPONSE = table(np.hstack([np.cos(_LAGS[:BINS].T), np.sin(_LAGS[:BINS].T)]))


class Spectra(NamedTuple):
    """T frames of audio. Nothing but `level` depends on the gain."""

    level: np.ndarray  #: (T,) log power
    shape: np.ndarray  #: (T, 2, BINS) log spectrum and log all-pole envelope, relative to the level, over 4
    predictor: np.ndarray  #: (T, ORDER + 1) coefficients of the envelope's denominator
    residual: np.ndarray  #: (T,) mean square prediction error
    samples: np.ndarray  #: the emphasised audio with mirrored ends, in which frame t starts at t·HOP


def emphasise(samples: np.ndarray) -> np.ndarray:
    """The first difference, which flattens the voice's spectrum and removes any DC offset."""
    out = np.zeros(samples.shape, np.float32)
    np.subtract(samples[..., 1:], samples[..., :-1], out=out[..., 1:])
    return out


def analyse(emphasised: np.ndarray, bandwidth: float) -> Spectra:
    """The spectra of emphasised audio (n,) that holds no signal above `bandwidth` Hz, every HOP samples."""
    samples = mirrored(emphasised, WIDTH // 2, WIDTH // 2 - 1)
    power, level = _relative_power(fft.rfft(_windowed(samples, _WINDOW)))
    predictor, error = _levinson(product(power, _TO_CORRELATION), noise_floor(bandwidth))
    shape = product(predictor, _TO_RESPONSE).reshape(-1, 2, BINS)
    _take_logs(power, error, shape)
    return Spectra(np.log(level), shape, predictor, error * level / _WINDOW_POWER, samples)


@cache
def noise_floor(bandwidth: float) -> np.ndarray:
    """The autocorrelation of a faint noise that also fills any empty band, so that no poles are spent on its edge."""
    hertz = np.arange(_ALL_BINS) * BIN_HZ
    empty = np.clip((hertz - 0.9 * bandwidth) / (0.05 * bandwidth), 0, 1) if bandwidth < BINS * BIN_HZ else 0 * hertz
    return (1e-4 + 0.01 * empty) @ _TO_CORRELATION[:, : ORDER + 1]


@kernel
def _windowed(samples: np.ndarray, window: np.ndarray) -> np.ndarray:
    frames = np.empty(((len(samples) - WIDTH) // HOP + 1, WIDTH), np.float32)
    for t in range(len(frames)):
        frame = samples[t * HOP :]
        for n in range(WIDTH):
            frames[t, n] = frame[n] * window[n]
    return frames


@kernel
def _relative_power(spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's power over the frame's mean power in the first BINS, and that mean."""
    power, level = np.zeros((len(spectrum), _ROW), np.float32), np.empty(len(spectrum), np.float32)
    for t in range(len(spectrum)):
        for k in range(_ALL_BINS):
            power[t, k] = spectrum[t, k].real * spectrum[t, k].real + spectrum[t, k].imag * spectrum[t, k].imag
        mean = zeros()
        for k in range(0, BINS, FLOATS):
            mean += load(power, t, k) * (1 / BINS)
        level[t] = total(mean) + TINY
        scale = np.float32(1) / level[t]
        for k in range(0, _ROW, FLOATS):
            store(power, t, k, load(power, t, k) * scale)
    return power, level


@kernel
def _levinson(correlation: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictors and their errors once the noise floor is added, for a vector of frames at a time."""
    count = len(correlation)
    predictor, error = np.empty((count, ORDER + 1), np.float32), np.empty(count, np.float32)
    r, a = np.empty((ORDER + 1, LANES)), np.empty((ORDER + 2, LANES))  # the error is the last row of a
    for first in range(0, count, LANES):
        for lane in range(LANES):
            t = min(first + lane, count - 1)
            for i in range(ORDER + 1):
                r[i, lane] = correlation[t, i] + max(correlation[t, 0], 0.5) * floor[i]
        store(a, 0, 0, splat(1.0))
        left = load(r, 0, 0)
        for m in range(1, ORDER + 1):
            unexplained = splat(0.0)
            for i in range(m):
                unexplained += load(a, i, 0) * load(r, m - i, 0)
            k = -unexplained / left
            store(a, m, 0, k)
            for i in range(1, m // 2 + 1):
                early, late = load(a, i, 0), load(a, m - i, 0)
                store(a, i, 0, early + k * late)
                store(a, m - i, 0, late + k * early)
            left *= 1 - k * k
        store(a, ORDER + 1, 0, left)
        for lane in range(min(LANES, count - first)):
            error[first + lane] = a[ORDER + 1, lane]
            for i in range(ORDER + 1):
                predictor[first + lane, i] = a[i, lane]
    return predictor, error


@kernel
def _take_logs(power: np.ndarray, error: np.ndarray, shape: np.ndarray) -> None:
    """Fill in `Spectra.shape`, which comes holding the real and imaginary parts of each predictor's response."""
    for t in range(len(shape)):
        frame = page(shape, t)
        for k in range(0, BINS, FLOATS):
            real, imag = load(frame, 0, k), load(frame, 1, k)
            store(frame, 0, k, 0.75 + 0.25 * log(load(power, t, k) + 1e-6))
            store(frame, 1, k, 0.75 - 0.25 * log((real * real + imag * imag) * (1 / error[t])))
