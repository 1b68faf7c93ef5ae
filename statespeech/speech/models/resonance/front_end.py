"""The formant front end: log F1-F4 of each voiced frame, each with its own noise.

`spectra` feeds `coarse_network`, which says roughly where the formants are. `poles` measures LPC poles there, and
`fine_network` weighs them into the result. `voicing` chooses the frames, with the help of `harmonics`.
"""

import numpy as np

from statespeech.kernels import kernel
from statespeech.speech.dsp.front_end import Frames, FrontEnd
from statespeech.speech.dsp.moving import moving_mean, ramp
from statespeech.speech.models.resonance import coarse_network, fine_network, harmonics, poles, spectra, voicing
from statespeech.speech.models.resonance.layers import Layers, Weights

BLOCK = 1024  # frames analysed at once, which keeps the working arrays in cache
LOWEST_F1 = 225.0  # Hz; a closed tract resonates just below this

# A formant's deviation has two main parts, whose constants were set on real vowels and on synthetic glides. One is the
# error that the fine network expects. The other is what it cannot know: how far the peak in a real voice lies from the
# resonance. That part grows with the peak's width, and fades as the sound becomes an all-pole tract's free ringing.
EXPECTED_GAIN = 1.03
PEAK_BIAS, PEAK_WIDTH = np.array([18.5, 28.0, 24.0, 35.0]), 150.0  # Hz, for peaks of this width
MEAN_WEIGHTS, PEAK_BIAS_SHARES = (0.46, 0.63), (1.0, 0.11)
HARMONIC_BIAS = 9.0  # Hz by which F1 leans toward a harmonic at a pitch of 180 Hz. It grows as the pitch squared.
# A high voice samples the spectrum so sparsely that a formant may lie anywhere between two harmonics, or be missed
# and the next taken for it. The fine network knows little of that. These further deviations make the intervals hold
# on held vowels from Praat's KlattGrid.
SPACINGS = np.array([290.0, 325, 385, 470, 580, 720, 900, 1100])  # Hz between harmonics
SPARSE = np.array(
    [
        (0.0, 35, 85, 110, 150, 240, 450, 550),
        (0.0, 35, 150, 220, 420, 660, 780, 850),
        (0.0, 100, 560, 640, 680, 750, 780, 850),
        (0.0, 100, 560, 640, 680, 750, 780, 850),
    ]
)


class ResonanceFrontEnd(FrontEnd):
    """Gives `y` (T, 4), the log formants in Hz, and `inputs` (T, 4), their standard deviations, or 1 if unvoiced."""

    rate, hop = spectra.RATE, spectra.HOP
    past = coarse_network.PAST + fine_network.PAST + 2
    ahead = coarse_network.AHEAD + fine_network.AHEAD + 2

    def __init__(self, weights: Weights) -> None:
        self.layers = Layers(weights, coarse_network.SIZES | fine_network.SIZES)
        # Until it has freed a block this large, glibc returns the working arrays to the system after every recording,
        # and taking them back costs a tenth of the time.
        np.empty(16 << 20, np.uint8)

    def observe(self, samples: np.ndarray, bandwidth: float, expected: np.ndarray | None = None) -> Frames:
        """`expected` is a prior for each frame, as `coarse_network.estimate` takes it."""
        emphasised, pieces = spectra.pre_emphasise(samples), []
        for first in range(0, -(-len(samples) // self.hop), BLOCK):
            start, end = max(first - self.past, 0), first + BLOCK + self.ahead
            block, prior = (
                emphasised[start * self.hop : end * self.hop],
                None if expected is None else expected[start:end],
            )
            pieces.append(self._measure(block, bandwidth, prior, slice(first - start, first - start + BLOCK)))
        y, deviation, voiced = map(np.concatenate, zip(*pieces)) if len(pieces) > 1 else pieces[0]
        return Frames(self.times(len(y)), y, deviation, voiced)

    def _measure(
        self, emphasised: np.ndarray, bandwidth: float, expected: np.ndarray | None, rows: slice
    ) -> tuple[np.ndarray, ...]:
        """The log formants of these frames, their deviations, and which are voiced."""
        analysis = spectra.analyse(emphasised, bandwidth)
        coarse = coarse_network.estimate(self.layers, analysis, expected)
        lpc = poles.measure(analysis, bandwidth, coarse.hertz)
        source = harmonics.measure(analysis)
        voiced = voicing.voiced(analysis, coarse, source, lpc.impulsiveness)[rows]
        frames = rows.start + voiced.nonzero()[0]
        correction, log_error = fine_network.refine(self.layers, *fine_network.inputs(analysis, coarse, lpc, frames))
        deviation = _deviations(frames, log_error, lpc.widths, moving_mean(lpc.mean_weight, 2, 2), coarse.pitch)
        spacing = source.spacing[frames]
        if spacing.any():
            deviation = np.hypot(deviation, np.column_stack([np.interp(spacing, SPACINGS, row) for row in SPARSE]))
        y, relative = _in_logs(frames, coarse.hertz, correction, deviation, float(bandwidth))
        return y[rows], relative[rows], voiced


@kernel
def _deviations(
    frames: np.ndarray, log_error: np.ndarray, widths: np.ndarray, mean_weight: np.ndarray, pitch: np.ndarray
) -> np.ndarray:
    """(N, 4) in Hz, for the N numbered frames."""
    out = np.empty((len(frames), 4))
    for n, t in enumerate(frames):
        share = ramp(mean_weight[t], MEAN_WEIGHTS, PEAK_BIAS_SHARES)
        for k in range(4):
            expected = EXPECTED_GAIN * np.exp(log_error[4 * n + k])
            peak = PEAK_BIAS[k] * share * np.float32((widths[t, k, 0] + 10) / PEAK_WIDTH) ** np.float32(0.27)
            harmonic = 0.0 if k else HARMONIC_BIAS * np.exp(2 * min(max(pitch[t], -1.0), 1.0))
            out[n, k] = np.sqrt(expected**2 + peak**2 + harmonic**2)
    return out


@kernel
def _in_logs(
    frames: np.ndarray, coarse: np.ndarray, correction: np.ndarray, deviation: np.ndarray, bandwidth: float
) -> tuple[np.ndarray, np.ndarray]:
    """Every frame's log formants in rising order, NaN where they were not measured, and their relative deviations."""
    y, relative = np.full(coarse.shape, np.nan), np.full(coarse.shape, 1.0)
    hertz = np.empty(4)
    for n, t in enumerate(frames):
        for k in range(4):
            hertz[k] = max(coarse[t, k] + correction[4 * n + k], LOWEST_F1)
        for k in (0, 1, 2, 0, 1, 0):  # a bubble sort
            hertz[k], hertz[k + 1] = min(hertz[k], hertz[k + 1]), max(hertz[k], hertz[k + 1])
        for k in range(4):
            relative[t, k] = deviation[n, k] / hertz[k]
            if k < 3 or hertz[k] <= 0.95 * bandwidth:
                y[t, k] = np.log(hertz[k])
    return y, relative
