"""The solvers' orders, stiff drifts and Stratonovich's integral."""

import pickle

import numpy as np
import pytest
from scipy import integrate, linalg

import statespeech as ss

# dX = A X dt + Σⱼ Bⱼ X dVⱼ with matrices that commute, whose solution is one exponential.
A = np.array([[-0.5, 0.8], [-0.8, -0.5]])
B = np.array([[[0.4, 0.1], [-0.1, 0.4]], [[0.1, -0.5], [0.5, 0.1]]])
START = np.array([1.0, 0.5])


def drift(x):
    return np.append(A @ x[:2], [0, 0])


def diffusion(x):
    """The last two components are the Wiener processes themselves."""
    return np.vstack([np.transpose(B @ x[:2]), np.eye(2)])


ROTATING = ss.Model(drift, v=diffusion, x0=[*START, 0, 0])


def order(errors):
    return np.log2(errors[0] / errors[1]) / 2


@pytest.mark.parametrize(
    ("solver", "expected"),
    [(ss.EulerMaruyama(), 0.5), (ss.Milstein(), 1), (ss.StochasticRungeKutta(), 1), (ss.ImplicitEuler(), 0.5)],
    ids=repr,
)
def test_strong_orders(solver, expected):
    errors = []
    for step in 1 / 64, 1 / 256:
        x = ss.simulate(ROTATING, [0, 1], 2000, step=step, solver=solver, seed=0).x[:, 1]
        exact = linalg.expm(A - (B @ B).sum(axis=0) / 2 + np.tensordot(x[:, 2:], B, 1)) @ START
        errors.append(np.abs(x[:, :2] - exact).mean())
    assert order(errors) == pytest.approx(expected, abs=0.12)


@pytest.mark.parametrize(
    ("solver", "expected"),
    [(ss.EulerMaruyama(), 1), (ss.Milstein(), 1), (ss.StochasticRungeKutta(), 2), (ss.ImplicitEuler(), 1)],
    ids=repr,
)
def test_weak_orders(solver, expected):
    """A step is linear in the state here, so quadrature over its noise gives the second moments with no sampling."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    noises, weights = np.array([(a, b) for a in nodes for b in nodes]), np.outer(weights, weights).ravel() / (2 * np.pi)
    exact, errors = linalg.expm(np.kron(A, np.eye(2)) + np.kron(np.eye(2), A) + sum(np.kron(b, b) for b in B)), []
    for steps in 16, 64:

        def matrix(z, h=1 / steps):
            parts = lambda x, t: A @ x, lambda x, t: np.transpose(B @ x)
            images = np.transpose([solver.step(*parts, x, 0.0, h, z * h**0.5) for x in np.eye(2) + 1])
            return images @ np.linalg.inv(np.eye(2) + 1)

        moments = sum(weight * np.kron(matrix(z), matrix(z)) for z, weight in zip(noises, weights))
        errors.append(np.abs(np.linalg.matrix_power(moments, steps) - exact).max())
    assert order(errors) == pytest.approx(expected, abs=0.1)


def robertson(x):
    slow, back, fast = 0.04 * x[0], 1e4 * x[1] * x[2], 3e7 * x[1] ** 2
    return np.array([back - slow, slow - back - fast, fast])


def reference(t, start=(1, 0, 0)):
    return integrate.solve_ivp(lambda _, x: robertson(x), (0, t[-1]), start, "Radau", t, rtol=1e-9, atol=1e-16).y.T


@pytest.mark.parametrize("t", [np.array([0, 1e5]), np.r_[0, np.logspace(-5, 5, 41)]], ids=["one interval", "many"])
def test_the_default_gets_through_robertson_s_reactions(t):
    np.testing.assert_allclose(ss.simulate(ss.Model(robertson, x0=[1, 0, 0]), t).x, reference(t), rtol=2e-3)


def test_implicit_euler_is_stable_where_the_explicit_one_is_not():
    start = reference(np.array([0, 1.0]))[1]
    model, t = ss.Model(robertson, x0=start), np.array([0, 100.0])
    np.testing.assert_allclose(
        ss.simulate(model, t, step=0.1, solver=ss.ImplicitEuler()).x, reference(t, start), rtol=2e-3
    )
    with pytest.raises(ss.NumericalError):
        ss.simulate(model, t, step=0.1)


def slaved(rate):
    """The second component follows the first within 1 / rate. `abs` hides that the model is linear."""
    return lambda x: np.array([-x[0], rate * (x[0] - x[1]) + abs(x[0]) * 1e-300])


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Zakai(500, "prior")], ids=repr)
def test_a_stiff_model_with_noise_is_filtered_as_its_exact_twin(method):
    parts = {"h": [[0, 1]], "v": [1, 0], "w": ss.PerSample(0.5), "x0": ss.Gaussian([0, 0], 1)}
    t, y = np.arange(8) * 0.5, np.sin(np.arange(8))
    exact = ss.filter(ss.Model([[-1, 0], [1e8, -1e8]], **parts), t, y, ss.EKF())
    online = ss.Online(ss.Model(slaved(1e8), **parts), method, seed=0)
    online.update(t[:3], y[:3])
    post = pickle.loads(pickle.dumps(online)).update(t[3:], y[3:])
    error = 0.01 if post.mc_error is None else 0.08
    np.testing.assert_allclose([post.mean, post.std], [exact.mean[3:], exact.std[3:]], atol=error)


def test_noise_on_a_stiff_component_keeps_its_variance():
    model = ss.Model(slaved(1e4), [[0, 1]], [0, 1], ss.PerSample(1.0), [0, 0])
    assert ss.forward(model, [0, 2], ss.EKF()).std[1, 1] == pytest.approx(2e4**-0.5, rel=0.01)


@pytest.mark.parametrize("v", [lambda x: 0.8 * x, lambda x: 0.8 * float(x[0])], ids=["traced", "in Python"])
def test_a_stratonovich_model_obeys_the_ordinary_chain_rule(v):
    x = ss.simulate(ss.Model(0, v=v, x0=1.0, stratonovich=True), [0, 0.5], 3000, step=0.05, seed=0).x[:, 1, 0]
    twin = ss.Model(lambda x: 0.32 * x, v=lambda x: 0.8 * x, x0=1.0)
    np.testing.assert_allclose(x, ss.simulate(twin, [0, 0.5], 3000, step=0.05, seed=0).x[:, 1, 0], rtol=1e-8)
    assert abs(np.log(x).mean()) < 0.04


def test_the_grid_refuses_a_step_that_is_not_gaussian():
    model = ss.Model(0, [[1]], lambda x: x / 2, ss.PerSample(0.1), ss.Gaussian(1, 0.01))
    with pytest.raises(ss.ModelError, match="leave solver= out"):
        ss.filter(model, [0, 1], [np.nan, 2.5], ss.Grid(), step=1, solver=ss.Milstein())
