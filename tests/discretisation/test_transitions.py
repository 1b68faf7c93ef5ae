import numpy as np
import pytest
from scipy import integrate, linalg

import statespeech as ss
from tests.references import discretise


def model(g, v, x0):
    return ss.Model(g, lambda x, t: x[:1], v, ss.PerSample(1.0), x0)


def prior(model, t, **options):
    return ss.filter(model, t, np.full(len(t), np.nan), ss.EKF(), **options)


def stationary_variance(drift, v, reach):
    x = np.linspace(-reach, reach, 20001)
    log_density = integrate.cumulative_trapezoid(2 * drift(x) / v**2, x, initial=0)
    return np.average(x**2, weights=np.exp(log_density - log_density.max()))


def test_euler_maruyama_has_strong_order_one_half():
    # The second state is the Brownian motion itself, which gives the exact solution on the same path.
    growth = model(lambda x, t: np.array([0.1 * x[0], 0]), lambda x, t: np.array([[0.8 * x[0]], [1]]), [1, 0])
    steps, errors = 2.0 ** -np.arange(4, 10), []
    for step in steps:
        x, brownian = ss.simulate(growth, [0, 1], paths=10_000, step=step, seed=0).x[:, 1].T
        errors.append(np.abs(x - np.exp(0.1 - 0.32 + 0.8 * brownian)).mean())
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(0.5, abs=0.04)


def test_euler_maruyama_has_weak_order_one():
    growth, steps = model(lambda x, t: x, lambda x, t: 0.2 * x, [1]), 2.0 ** -np.arange(3, 7)
    means = [ss.simulate(growth, [0, 1], paths=1_000_000, step=step, seed=0).x[:, 1].mean() for step in steps]
    assert np.polyfit(np.log(steps), np.log(np.e - np.array(means)), 1)[0] == pytest.approx(1, abs=0.07)


def test_step_means_the_fewest_equal_substeps_despite_rounding():
    t = np.r_[1000 + 0.1 * np.arange(20), 1002.15]
    x = ss.simulate(model(lambda x, t: -x, 0, [1]), t, step=0.05).x[:, 0]
    np.testing.assert_allclose(x[1:] / x[:-1], [0.95**2] * 19 + [0.95**5], rtol=1e-11)
    assert ss.simulate(model(lambda x, t: -x, 0, [1]), [0, 1], step=0.4).x[1, 0] == pytest.approx((2 / 3) ** 3)


def test_times_in_float32_take_no_extra_substep():
    t = np.arange(200, dtype=np.float32) * np.float32(0.1)
    x = ss.simulate(model(lambda x, t: -x, 0, [1]), t, step=0.1).x[:, 0]
    np.testing.assert_allclose(x[1:] / x[:-1], 0.9, rtol=1e-5)


STATIONARY = {
    "stiff and linear": (lambda x, t=0: -500 * x, 30.0, 0.01),
    "stiff and cubic": (lambda x, t=0: -500 * (x + x**3), 30.0, 0.01),
    "stiff and saturating": (lambda x, t=0: -500 * np.tanh(x), 10.0, 0.01),
    "flat at its start": (lambda x, t=0: -(x**3), 1.0, 2.0),
    "a double well": (lambda x, t=0: 4 * x * (1 - x**2), 1.5, 0.5),
}


@pytest.mark.parametrize("name", STATIONARY)
def test_without_a_step_the_stationary_variance_is_right(name):
    drift, v, spacing = STATIONARY[name]
    expected = stationary_variance(drift, v, 12)
    many = ss.simulate(model(drift, v, [0]), np.arange(12) * spacing, paths=20_000, seed=0).x[:, 6:]
    one = ss.simulate(model(drift, v, [0]), np.arange(100_000) * spacing, seed=0).x
    assert [many.var(), one.var()] == pytest.approx([expected] * 2, rel=0.03)


def test_without_a_step_a_drift_with_a_jump_has_the_right_variance():
    x = ss.simulate(model(lambda x, t: -np.sign(x), 1, [0]), np.arange(10) * 2.0, paths=20_000, seed=0).x[:, 5:]
    assert x.var() == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize("times", [2, 41])
