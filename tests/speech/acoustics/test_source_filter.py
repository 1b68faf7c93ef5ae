import numpy as np
from scipy import signal

from statespeech.speech.acoustics import source_filter


def test_steady_resonators_match_a_plain_filter_and_zeros_undo_them():
    sound = source_filter.white_noise(np.random.default_rng(0), (1, 500))
    frequency, bandwidth = np.array([[[600.0, 1700.0]]]), np.array([[[80.0, 120.0]]])
    poles = np.exp((2j * frequency - bandwidth).ravel() * np.pi / source_filter.RATE)
    denominator = np.poly(np.r_[poles, poles.conj()])
    out = source_filter.resonate(sound, frequency, bandwidth)
    np.testing.assert_allclose(out, signal.lfilter([denominator.sum()], denominator, sound), atol=1e-3)
    np.testing.assert_allclose(source_filter.antiresonate(out, frequency, bandwidth), sound, atol=1e-3)
