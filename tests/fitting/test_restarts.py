import numpy as np
import pytest

import statespeech as ss

pytestmark = pytest.mark.filterwarnings("error")

T = np.arange(400) * 0.1
WAVE = ss.Model(0, lambda x, t, p: x + np.sin(p.f * t), 0.05, ss.PerSample(0.3), ss.Gaussian(0, 0.1), {"f": 3.0})
PENDULUM = ss.Model(
    g=lambda x, p: np.array([x[1], -p.k * np.sin(x[0]) - p.c * x[1]]),
    h=lambda x: np.sin(x[:1]),
    v=lambda p: np.array([0, p.push]),
    w=ss.PerSample(lambda p: p.noise),
    x0=ss.Gaussian([1, 0], 0.2),
    params={"k": 9.81, "c": 0.3, "push": 0.5, "noise": 0.1},
)


@pytest.mark.parametrize("start", [0.3, 1.0, 2.8, 5.0, 20.0])
def test_a_frequency_is_found_beyond_its_false_maxima(start):
    fit = ss.fit(WAVE.replace(params={"f": start}), T, ss.simulate(WAVE, T, seed=0).y, free="f")
    assert fit.converged and fit.params["f"] == pytest.approx(3, abs=0.005)


def test_pendulum_fits_from_far_off_reach_the_maximum_of_one_from_the_truth():
    t = T / 2
    for seed in range(40):
        y, factors = ss.simulate(PENDULUM, t, seed=seed).y, np.exp(np.random.default_rng(seed).uniform(-2.3, 2.3, 4))
        start = {name: value * factor for (name, value), factor in zip(PENDULUM.params.items(), factors)}
        near, far = (ss.fit(PENDULUM.replace(params=one), t, y, free=list(start)) for one in ({}, start))
        assert far.converged and far.log_likelihood > near.log_likelihood - 0.01


def test_a_maximum_that_the_innovations_reject_is_not_converged():
    y = ss.simulate(WAVE, T, seed=0).y
    with pytest.warns(ss.FitWarning, match="innovations reject"):
        fit = ss.fit(WAVE.replace(params={"f": 1.5}), T, y, free="f", bounds={"f": (1, 2)})
    assert not fit.converged and "predicted size" in fit.objections[0] and fit.objections[0] in repr(fit)


def test_a_rhythm_that_is_left_over_is_noticed_at_any_lag():
    y = np.sin(np.pi / 2 * np.arange(400)) + np.random.default_rng(0).normal(size=400)  # uncorrelated at lag one
    model = ss.Model(0, lambda p: p.mean, 0, ss.PerSample(lambda p: p.std), 0, {"mean": 0.0, "std": 1.0})
    with pytest.warns(ss.FitWarning, match="samples apart"):
        ss.fit(model, T, y, free=["mean", "std"])


def test_an_outlier_alone_does_not_reject_a_fit():
    y = ss.simulate(WAVE, T, seed=0).y
    y[100] += 5
    assert ss.fit(WAVE, T, y, free="f").converged
