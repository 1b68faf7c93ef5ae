"""A `Proposal` written in NumPy runs inside the compiled filter."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import statespeech as ss

T = np.arange(20) * 0.25
MODEL = ss.Model([[-0.2, 1], [-2, -0.5]], [[1, 0]], [0.5, 1], ss.PerSample(0.1), ss.Gaussian([1, 0], 0.1))


class Optimal(ss.Proposal):
    """p(x' | x, y) for a linear-Gaussian model."""

    def propose(self, x, step):
        origin = np.zeros(x.shape[1])
        offset, F, Q = step.linearise_transition(origin)
        H = step.linearise_h(origin)[1]
        predicted = offset + x @ F.T
        K = Q @ H.T @ np.linalg.inv(H @ Q @ H.T + step.noise_cov)
        mean, cov = predicted + (step.y - step.h(predicted)) @ K.T, Q - K @ H @ Q
        drawn = mean + step.rng.standard_normal(x.shape) @ np.linalg.cholesky(cov).T
        return drawn, log_normal(drawn - predicted, Q) - log_normal(drawn - mean, cov)


def log_normal(residuals, cov):
    squares = np.sum(residuals * np.linalg.solve(cov, residuals.T).T, axis=1)
    return -(squares + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2


class Written(ss.Proposal):
    def __init__(self, function):
        self.propose = function


PRIOR = Written(lambda x, step: (step.propagate(x), np.zeros(len(x))))


@pytest.fixture(scope="module")
def y():
    y = ss.simulate(MODEL, T, seed=0).y
    y[4:6] = np.nan
    return y


@pytest.mark.parametrize("method", [ss.KushnerStratonovich, ss.Zakai])
def test_the_optimal_proposal_gives_the_kalman_filter_s_law(y, method):
    exact, post = (ss.filter(MODEL, T, y, one, seed=0) for one in (ss.EKF(), method(5003, Optimal())))
    assert (abs(post.mean - exact.mean) < 5 * post.mc_error).all()
    assert_allclose(post.std, exact.std, rtol=0.08)
    assert_allclose(post.innovations, exact.innovations, atol=0.05)
    assert post.ess.mean() > 1.5 * ss.filter(MODEL, T, y, method(5003, "prior"), seed=0).ess.mean()


def test_its_likelihood_is_unbiased(y):
    exact = ss.filter(MODEL, T[:8], y[:8], ss.EKF()).log_likelihood
    runs = (ss.filter(MODEL, T[:8], y[:8], ss.Zakai(10, Optimal()), seed=seed) for seed in range(600))
    ratios = np.exp([run.log_likelihood - exact for run in runs])
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.15


@pytest.mark.parametrize("method", [ss.Zakai(700, Optimal()), ss.LiuWest(300, PRIOR, states=[1])])
def test_a_pickled_stream_gives_what_filter_gives_for_that_seed(y, method):
    whole, other = (ss.filter(MODEL, T, y, method, seed=seed) for seed in (1, 2))
    online = ss.Online(MODEL, method, seed=1)
    early = [online.update(T[k], y[k]).mean for k in range(7)]
    late = pickle.loads(pickle.dumps(online)).update(T[7:], y[7:]).mean
    assert_array_equal(np.vstack([early, late]), whole.mean)
    assert not np.array_equal(whole.mean, other.mean)


def test_a_component_that_only_the_proposal_weighs_is_resampled():
    def tilted(x, step):
        shift = np.array([0, 0.2])
        drawn = x + shift + 0.2 * step.rng.standard_normal(x.shape)
        return drawn, ((drawn - x - shift) ** 2 - (drawn - x) ** 2).sum(axis=1) / (2 * 0.2**2)

    walk = ss.Model(ss.Discrete(lambda x: x), [[1, 0]], 0.2, ss.PerSample(1), ss.Gaussian([0, 0], 0.1))
    post = ss.filter(walk, np.arange(10), np.zeros(10), ss.Zakai(20_000, Written(tilted)), seed=0)
    assert abs(post.mean[-1, 1]) < 0.15


def test_fit_finds_the_kalman_filter_s_estimate():
    model = ss.Model(lambda x, p: p.level - x, [[1]], 1, ss.PerSample(0.1), ss.Gaussian(0, 0.1), params={"level": 1.0})
    y = ss.simulate(model, T, seed=0).y
    exact, found = (ss.fit(model, T, y, one, free="level", seed=0) for one in (ss.EKF(), ss.Zakai(300, Optimal())))
    assert abs(found.params["level"] - exact.params["level"]) < 0.3 * exact.standard_errors["level"]


def test_each_regime_s_step_is_of_its_own_model():
    regimes = ss.Regimes([{"level": -2.0}, {"level": 2.0}], transition=[[0.9, 0.1], [0.1, 0.9]])
    start, params = ss.Gaussian(0, 0.1), {"level": 0.0}
    model = ss.Model(lambda x, p: p.level - x, [[1]], 1, ss.PerSample(0.1), start, params=params, regimes=regimes)
    y = ss.simulate(model, T, seed=0).y
    own, default = (ss.filter(model, T, y, ss.Zakai(2000, one), seed=0) for one in (Optimal(), "guided"))
    assert_allclose(own.regime_probabilities, default.regime_probabilities, atol=0.05)
    with pytest.raises(ss.ModelError, match="which a Proposal does not give"):
        ss.smooth(model, T, y, ss.Zakai(100, Optimal()))


def test_it_smooths_only_where_the_transition_has_a_density(y):
    exact, post = (ss.smooth(MODEL, T, y, one, seed=0) for one in (ss.EKF(), ss.Zakai(4000, Optimal())))
    assert (abs(post.mean - exact.mean) < 0.2 * exact.std).all()
    with pytest.raises(ss.ModelError, match="which a Proposal does not give"):
        ss.smooth(MODEL, T, y, ss.Zakai(100, PRIOR), step=0.1)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x, step: x, ss.ModelError, r"must return states \(50, 2\) and log p - log q \(50,\), not ndarray"),
        (lambda x, step: (x.T, x[:, 0]), ss.ModelError, r"not \(\(2, 50\), \(50,\)\)"),
        (lambda x, step: (x * np.inf, x[:, 0]), ss.NumericalError, "states that are not finite at t = 0.25"),
        (lambda x, step: (x, x[:, 0] * np.nan), ss.NumericalError, "NaN or .inf as log p - log q at t = 0.25"),
        (lambda x, step: (x, np.full(len(x), -np.inf)), ss.NumericalError, "zero density under every particle"),
        (lambda x, step: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_bad_proposal_is_named(y, function, error, words):
    with pytest.raises(error, match=words):
        ss.filter(MODEL, T, y, ss.Zakai(50, Written(function)), seed=0)


def test_a_class_is_not_taken_for_its_instance():
    with pytest.raises(ss.ModelError, match="an instance of Proposal"):
        ss.Zakai(100, Optimal)
