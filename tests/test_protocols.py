"""Methods and solvers that are added from outside the package."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import statespeech as ss
from tests.listings import definitions
from tests.plain_ekf import PlainEKF

manual = definitions("guides/extending.md")
t = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.2, 30))
PENDULUM = ss.Model(
    g=lambda x, t, u, p: np.array([x[1], -p.gravity * np.sin(x[0]) + u[0] * np.cos(t)]),
    h=lambda x: np.array([np.sin(x[0]), x[1] ** 2 / 10]),
    v=[0.05, 0.3],
    w=ss.PerSample(cov=[[0.02, 0.01], [0.01, 0.03]]),
    x0=ss.Gaussian([1.0, 0.0], std=0.1),
    params={"gravity": 4.0},
)
LINEAR = ss.Model([[0, 1], [-2, -0.5]], [[1, 0]], [0, 0.5], ss.PerSample(0.3), ss.Gaussian([1.0, 0.0], std=0.3))
RNG = np.random.default_rng(0)
inputs = np.sin(t)[:, None]


@pytest.fixture(scope="module")
def y():
    y = ss.simulate(PENDULUM, t, inputs=inputs, seed=1).y
    y[4], y[7, 0], y[9, 1] = np.nan, np.nan, np.nan
    return y


@pytest.mark.parametrize(
    ("options", "error"), [({"step": 0.03}, 1e-10), ({"step": 0.03, "solver": manual.Heun()}, 1e-10), ({}, 3e-3)]
)
def test_an_ekf_that_is_written_over_steps_equals_the_compiled_one(y, options, error):
    ours, compiled = (ss.filter(PENDULUM, t, y, method, inputs=inputs, **options) for method in (PlainEKF(), ss.EKF()))
    assert_allclose(ours.mean, compiled.mean, atol=error)
    assert_allclose(ours.cov, compiled.cov, atol=error)
    assert_allclose(ours.log_likelihoods, compiled.log_likelihoods, atol=10 * error)
    assert_allclose(ours.quantile(0.1), compiled.quantile(0.1), atol=10 * error)


def test_a_random_method_converges_to_the_kalman_filter():
    y = ss.simulate(LINEAR, t, seed=0).y
    ours, exact = (ss.filter(LINEAR, t, y, one, seed=0) for one in (manual.GaussianParticleFilter(20_000), ss.EKF()))
    assert np.abs((ours.mean - exact.mean) / exact.std).max() < 0.08
    assert_allclose(ours.std, exact.std, rtol=0.04)
    assert ours.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.15)


def test_a_stream_with_pickles_and_forecasts_between_its_samples_equals_the_whole(y):
    method = manual.GaussianParticleFilter(100)
    whole, online = ss.filter(PENDULUM, t, y, method, inputs=inputs, seed=3), ss.Online(PENDULUM, method, seed=3)
    for k in range(len(t)):
        assert_array_equal(online.update(t[k], y[k], inputs[k]).mean, whole.mean[k])
        if k in (2, 11):
            assert (online.forecast(t[k] + 1).std > online.latest.std).all()
            online = pickle.loads(pickle.dumps(online))
    assert online.log_likelihood == pytest.approx(whole.log_likelihood)


def test_forward_gives_the_moments_of_the_samples():
    ours, compiled = (ss.forward(LINEAR, t, method) for method in (PlainEKF(), ss.EKF()))
    assert_allclose(ours.y_cov, compiled.y_cov, atol=1e-12)


def test_a_step_gives_any_noise_s_likelihood_and_only_gaussian_noise_s_covariance():
    class Probe(PlainEKF):
        def update(self, law, step):
            x = np.array([[0.3, 1.0], [-1.0, 2.0]])
            assert_allclose(step.h(x), x[:, :1])
            assert_allclose(step.log_likelihood(x), norm.logpdf(0.7, 0, np.exp(x[:, 0])))
            return super().update(law, step)

    density = ss.Density(lambda y, hx: -hx[0] - (y[0] * np.exp(-hx[0])) ** 2 / 2 - np.log(2 * np.pi) / 2)
    with pytest.raises(ss.ModelError, match="noise_cov is for Gaussian noise"):
        ss.filter(LINEAR.replace(w=density), [0.0], [0.7], Probe())


def test_moments_alone_are_not_taken_for_a_gaussian_law():
    method = type("Moments", (PlainEKF,), {"is_gaussian": False})()
    with pytest.raises(ss.ModelError, match="is_gaussian"):
        ss.filter(LINEAR, t, np.sin(t), method).quantile(0.5)
    with pytest.raises(ss.ModelError, match="is_gaussian"):
        ss.filter(LINEAR, t, np.sin(t), method, expect={"square": lambda x: x @ x})
    assert ss.forward(LINEAR, t, method).y_std is None


@pytest.mark.parametrize(
    ("functions", "error", "message"),
    [
        ({"update": ss.Method.update}, TypeError, "must define update"),
        ({"moments": lambda self, law: (law[0], np.diag(law[1]))}, ss.ModelError, r"a covariance \(2, 2\)"),
        ({"moments": lambda self, law: (law[0], -law[1])}, ss.NumericalError, "negative variance"),
        ({"moments": lambda self, law: (law[0], np.tril(law[1]))}, ss.NumericalError, "asymmetric"),
        ({"update": lambda self, law, step: law}, ss.ModelError, r"must return \(law, log-likelihood"),
        ({"predict": lambda self, law, step: step.propagate(law[0])}, ss.ModelError, r"shape \(n, 2\), not shape"),
    ],
)
def test_a_faulty_method_is_told_its_fault(functions, error, message):
    with pytest.raises(error, match=message):
        ss.filter(LINEAR, t, np.sin(t), type("Faulty", (PlainEKF,), functions)())


def test_what_a_stepwise_method_cannot_do_is_refused():
    with pytest.raises(ss.ModelError, match="PlainEKF cannot smooth"):
        ss.smooth(LINEAR, t, np.sin(t), PlainEKF())
    with pytest.raises(ss.ModelError, match="PlainEKF cannot smooth with a fixed lag"):
        ss.Online(LINEAR, PlainEKF(), lag=2)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF()], ids=repr)
def test_heun_s_scheme_has_weak_order_two(method):
    exact = ss.forward(LINEAR, [0, 2], ss.EKF()).cov[1]
    errors = [
        np.abs(ss.forward(LINEAR, [0, 2], method, step=step, solver=manual.Heun()).cov[1] - exact).max()
        for step in (0.005, 0.0025)
    ]
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("method", [ss.KushnerStratonovich(20_000), ss.Grid(), ss.AnalysisBySynthesis()], ids=repr)
def test_every_smoother_follows_the_solver_that_it_is_given(method):
    model = ss.Model(lambda x: -4 * x, lambda x: x, 1.0, ss.PerSample(0.3), ss.Gaussian([1.0], std=0.3))
    times, y, options = np.arange(8) * 0.2, np.sin(np.arange(8)), {"step": 0.2, "solver": manual.Heun()}
    # One step of Heun's multiplies the state by 1 - 0.8 + 0.32, and the noise by 1 - 0.4.
    same = model.replace(g=ss.Discrete(lambda x: 0.52 * x), v=0.6 * 0.2**0.5)
    ours, exact = ss.smooth(model, times, y, method, seed=0, **options), ss.smooth(same, times, y, ss.EKF())
    assert np.abs((ours.mean - exact.mean) / exact.std).max() < 0.08
    assert_allclose(ours.std, exact.std, rtol=0.05)


def test_a_solver_that_branches_makes_a_linear_model_nonlinear():
    class Capped(ss.Solver):
        def step(self, g, v, x, t, dt, dV):
            return np.array([x[0] + (g(x, t)[0] if x[0] < 50 else -x[0] / 2) * dt]) + v(x, t) @ dV

    model, times = ss.Model(1.0, [[1.0]], 1.0, ss.PerSample(1.0), [0.0]), np.arange(60.0)
    same = model.replace(g=ss.Discrete(lambda x: np.where(x < 50, x + 1, x / 2)))
    ours, exact = (
        ss.filter(model, times, times, ss.EKF(), step=1, solver=Capped()),
        ss.filter(same, times, times, ss.EKF()),
    )
    assert_allclose(ours.mean, exact.mean)
    assert_allclose(ours.std, exact.std)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), PlainEKF()], ids=lambda method: type(method).__name__)
def test_milstein_s_term_is_not_taken_for_a_drift(method):
    class Milstein(ss.Solver):
        def step(self, g, v, x, t, dt, dV):
            return x + g(x, t) * dt + v(x, t) @ dV + 0.32 * x * (dV**2 - dt)

    model = ss.Model(lambda x: 0.5 * x, lambda x: x, lambda x: 0.8 * x, ss.PerSample(1.0), [1.0])
    assert ss.forward(model, [0, 1], method, step=0.01, solver=Milstein()).mean[1, 0] == pytest.approx(1.005**100)


def test_a_step_keeps_an_angle_s_values_together():
    class Probe(PlainEKF):
        def update(self, law, step):
            assert_allclose(step.h([[-1], [0], [1 + 2 * np.pi]]), [[-1], [0], [1]], atol=1e-12)
            return law, 0.0

    model = ss.Model(0.0, lambda x: x, 0.1, ss.PerSample(0.1), ss.Gaussian(0.0, 1.0), angles=[0])
    assert ss.filter(model, [0.0], [2.5], Probe()).log_likelihood == 0


def test_a_solver_sees_the_time_and_a_diffusion_that_depends_on_the_state():
    class Midpoint(ss.Solver):
        def step(self, g, v, x, t, dt, dV):
            middle = x + g(x, t) * dt / 2
            return x + g(middle, t + dt / 2) * dt + v(middle, t) @ dV

    model = ss.Model(lambda x, t: t * x, lambda x: x, lambda x: x, ss.PerSample(1.0), [2.0])
    prior = ss.forward(model, [1.0, 1.5], ss.EKF(), step=0.5, solver=Midpoint())
    assert_allclose([prior.mean[1, 0], prior.std[1, 0]], [2 + 1.25 * 2.5 * 0.5, 2.5 * 0.5**0.5])


@pytest.mark.parametrize(
    ("step", "options", "error", "message"),
    [
        (lambda *_: 0, {}, ss.ModelError, "needs step="),
        (lambda self, g, v, x, t, dt, dV: x[:1], {"step": 0.1}, ss.ModelError, r"must give shape \(2,\)"),
        (lambda self, g, v, x, t, dt, dV: x + np.random.default_rng().normal(), {"step": 0.1}, ss.ModelError, "use dV"),
        (lambda self, g, v, x, t, dt, dV: x + RNG.normal(), {"step": 0.1}, ss.ModelError, "use dV"),
        (lambda self, g, v, x, t, dt, dV: x * float(dt), {"step": 0.1}, ss.ModelError, "cannot be compiled"),
    ],
)
def test_a_faulty_solver_is_told_its_fault(step, options, error, message):
    with pytest.raises(error, match=message):
        ss.simulate(LINEAR, t, solver=type("Faulty", (ss.Solver,), {"step": step})(), **options)
