"""The default model's front end: log F1-F4 of each voiced frame, each with its own noise."""

import numpy as np

from statespeech.kernels.jit import kernel
from statespeech.speech.front_end import Frames, FrontEnd
from statespeech.speech.resonance import locator, poles, refiner, spectra, voicing
from statespeech.speech.resonance.layers import CompiledLayers, Weights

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

    def __init__(self, weights: Weights) -> None:
        self.layers = CompiledLayers(weights, locator.SIZES | refiner.SIZES)
        # Until it has freed a block this large, glibc returns the working arrays to the system after every recording,
        # and taking them back costs a tenth of the time.
        np.empty(16 << 20, np.uint8)

    def observe(self, samples: np.ndarray, bandwidth: float) -> Frames:
        emphasised, pieces = spectra.emphasise(samples), []
        for first in range(0, -(-len(samples) // self.hop), BLOCK):
            start = max(first - self.past, 0)
            block = emphasised[start * self.hop : (first + BLOCK + self.ahead) * self.hop]
            pieces.append([values[first - start :][:BLOCK] for values in self._measure(block, bandwidth)])
        y, deviation, voiced = map(np.concatenate, zip(*pieces)) if len(pieces) > 1 else pieces[0]
        return Frames(self.times(len(y)), y, deviation, voiced)

    def _measure(self, emphasised: np.ndarray, bandwidth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log formants, their deviations, and which frames are voiced."""
        seen = spectra.analyse(emphasised, bandwidth)
        located = locator.locate(self.layers, seen)
        voiced, measured = voicing.voiced(seen, located), poles.measure(seen, bandwidth, located.hertz)
        correction, log_error = refiner.network(self.layers, *refiner.evidence(seen, located, measured))
        deviation = _deviations(log_error.reshape(-1, 4), measured.widths, measured.ringing, located.pitch)
        return *_in_logs(located.hertz + correction.reshape(-1, 4), deviation, voiced, float(bandwidth)), voiced


@kernel
def _deviations(log_error: np.ndarray, widths: np.ndarray, ringing: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """(T, 4) in Hz."""
    out, last = np.empty(log_error.shape), len(ringing) - 1
    for t in range(len(out)):
        around = 0.0
        for near in range(t - 2, t + 3):
            around += ringing[min(max(near, 0), last)] / 5
        faded = min(max((around - RINGING[0]) / (RINGING[1] - RINGING[0]), 0.0), 1.0)
        share = UNSEEN_SHARE[0] + faded * (UNSEEN_SHARE[1] - UNSEEN_SHARE[0])
        for k in range(4):
            expected = EXPECTED_GAIN * np.exp(log_error[t, k])
            unseen = UNSEEN[k] * share * np.float32((widths[t, k, 0] + 10) / UNSEEN_WIDTH) ** np.float32(0.27)
            lean = 0.0 if k else LEAN * np.exp(2 * min(max(pitch[t], -1.0), 1.0))
            out[t, k] = np.sqrt(expected * expected + unseen * unseen + lean * lean)
    return out


@kernel
def _in_logs(
    hertz: np.ndarray, deviation: np.ndarray, voiced: np.ndarray, bandwidth: float
) -> tuple[np.ndarray, np.ndarray]:
    """The formants in rising order, NaN where they cannot be heard, and their relative deviations."""
    y, relative = np.empty_like(deviation), np.empty_like(deviation)
    for t in range(len(y)):
        for k in (0, 1, 2, 0, 1, 0):
            if hertz[t, k] > hertz[t, k + 1]:
                hertz[t, k], hertz[t, k + 1] = hertz[t, k + 1], hertz[t, k]
        for k in range(4):
            formant = max(hertz[t, k], LOWEST_F1)
            heard = voiced[t] and (k < 3 or formant <= 0.95 * bandwidth)
            y[t, k], relative[t, k] = np.log(formant) if heard else np.nan, deviation[t, k] / formant
    return y, relative
