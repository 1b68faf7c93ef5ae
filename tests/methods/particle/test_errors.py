"""A result's stated Monte Carlo errors, against its real spread over seeds."""

import numpy as np
import pytest

import statespeech as ss
from tests.linear_models import oscillator

VOLATILITY = ss.Density(
    lambda y, hx: -(hx[0] + y[0] ** 2 * np.exp(-hx[0])) / 2, lambda hx, rng: np.exp(hx / 2) * rng.normal()
)
SWITCH = ss.Regimes([{"pull": -0.3}, {"pull": 0.3}], [[0.9, 0.1], [0.1, 0.9]])
MODELS = {
    "singular noise": oscillator(),
    "precise samples": oscillator(w=ss.PerSample(1e-3)),
    "long memory": ss.Model(0, [[1]], 0.1, ss.PerSample(1.0), ss.Gaussian(0, 0.3)),
    "volatility": ss.Model(ss.Discrete([[0.97]]), [[1]], 0.2, VOLATILITY, ss.Gaussian(0, 0.8)),
    "regimes": ss.Model(ss.Discrete(lambda x, p: 0.8 * x + p.pull), [[1]], 0.3, ss.PerSample(0.5), 0, regimes=SWITCH),
}


@pytest.mark.parametrize("verb", [ss.filter, ss.smooth])
@pytest.mark.parametrize("count", [1000, 4000])
@pytest.mark.parametrize("name", MODELS)
def test_stated_errors_are_within_a_factor_of_two_of_the_spread_over_seeds(name, count, verb):
    truth = ss.simulate(MODELS[name], np.arange(60) * 0.1, seed=0)
    runs = [verb(MODELS[name], truth.t, truth.y, ss.Zakai(count), seed=seed) for seed in range(40)]
    spread = np.std([run.mean[1:] for run in runs], axis=0, ddof=1)
    ratios = np.array([run.mc_error[1:] for run in runs]) / spread
    assert np.quantile(ratios, 0.1) > 0.5 and np.quantile(ratios, 0.9) < 2
    stated = np.array([run.log_likelihood_error for run in runs]) / np.std([run.log_likelihood for run in runs], ddof=1)
    assert np.quantile(stated, 0.1) > 0.5 and np.quantile(stated, 0.9) < 2


def test_a_lost_peak_is_owned_up_to():
    g, h = lambda x: np.r_[4 * (x[:1] - x[:1] ** 3), -x[1:]], lambda x: np.r_[x[:1] ** 2, x[1:]]
    model, t = ss.Model(g, h, 0.3, ss.PerSample(0.3), ss.Gaussian(np.zeros(4), 1)), np.arange(200) * 0.1
    y = ss.simulate(model, t, seed=1).y
    posts = [ss.filter(model, t, y, ss.KushnerStratonovich(), seed=seed) for seed in range(20)]
    lost = [post for post in posts if abs(post.mean[-1, 0]) > max(4 * post.mc_error[-1, 0], 0.3)]  # it is 0 by symmetry
    assert lost and all("ten times the particles" in repr(post) for post in lost)


def test_a_component_that_is_known_has_no_error_and_other_methods_state_none():
    model = ss.Model([[-1, 0], [0, 0]], [[1, 1]], [1, 0], ss.PerSample(1), ss.Gaussian([0, 1e9], [1, 0]))
    post = ss.filter(model, np.arange(20), np.full(20, 1e9), ss.Zakai(), seed=0)
    assert not post.mc_error[:, 1].any() and post.mc_error[:, 0].all() and "too few" not in repr(post)
    exact = ss.filter(model, post.t, np.full(20, 1e9), ss.EKF())
    assert exact.mc_error is None and exact.log_likelihood_error is None


def test_a_stream_of_single_samples_reports_what_the_whole_filter_does():
    wells = ss.Model(lambda x: 2 * x - x**3, np.square, 0.4, ss.PerSample(0.3), ss.Gaussian(0, 1))
    truth, online = ss.simulate(wells, np.arange(200) * 0.1, seed=1), ss.Online(wells, ss.Zakai(200), seed=1)
    for row in zip(truth.t[:3], truth.y):
        online.update(*row)
    assert not online.misfits
    for row in zip(truth.t[3:], truth.y[3:]):
        online.update(*row)
    assert "one may have been lost" in repr(online)
