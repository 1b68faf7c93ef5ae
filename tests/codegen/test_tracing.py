import math

import numba
import numpy as np
import pytest
from scipy import linalg, special

import statespeech as ss
from statespeech.codegen.emit import emit
from statespeech.codegen.graph import walk
from statespeech.codegen.operations import COMPOSITES, DRAWS, PRIMITIVES
from statespeech.codegen.writer import Form
from statespeech.discretisation.solvers.euler_maruyama import EulerMaruyama
from statespeech.discretisation.solvers.fixed_step import trace_step

rng = np.random.default_rng(0)
WIDE, SQUARE = rng.normal(size=(9, 3)), rng.normal(size=(3, 3))
NET = ss.MLP(
    [rng.normal(size=(2, 7)), rng.normal(size=(7, 13)), rng.normal(size=(13, 2))], [np.ones(n) for n in (7, 13, 2)]
)
POINT = np.array([0.3, -0.7, 1.2])
UNARY = "sqrt exp expm1 log log1p sin cos tan tanh sinh cosh arcsin arccos arctan arcsinh arctanh cbrt floor ceil"
UNARY += " sign square reciprocal exp2 log2 log10 deg2rad rad2deg fabs"
BINARY = "power arctan2 hypot logaddexp maximum minimum remainder floor_divide heaviside"


def every_ufunc(x, t):
    values = [getattr(np, name)(x[0]) for name in UNARY.split()]
    values += [getattr(np, name)(x[2], x[1]) for name in BINARY.split()]
    values += [getattr(special, name)(x[0]) for name in ("erf", "erfc", "expit", "logit", "ndtr", "gammaln")]
    return np.array([*values, special.xlogy(x[0], x[2]), x[2] ** -2, x[2] ** 1.5, 2 ** x[0]])


def written_in_place(x, t):
    out = np.zeros(4)
    out[0] = math.exp(x[0]) * math.atan2(x[1], 2.0)
    out[1:] += helper(np.asarray(x, dtype=float))
    x *= 2
    return out - x.sum()


def helper(x):
    return np.where(np.array([x[0], x[1], 1.0]) > 0, x, -(x**2))


def with_branches(x, t):
    if x[0] > 0.25 and x[1] < 0:
        return [max(x[1], x[2]), abs(x[1])]
    return np.array([1.0, x[2] if t < 5 else 0])


def with_arrays(x, t):
    products = [x @ SQUARE @ x, np.dot(x, x), x.dot(SQUARE)[1], np.linalg.norm(x), np.mean(x), np.prod(x), x.max()]
    shuffled = [
        np.roll(x, 1),
        np.diff(x),
        np.cumsum(x),
        np.outer(x, x)[2],
        np.cross(x, POINT[::-1]),
        np.clip(x, -0.5, 1),
    ]
    others = [np.interp(x[0], [0, 1, 3], [1, -1, 4]), np.clip(x[0], 0, None), ((x > 0) & ~(x > 1)) @ x]
    return np.concatenate([products, *shuffled, others, np.linalg.solve(SQUARE, x)])


def with_calls(x, t):
    return np.r_[np.tanh(WIDE @ np.sin(x)) @ WIDE, NET(NET(x[:2]) * x[2]) + t]


def nested(x, t):
    """More sines and exponentials than a vector has lanes, some of them repeated and some inside others."""
    return np.sin(np.exp(np.sin(x[:, None] - 0.5 * x)).sum(axis=1)) + np.exp(-x) + np.exp(-x[0]) - np.log(2 + x**2)


def scaled_matrices(x, t):
    tall, scales = np.exp(WIDE @ x)[:, None] * WIDE * 0.3, np.sin(x)
    by_rows, by_columns = (np.diag(WIDE @ x) @ WIDE) @ x, (WIDE @ np.diag(scales)) @ x
    return np.r_[tall @ x, by_rows, by_columns, by_rows @ (WIDE * (t + x[0])), (WIDE[:7] + x[1]) @ x]


def at_their_joins(x, t):
    """Functions that are put together from two halves, where those meet."""
    zero = x[0] - POINT[0]
    return np.array([special.expit(zero), np.logaddexp(zero, 0), np.logaddexp(x[1], POINT[1]), x[1] ** np.float64(3)])


