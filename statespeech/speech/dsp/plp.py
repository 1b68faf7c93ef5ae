"""Perceptual linear prediction (Hermansky 1990), with the root-power-sum weighting that Richards et al. use."""

from functools import cache

import numpy as np

from statespeech.speech.dsp.lpc import levinson

COMPRESSION = 0.33  # intensity to loudness


def bark(hertz: np.ndarray | float) -> np.ndarray:
    """Frequency on the Bark scale."""
    return 6 * np.arcsinh(np.divide(hertz, 600))


def rps_cepstra(power: np.ndarray, rate: int, order: int = 10) -> np.ndarray:
    """n·cₙ for n = 1..order, (..., order), of power spectra (..., bins) that run evenly from 0 to rate / 2.

    cₙ is the cepstrum of the all-pole fit to the auditory spectrum, so n·cₙ is the sum of the n-th powers of its
    poles. The gain drops out, and a frame with no power gives NaN.
    """
    loudness = (power @ _band_weights(rate, power.shape[-1])) ** COMPRESSION
    loudness[..., 0], loudness[..., -1] = loudness[..., 1], loudness[..., -2]
    autocorrelation = np.fft.irfft(loudness)[..., : order + 1]
    a = levinson(np.array(autocorrelation.reshape(-1, order + 1), float))[0].reshape(autocorrelation.shape)
    sums = np.zeros_like(a)
    for n in range(1, order + 1):  # Newton's identities
        sums[..., n] = -n * a[..., n] - np.sum(a[..., 1:n] * sums[..., n - 1 : 0 : -1], axis=-1)
    return sums[..., 1:]


@cache
def _band_weights(rate: int, bins: int) -> np.ndarray:
    """Of critical bands that lie about one Bark apart, from 0 to half the sample rate."""
    top = bark(rate / 2)
    centres = 600 * np.sinh(np.linspace(0, top, int(np.ceil(top)) + 1) / 6)
    distance = bark(np.linspace(0, rate / 2, bins))[:, None] - bark(centres)
    masking = 10 ** np.minimum(0, np.minimum(distance + 0.5, -2.5 * (distance - 0.5)))
    square = centres**2
    return masking * (square / (square + 1.6e5)) ** 2 * (square + 1.44e6) / (square + 9.61e6)
