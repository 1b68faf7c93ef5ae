"""The references minimise each cost with SciPy over the noises that make the path, sharing nothing with our solver."""

import math
from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import least_squares

import statespeech as ss

ABS = ss.AnalysisBySynthesis
T = np.arange(25.0)


def network(seed, sizes=(2, 6, 3)):
    rng = np.random.default_rng(seed)
    weights = [0.7 * rng.standard_normal(shape) for shape in pairwise(sizes)]
    return ss.MLP(weights, [0.3 * rng.standard_normal(size) for size in sizes[1:]], states=range(sizes[0]))


def second_order_model(h, w, a1=-1.5, a2=0.6, drive=0.1):
    return ss.Model(g=ss.second_order(a1, a2), h=h, v=[drive, drive, 0, 0], w=w, x0=ss.Gaussian(np.zeros(4), std=0.5))


def minimise(residuals, guess):
    found = least_squares(residuals, np.ravel(guess), method="lm", xtol=1e-14, ftol=1e-14)
    return found.x, 2 * found.cost, np.linalg.inv(found.jac.T @ found.jac)


def second_order_residuals(h, y, soften=lambda r: r):
    """For A[-1], A[0], ... of `second_order_model` with noise 0.1."""

    def residuals(flat):
        a = flat.reshape(-1, 2)
        misfit = soften(np.nan_to_num((h(a[1:]) - y) / 0.1))
        return np.r_[misfit.ravel(), (a[2:] - 1.5 * a[1:-1] + 0.6 * a[:-2]).ravel() / 0.1, a[:2].ravel() / 0.5]

    return residuals


@pytest.mark.parametrize("seed", range(4))
def test_the_path_cost_and_error_bars_are_those_of_least_squares_despite_gaps(seed):
    model = second_order_model(network(seed), ss.PerSample(0.1))
    truth = ss.simulate(model, T, seed=seed)
    y = truth.y + np.where(np.random.default_rng(seed).random(truth.y.shape) < 0.2, np.nan, 0.3)  # and a poor fit
    y[[0, 9, 10, 11, -1]] = np.nan
    post = ss.smooth(model, T, y, ABS(starts=[truth.x], tolerance=0))
    best, cost, cov = minimise(second_order_residuals(model.h, y), np.vstack([truth.x[0, 2:], truth.x[:, :2]]))
    assert post.converged and post.cost == pytest.approx(cost, rel=1e-9)
    np.testing.assert_allclose(post.mean, np.c_[best[2:].reshape(-1, 2), best[:-2].reshape(-1, 2)], atol=1e-4)
    np.testing.assert_allclose(post.std[:, :2].ravel(), np.sqrt(np.diag(cov))[2:], rtol=1e-3)


def test_student_noise_gives_the_minimum_of_students_cost():
    model = second_order_model(network(0), ss.StudentT(0.1, dof=3))
    truth = ss.simulate(model.replace(w=ss.PerSample(0.1)), T, seed=0)
    y = truth.y.copy()
    y[7, 1] += 30
    residuals = second_order_residuals(model.h, y, lambda r: np.sign(r) * np.sqrt(4 * np.log1p(r**2 / 3)))
    best, cost, _ = minimise(residuals, np.vstack([truth.x[0, 2:], truth.x[:, :2]]))
    post = ss.smooth(model, T, y, ABS(starts=[truth.x], tolerance=0))
    assert post.cost == pytest.approx(cost, rel=1e-9)
    np.testing.assert_allclose(post.mean[:, :2].ravel(), best[2:], atol=1e-4)


def swing(x, t):
    return np.array([x[1], -9.81 * np.sin(x[0]) - 0.3 * x[1]])


def pendulum(**changes):
    start = ss.Gaussian([1.0, 0.0], std=0.3)
    return ss.Model(g=swing, h=lambda x: np.sin(x[:1]), v=[0, 0.8], w=ss.PerSample(0.05), x0=start).replace(**changes)


