"""Which frames hold a voice: the locator's log odds, less the signs that the sound is only noise or background.

The locator cannot know how loud the speaker is before they speak, and takes any sudden sound for a voice. The
constants here were set on connected speech, against Praat's pitch, and on bursts of noise.
"""

import numpy as np

from statespeech.kernels.jit import inline, kernel
from statespeech.kernels.maths import maximum, rough_exp
from statespeech.kernels.memory import page
from statespeech.kernels.simd import largest, load, store, total
from statespeech.speech.resonance.floats import FLOATS, product, table, zeros
from statespeech.speech.resonance.locator import Located
from statespeech.speech.resonance.spectra import BINS, SILENT, WIDTH, Spectra

LEAST_ODDS = -3.0
LOW, HARMONICS, HIGH = (5, 40), (3, 64), (64, 112)  # bins: F1's range, up to 2 kHz, and 2 to 3.5 kHz
PAST, AHEAD = 65, 3  # the frames against which loudness is judged
PERIODS = np.arange(30, 260, 2)  # in samples
_EMPHASIS = table(np.log(np.sin(np.pi * np.arange(BINS)[None].clip(1) / WIDTH)) / 2)  # in `Spectra.shape`
# The autocorrelation at lag zero, then at each period.
_TO_CORRELATION = table(np.cos(np.outer(np.arange(HARMONICS[1]), np.r_[0, PERIODS]) * (2 * np.pi / WIDTH)))
_TO_CORRELATION[: HARMONICS[0]] = 0


def voiced(seen: Spectra, located: Located) -> np.ndarray:
    """(T,) bool. Levels here are natural logarithms of power."""
    correlation = product(_flattened(seen.shape), _TO_CORRELATION)
    return _judge(_signs(seen.shape, seen.level, located.voicing, located.spread, correlation), seen.level)


@kernel
def _flattened(shape: np.ndarray) -> np.ndarray:
    """The low harmonics at any scale, with most of the envelope taken out."""
    out = np.empty((len(shape), HARMONICS[1]), np.float32)
    for t in range(len(shape)):
        top = zeros() - np.inf
        for k in range(0, HARMONICS[1], FLOATS):
            store(out, t, k, 2 * load(page(shape, t), 0, k) - load(page(shape, t), 1, k) - load(_EMPHASIS, 0, k))
            top = maximum(top, load(out, t, k))
        for k in range(0, HARMONICS[1], FLOATS):
            store(out, t, k, rough_exp(load(out, t, k) - largest(top)))
    return out


@kernel
def _signs(
    shape: np.ndarray, level: np.ndarray, odds: np.ndarray, spread: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """(5, T): the odds, the spread of F2 and F3, periodicity, tilt and F1's level, each averaged over three frames."""
    signs, last = np.zeros((5, len(shape))), len(shape) - 1
    for t in range(len(shape)):
        peak = envelope_peak = periodic = np.float32(-np.inf)
        for k in range(LOW[0], LOW[1]):
            peak, envelope_peak = max(peak, shape[t, 0, k]), max(envelope_peak, shape[t, 1, k] - _EMPHASIS[0, k])
        for k in range(len(PERIODS)):
            periodic = max(periodic, correlation[t, 1 + k])
        high = zeros()
        for k in range(HIGH[0], HIGH[1], FLOATS):
            high += load(page(shape, t), 1, k) - load(_EMPHASIS, 0, k)
        tilt = 4 * (envelope_peak - total(high) / (HIGH[1] - HIGH[0]))
        for near in (max(t - 1, 0), t, min(t + 1, last)):
            signs[0, near] += odds[t] / 3
            signs[1, near] += (spread[t, 1] + spread[t, 2]) / 3
            signs[2, near] += periodic / correlation[t, 0] / 3
            signs[3, near] += tilt / 3
            signs[4, near] += (level[t] + 4 * peak) / 3
    return signs


@inline
def _ramp(x: float) -> float:
    return min(max(x, 0.0), 1.0)


@kernel
def _judge(signs: np.ndarray, power: np.ndarray) -> np.ndarray:
    count, level = len(power), signs[4]
    # Digital silence, and the frames that overlap its end, say nothing of the background.
    telling, voiced = np.empty(count), np.empty(count, np.bool_)
    for t in range(count):
        telling[t] = level[t]
        for near in range(max(t - 5, 0), min(t + 2, count)):
            if power[near] <= SILENT:
                telling[t] = np.inf
    for t in range(count):
        odds, spread, periodicity, tilt = signs[0, t], signs[1, t], signs[2, t], signs[3, t]
        background, loudest = np.inf, -np.inf
        for near in range(max(t - PAST, 0), min(t + AHEAD + 1, count)):
            background, loudest = min(background, telling[near]), max(loudest, level[near])
        # Creak is aperiodic and a vowel in noise is vague, but only noise is both.
        noisy = 80 * max(spread - 0.15, 0.0) * _ramp((0.2 - periodicity) / 0.06)
        breathy = 3.5 * _ramp((0.3 - periodicity) / 0.12)
        hissing = 12 * _ramp(2.2 - tilt) * (spread > 0.15)
        steady = 3 * _ramp(1 - (level[t] - background) / 5)
        faint = max(loudest - level[t] - 6, 0.0)
        voiced[t] = odds - noisy - breathy - hissing - steady - faint > LEAST_ODDS and power[t] > SILENT
    return voiced
