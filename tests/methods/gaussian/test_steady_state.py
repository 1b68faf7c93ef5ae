"""Linear models whose covariance reaches its steady state, against the covariance form in NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statespeech as ss
from statespeech.discretisation.problem import Options, Problem
from statespeech.model.series import check_series
from tests.linear_models import oscillator
from tests.references import discretise


def disturbed_case(size):
    """Long calm stretches between a gap, a missing channel and a change of interval; and inputs that push."""
    rng = np.random.default_rng(size)
    A, V, H = rng.normal(size=(3, size, size)) / size**0.5
    A, V, H, R = A - 2 * np.eye(size), V[:, : size // 2 + 1], H[:2], 0.1 + 0.1 * np.eye(min(size, 2))
    start = ss.Gaussian(np.ones(size), 1.0)
    model = ss.Model(lambda x, u: A @ x + 2 * u[0], lambda x, t: H @ x + t, V, ss.PerSample(cov=R), start)
    t, u = np.cumsum(np.repeat([0.25, 0.5, 0.25], [500, 1, 199])), rng.normal(size=(700, 1))
    y = ss.simulate(model, t, inputs=u, seed=0).y
    y[150:153], y[320, 0] = np.nan, np.nan
    return model, t, y, u, (A, V, H, R)


@pytest.mark.parametrize("size", [1, 2, 5, 14])
def test_the_steady_state_filter_equals_the_covariance_form(size):
    model, t, y, u, (A, V, H, R) = disturbed_case(size)
    result, mean, cov = ss.filter(model, t, y, ss.EKF(), inputs=u), np.ones(size), np.eye(size)
    steps = {span: discretise(A, V, span, np.full(size, 2.0)) for span in (0.25, 0.5)}
    for k, seen in enumerate(~np.isnan(y)):
        if k:
            F, push, Q = steps[t[k] - t[k - 1]]
            mean, cov = F @ mean + push * u[k - 1], F @ cov @ F.T + Q
        root = np.linalg.cholesky((H @ cov @ H.T + R)[seen][:, seen])
        white, half = np.linalg.solve(root, (y[k] - H @ mean - t[k])[seen]), np.linalg.solve(root, H[seen] @ cov)
        mean, cov = mean + white @ half, cov - half.T @ half
        assert_allclose(np.r_[result.mean[k], result.cov[k].ravel()], np.r_[mean, cov.ravel()], atol=1e-11)
        assert_allclose(result.whitened_innovations[k, seen], white, atol=1e-10)
        expected = -white @ white / 2 - np.log(np.diag(root) * (2 * np.pi) ** 0.5).sum()
        assert result.log_likelihoods[k] == pytest.approx(expected, abs=1e-10)


def test_a_stream_reaches_the_steady_state_and_stays_the_same_through_pickling():
    model, t, y, u, _ = disturbed_case(5)
    whole, online = ss.filter(model, t, y, ss.EKF(), inputs=u), ss.Online(model, ss.EKF())
    online.update(t[:300], y[:300], u[:300])
    assert online._run.steady.span == 0.25
    online = pickle.loads(pickle.dumps(online))
    assert_array_equal([online.update(*sample).mean for sample in zip(t[300:], y[300:], u[300:])], whole.mean[300:])


@pytest.mark.parametrize(
    "change",
    [
        {"g": lambda x, u: -u[0] * x},
        {"h": lambda x, t: x[:1] * (t < 90)},
        {"v": lambda u: np.array([0, u[0]])},
        {"w": ss.PerSample(lambda t: 1.0 + (t > 90))},
        {"w": ss.StudentT(0.1)},
    ],
)
def test_a_model_that_can_change_later_has_no_steady_state(change):
    equations = Problem(oscillator(**change), check_series([0, 1], inputs=[1, 1]), Options()).equations
    assert equations.is_linear and not equations.is_time_invariant