@pytest.mark.parametrize("start", [None, [0.0, 0.0], [0.9, 5.0]])
def test_a_nonlinear_drift_with_singular_noise_is_followed_exactly_from_any_start(start):
    t, model = T * 0.05, pendulum()
    y = ss.simulate(model, t, step=0.05, seed=1).y

    def path(noises):
        states = [np.array([1.0, 0.0]) + 0.3 * noises[:2]]
        for noise in noises[2:]:
            states.append(states[-1] + 0.05 * swing(states[-1], 0) + [0, 0.8 * 0.05**0.5 * noise])
        return np.array(states)

    best, cost, _ = minimise(lambda z: np.r_[z, (np.sin(path(z)[:, 0]) - y[:, 0]) / 0.05], np.zeros(len(t) + 1))
    post = ss.smooth(model, t, y, ABS(starts=[start], tolerance=0), step=0.05)
    assert post.cost == pytest.approx(cost, rel=1e-9)
    np.testing.assert_allclose(post.mean, path(best), atol=1e-5)


def test_with_sub_steps_of_its_own_choosing_it_converges_to_the_path_that_fine_steps_give():
    t, model = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.2, 60)), pendulum()
    y = ss.simulate(model, t, seed=2).y
    post, fine = (ss.smooth(model, t, y, ABS(starts=[[0.0, 0.0]]), step=step) for step in (None, 2e-4))
    assert post.converged and fine.converged
    assert np.abs((post.mean - fine.mean) / fine.std).max() < 0.1


def test_with_no_noise_in_the_state_only_the_start_is_fitted():
    t, model = T * 0.05, pendulum(v=0.0)
    y = ss.simulate(model, t, step=0.05, seed=3).y

    def residuals(z):
        states = ss.simulate(model.replace(x0=[1 + 0.3 * z[0], 0.3 * z[1]]), t, step=0.05, seed=0).x
        return np.r_[z, (np.sin(states[:, 0]) - y[:, 0]) / 0.05]

    post = ss.smooth(model, t, y, ABS(starts=[[0.5, 0.0]]), step=0.05)
    assert post.cost == pytest.approx(minimise(residuals, np.zeros(2))[1], rel=1e-8)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("noise", [1.0, 1e-7])
def test_on_a_linear_model_one_step_gives_the_kalman_smoother_whatever_the_rank_of_the_noise(seed, noise):
    rng = np.random.default_rng(seed)
    v, spread = rng.standard_normal((3, 2)) * [[seed % 2], [1], [1]], rng.standard_normal((3, 1 + seed % 3))
    flow, start = 0.4 * rng.standard_normal((3, 3)), ss.Gaussian(np.ones(3), cov=spread @ spread.T)
    model = ss.Model(g=ss.Discrete(flow), h=rng.standard_normal((1, 3)), v=v, w=ss.PerSample(noise), x0=start)
    y = ss.simulate(model, T, seed=seed).y
    post, exact = ss.smooth(model, T, y, ABS(starts=[np.zeros(3)], iterations=1)), ss.smooth(model, T, y, ss.EKF())
    np.testing.assert_allclose(post.mean, exact.mean, atol=1e-6)
    assert post.cost == pytest.approx(np.sum(exact.whitened_innovations**2), rel=1e-6)


def test_noise_that_grows_with_the_state_is_held_at_the_final_path():
    model = ss.Model(g=0.0, h=np.eye(1), v=lambda x: 0.2 * x, w=ss.PerSample(0.1), x0=ss.Gaussian([2.0], std=0.5))
    y = ss.simulate(model, T, step=1, seed=0).y
    post = ss.smooth(model, T, y, ABS(tolerance=0), step=1)
    held = 0.2 * post.mean[:-1, 0]
    best = minimise(lambda x: np.r_[(x[0] - 2) / 0.5, np.diff(x) / held, (x - y[:, 0]) / 0.1], y)[0]
    np.testing.assert_allclose(post.mean[:, 0], best, atol=1e-6)


