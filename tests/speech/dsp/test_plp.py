import numpy as np
from scipy.linalg import solve_toeplitz

from benchmarks.richards.synthesiser import log_spectrum
from statespeech.speech.dsp import plp


def naive(power, rate, order):
    """Hermansky's steps one at a time, with the poles found explicitly."""
    barks = 6 * np.arcsinh(np.linspace(0, rate / 2, len(power)) / 600)
    bands = []
    for centre in np.linspace(0, barks[-1], 21):
        f, total = 600 * np.sinh(centre / 6), 0.0
        for p, d in zip(power, barks - centre):
            total += p * (10 ** (d + 0.5) if d < -0.5 else 1 if d < 0.5 else 10 ** (-2.5 * (d - 0.5)))
        bands.append((total * (f**2 / (f**2 + 1.6e5)) ** 2 * (f**2 + 1.44e6) / (f**2 + 9.61e6)) ** 0.33)
    bands[0], bands[-1] = bands[1], bands[-2]
    r = np.fft.ifft(bands + bands[-2:0:-1]).real
    poles = np.roots([1, *-solve_toeplitz(r[:order], r[1 : order + 1])])
    return [np.sum(poles**n).real for n in range(1, order + 1)]


def test_rps_cepstra_are_the_power_sums_of_the_poles_at_any_gain():
    power = np.random.default_rng(0).lognormal(0, 3, (3, 257))
    expected = [naive(row, 16_000, 10) for row in power]
    np.testing.assert_allclose(plp.rps_cepstra(power * 1e-9, 16_000), expected, atol=1e-9)


def test_the_smooth_spectrum_peaks_at_a_resonance():
    hertz = np.linspace(0, 8000, 257)
    cepstra = plp.rps_cepstra(1 / (1 + ((hertz - 1500) / 50) ** 2), 16_000)
    assert abs(hertz[log_spectrum(cepstra, 16_000, hertz).argmax()] - 1500) < 100
