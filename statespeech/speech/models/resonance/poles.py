"""Poles of plain and weighted LPC near given frequencies: the precise measurements among which the networks choose."""

from typing import NamedTuple

import numpy as np

from statespeech.kernels import kernel
from statespeech.speech.dsp.lpc import nearest_poles, weighted_lpc
from statespeech.speech.dsp.moving import moving_mean
from statespeech.speech.models.resonance.spectra import BIN_HZ, BINS, HOP, RATE, WIDTH, Spectra, noise_floor

# The impulsiveness that noise is allowed, by the mean reciprocal weight. Where a band is empty the error falls short of
# the noise floor's, and has fewer independent samples.
RECIPROCALS, NOISE_IMPULSIVENESS = (5.7, 10.0), (0.3, 0.212)


class Poles(NamedTuple):
    """For each of K frequencies in T frames: the LPC envelope's peak beside it, then the pole of weighted LPC."""

    hertz: np.ndarray  #: (T, K, 2)
    widths: np.ndarray  #: (T, K, 2) bandwidths in Hz
    mean_weight: np.ndarray  #: (T,) from 0 to 1: about the share of the time in which the tract rings freely
    #: (T,) the log of the prediction error's arithmetic over its harmonic mean, less that of noise
    impulsiveness: np.ndarray


def measure(spectra: Spectra, bandwidth: float, near: np.ndarray) -> Poles:
    """The poles beside the float32 frequencies `near` (T, K)."""
    floor = noise_floor(bandwidth)
    weighted, weight, reciprocal = weighted_lpc(spectra.samples, WIDTH, HOP, spectra.predictor, spectra.residual, floor)
    hertz, widths = nearest_poles((spectra.predictor, weighted), near, RATE)
    _pick_peaks(spectra.logs, hertz)
    reciprocal = moving_mean(reciprocal, 1, 1)  # over three frames, as creak may skip one
    ratio = np.log(moving_mean(weight, 1, 1) * reciprocal)
    return Poles(hertz, widths, weight, ratio - np.interp(reciprocal, RECIPROCALS, NOISE_IMPULSIVENESS))


@kernel
def _pick_peaks(logs: np.ndarray, hertz: np.ndarray) -> None:
    """Move each plain pole to the envelope's peak, if there is one within four bins."""
    for t in range(len(hertz)):
        envelope = logs[t, 1]
        for k in range(hertz.shape[1]):
            i = int(hertz[t, k, 0] / BIN_HZ + 0.5)
            for _ in range(4):
                if not 0 < i < BINS - 1:
                    break
                left, right = envelope[i - 1] - envelope[i], envelope[i + 1] - envelope[i]
                if max(left, right) < 0:
                    # The reciprocal of a resonance's power is a parabola, however sharp the peak.
                    left, right = np.expm1(np.float32(-4) * left), np.expm1(np.float32(-4) * right)
                    hertz[t, k, 0] = (i + 0.5 * (left - right) / (left + right)) * BIN_HZ
                    break
                i += 1 if right > left else -1