def walk(h, unit=1.0):
    return ss.Model(g=0.0, h=h, v=0.05 * unit, w=ss.PerSample(0.1), x0=ss.Gaussian([0.0], std=10 * unit))


def rippled(x):
    return np.array([x[0] + 0.8 * np.sin(3 * x[0])])


def test_a_hierarchy_or_a_second_start_escapes_a_local_minimum():
    model, y = walk(rippled), np.full(25, rippled([6.3])[0])
    trapped = ss.smooth(model, T, y, ABS(starts=[[2.75]], iterations=200))
    for method in (ABS(hierarchy=[np.eye(1)], starts=[[2.75]]), ABS(starts=[[2.75], [6.0]])):
        post = ss.smooth(model, T, y, method)
        assert post.cost < 1 < trapped.cost
        np.testing.assert_allclose(post.mean, 6.3, atol=0.01)


def test_the_cost_never_rises_with_more_iterations_and_a_cut_short_run_says_so():
    y = np.linspace(3, 4, 25)
    runs = [ss.smooth(walk(rippled), T, y, ABS(starts=[[0.6]], iterations=n)) for n in (1, 2, 3, 5, 8, 200)]
    assert (np.diff([run.cost for run in runs]) <= 0).all()
    assert [runs[0].converged, runs[-1].converged] == [False, True]


def test_steps_into_where_h_is_not_finite_are_shortened_and_such_starts_dropped():
    model, y = walk(np.log).replace(x0=ss.Gaussian([1.0], std=10)), np.full(25, -3.0)
    post = ss.smooth(model, T, y, ABS(starts=[[-1.0], [20.0]]))
    np.testing.assert_allclose(post.mean, math.exp(-3), rtol=1e-3)
    with pytest.raises(ss.NumericalError, match="not finite at t = 0"):
        ss.smooth(model, T, y, ABS(starts=[[-1.0]]))


@pytest.mark.parametrize("length", [150, 3000])
def test_growth_past_double_precision_with_no_noise_is_refused_and_a_little_noise_mends_it(length):
    t, start = np.arange(length), ss.Gaussian([1.0], std=1)
    model = ss.Model(g=ss.Discrete(1.5 * np.eye(1)), h=np.eye(1), v=0.0, w=ss.PerSample(1.0), x0=start)
    with pytest.raises(ss.NumericalError, match="give it a little"):
        ss.smooth(model, t, np.sin(t), ABS())
    post, exact = (ss.smooth(model.replace(v=1e-6), t, np.sin(t), method) for method in (ABS(), ss.EKF()))
    np.testing.assert_allclose(post.mean, exact.mean, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_an_untraceable_h_gives_the_same_path_in_any_units(unit):
    y = np.linspace(0, 0.8, 25)
    plain = ss.smooth(walk(rippled), T, y, ABS())
    post = ss.smooth(walk(lambda x: rippled([float(x[0]) / unit]), unit), T, y, ABS())
    np.testing.assert_allclose(post.mean / unit, plain.mean, atol=1e-6)


@pytest.mark.parametrize("y", [[0.3], [np.nan] * 3])
def test_one_sample_or_none_seen_is_ordinary(y):
    model, t = walk(np.eye(1)), T[: len(y)]
    post = ss.smooth(model, t, y, ABS(starts=[[5.0]]))
    np.testing.assert_allclose(post.mean, ss.smooth(model, t, y, ss.EKF()).mean, atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"starts": np.zeros((25, 2))}, "list of paths"),
        ({"starts": [[np.nan]]}, "finite"),
        ({"hierarchy": [np.ones((2, 1))]}, "2 channels, not 1"),
        ({"hierarchy": rippled}, "list of functions"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.smooth(walk(rippled), T, np.zeros(25), ABS(**settings))
