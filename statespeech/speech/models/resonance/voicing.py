"""The voicing decision: the coarse network's log odds, less the signs that the sound is noise, background or whisper.

The network cannot know how loud the speaker is before they speak, and takes any sudden sound for a voice. The
constants here were set on connected speech, against Praat's pitch, and on bursts of noise.
"""

import numpy as np

from statespeech.kernels import inline, kernel
from statespeech.speech.dsp.moving import moving_max, moving_mean, ramp
from statespeech.speech.models.resonance.coarse_network import CoarseFormants
from statespeech.speech.models.resonance.harmonics import Harmonics
from statespeech.speech.models.resonance.spectra import EMPHASIS, SILENT, Spectra

LEAST_ODDS = -3.0
LOW, HIGH = (5, 40), (64, 112)  # bins: F1's range, and 2 to 3.5 kHz
PAST, AHEAD = 65, 3  # the frames against which loudness is judged
# A whisper has a vowel's formants, but neither harmonics nor glottal pulses. Creak has pulses, and a vowel in noise
# has had harmonics lately. The weights are a logistic regression's, from `benchmarks.whisper_weights`.
HARMONIC_FRAMES, PULSE_FRAMES = (40, 2), (6, 2)  # before and after
HARMONIC_WEIGHT, PULSE_WEIGHT, WHISPER_ODDS = 98.0, 82.0, 33.1


def voiced(spectra: Spectra, coarse: CoarseFormants, harmonics: Harmonics, impulsiveness: np.ndarray) -> np.ndarray:
    """(T,) bool."""
    odds, prominence, pulses = phonation_evidence(coarse, harmonics, impulsiveness)
    is_phonated = odds + HARMONIC_WEIGHT * prominence + PULSE_WEIGHT * pulses > WHISPER_ODDS
    return is_phonated & is_speech(spectra.logs, spectra.level, odds, coarse.spread, harmonics.periodicity)


def phonation_evidence(coarse: CoarseFormants, harmonics: Harmonics, impulsiveness: np.ndarray) -> list[np.ndarray]:
    """The signs (T,) that the vocal folds vibrate: the network's odds, recent harmonics, and glottal pulses."""
    prominence = np.maximum(moving_max(moving_mean(harmonics.prominence, 1, 1), *HARMONIC_FRAMES), 0)
    return [moving_mean(coarse.voicing, 1, 1), prominence, moving_mean(impulsiveness, *PULSE_FRAMES)]


@kernel
def is_speech(
    logs: np.ndarray, power: np.ndarray, odds: np.ndarray, spreads: np.ndarray, periodicity: np.ndarray
) -> np.ndarray:
    """(T,) bool: neither noise, background nor silence. `power` and the levels are natural logarithms of power."""
    count = len(logs)
    tilt, level, spread = np.empty(count), np.empty(count), np.empty(count)
    for t in range(count):
        tilt[t], peak = _tilt_and_peak(logs, t)
        level[t] = power[t] + peak
        spread[t] = spreads[t, 1] + spreads[t, 2]
    tilt, level = moving_mean(tilt, 1, 1), moving_mean(level, 1, 1)
    spread, periodicity = moving_mean(spread, 1, 1), moving_mean(periodicity, 1, 1)

    quietness = np.empty(count)
    for t in range(count):
        quietness[t] = -level[t]
        for near in range(max(t - 5, 0), min(t + 2, count)):
            if power[near] <= SILENT:  # digital silence, and the frames that overlap it, say nothing of the background
                quietness[t] = -np.inf
    quietest, loudest = moving_max(quietness, PAST, AHEAD), moving_max(level, PAST, AHEAD)

    out = np.empty(count, np.bool_)
    for t in range(count):
        # Creak is aperiodic and a vowel in noise is vague, but only noise is both.
        noisy = max(spread[t] - 0.15, 0.0) * ramp(periodicity[t], (0.14, 0.2), (80.0, 0.0))
        breathy = ramp(periodicity[t], (0.18, 0.3), (3.5, 0.0))
        hissing = ramp(tilt[t], (1.2, 2.2), (12.0, 0.0)) * (spread[t] > 0.15)
        steady = ramp(level[t] + quietest[t], (0.0, 5.0), (3.0, 0.0))
        faint = max(loudest[t] - level[t] - 6, 0.0)
        out[t] = odds[t] - noisy - breathy - hissing - steady - faint > LEAST_ODDS and power[t] > SILENT
    return out


@inline
def _tilt_and_peak(logs: np.ndarray, t: int) -> tuple[float, float]:
    """The envelope's fall from its `LOW` peak to its `HIGH` mean, less pre-emphasis; and the spectrum's `LOW` peak."""
    peak = envelope_peak = np.float32(-np.inf)
    for k in range(LOW[0], LOW[1]):
        peak = max(peak, logs[t, 0, k])
        envelope_peak = max(envelope_peak, logs[t, 1, k] - EMPHASIS[k])
    high = np.float32(0)
    for k in range(HIGH[0], HIGH[1]):
        high += logs[t, 1, k] - EMPHASIS[k]
    return float(4 * (envelope_peak - high / (HIGH[1] - HIGH[0]))), float(4 * peak)
