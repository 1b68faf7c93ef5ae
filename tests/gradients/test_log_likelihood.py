"""Gradients, against JAX's of a textbook filter, and against differences of the filters' own log-likelihoods."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg

import statespeech as ss
from statespeech.codegen import routines

RNG = np.random.default_rng(0)
TIMES = np.arange(40) / 4
UNEVEN = np.cumsum(RNG.choice([0, 0.1, 0.25, 0.6], 40))
P = {"k": 2.0, "c": 0.4, "s": np.array([0.2, 0.5]), "r": 0.3, "m": 0.7}


def swing(x, p):
    return np.array([x[1], -p.k * np.sin(x[0]) - p.c * x[1]])


def spring(x, p):
    return np.array([x[1], p.m - p.k * x[0] - p.c * x[1]])


def model(**parts):
    start = lambda p: ss.Gaussian([p.m, 0], [p.c, 0.3])  # noqa: E731
    usual = dict(g=swing, h=lambda x: x[:1], v=lambda p: p.s, w=ss.PerSample(lambda p: p.r), x0=start, params=P)
    return ss.Model(**usual | parts)


def stationary(p):
    return ss.Gaussian([0, 0], cov=linalg.solve_continuous_lyapunov([[0, 1], [-p.k, -p.c]], -np.diag(p.s**2)))


def radar(x, p):
    return np.array([np.hypot(x[0] + 3, x[1]), np.arctan2(x[1], x[0] - 3) + p.c])


KICKS = [ss.Event([1.0, 3.1], lambda x, t, p: x * p.m + np.where(t == 1, 1.0, p.c))]
MIXED = ss.PerSample(lambda p: np.array([[p.r, 0], [p.c, 0.2]]))
# Each has the model, the times, any options, and whether the UKF is tried too.
CASES = {
    "default solver": (model(), TIMES, {}, True),
    "singular noise, plain w": (model(v=lambda p: p.s * [0, 1], w=lambda p: p.r), TIMES, {}, False),
    "fixed steps, events": (model(events=KICKS, accumulate=[0]), UNEVEN, {"step": 0.2}, True),
    "exact, events": (model(g=spring, events=KICKS), UNEVEN, {}, False),
    "exact, SciPy's start": (model(g=spring, x0=stationary, h=lambda x, p: np.exp(p.m * x[:1])), TIMES, {}, True),
    "diffuse": (model(g=spring, x0=ss.Gaussian([0, 0], np.inf)), UNEVEN, {}, False),
    "exact samples": (model(g=spring, h=np.eye(2), w=ss.PerSample(lambda p: [0, p.r])), TIMES, {}, False),
    "correlation": (model(g=spring, correlation=lambda p: np.array([0.1, p.c])), TIMES, {}, False),
    "angles, full w": (model(g=ss.Discrete(lambda x, p: p.m * x), h=radar, w=MIXED), TIMES, {}, True),
    "Student": (model(g=spring, w=ss.StudentT(lambda p: p.r)), TIMES, {}, False),
    "noise from the state": (
        model(v=lambda x, p: p.s * np.sqrt(1 + x * x), w=ss.PerSample(lambda x, p: p.r * np.exp(x[:1] / 3))),
        TIMES,
        {"step": 0.25, "solver": ss.Milstein()},
        True,
    ),
    "inputs, a pulse": (
        model(g=lambda x, t, u, p: spring(x, p) * u[0] + p.m * ((t > 2.1) & (t < 2.2))),
        TIMES,
        {"inputs": RNG.uniform(0.5, 1, 40)},
        False,
    ),
}


@pytest.fixture
def interpreted(monkeypatch):
    """Which spares a compilation for each model."""
    monkeypatch.setattr(routines, "MOST_COMPILED", 0)


def differences(f, params):
    """Of the fourth order."""
    for name, value in params.items():
        for unit in np.eye(np.size(value)):
            at = [f({name: value + step * unit.reshape(np.shape(value))}) for step in np.array([-2, -1, 1, 2]) * 1e-5]
            yield np.dot(at, [1, -8, 8, -1]) / 12e-5


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, one) for name in CASES for one in [ss.EKF(), ss.UKF(0.8)][: 1 + CASES[name][3]]],
    ids=str,
)
def test_the_gradient_is_that_of_the_filter(name, method, interpreted):
    one, t, options, _ = CASES[name]
    y = np.random.default_rng(1).normal(0.5, 0.6, (40, one.equations(0.0, [1.0]).channels)) + ("angles" in name) * 2.6
    y[[3, 17]] = y[1, 0] = y[9, -1] = np.nan
    value, gradient = ss.log_likelihood(one, t, y, method, gradient=list(P), **options)
    assert value == pytest.approx(ss.filter(one, t, y, method, **options).log_likelihood, abs=1e-9)
    expected = list(differences(lambda params: ss.log_likelihood(one, t, y, method, params=params, **options), P))
    np.testing.assert_allclose(np.hstack(list(gradient.values())), expected, rtol=1e-6, atol=1e-6)


def jax_filter(f, h, p, y):
    def step(law, sample):
        x, cov = law
        H, miss = jax.jacfwd(h)(x, p), sample - h(x, p)
        S = H @ cov @ H.T + p["r"] ** 2 * jnp.eye(len(miss))
        gain = cov @ H.T @ jnp.linalg.inv(S)
        x, cov = x + gain @ miss, cov - gain @ S @ gain.T
        F = jax.jacfwd(f)(x, p)
        return (f(x, p), F @ cov @ F.T + 0.09 * jnp.eye(2)), jax.scipy.stats.multivariate_normal.logpdf(
            miss, 0 * miss, S
        )

    return jax.lax.scan(step, (jnp.zeros(2), jnp.eye(2)), y)[1].sum()


def test_a_network_s_gradient_is_jax_s():
    weights, biases = [RNG.normal(size=(2, 41)), RNG.normal(size=(41, 2)) / 9], [RNG.normal(size=41), np.zeros(2)]
    params, y = {"net": ss.MLP(weights, biases), "r": 0.4}, RNG.normal(size=(30, 2))
    one = ss.Model(
        ss.Discrete(lambda x, p: p.net(x)),
        lambda x, p: x + p.net(x),
        0.3,
        ss.PerSample(lambda p: p.r),
        ss.Gaussian([0, 0], 1),
        params,
    )
    value, gradient = ss.log_likelihood(one, np.arange(30), y, ss.EKF(), gradient=["net", "r"])

    def net(x, p):
        return jnp.tanh(x @ p["weights"][0] + p["biases"][0]) @ p["weights"][1] + p["biases"][1]

    with jax.enable_x64():
        total = jax.value_and_grad(lambda p: jax_filter(net, lambda x, p: x + net(x, p), p, y))
        expected, slopes = total({"weights": weights, "biases": biases, "r": 0.4})
    assert (value, gradient["r"]) == pytest.approx((float(expected), float(slopes["r"])), rel=1e-11)
    for found, wanted in zip([*gradient["net"].weights, *gradient["net"].biases], slopes["weights"] + slopes["biases"]):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-11)


def test_later_calls_follow_the_parameters_and_the_data():
    one, y = model(g=spring), RNG.normal(size=(3, 40, 1))
    for params in {"k": 2.0}, {"k": 2.1}, {"k": 4e9}, {"r": 0.1}, {"k": 1e-3, "r": 0.1}:
        y[0, 5] += 1
        for asked, given in (one.replace(params=params), None), (one, params):
            value, gradient = ss.log_likelihood(asked, TIMES, y, ss.EKF(), gradient=["k", "m"], params=given)
            at = lambda more: ss.log_likelihood(one, TIMES, y, ss.EKF(), params=params | more)  # noqa: B023, E731
            assert value == pytest.approx(at({}), rel=1e-8)
            assert gradient["m"] == pytest.approx(next(differences(at, {"m": 0.7})), rel=1e-4)
    with pytest.raises(ss.ModelError, match="negative"):
        ss.log_likelihood(one, TIMES, y, ss.EKF(), gradient=["k", "m"], params={"r": -0.1})


def test_the_side_that_where_discards_does_not_spoil_the_gradient(interpreted):
    one = ss.Model(0, lambda x, p: np.where(p.a > 0, np.sqrt(p.a), p.a) + x, 0, ss.PerSample(1.0), 0.0, {"a": -2.0})
    assert ss.log_likelihood(one, [0], [1.0], ss.EKF(), gradient="a")[1] == {"a": pytest.approx(3.0)}


def test_a_power_or_a_root_of_a_zero_input_has_no_slope(interpreted):
    one = ss.Model(0, lambda x, u, p: x + u**p.n + np.sqrt(p.n * u), 0, ss.PerSample(1.0), 0.0, {"n": 0.5})
    gradient = ss.log_likelihood(one, [0, 1], [1.0, 0.0], ss.EKF(), gradient="n", inputs=[0, 2])[1]
    assert gradient["n"] == pytest.approx(-(2**0.5 + 1) * (2**0.5 * np.log(2) + 1))


@pytest.mark.parametrize(
    ("parts", "method", "reason"),
    [
        ({}, ss.KushnerStratonovich(), "only EKF"),
        ({"g": lambda x, t, p: (t > p.k) - x}, ss.EKF(), "k moves a time"),
        ({"h": lambda x: np.array([float(x[0])])}, ss.EKF(), "h is called in Python"),
        ({"g": ss.Discrete(lambda x, p: linalg.expm([[0, 1], [-p.k, 0]]) @ x)}, ss.EKF(), "plain numbers"),
        ({"g": spring, "x0": ss.Gaussian([0, 0], 1e9)}, ss.EKF(), "loses digits"),
    ],
)
def test_what_has_no_exact_gradient_is_refused(parts, method, reason, interpreted):
    with pytest.raises(ss.ModelError, match=reason):
        ss.log_likelihood(model(**parts), TIMES, np.sin(TIMES), method, gradient="k")


def test_with_no_gradient_it_is_the_sum_of_any_filter_s():
    one, y = model(), RNG.normal(size=(2, 40, 1))
    for method in ss.KushnerStratonovich(100, "prior"), ss.KushnerStratonovich(100):
        expected = sum(post.log_likelihood for post in ss.filter(one, TIMES, y, method, seed=1))
        assert ss.log_likelihood(one, TIMES, y, method, seed=1) == pytest.approx(expected, rel=1e-12)
