"""The default model's front end: log F1-F4 of each voiced frame, each with its own noise."""

import numpy as np
from scipy import ndimage

from statespeech.speech.front_end import Frames, FrontEnd, cut_frames
from statespeech.speech.resonance import locator, refiner, spectra

VOICED = -0.5  # log odds
AUDIBLE = np.log(1e-5)  # power beside the loudest recent frame's
LOWEST_F1 = 225.0  # Hz; the walls of a closed tract resonate just below this
BLOCK = 1024  # frames analysed at once, which keeps the working arrays in cache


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
        hertz, error, voiced = map(np.concatenate, zip(*pieces))
        hertz = np.maximum(np.sort(hertz), LOWEST_F1, dtype=float)
        return Frames(self.times(len(hertz)), np.where(voiced[:, None], np.log(hertz), np.nan), error / hertz, voiced)

    def _measure(self, emphasised: np.ndarray, bandwidth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Formants and their deviations in Hz, and which frames are voiced."""
        seen = spectra.analyse(cut_frames(emphasised, spectra.WIDTH, self.hop), bandwidth)
        located = locator.locate(self.layers, seen)
        correction, log_error = refiner.network(
            self.layers, *refiner.evidence(emphasised, seen, bandwidth, located), np
        )
        loudest = ndimage.maximum_filter1d(seen.level, 65, origin=30, mode="nearest")
        voiced = (located.voicing > VOICED) & (seen.level > loudest + AUDIBLE) & (seen.level > np.log(2 * spectra.TINY))
        return located.hertz + correction, 2 * np.exp(log_error) + 5, voiced