def pairwise_pulls(x, t):
    gaps = x[:, None] - x
    return (np.sin(gaps) + np.cos(gaps) * x + 2 * np.tanh(gaps)) @ POINT


def with_a_loop(x, t):
    root = 1.0
    while abs(root**2 - x[2]) > 1e-14:
        root = (root + x[2] / root) / 2
    return np.array([root * x[0]])


def with_scipy(x, t):
    return special.j0(x)


def measured(h, x0):
    return ss.Model(g=0, h=h, v=0, w=ss.PerSample(0.0), x0=x0)


CASES = [
    (h, "traced")
    for h in (every_ufunc, written_in_place, with_branches, with_arrays, with_calls, nested, pairwise_pulls)
]
CASES += [(scaled_matrices, "traced"), (at_their_joins, "traced")]
CASES += [(with_a_loop, "called in Python"), (with_scipy, "called in Python")]


@pytest.mark.parametrize(("h", "route"), CASES)
def test_compiled_callables_give_what_the_plain_ones_do(h, route):
    model = measured(h, ss.Gaussian(POINT, std=0.05))
    assert f"h: {route}" in repr(model)
    run = ss.simulate(model, [2.0], paths=37, seed=0)
    np.testing.assert_allclose(run.y[:, 0], [h(x.copy(), 2.0) for x in run.x[:, 0]], rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("h", [h for h, _ in CASES])
def test_derivatives_match_finite_differences(h):
    value = np.array(h(POINT.copy(), 2.0))
    slopes = np.array([np.subtract(h(POINT + step, 2.0), h(POINT - step, 2.0)) / 2e-6 for step in 1e-6 * np.eye(3)]).T
    model = ss.Model(g=0, h=h, v=0, w=ss.PerSample(1.0), x0=ss.Gaussian(POINT, std=1.0))
    post = ss.filter(model, [2.0], [value + 1], ss.EKF())
    cov = np.linalg.inv(np.eye(3) + slopes.T @ slopes)
    np.testing.assert_allclose(post.cov[0], cov, atol=1e-7)
    np.testing.assert_allclose(post.mean[0], POINT + cov @ slopes.sum(axis=0), atol=1e-6)


@pytest.mark.parametrize("paths", [1, 3, 5])
@pytest.mark.parametrize("g", [nested, lambda x, t: with_calls(nested(x, t), t)[:3]])
def test_the_narrow_code_for_few_paths_takes_euler_s_steps(g, paths):
    model = ss.Model(g, lambda x: x[:1], 0, ss.PerSample(1.0), ss.Gaussian(POINT, std=0.3))
    for start, end in ss.simulate(model, [0.0, 0.5], paths, step=0.125, seed=0).x:
        for time in np.arange(4) * 0.125:
            start = start + 0.125 * g(start, time)
        np.testing.assert_allclose(end, start, rtol=1e-12)


def test_every_operation_is_numpy_s_or_scipy_s_own():
    assert all(hasattr(np, name) or hasattr(special, name) for name in (PRIMITIVES | COMPOSITES).keys() - DRAWS)


def test_traced_and_untraced_models_agree_under_every_method():
    def g(x, t, p):
        return np.array([x[1], -p.k * np.sin(x[0]) + np.cos(t)])

    def h(x, t):
        return np.array([np.sin(x[0]), x[1] ** 2])

    def v(x, t):
        return np.array([0.1, 0.5 + 0.1 * np.cos(x[0])])

    def opaque(x):
        return np.array([float(value) for value in x])

    traced = ss.Model(g, h, v, 0.05, ss.Gaussian([1.0, 0.0], std=0.2), {"k": 9.81})
    untraced = traced.replace(
        g=lambda x, t, p: g(opaque(x), t, p), h=lambda x, t: h(opaque(x), t), v=lambda x, t: v(opaque(x), t)
    )
    assert repr(untraced).count("called in Python") == 3 and "Python" not in repr(traced)
    t = np.arange(12) * 0.05
    for step in (None, 0.025):
        ours, theirs = (ss.simulate(model, t, step=step, seed=1) for model in (traced, untraced))
        np.testing.assert_allclose(theirs.y, ours.y, atol=1e-9)
        for verb, method in [(ss.filter, ss.EKF(3)), (ss.smooth, ss.AnalysisBySynthesis()), (ss.filter, ss.Zakai(32))]:
            a, b = (verb(model, t, ours.y, method, step=step, seed=2) for model in (traced, untraced))
            np.testing.assert_allclose(b.mean, a.mean, atol=1e-5)


def test_a_callable_whose_trace_would_lie_is_called_in_python():
    model = measured(lambda x, t: x * (2 if x.dtype == float else 3), [1.0])
    assert "other values" in repr(model)
    assert ss.simulate(model, [0.0]).y[0, 0] == 2


def test_a_start_at_an_equilibrium_is_still_traced():
    assert "g: traced" in repr(ss.Model(lambda x, t: x * (1 - x / 49), lambda x, t: x, 1, 1, x0=49))


def test_parameters_may_be_used_in_any_way():
    def h(x, p):
        generator = np.zeros((2, 2))
        generator[0, 1] = math.sqrt(p["k"])
        return sum(linalg.expm(generator) @ x * p.weights[i] for i in range(p.count)) if p.on else x

    model = ss.Model(
        0,
        h,
        0,
        ss.PerSample(0),
        [1, 2],
        {"k": 4, "count": 2, "weights": [1, 2, 9], "on": True, "ragged": [[1], [2, 3]]},
    )
    assert "h: traced" in repr(model)
    np.testing.assert_allclose(ss.simulate(model, [0]).y[0], [15, 6])


def test_arguments_are_matched_by_name_and_then_by_place():
    forms = [lambda t, x: x + t, lambda s, time: s + time, lambda x, t, k=1: k * x + t, lambda *a: a[0] + a[1]]
    for h in [*forms, numba.njit(lambda x, t: x + t)]:
        assert ss.simulate(measured(h, [1.0]), [2.0]).y[0, 0] == 3
    assert ss.simulate(measured(np.negative, [1.0]), [2.0]).y[0, 0] == -1


def test_the_root_of_a_clipped_value_has_a_finite_slope():
    model = ss.Model(0, lambda x, t: np.sqrt(np.maximum(x, 0)), 0, ss.PerSample(1), ss.Gaussian(-1, std=2))
    assert ss.filter(model, [0], [1.0], ss.EKF()).std[0, 0] == 2


@pytest.mark.parametrize(
    "scale", [lambda s, a: np.diag(s) @ a, lambda s, a: a * s, lambda s, a: s[0] * a], ids=["rows", "columns", "whole"]
)
def test_a_dense_diffusion_that_the_state_scales_is_one_product(scale):
    start, dense = np.linspace(1, 2, 9), np.random.default_rng(0).normal(size=(9, 9))
    model = ss.Model(0, lambda x: x[:1], lambda x: scale(x, dense), ss.PerSample(1.0), start)
    assert len(walk(trace_step(model.equations(), EulerMaruyama()).outputs)) < 9 * 9
    cov = ss.forward(model, [0, 0.25], ss.EKF(), step=0.25).cov[1]
    np.testing.assert_allclose(cov, 0.25 * scale(start, dense) @ scale(start, dense).T, rtol=1e-12)


def test_a_function_too_long_to_compile_is_called_in_python():
    def pulls(x):
        return np.sin(x[:, None] - 0.9 * x).sum(axis=1)[:2] + np.cos(x[:, None] * x).sum()

    model = measured(pulls, start := np.linspace(0, 1, 62))
    assert "would take minutes to compile" in repr(model)
    np.testing.assert_allclose(ss.simulate(model, [0]).y[0], pulls(start))


def test_a_diffusion_too_large_to_compile_is_refused():
    with pytest.raises(ss.ModelError, match="too many to compile"):
        ss.Model(0, lambda x: x[:1], lambda x: np.exp(-((x[:, None] - x) ** 2)), 1, np.zeros(100))


def test_the_code_for_deeply_nested_functions_grows_no_faster_than_they_do():
    def swing(x):
        for _ in range(100):
            x = x + 0.01 * np.sin(x)
        return x

    outputs = list(ss.Model(ss.Discrete(swing), lambda x: x, 1, 1, [1.0]).equations().g)
    assert len(emit(outputs, Form(False, 8, None)).text.splitlines()) < 2 * len(walk(outputs))
