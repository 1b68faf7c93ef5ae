"""The default model's front end: log F1-F4 of each voiced frame, each with its own noise."""

import numpy as np
from scipy import ndimage

from statespeech.speech.front_end import Frames, FrontEnd, cut_frames
from statespeech.speech.resonance import locator, poles, refiner, spectra

BLOCK = 1024  # frames analysed at once, which keeps the working arrays in cache
LOWEST_F1 = 225.0  # Hz; a closed tract resonates just below this
VOICED = -1.0  # log odds of a voice
AUDIBLE = np.log(1e-5)  # power beside the loudest recent frame's
VAGUE = 0.9  # the sum of the spreads of log F1 and F2 that says no more than the prior does

# A formant's deviation has two parts, whose constants were set on real vowels and on synthetic glides. One grows
# with the error that the refiner expects. The other is what it cannot know: how far the peak in a real voice lies
# from the resonance. That part fades as the sound becomes the free ringing of an all-pole tract.
EXPECTED_GAIN, EXPECTED_POWER = 1.6, 0.9
UNSEEN = np.array([18.0, 30.0, 26.0, 40.0])  # Hz
RINGING, UNSEEN_SHARE = (0.32, 0.76), (1.0, 0.1)


class Listener(FrontEnd):
    """Gives `y` (T, 4), the log formants in Hz, and `inputs` (T, 4), their standard deviations."""

    rate, hop = spectra.RATE, spectra.HOP
    past = locator.PAST + refiner.PAST + 2
    ahead = locator.AHEAD + refiner.AHEAD + 2

    def __init__(self, layers: locator.Layers) -> None:
        self.layers = layers

    def observe(self, samples: np.ndarray, bandwidth: float) -> Frames:
        emphasised, pieces = spectra.emphasise(samples), []
        for first in range(0, -(-len(samples) // self.hop), BLOCK):
            start = max(first - self.past, 0)
            block = emphasised[start * self.hop : (first + BLOCK + self.ahead) * self.hop]
            pieces.append([values[first - start :][:BLOCK] for values in self._measure(block, bandwidth)])
        hertz, deviation, voiced = map(np.concatenate, zip(*pieces))
        hertz = np.maximum(np.sort(hertz), LOWEST_F1, dtype=float)
        y = np.where(voiced[:, None], np.log(hertz), np.nan)
        y[hertz[:, 3] > 0.95 * bandwidth, 3] = np.nan
        return Frames(self.times(len(y)), y, deviation / hertz, voiced)

    def _measure(self, emphasised: np.ndarray, bandwidth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Formants and their deviations in Hz, and which frames are voiced."""
        seen = spectra.analyse(cut_frames(emphasised, spectra.WIDTH, self.hop), bandwidth)
        located = locator.locate(self.layers, seen)
        measured = poles.measure(emphasised, seen, bandwidth, located.hertz)
        correction, log_error = refiner.network(self.layers, *refiner.evidence(seen, located, measured), np)
        share = np.interp(_averaged(measured.ringing, 5), RINGING, UNSEEN_SHARE)
        deviation = np.hypot(EXPECTED_GAIN * np.exp(EXPECTED_POWER * log_error), UNSEEN * share[:, None])
        return located.hertz + correction, deviation, _voiced(seen.level, located)


def _voiced(level: np.ndarray, located: locator.Located) -> np.ndarray:
    loudest = ndimage.maximum_filter1d(level, 69, origin=30, mode="nearest")  # from 64 frames back to 4 ahead
    audible = (level > loudest + AUDIBLE) & (level > np.log(2 * spectra.TINY))
    telling = _averaged(located.spread[:, 0] + located.spread[:, 1], 3) < VAGUE
    return audible & telling & (_averaged(located.voicing, 3) > VOICED)


def _averaged(values: np.ndarray, frames: int) -> np.ndarray:
    return ndimage.uniform_filter1d(values, frames, mode="nearest")
