"""Short-time spectra, and their envelopes by the autocorrelation method of LPC."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from statespeech.kernels import kernel
from statespeech.kernels.audio.float32 import mean_of_row, padded_matrix, product, take_logs
from statespeech.speech.dsp.framing import mirrored, windowed
from statespeech.speech.dsp.lpc import levinson

RATE = 16_000
HOP = 160
WIDTH = 512
BIN_HZ = RATE / WIDTH
BINS = 192  # up to 6 kHz, so that no resampler's edge is seen
ORDER = 18
TINY = np.float32(1e-30)
SILENT = float(np.log(2 * TINY))  # digital silence has a level below this
#: (BINS,): what `pre_emphasise` adds to `Spectra.logs`
EMPHASIS = (np.log(np.sin(np.pi * np.arange(BINS).clip(1) / WIDTH)) / 2).astype(np.float32)

_WINDOW = np.hanning(WIDTH + 1)[:-1].astype(np.float32)
_WINDOW_POWER = float(_WINDOW @ _WINDOW)
_ALL_BINS = WIDTH // 2 + 1
# Fourier transforms, as matrices: from a power spectrum to its first lags, and from a predictor to Re A, then Im A.
_LAGS = np.outer(np.arange(_ALL_BINS), np.arange(ORDER + 1)) * (2 * np.pi / WIDTH)
_TO_CORRELATION = padded_matrix(np.cos(_LAGS) * np.r_[1, np.full(_ALL_BINS - 2, 2), 1][:, None] / WIDTH)
_TO_RESPONSE = padded_matrix(np.hstack([np.cos(_LAGS[:BINS].T), np.sin(_LAGS[:BINS].T)]))


class Spectra(NamedTuple):
    """T frames of audio."""

    level: np.ndarray  #: (T,) the log of the mean power in the first BINS
    logs: np.ndarray  #: (T, 2, BINS) 3/4 + log(P)/4, for the spectrum and then its envelope, with P relative to that
    predictor: np.ndarray  #: (T, ORDER + 1)
    residual: np.ndarray  #: (T,) mean square prediction error
    samples: np.ndarray  #: the pre-emphasised audio with mirrored ends, in which frame t starts at t·HOP


def pre_emphasise(samples: np.ndarray) -> np.ndarray:
    """The first difference, which flattens the voice's spectrum and removes any DC offset."""
    out = np.zeros(samples.shape, np.float32)
    np.subtract(samples[..., 1:], samples[..., :-1], out=out[..., 1:])
    return out


def analyse(emphasised: np.ndarray, bandwidth: float) -> Spectra:
    """The spectra of pre-emphasised audio (n,) that holds no signal above `bandwidth` Hz, every HOP samples."""
    samples = mirrored(emphasised, WIDTH // 2, WIDTH // 2 - 1)
    power, level = _relative_power(fft.rfft(windowed(samples, _WINDOW, HOP)))
    lags = product(power, _TO_CORRELATION)[:, : ORDER + 1]
    predictor, error = levinson(lags + np.maximum(lags[:, :1], 0.5) * noise_floor(bandwidth))
    predictor, error = predictor.astype(np.float32), error.astype(np.float32)
    logs = product(predictor, _TO_RESPONSE).reshape(-1, 2, BINS)
    _spectrum_and_envelope(power, error, logs)
    take_logs(logs.reshape(-1, BINS), 0.25, 0.75)
    return Spectra(np.log(level), logs, predictor, error * level / _WINDOW_POWER, samples)


@cache
def noise_floor(bandwidth: float) -> np.ndarray:
    """The autocorrelation of a faint noise that also fills any empty band, so that no poles are spent on its edge."""
    hertz = np.arange(_ALL_BINS) * BIN_HZ
    empty = np.clip((hertz - 0.9 * bandwidth) / (0.05 * bandwidth), 0, 1) if bandwidth < BINS * BIN_HZ else 0 * hertz
    return (1e-4 + 0.01 * empty) @ _TO_CORRELATION[:, : ORDER + 1]


@kernel
def _relative_power(spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's power over the frame's mean power in the first BINS, and that mean."""
    power, level = np.empty(spectrum.shape, np.float32), np.empty(len(spectrum), np.float32)
    for t in range(len(spectrum)):
        for k in range(_ALL_BINS):
            power[t, k] = spectrum[t, k].real ** 2 + spectrum[t, k].imag ** 2
        level[t] = mean_of_row(power, t, BINS) + TINY
        scale = np.float32(1) / level[t]
        for k in range(_ALL_BINS):
            power[t, k] *= scale
    return power, level


@kernel
def _spectrum_and_envelope(power: np.ndarray, error: np.ndarray, out: np.ndarray) -> None:
    """Replace Re A and Im A, (T, 2, BINS), by the power and its envelope error / |A|²."""
    for t in range(len(out)):
        for k in range(BINS):
            out[t, 1, k] = error[t] / (out[t, 0, k] ** 2 + out[t, 1, k] ** 2)
            out[t, 0, k] = power[t, k] + np.float32(1e-6)