def test_without_a_step_geometric_brownian_motion_is_log_normal(times):
    growth = model(lambda x, t: 0.5 * x, lambda x, t: 0.4 * x, [1])
    x = ss.simulate(growth, np.linspace(0, 2, times), paths=200_000, seed=0).x[:, -1]
    assert x.min() > 0 and x.mean() == pytest.approx(np.e, rel=0.005)
    assert [x.var(), np.log(x).var()] == pytest.approx([np.e**2 * np.expm1(0.32), 0.32], rel=0.03)


def test_a_stiff_state_that_follows_a_slow_curve_has_the_right_spread_under_every_method():
    follower, t = model(lambda x, t: -500 * (x - 10 * t), 0.01, [0]), np.arange(200) * 0.01
    expected = 0.01 / 1000**0.5
    assert (ss.simulate(follower, t, paths=500, seed=0).x[:, 20:, 0] - 10 * t[20:]).std() == pytest.approx(
        expected, rel=0.015
    )
    assert prior(follower, t).std[20:] == pytest.approx(expected, rel=0.015)
    assert ss.filter(follower, t, t * np.nan, ss.Zakai(), seed=0).std[20:].mean() == pytest.approx(expected, rel=0.015)


def test_without_a_step_an_undamped_pendulum_keeps_its_energy():
    x = ss.simulate(model(lambda x, t: np.array([x[1], -9.81 * np.sin(x[0])]), 0, [2, 0]), np.arange(100) * 0.5).x
    energy = x[:, 1] ** 2 / 2 + 9.81 * (1 - np.cos(x[:, 0]))
    np.testing.assert_allclose(energy, energy[0], rtol=1e-3)


def test_a_force_that_is_zero_at_every_sample_is_still_felt():
    x = ss.simulate(model(lambda x, t: np.sin(2 * np.pi * t) ** 2, 0, [0]), np.arange(30.0)).x[:, 0]
    np.testing.assert_allclose(x, np.arange(30) / 2, atol=1e-4)


def test_a_tiny_first_interval_does_not_set_the_pace():
    swing = model(lambda x, t: np.array([x[1], -np.sin(x[0])]), [0, 1], [0, 0])
    assert np.isfinite(ss.simulate(swing, [0, 1e-12, 1, 2], paths=2000, seed=0).x).all()


@pytest.mark.parametrize("seed", range(5))
def test_linear_transitions_are_exact_at_any_stiffness_and_in_any_units(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(3, 3)) - np.diag([1, 30, 2000])
    V, b, units = rng.normal(size=(3, 2)), rng.normal(size=3), 10.0 ** rng.integers(-6, 7, 3)
    scaled = model(lambda x, t: units * (A @ (x / units) + b), units[:, None] * V, units)
    F, c, Q = discretise(A, V, 0.7, b)
    post = prior(scaled, [0, 0.7])
    np.testing.assert_allclose(post.mean[1] / units, F.sum(axis=1) + c, rtol=1e-9)
    np.testing.assert_allclose(post.cov[1] / np.outer(units, units), Q, rtol=1e-8)


def test_noise_may_be_non_square_and_depend_on_the_state():
    def v(x, t):
        return np.array([[1.0, x[1], 0.0], [0.0, 0.5, 0.5]])

    x = ss.simulate(model(0, v, [0, 2]), [0, 1], paths=200_000, seed=0).x[:, 1]
    np.testing.assert_allclose(np.cov(x.T), [[1 + 4 + 0.25, 1], [1, 0.5]], rtol=0.02)


