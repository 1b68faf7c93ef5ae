import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.tsa.statespace.structural import UnobservedComponents

import statespeech as ss

WALK = ss.Model(0.0, lambda x, u: x + u, 1.0, ss.PerSample(0.7), ss.Gaussian(0.0, 1.0))
T, Y, INPUTS = np.arange(6.0), np.array([0.5, 1.0, 2.5, np.nan, 3.0, 4.0]), np.arange(6.0) / 10


@pytest.mark.parametrize("verb", [ss.filter, ss.smooth])
def test_a_monthly_trend_s_forecast_is_that_of_statsmodels(verb):
    months = pd.period_range("2020-01", periods=42, freq="M")
    y = pd.Series(np.random.default_rng(0).normal(0.3, 1, 30).cumsum(), months[:30], name="sales")
    peer = UnobservedComponents(y, "local linear trend")
    peer.ssm.initialize_known(np.zeros(2), 4 * np.eye(2))
    expected = peer.filter([0.25, 0.09, 0.01]).get_forecast(12).summary_frame()
    trend = ss.Model(ss.Discrete([[1, 1], [0, 1]]), [[1, 0]], [0.3, 0.1], ss.PerSample(0.5), ss.Gaussian([0, 0], 2))
    post = verb(trend, y.index, y, ss.EKF(), unit="M")
    table = post.forecast(months[30:]).to_dataframe()
    assert table.index.equals(expected.index)
    assert_allclose(table[["sales", "sales_std"]], expected[["mean", "mean_se"]], 1e-7)
    last = post.forecast(months[-1])
    assert last.date == months[-1]
    assert_allclose(last.y_std, expected["mean_se"].iloc[-1], 1e-7)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Zakai(500), ss.Ensemble(), ss.Grid()], ids=repr)
@pytest.mark.parametrize("inputs", [None, [1.0, 2.0]])
def test_a_result_s_forecast_is_the_stream_s(method, inputs):
    online = ss.Online(WALK, method, seed=0)
    online.update(T, Y, INPUTS)
    expected = online.forecast([6, 9], inputs)
    found = ss.filter(WALK, T, Y, method, inputs=INPUTS, seed=0).forecast([6, 9], inputs)
    for name in "t", "mean", "cov", "y_mean", "y_std":
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-12)


@pytest.mark.parametrize(
    ("method", "error"), [(ss.AnalysisBySynthesis(), 1e-6), (ss.Grid(), 0.01), (ss.Zakai(10_000), 0.04)], ids=repr
)
def test_a_smoother_s_forecast_has_moments_quantiles_and_paths(method, error):
    now = ss.filter(WALK, T, Y, ss.EKF(), inputs=INPUTS)
    mean, std = now.mean[-1, 0], np.sqrt(now.cov[-1, 0, 0] + np.array([[1], [4]]))
    ahead = ss.smooth(WALK, T, Y, method, inputs=INPUTS, seed=0, keep=()).forecast([6, 9])
    assert_allclose(ahead.y_mean, mean + INPUTS[-1], error)
    assert_allclose(ahead.y_std, np.hypot(std, 0.7), error)
    assert_allclose(ahead.quantile(0.9), stats.norm.ppf(0.9, mean, std), error)
    assert_allclose(ahead.expect(lambda x, t: x + t), mean + np.array([[6], [9]]), error)
    assert np.diff(ahead.sample(2000, seed=0)[..., 0]).var() == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("method", [ss.Zakai(20_000), ss.Grid()], ids=repr)
def test_counts_under_a_density_have_the_poisson_lognormal_moments(method):
    law = ss.Density(lambda y, hx: stats.poisson.logpmf(y[0], hx[0]), sample=lambda hx, rng: rng.poisson(hx))
    model = ss.Model(0.0, np.exp, 0.2, law, ss.Gaussian(1.0, 0.2))
    mean = np.exp(1 + 0.04 * (1 + T) / 2)
    std = np.sqrt(mean + mean**2 * np.expm1(0.04 * (1 + T)))
    prior = ss.forward(model, T, method, seed=0)
    ahead = ss.filter(model, [0], [np.nan], method, seed=0).forecast(T)
    for found in prior, ahead:
        assert (abs(found.y_mean[:, 0] - mean) < 4 * std / 4096**0.5).all()
        assert_allclose(found.y_std[:, 0], std, 0.07)
    assert ss.forward(model.replace(w=ss.Density(law.f)), T, method).y_mean is None


@pytest.mark.parametrize(("method", "error"), [(ss.EKF(), 1e-9), (ss.Zakai(200), 1e-6)], ids=repr)
def test_a_hidden_markov_model_s_forecast_mixes_its_regimes(method, error):
    chain, levels, noises = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([0.0, 3.0]), np.array([0.5, 2.0])
    regimes = ss.Regimes([{"level": a, "noise": b} for a, b in zip(levels, noises)], chain)
    model = ss.Model(0.0, lambda x, p: x + p.level, 0.0, ss.PerSample(lambda p: p.noise), 0.0, regimes=regimes)
    post, online = ss.filter(model, T, Y, method, seed=0), ss.Online(model, method, seed=0)
    online.update(T, Y)
    shares = np.array([post.regime_probabilities[-1] @ np.linalg.matrix_power(chain, k) for k in (1, 4)])
    for ahead in post.forecast([6, 9]), online.forecast([6, 9]):
        assert_allclose(ahead.to_dataframe()[["regime[0]", "regime[1]"]], shares, error)
        assert_allclose(ahead.y_mean[:, 0], shares @ levels, error)
        assert_allclose(ahead.y_std[:, 0] ** 2, shares @ (levels**2 + noises**2) - (shares @ levels) ** 2, error)


def test_a_switching_state_s_forecast_is_that_of_its_simulation():
    regimes = ss.Regimes([{"push": -1.0, "gain": 1.0}, {"push": 2.0, "gain": 3.0}], rates=[[0, 1], [2, 0]])
    model = WALK.replace(g=lambda x, p: p.push - x, h=lambda x, p: p.gain * x, regimes=regimes)
    y = ss.simulate(model, T, 20_000, seed=0).y[:, 1:]
    ahead = ss.forward(model, [0], ss.EKF()).forecast(T[1:])
    assert (abs(ahead.y_mean - y.mean(axis=0)) < 4 * ahead.y_std / 20_000**0.5).all()
    assert_allclose(ahead.y_std, y.std(axis=0), 0.03)


def test_a_forecast_that_has_no_meaning_is_refused():
    dates = pd.date_range("2024", periods=6)
    post = ss.filter(WALK, dates, Y, ss.EKF(), inputs=INPUTS, unit="D")
    assert_array_equal(post.forecast(["2024-01-08"]).t, [7])
    for ask, message in [
        (lambda: post.forecast(12), "earlier times were dates"),
        (lambda: post.forecast(dates), "must not go back"),
        (lambda: post.forecast(dates[-1], [1, 2]), "inputs has 2 columns"),
        (lambda: post.forecast(dates[-1:]).forecast(dates[-1]), "already a forecast"),
        (lambda: pickle.loads(pickle.dumps(post)).forecast(dates[-1]), "pickled"),
    ]:
        with pytest.raises(ss.ModelError, match=message):
            ask()
