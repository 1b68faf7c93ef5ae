"""Which frames hold a voice: the locator's log odds, less the signs that the sound is only noise or background.

The locator cannot know how loud the speaker is before they speak, and takes any sudden sound for a voice. The
constants here were set on connected speech, against Praat's pitch, and on bursts of noise.
"""

import numpy as np
from scipy import ndimage

from statespeech.speech.resonance.locator import Located
from statespeech.speech.resonance.spectra import BINS, SILENT, WIDTH, Spectra

LEAST_ODDS = -3.0
LOW, HARMONICS, HIGH = slice(5, 40), slice(3, 64), slice(64, 112)  # bins: F1's range, up to 2 kHz, and 2 to 3.5 kHz
_RECENT = {"size": 69, "origin": 31, "mode": "nearest"}  # from 65 frames back to 3 ahead
_EMPHASIS = (np.log(np.sin(np.pi * np.arange(BINS).clip(1) / WIDTH)) / 2).astype(np.float32)  # in `Spectra.shape`
_PERIODS = np.cos(np.outer(np.arange(BINS)[HARMONICS], np.arange(30, 260, 2)) * (2 * np.pi / WIDTH), dtype=np.float32)


def voiced(seen: Spectra, located: Located) -> np.ndarray:
    """(T,) bool. Levels here are natural logarithms of power."""
    spectrum, envelope = seen.shape[:, 0], seen.shape[:, 1] - _EMPHASIS
    flattened = np.exp(2 * (spectrum - seen.shape[:, 1])[:, HARMONICS] + envelope[:, HARMONICS])
    measures = [
        located.voicing,
        located.spread[:, 1] + located.spread[:, 2],
        (flattened @ _PERIODS).max(axis=1) / flattened.sum(axis=1),
        4 * (envelope[:, LOW].max(axis=1) - envelope[:, HIGH].mean(axis=1)),
        seen.level + 4 * spectrum[:, LOW].max(axis=1),
    ]
    odds, spread, periodicity, tilt, level = ndimage.uniform_filter1d(np.array(measures), 3, mode="nearest")
    # Creak is aperiodic and a vowel in noise is vague, but only noise is both.
    noisy = 80 * np.maximum(spread - 0.15, 0) * np.clip((0.2 - periodicity) / 0.06, 0, 1)
    breathy = 3.5 * np.clip((0.3 - periodicity) / 0.12, 0, 1)
    hissing = 12 * np.clip(2.2 - tilt, 0, 1) * (spread > 0.15)
    # Digital silence, and the frames that overlap its end, say nothing of the background.
    after_silence = ndimage.minimum_filter1d(seen.level, 7, origin=2, mode="nearest") <= SILENT
    background = ndimage.minimum_filter1d(np.where(after_silence, np.inf, level), **_RECENT)
    steady = 0.6 * np.clip(5 - (level - background), 0, 5)
    faint = np.maximum(ndimage.maximum_filter1d(level, **_RECENT) - level - 6, 0)
    return (odds - noisy - breathy - hissing - steady - faint > LEAST_ODDS) & (seen.level > SILENT)