def test_inputs_hold_from_their_own_time_until_the_next():
    targets, t = np.array([[1.0, 2.0], [3.0, 0.5], [-2.0, 9.0]]), [0, 0.5, 1.5]
    pulled = ss.Model(lambda x, u: u[1] * (u[0] - x), lambda x, u: x + u[0], lambda u: u[1], ss.PerSample(0.0), [0])
    first = 1 - np.exp(-1)
    post = prior(pulled.replace(w=ss.PerSample(1.0)), t, inputs=targets)
    np.testing.assert_allclose(post.mean[:, 0], [0, first, 3 + (first - 3) * np.exp(-0.5)])
    assert post.cov[1, 0, 0] == pytest.approx(1 - np.exp(-2))
    run = ss.simulate(pulled, t, inputs=targets)
    np.testing.assert_allclose(run.y - run.x, targets[:, :1])


def test_second_order_dynamics_have_the_variance_of_their_autoregression():
    expected = linalg.solve_discrete_lyapunov(np.array([[1.5, -0.7], [1, 0]]), np.diag([4.0, 0]))
    np.testing.assert_allclose(
        prior(model(ss.second_order(-1.5, 0.7), [2, 0], [0, 0]), np.arange(200)).cov[-1], expected
    )


@pytest.mark.parametrize(("chains", "tolerance"), [((2,), 1e-8), ((2, 2), 1e-8), ((3,), 0.04), ((3, 1), 0.04)])
def test_without_a_step_noise_spreads_rightly_along_chains_of_integrators(chains, tolerance):
    A, ends = linalg.block_diag(*(np.eye(length, k=1) for length in chains)), np.cumsum(chains) - 1
    V = np.eye(len(A))[:, ends]
    nearly_linear = model(lambda x, t: A @ x + 1e-12 * np.sin(x), V, np.zeros(len(A)))
    t, Q = np.arange(30) * 0.1, discretise(A, V, 0.1)[2]
    # A sharp sample of every component makes each interval start from a point, at whatever pace has been settled on.
    sharp = nearly_linear.replace(h=lambda x, t: x, w=ss.PerSample(1e-9))
    y = np.zeros((len(t), len(A)))
    y[-1] = np.nan
    np.testing.assert_allclose(ss.filter(sharp, t, y, ss.EKF()).cov[-1], Q, rtol=tolerance, atol=1e-14)


def test_without_a_step_a_noisy_double_well_oscillator_has_boltzmanns_law():
    def force(x):
        return 2 * x * (1 - x**2)

    oscillator = model(lambda x, t: np.array([x[1], force(x[0]) - x[1]]), [0, 1.2], [0, 0])
    x = ss.simulate(oscillator, np.arange(400) * 0.08, paths=20_000, seed=0).x[:, 200::20]
    assert x.var(axis=(0, 1)) == pytest.approx([stationary_variance(force, 1.2, 5), 1.2**2 / 2], rel=0.01)


@pytest.mark.parametrize("size", [2, 7])
def test_separate_components_whose_rates_come_from_the_inputs_move_as_their_matrix_form_does(size):
    rng, t = np.random.default_rng(0), np.array([0, 0.1, 0.5, 0.6, 3.0])
    u, y, v = rng.uniform(-0.2, 3, (5, 2 * size)), rng.normal(size=5), rng.normal(size=size)
    u[1, 0] = 0  # no pull at all
    start = ss.Gaussian(np.ones(size), std=1.0)
    separate = ss.Model(lambda x, u: u[size:] - u[:size] * x, lambda x: x.sum(), v, ss.PerSample(1.0), start)
    dense = separate.replace(v=np.diag(v) @ linalg.qr(rng.normal(size=(size, size)))[0])  # the same covariance
    found, expected = (ss.smooth(one, t, y, ss.EKF(), inputs=u) for one in (separate, dense))
    np.testing.assert_allclose(found.mean, expected.mean, atol=1e-9)
    np.testing.assert_allclose(found.cov, expected.cov, atol=1e-9)
    paths, law = ss.simulate(separate, t, inputs=u, paths=4000, seed=0).x[:, -1], prior(dense, t, inputs=u)
    scores = (paths - law.mean[-1]) / law.std[-1]
    assert (np.abs(scores.mean(axis=0)) < 4 / 4000**0.5).all() and (np.abs(scores.std(axis=0) - 1) < 0.05).all()
