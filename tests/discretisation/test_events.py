"""Events, accumulators and discrete steps between samples, against closed forms."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, stats

import statespeech as ss

INFLUENZA = Path(__file__).parents[3] / "shared/data/series/school_influenza.csv"
DOSES = [0.0, 0.3, 0.55, 0.56, 1.7]


@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.parametrize(
    ("g", "options", "error"),
    [([[-2.0]], {}, 1e-5), (lambda x: -2 * abs(x), {}, 1e-3), ([[-2.0]], {"step": 1e-3}, 3e-3)],
)
def test_each_dose_comes_once_and_after_a_sample_at_its_time(g, options, error, origin):
    t = np.arange(21) * 0.1  # whose fourth is a little over 0.3
    model = ss.Model(g, x0=0.0, events=[ss.Event(np.add(origin, [-1, *DOSES]), lambda x: x + 5)])
    ages = t[:, None] - DOSES
    expected = np.where(ages > 1e-9, 5 * np.exp(-2 * ages), 0).sum(axis=1)
    np.testing.assert_allclose(ss.simulate(model, origin + t, **options).x[:, 0], expected, rtol=error)


def test_events_at_one_time_act_in_the_order_listed_and_get_that_time():
    amounts = {0.25: 3.0, 0.5: 4.0}
    model = ss.Model(
        x0=1.0, events=[ss.Event([0.5, 0.25], lambda x, t: x + amounts[t]), ss.Event(0.5, lambda x: 2 * x)]
    )
    assert ss.simulate(model, [0, 1]).x[1, 0] == pytest.approx(16)


def test_each_event_has_its_own_draws():
    model = ss.Model(x0=1000, events=[ss.Event([0.2, 0.4, 1.5], lambda x, rng: rng.binomial(x, 0.5))])
    x = ss.simulate(model, [0, 1, 2], 20_000, seed=0).x[:, 2, 0]
    assert x.mean() == pytest.approx(125, abs=0.3) and x.var() == pytest.approx(125 * 7 / 8, rel=0.04)


def dense_posterior(maps, start_std, H, noise, y):
    """Means and the log-likelihood, from the joint law of all the states. Each map is (F, b, Q)."""
    size, count = len(start_std), len(y)
    mean, root = [np.zeros(size)], [np.diag(start_std) @ np.eye(size, size * count)]
    for k, (F, b, Q) in enumerate(maps, 1):
        mean.append(F @ mean[-1] + b)
        root.append(F @ root[-1] + np.linalg.cholesky(Q) @ np.eye(size, size * count, size * k))
    mean, root, H = np.ravel(mean), np.vstack(root), np.kron(np.eye(count), H)
    cov = H @ root @ root.T @ H.T + noise**2 * np.eye(count)
    smoothed = mean + root @ root.T @ H.T @ np.linalg.solve(cov, y - H @ mean)
    return smoothed.reshape(count, size), stats.multivariate_normal.logpdf(y, H @ mean, cov)


def flow(A, V, span):
    block = linalg.expm(span * np.block([[-A, V @ V.T], [0 * A, A.T]]))
    return block[2:, 2:].T, block[2:, 2:].T @ block[:2, 2:]


METHODS = [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis(), ss.Grid(), ss.KushnerStratonovich(4000)]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
def test_every_method_follows_events_and_an_accumulator(method):
    A, V, t, times = np.array([[-1.0, 0], [1, 0]]), np.diag([1, 0.3]), np.arange(12.0), [2.4, 2.9, 7.0]
    kick, push = np.diag([0.5, 1]), np.array([2.0, 0])
    events = [ss.Event(times, lambda x: kick @ x + push)]
    model = ss.Model(A, [[0, 1]], V, ss.PerSample(0.3), ss.Gaussian([0, 0], 1), events=events, accumulate=[1])
    maps = []
    for begin, end in pairwise(t):
        F, b, Q = np.diag([1.0, 0]), np.zeros(2), np.zeros((2, 2))
        for start, stop in pairwise(sorted({begin, end, *(time for time in times if begin < time < end)})):
            if start in times:
                F, b, Q = kick @ F, kick @ b + push, kick @ Q @ kick.T
            step, added = flow(A, V, stop - start)
            F, b, Q = step @ F, step @ b, step @ Q @ step.T + added
        maps.append((F, b, Q))
    y = ss.simulate(model, t, seed=0).y
    mean, log_likelihood = dense_posterior(maps, [1, 1], [[0, 1]], 0.3, y[:, 0])
    post = ss.smooth(model, t, y, method, seed=0)
    error = {ss.Grid: 0.01, ss.KushnerStratonovich: 0.08}.get(type(method), 1e-8)
    np.testing.assert_allclose(post.mean, mean, atol=error)
    assert post.log_likelihood == pytest.approx(log_likelihood, abs=3 * error)


def test_a_discrete_model_takes_the_fewest_equal_steps_no_longer_than_its_dt():
    model = ss.Model(ss.Discrete(lambda x, t, dt: x + np.array([1, dt, t * dt]), dt=0.25), x0=[0, 0, 0], accumulate=[0])
    x = ss.simulate(model, [0, 1, 1.6]).x
    np.testing.assert_allclose(x[1:], [[4, 1, 0.375], [3, 1.6, 0.375 + 0.2 * 3.6]])


def test_a_function_s_own_default_dt_stands():
    model = ss.Model(ss.Discrete(lambda x, dt=0.1: x + dt), x0=0)
    assert ss.simulate(model, [0, 5]).x[1, 0] == 0.1


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis()])
def test_small_discrete_steps_are_euler_s(method):
    parts = {"h": [[1]], "w": ss.PerSample(0.2), "x0": ss.Gaussian(0, 1)}
    steps = ss.Model(ss.Discrete(lambda x, dt: x - dt * x, dt=0.1), v=lambda dt: np.sqrt(dt), **parts)
    t, y = np.cumsum([0, 1, 0.35, 1, 0.07, 2]), np.sin(np.arange(6))
    expected = ss.smooth(ss.Model([[-1]], v=1, **parts), t, y, ss.EKF(), step=0.1)
    post = ss.smooth(steps, t, y, method)
    np.testing.assert_allclose([post.mean, post.std], [expected.mean, expected.std], atol=1e-9)


@pytest.mark.skipif(not INFLUENZA.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("proposal", ["guided", "prior"])
def test_the_school_s_influenza_has_its_known_likelihood(proposal):
    def step(x, p, dt, rng):
        infected = rng.binomial(x[0], 1 - np.exp(-p.beta * x[1] / 763 * dt))
        recovered = rng.binomial(x[1], 1 - np.exp(-p.gamma * dt))
        return np.array([x[0] - infected, x[1] + infected - recovered])

    w = ss.Density(lambda y, hx: stats.nbinom.logpmf(y[0], 20, 20 / (20.01 + hx[0])))
    model = ss.Model(
        ss.Discrete(step, dt=1 / 12), h=lambda x: x[1:], x0=[762, 1], w=w, params={"beta": 1.9, "gamma": 0.48}
    )
    assert "Python" not in repr(model)
    y = np.r_[np.nan, np.loadtxt(INFLUENZA, delimiter=",", skiprows=1)[:, 1]]
    post = ss.filter(model, np.arange(len(y)), y, ss.KushnerStratonovich(50_000, proposal), seed=0)
    assert post.log_likelihood == pytest.approx(-60.81, abs=0.05)


def test_rounded_decimal_years_take_one_monthly_step_each():
    model = ss.Model(ss.Discrete(lambda x: x + 1, dt=1 / 12), x0=0.0)
    assert ss.simulate(model, np.round(2000 + np.arange(300) / 12, 4)).x[-1, 0] == 299
