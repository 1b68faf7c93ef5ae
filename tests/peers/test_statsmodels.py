"""Exact samples and the exact diffuse start, beside statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import statespeech as ss

tsa = pytest.importorskip("statsmodels.tsa.api")


def agree(peer, model, y, method):
    """Where a filtered component is diffuse, statsmodels holds only the finite part of its variance."""
    t = np.arange(len(y))
    filtered, smoothed = ss.filter(model, t, y, method), ss.smooth(model, t, y, method)
    assert_allclose(filtered.log_likelihoods, peer.llf_obs, rtol=1e-8, atol=1e-9)
    for ours, theirs in (filtered.mean, peer.filtered_state.T), (filtered.cov, peer.filtered_state_cov.T):
        assert_allclose(ours[np.isfinite(ours)], theirs[np.isfinite(ours)], rtol=1e-7, atol=1e-8)
    assert np.isfinite(filtered.std).all(axis=1).argmax() == max(peer.nobs_diffuse - 1, 0)
    assert_allclose(smoothed.mean, peer.smoothed_state.T, rtol=1e-7, atol=1e-8)
    assert_allclose(smoothed.cov, peer.smoothed_state_cov.T, rtol=1e-7, atol=1e-8)


def test_the_nile(data):
    y = np.loadtxt(data / "series" / "nile.csv", delimiter=",", skiprows=1)[:, 1]
    noise, start = ss.PerSample(cov=lambda p: p.sample), ss.Gaussian(0, np.inf)
    model = ss.Model(0, [[1]], lambda p: p.level**0.5, noise, start, {"level": 1469.1, "sample": 15099})
    agree(tsa.UnobservedComponents(y, "llevel", use_exact_diffuse=True).smooth([15099, 1469.1]), model, y, ss.EKF())
    fit = ss.fit(model.replace(params={"level": 500, "sample": 5000}), np.arange(100), y, free=["level", "sample"])
    assert_allclose([fit.params["level"], fit.params["sample"]], [1469.1, 15099], rtol=1e-3)  # Durbin and Koopman's


@pytest.mark.parametrize("autoregressive", [0, 1], ids=["wholly diffuse", "partly diffuse"])
def test_a_trend_and_a_seasonal_with_gaps_in_the_diffuse_phase(autoregressive):
    y = np.random.default_rng(0).normal(size=60).cumsum() + np.resize([3, -1, 0, 2, -4, 0], 60)
    y[[0, 3, 4, 9, 30]] = np.nan
    peer = tsa.UnobservedComponents(y, "lltrend", seasonal=6, autoregressive=autoregressive, use_exact_diffuse=True)
    result = peer.smooth([0.5, 0.3, 0.01, 0.1] + [0.36, 0.8] * autoregressive)
    v = peer["selection"] @ np.sqrt(peer["state_cov"])
    start = ss.Gaussian(np.zeros(peer.k_states), [np.inf] * 7 + [1.0] * autoregressive)
    model = ss.Model(ss.Discrete(peer["transition"]), peer["design"], v, ss.PerSample(cov=0.5), start)
    agree(result, model, y, ss.UKF())


def test_several_channels_with_a_diffuse_start():
    rng = np.random.default_rng(1)
    F, H, S, y = np.triu(np.ones((3, 3))), rng.normal(size=(2, 3)), rng.normal(size=(2, 2)), rng.normal(size=(20, 2))
    y[0, 1] = y[1] = y[5, 0] = np.nan
    peer = tsa.statespace.MLEModel(y, k_states=3, initialization="diffuse")
    for name, value in dict(transition=F, design=H, obs_cov=S @ S.T, selection=np.eye(3), state_cov=np.eye(3)).items():
        peer[name] = value
    model = ss.Model(ss.Discrete(F), H, 1, ss.PerSample(S), ss.Gaussian(np.zeros(3), np.inf))
    agree(peer.smooth([]), model, y, ss.EKF())


def stationary(p):
    F, v = np.array([[p.phi, 1], [0, 0]]), p.sigma * np.array([1, p.theta])
    return ss.Gaussian([0, 0], cov=linalg.solve_discrete_lyapunov(F, np.outer(v, v)))


def test_an_arma_process_seen_exactly():
    model = ss.Model(
        ss.Discrete(lambda x, p: np.array([p.phi * x[0] + x[1], 0])),
        [[1, 0]],
        lambda p: p.sigma * np.array([[1], [p.theta]]),
        ss.PerSample(0),
        stationary,
        {"phi": 0.7, "theta": 0.4, "sigma": 2.0},
    )
    t = np.arange(200)
    y = ss.simulate(model, t, seed=0).y[:, 0].copy()
    y[[5, 100, 101]] = np.nan
    peer = tsa.SARIMAX(y, order=(1, 0, 1), tolerance=0)
    for method in ss.EKF(), ss.UKF():
        agree(peer.smooth([0.7, 0.4, 4.0]), model, y, method)
    fit, best = ss.fit(model, t, y, free=["phi", "theta", "sigma"]), peer.fit(disp=False)
    assert_allclose([fit.params["phi"], fit.params["theta"], fit.params["sigma"] ** 2], best.params, rtol=1e-3)
