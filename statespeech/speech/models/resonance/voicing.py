"""Which frames hold a voice: the locator's log odds, less the signs that the sound is noise, background or whisper.

The locator cannot know how loud the speaker is before they speak, and takes any sudden sound for a voice. The
constants here were set on connected speech, against Praat's pitch, and on bursts of noise.
"""

import numpy as np

from statespeech.kernels import inline, kernel, page
from statespeech.kernels._numba.simd import load, total
from statespeech.kernels.audio.float32 import FLOATS, zeros
from statespeech.speech.models.resonance.coarse_network import Located
from statespeech.speech.models.resonance.harmonics import Harmonics
from statespeech.speech.models.resonance.spectra import EMPHASIS, SILENT, Spectra

LEAST_ODDS = -3.0
LOW, HIGH = (5, 40), (64, 112)  # bins: F1's range, and 2 to 3.5 kHz
PAST, AHEAD = 65, 3  # the frames against which loudness is judged
# A whisper has a vowel's formants, but neither harmonics nor glottal pulses. Creak has pulses, and a vowel in noise
# has had harmonics lately. The weights are a logistic regression's, from `benchmarks.whisper_weights`.
HARMONIC_FRAMES, PULSE_FRAMES = (40, 2), (6, 2)  # before and after
HARMONIC_WEIGHT, PULSE_WEIGHT, WHISPER_ODDS = 98.0, 82.0, 33.1


def voiced(seen: Spectra, located: Located, source: Harmonics, pulses: np.ndarray) -> np.ndarray:
    """(T,) bool, given `Poles.pulses`. Levels here are natural logarithms of power."""
    signs = _signs(seen.shape, seen.level, located.voicing, located.spread, source.periodicity)
    return _judge(signs, seen.level) & (_phonation(signs[0], source.prominence, pulses) > WHISPER_ODDS)


@kernel
def _signs(
    shape: np.ndarray, level: np.ndarray, odds: np.ndarray, spread: np.ndarray, periodicity: np.ndarray
) -> np.ndarray:
    """(5, T): the odds, the spread of F2 and F3, periodicity, tilt and F1's level, each averaged over three frames."""
    signs, last = np.zeros((5, len(shape))), len(shape) - 1
    for t in range(len(shape)):
        peak = envelope_peak = np.float32(-np.inf)
        for k in range(LOW[0], LOW[1]):
            peak, envelope_peak = max(peak, shape[t, 0, k]), max(envelope_peak, shape[t, 1, k] - EMPHASIS[0, k])
        high = zeros()
        for k in range(HIGH[0], HIGH[1], FLOATS):
            high += load(page(shape, t), 1, k) - load(EMPHASIS, 0, k)
        tilt = 4 * (envelope_peak - total(high) / (HIGH[1] - HIGH[0]))
        for near in (max(t - 1, 0), t, min(t + 1, last)):
            signs[0, near] += odds[t] / 3
            signs[1, near] += (spread[t, 1] + spread[t, 2]) / 3
            signs[2, near] += periodicity[t] / 3
            signs[3, near] += tilt / 3
            signs[4, near] += (level[t] + 4 * peak) / 3
    return signs


@kernel
def _phonation(odds: np.ndarray, prominence: np.ndarray, pulses: np.ndarray) -> np.ndarray:
    """(T,): the locator's odds with the evidence that the vocal folds vibrate."""
    out, last = np.empty(len(odds)), len(odds) - 1
    steadied = np.empty(len(odds))
    for t in range(len(odds)):
        steadied[t] = (prominence[max(t - 1, 0)] + prominence[t] + prominence[min(t + 1, last)]) / 3
    for t in range(len(odds)):
        clearest = pulsing = 0.0
        for near in range(max(t - HARMONIC_FRAMES[0], 0), min(t + HARMONIC_FRAMES[1], last) + 1):
            clearest = max(clearest, steadied[near])
        for near in range(t - PULSE_FRAMES[0], t + PULSE_FRAMES[1] + 1):
            pulsing += pulses[min(max(near, 0), last)] / (PULSE_FRAMES[0] + 1 + PULSE_FRAMES[1])
        out[t] = odds[t] + HARMONIC_WEIGHT * clearest + PULSE_WEIGHT * pulsing
    return out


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
