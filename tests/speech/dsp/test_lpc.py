import numpy as np
import pytest
from scipy import linalg

from statespeech.speech.dsp import lpc


@pytest.mark.parametrize("order", [1, 2, 7, 18])
def test_levinsons_recursion_solves_the_normal_equations(order):
    sounds = np.random.default_rng(0).normal(size=(3, 200)).cumsum(axis=1)
    lags = np.array([np.correlate(x, x, "full")[199 : 200 + order] for x in sounds])
    for r, predictor, error in zip(lags, *lpc.levinson(lags)):
        np.testing.assert_allclose(predictor, [1, *-linalg.solve_toeplitz(r[:-1], r[1:])], atol=1e-9)
        assert error == pytest.approx(predictor @ r)


def test_newtons_method_finds_the_root_beside_its_start():
    hertz, widths = np.arange(500.0, 8000, 900), np.linspace(50, 300, 9)
    roots = np.exp((2j * hertz - widths) * np.pi / 16_000)
    found = lpc.nearest_poles((np.float32([np.poly(np.r_[roots, roots.conj()])]),), np.float32([hertz + 120]), 16_000)
    np.testing.assert_allclose(np.squeeze(found), [hertz, widths], atol=1)
