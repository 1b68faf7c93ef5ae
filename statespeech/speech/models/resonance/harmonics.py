"""How clear a frame's low harmonics are and, in a high voice, how far apart, from their autocorrelation."""

from typing import NamedTuple

import numpy as np

from statespeech.kernels import kernel
from statespeech.kernels.audio.float32 import padded_matrix, product
from statespeech.speech.models.resonance.spectra import EMPHASIS, RATE, WIDTH, Spectra

BAND = 3, 64  # bins, up to 2 kHz
PERIODS = np.arange(30, 260, 2)  # in samples
SHORT_PERIODS = np.arange(13, 58)  # from over 1,100 Hz to under 300 Hz
# Every multiple of the period is a period too, so the shortest is taken that is clear and nearly the best. A higher
# voice has fewer harmonics to stand out from noise, and so less is asked of it.
CLEAR, NEARLY = 0.27, 0.9
ASKED = np.interp(SHORT_PERIODS, [14, 32], [0.5, 1])
# The window weakens the autocorrelation at long lags, and its chance peaks with it. This evens the chance peaks out.
_OVERLAP = np.correlate(np.hanning(WIDTH), np.hanning(WIDTH), "full")[WIDTH - 1 :]
_EVENING = (np.maximum(_OVERLAP[PERIODS] / _OVERLAP[0], 0.25) ** -0.5).astype(np.float32)
# The autocorrelation at lag zero, then at each period.
_LAGS = np.r_[0, PERIODS, SHORT_PERIODS]
_TO_CORRELATION = padded_matrix(np.cos(np.outer(np.arange(BAND[1]), _LAGS) * (2 * np.pi / WIDTH)))
_TO_CORRELATION[: BAND[0]] = 0


class Harmonics(NamedTuple):
    """Of T frames."""

    periodicity: np.ndarray  #: (T,) the best autocorrelation: about 0.13 in noise, and up to 0.9 in a voice
    prominence: np.ndarray  #: (T,) the same, but fair to a low voice
    spacing: np.ndarray  #: (T,) in Hz, or 0 unless it is above about 290 Hz


def measure(spectra: Spectra) -> Harmonics:
    """The coarse network's pitch will not do for the spacing: past the 520 Hz of its training, it falls again."""
    spectrum, envelope = spectra.logs[:, 0, : BAND[1]], spectra.logs[:, 1, : BAND[1]]
    flattened = np.exp(2 * spectrum - envelope - EMPHASIS[: BAND[1]])  # with most of the envelope taken out
    periodicity, prominence, spacing = _read(product(flattened, _TO_CORRELATION))
    return Harmonics(periodicity, prominence, _steadied(spacing))


@kernel
def _read(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Harmonics`, for each frame alone."""
    periodicity, prominence = np.empty(len(correlation)), np.empty(len(correlation))
    spacing = np.zeros(len(correlation))
    for t, row in enumerate(correlation):
        best = evened = np.float32(-np.inf)
        for k in range(len(PERIODS)):
            best = max(best, row[1 + k])
            evened = max(evened, row[1 + k] * _EVENING[k])
        periodicity[t], prominence[t] = best / row[0], evened / row[0]
        short, enough = row[1 + len(PERIODS) :], max(NEARLY * best, CLEAR * row[0])
        for k in range(1, len(SHORT_PERIODS) - 1):
            if short[k] > max(ASKED[k] * enough, short[k - 1], short[k + 1]):
                spacing[t] = RATE / SHORT_PERIODS[k]
                break
    return periodicity, prominence, spacing


@kernel
def _steadied(spacing: np.ndarray) -> np.ndarray:
    """The second widest of five frames, since one frame may miss the harmonics or find false ones."""
    second = np.zeros(len(spacing))
    for t in range(len(spacing)):
        widest = 0.0
        for near in range(max(t - 2, 0), min(t + 3, len(spacing))):
            second[t] = max(second[t], min(widest, spacing[near]))
            widest = max(widest, spacing[near])
    return second
