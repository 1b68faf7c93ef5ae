"""The default model's front end: log F1-F4 of each voiced frame, each with its own noise."""

import numpy as np
from scipy import ndimage

from statespeech.speech.front_end import Frames, FrontEnd, cut_frames
from statespeech.speech.resonance import locator, poles, refiner, spectra, voicing

BLOCK = 1024  # frames analysed at once, which keeps the working arrays in cache
LOWEST_F1 = 225.0  # Hz; a closed tract resonates just below this

# A formant's deviation has two parts, whose constants were set on real vowels and on synthetic glides. One is the
# error that the refiner expects. The other is what it cannot know: how far the peak in a real voice lies from the
# resonance. That part grows with the peak's width, and fades as the sound becomes an all-pole tract's free ringing.
EXPECTED_GAIN = 1.03
UNSEEN, UNSEEN_WIDTH = np.array([18.5, 28.0, 24.0, 35.0]), 150.0  # Hz, for peaks of this width
RINGING, UNSEEN_SHARE = (0.46, 0.63), (1.0, 0.11)
LEAN = 9.0  # Hz: F1's lean toward a harmonic, which never fades, at a pitch of 180 Hz. It grows as the pitch squared.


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
        deviation = np.hypot(EXPECTED_GAIN * np.exp(log_error), _unseen(measured))
        deviation[:, 0] = np.hypot(deviation[:, 0], LEAN * np.exp(2 * located.pitch.clip(-1, 1)))
        return located.hertz + correction, deviation, voicing.voiced(seen, located)


def _unseen(measured: poles.Poles) -> np.ndarray:
    share = np.interp(ndimage.uniform_filter1d(measured.ringing, 5, mode="nearest"), RINGING, UNSEEN_SHARE)
    return UNSEEN * share[:, None] * ((measured.widths[..., 0] + 10) / UNSEEN_WIDTH) ** 0.27
