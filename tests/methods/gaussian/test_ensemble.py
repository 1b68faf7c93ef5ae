import numpy as np
import pytest

import statespeech as ss
from tests.linear_models import oscillator, rms


def lorenz(x):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8


@pytest.mark.parametrize("v, every, limit", [(0.0, 1, 0.25), (0.5, 2, 0.8)])
def test_the_default_tracks_lorenz_96_with_forty_states(v, every, limit):
    # With no data the error is 3.6, and each sample's noise is 1.
    model = ss.Model(g=lorenz, h=lambda x: x[::every], v=v, w=ss.PerSample(1.0), x0=ss.Gaussian(np.full(40, 2.0), 3.0))
    truth = ss.simulate(model, np.arange(600) * 0.05, seed=0)
    result = ss.filter(model, truth.t, truth.y, ss.Ensemble(), seed=0, keep=())
    error, spread = rms((result.mean - truth.x)[100:]), rms(result.std[100:])
    assert error < limit
    assert spread == pytest.approx(error, rel=0.25)


def test_the_members_carry_the_reported_moments():
    truth = ss.simulate(oscillator(), np.arange(10) * 0.1, seed=0)
    result = ss.filter(oscillator(), truth.t, truth.y, ss.Ensemble(37, 1.05), keep=("cov", "particles"))
    np.testing.assert_allclose(result.particles.mean(axis=1), result.mean, atol=1e-12)
    np.testing.assert_allclose(np.cov(result.particles[-1].T), result.cov[-1])


@pytest.mark.parametrize("settings", [{"members": 1}, {"members": 2.5}, {"inflation": 0.02}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ss.ModelError):
        ss.Ensemble(**settings)


def test_too_few_members_cannot_smooth_without_localisation():
    model = ss.Model(-np.eye(12), np.eye(12), 1.0, ss.PerSample(1.0), ss.Gaussian(np.zeros(12), 1))
    with pytest.raises(ss.ModelError, match="regresses 10 members on 12 states"):
        ss.smooth(model, [0, 1], np.zeros((2, 12)), ss.Ensemble(10))
