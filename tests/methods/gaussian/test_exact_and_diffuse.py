"""Exact samples and diffuse starts, against the dense joint Gaussian of all states and samples, and closed forms."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import statespeech as ss

KALMAN = pytest.mark.parametrize("method", [ss.EKF(), ss.UKF()], ids=lambda method: method.name)
FLAT = ss.Gaussian(0, np.inf)
LEVEL = ss.Model(0, [[1]], 0.5, ss.PerSample(1.0), FLAT)


def dense(F, V, H, R, std, y):
    """Each state's mean and covariance given all of y, and the log-likelihood. Infinite stds go by least squares."""
    length, size = len(y), len(F)
    is_flat = np.isinf(std)
    flow = np.block(
        [[np.linalg.matrix_power(F, i - j) * 1.0 if j <= i else 0 * F for j in range(length)] for i in range(length)]
    )
    P = flow @ linalg.block_diag(np.diag(np.where(is_flat, 0, std) ** 2), *[V @ V.T] * (length - 1)) @ flow.T
    seen, A = ~np.isnan(y.ravel()), flow[:, :size][:, is_flat]
    Z, values = np.kron(np.eye(length), H)[seen], y.ravel()[seen]
    S = Z @ P @ Z.T + np.kron(np.eye(length), R)[seen][:, seen]
    bordered = np.block([[S, Z @ A], [(Z @ A).T, np.zeros((is_flat.sum(),) * 2)]])  # universal kriging
    cross, padded = np.hstack([P @ Z.T, A]), np.concatenate([values, np.zeros(is_flat.sum())])
    weights = np.linalg.solve(bordered, padded)
    cov = (P - cross @ np.linalg.solve(bordered, cross.T)).reshape(length, size, length, size)
    log_likelihood = -(len(values) * np.log(2 * np.pi) + np.linalg.slogdet(bordered)[1] + padded @ weights) / 2
    return (cross @ weights).reshape(length, size), np.einsum("titj->tij", cov), log_likelihood


def random_case(seed, is_diffuse):
    """Four states and three channels, with noise of any rank, and gaps."""
    rng = np.random.default_rng(seed)
    F, V, H = rng.normal(size=(4, 4)) / 2.5, rng.normal(size=(4, 3)), rng.normal(size=(3, 4))
    S = rng.normal(size=(3, seed % 4))
    std = np.where(is_diffuse & (rng.permutation(4) <= seed // 4), np.inf, rng.uniform(0.5, 2, 4))
    y = np.where(rng.random((10, 3)) < np.linspace(0.7, 0.1, 10)[:, None], np.nan, rng.normal(size=(10, 3)))
    model = ss.Model(ss.Discrete(F), H, V, ss.PerSample(cov=S @ S.T), ss.Gaussian(np.zeros(4), std))
    return model, (F, V, H, S @ S.T, std), y


@KALMAN
@pytest.mark.parametrize("is_diffuse", [False, True], ids=["proper", "diffuse"])
def test_random_models_agree_with_the_dense_gaussian(method, is_diffuse):
    for seed in range(16):
        model, matrices, y = random_case(seed, is_diffuse)
        t, (mean, cov, log_likelihood) = np.arange(len(y)), dense(*matrices, y)
        filtered, smoothed = ss.filter(model, t, y, method), ss.smooth(model, t, y, method)
        assert_allclose([filtered.log_likelihood, smoothed.log_likelihood], log_likelihood, rtol=1e-8)
        assert_allclose(smoothed.mean, mean, rtol=1e-7, atol=1e-7)
        assert_allclose(smoothed.cov, cov, rtol=1e-6, atol=1e-7)
        for end in 1 + np.flatnonzero(np.isfinite(filtered.std).all(axis=1) & (np.cumsum(~np.isnan(y[:, 0])) > 0)):
            mean, cov, _ = dense(*matrices, y[:end])
            assert_allclose(filtered.mean[end - 1], mean[-1], rtol=1e-7, atol=1e-7)
            assert_allclose(filtered.cov[end - 1], cov[-1], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("seed", [1, 14])
def test_paths_and_a_fixed_lag_agree_with_the_smoother(seed):
    model, _, y = random_case(seed, is_diffuse=True)
    t, count = np.arange(len(y)), 4000
    post = ss.smooth(model, t, y, ss.EKF())
    paths = post.sample(count, seed=0)
    assert (np.abs(paths.mean(axis=0) - post.mean) <= 4.5 * post.std / np.sqrt(count) + 1e-9).all()
    assert_allclose(paths.std(axis=0), post.std, rtol=4.5 / np.sqrt(2 * count), atol=1e-9)
    stream = ss.Online(model, ss.EKF(), lag=1)
    stream.update(t[:1], y[:1])
    for end in range(2, len(t) + 1):
        stream = pickle.loads(pickle.dumps(stream))
        late, expected = stream.update(t[end - 1 : end], y[end - 1 : end]), ss.smooth(model, t[:end], y[:end], ss.EKF())
        assert_allclose(late.mean[0], expected.mean[-2], atol=1e-9)
        assert_allclose(late.cov[0], expected.cov[-2], atol=1e-9)


@pytest.mark.parametrize("method", [ss.EKF(), ss.EKF(3), ss.UKF(), ss.UKF(alpha=1e-3)], ids=repr)
@pytest.mark.parametrize("std", [1.0, 1e5, np.inf])
def test_a_certain_sample_adds_nothing_and_a_contradiction_is_an_error(method, std):
    """A weighted sum of two constants is seen exactly, again and again, and in two channels."""
    model = ss.Model(0, [[0.3, 0.7], [0.6, 1.4]], 0, ss.PerSample(0), ss.Gaussian([0.1, 0.2], [std, 1]))
    y = np.tile([0.9, 1.8], (50, 1))
    post = ss.filter(model, np.arange(50), y, method)
    first = stats.norm.logpdf(0.9, 0.17, np.hypot(0.3 * std, 0.7)) if std < np.inf else stats.norm.logpdf(0, 0, 0.3)
    assert_allclose(post.log_likelihoods, [first] + [0] * 49, atol=1e-7)
    assert_allclose(post.cov, np.tile(post.cov[0], (50, 1, 1)), rtol=1e-7)
    for row in 0, 20:
        with pytest.raises(ss.NumericalError, match=rf"sample {row}\) has no noise, but contradicts"):
            ss.filter(model, np.arange(50), y + np.outer(np.arange(50) == row, [0, 0.5]), method)


@KALMAN
def test_a_long_autoregression_in_tiny_units_has_its_closed_form(method):
    model = ss.Model(ss.Discrete([[0.5, 0.3], [1, 0]]), [[1, 0]], [1e-20, 0], ss.PerSample(0), [0, 0])
    t = np.arange(300)
    y = ss.simulate(model, t, seed=0).y[:, 0].copy()
    expected = stats.norm.logpdf(np.convolve(y, [1, -0.5, -0.3])[1:300], 0, 1e-20)
    assert_allclose(ss.filter(model, t, y, method).log_likelihoods, [0, *expected], atol=1e-9)


def test_the_iterated_ekf_meets_a_nonlinear_constraint():
    model = ss.Model(0, lambda x: x @ x, 0, ss.PerSample(0), ss.Gaussian([3.0, 4.0], 1))
    assert_allclose(ss.filter(model, [0], [1.0], ss.EKF(iterations=30)).mean[0], [0.6, 0.8], atol=1e-6)


def test_a_noise_that_is_zero_at_some_times_is_exact_then_but_one_that_is_indefinite_is_refused():
    model = ss.Model(0, np.eye(2), 1, ss.PerSample(cov=lambda t: np.array([[1, t], [t, 1]])), ss.Gaussian([0, 0], 1))
    post = ss.filter(model, [0, 1], [[0, 0], [3, 1]], ss.EKF())
    assert_allclose(post.mean[1] @ [1, -1], 2)
    with pytest.raises(ss.NumericalError, match="w must be finite, and positive"):
        ss.filter(model, [0, 1.1], [[0, 0], [3, 1]], ss.EKF())


def test_a_switching_model_with_exact_samples_agrees_with_every_history():
    """A level and a decaying part, whose sum is seen exactly."""
    chain, sizes, t = np.array([[0.8, 0.2], [0.4, 0.6]]), [0.3, 1.5], np.arange(6)
    F, H, regimes = np.diag([1, 0.5]), np.ones((1, 2)), ss.Regimes([{"v": v} for v in sizes], chain, start=[0.5, 0.5])
    model = ss.Model(
        ss.Discrete(F), H, lambda p: np.array([p.v, 0.5]), ss.PerSample(0), ss.Gaussian([0, 0], 1), regimes=regimes
    )
    y = ss.simulate(model, t, seed=2).y
    flow = np.block([[np.linalg.matrix_power(F, max(i - j, 0)) * (j <= i) for j in t] for i in t])
    Z, logs, means = np.kron(np.eye(6), H), [], []
    for history in itertools.product(range(2), repeat=6):
        P = flow * np.array([[1, 1], *([sizes[r], 0.5] for r in history[1:])]).ravel() ** 2 @ flow.T
        prior = 0.5 * chain[history[:-1], history[1:]].prod()
        logs.append(np.log(prior) + stats.multivariate_normal.logpdf(y[:, 0], cov=Z @ P @ Z.T))
        means.append(P @ Z.T @ np.linalg.solve(Z @ P @ Z.T, y[:, 0]))
    mean = (special.softmax(logs) @ means).reshape(6, 2)
    for method, tolerance in (ss.GaussianSum(32, histories=64), 1e-6), (ss.GaussianSum(2), 0.05):
        post = ss.smooth(model, t, y, method)
        assert_allclose(post.log_likelihood, special.logsumexp(logs), atol=tolerance)
        assert_allclose(post.mean, mean, atol=tolerance)


def test_a_regime_with_no_noise_is_a_point_mass():
    regimes = ss.Regimes([{"std": 0.0}, {"std": 0.1}], [[0.3, 0.7], [0.3, 0.7]], start=[0.3, 0.7])
    model = ss.Model(0, 0.0, 0, ss.PerSample(lambda p: p.std), 0, regimes=regimes)
    post = ss.smooth(model, [0, 1, 2], [0.0, 0.2, 0.0], ss.GaussianSum())
    assert_allclose(post.regime_probabilities[:, 0], [1, 0, 1])
    assert_allclose(np.exp(post.log_likelihoods), [0.3, 0.7 * stats.norm.pdf(0.2, 0, 0.1), 0.3])


def test_a_component_is_marked_for_as_long_as_it_is_diffuse():
    """A regression on a constant and on an input that is zero at first. The third state is never seen."""
    start = ss.Gaussian(np.zeros(3), cov=np.diag([np.inf] * 3))
    model, u = ss.Model(0, lambda x, u: x[0] + x[1] * u[0], 0, ss.PerSample(1.0), start), [0, 0, 1, 1]
    post = ss.filter(model, range(4), [1, 3, 6, 8], ss.EKF(), inputs=u)
    assert_allclose(post.mean, [[1, np.nan, np.nan], [2, np.nan, np.nan], [2, 4, np.nan], [2, 5, np.nan]])
    assert_allclose(post.cov[1], [[0.5, np.nan, np.nan], [np.nan, np.inf, np.nan], [np.nan, np.nan, np.inf]])
    assert_allclose(post.innovations[:, 0], [np.nan, 2, np.nan, 2])
    assert_allclose(post.whitened_innovations[:, 0], [np.nan, 2**0.5, np.nan, 2**0.5])
    post = ss.smooth(model, range(4), [1, 3, 6, 8], ss.EKF(), inputs=u)
    assert_allclose(post.mean, [[2, 5, np.nan]] * 4)
    assert_allclose(post.std, [[0.5**0.5, 1, np.inf]] * 4)
    with pytest.raises(ss.ModelError, match="leave part of the state diffuse"):
        post.sample()


def test_a_diffuse_component_that_the_dynamics_forget_stays_diffuse_in_the_past():
    model = ss.Model(ss.Discrete([[0, 0], [1, 0]]), [[1, 0]], [1, 0], ss.PerSample(1.0), ss.Gaussian([0, 0], np.inf))
    post = ss.smooth(model, range(4), [np.nan, 1, 2, 3], ss.EKF())
    assert_array_equal(np.isinf(post.std), [[1, 1], [0, 1], [0, 0], [0, 0]])
    assert_allclose(post.mean[2], [1, 0.5])


def test_a_diffuse_trend_in_continuous_time_is_least_squares_at_uneven_times():
    t = np.array([0, 0.01, 3, 7.5, 1000])
    model = ss.Model([[0, 1], [0, 0]], [[1, 0]], 0, ss.PerSample(1.0), ss.Gaussian([0, 0], np.inf))
    assert_allclose(ss.smooth(model, t, np.cos(t), ss.EKF()).mean[0], np.polyfit(t, np.cos(t), 1)[::-1], rtol=1e-9)


OTHERS = [ss.Zakai(), ss.KushnerStratonovich(), ss.Grid(), ss.Ensemble(), ss.AnalysisBySynthesis()]


@pytest.mark.parametrize("method", OTHERS, ids=lambda method: method.name)
def test_other_methods_refuse_and_name_one_that_works(method):
    verb = ss.smooth if isinstance(method, ss.AnalysisBySynthesis) else ss.filter
    with pytest.raises(ss.ModelError, match=r"diffuse start.*EKF"):
        verb(LEVEL, [0, 1], [1, 2], method)
    with pytest.raises(ss.ModelError, match=r"EKF.*exact samples"):
        verb(LEVEL.replace(w=0, x0=ss.Gaussian(0, 1)), [0, 1], [1, 2], method)


def test_what_has_no_diffuse_limit_is_refused():
    regimes = ss.Regimes([{"a": 0.0}, {"a": 1.0}], np.full((2, 2), 0.5))
    for attempt, message in [
        (lambda: ss.simulate(LEVEL, [0, 1]), "diffuse start"),
        (lambda: ss.forward(LEVEL, [0, 1], ss.EKF()), "diffuse start"),
        (lambda: ss.Mixture([FLAT, FLAT]), "diffuse start"),
        (lambda: ss.filter(LEVEL.replace(regimes=regimes), [0], [1], ss.EKF()), "diffuse start"),
        (lambda: ss.filter(LEVEL.replace(h=np.sin), [0], [1], ss.UKF()), "needs a linear model"),
        (lambda: ss.Gaussian([0, 0], cov=[[np.inf, 1], [1, 2]]), "zeros in the rest of the row"),
        (lambda: ss.Gaussian([0, 0], cov=[[1, np.inf], [np.inf, 2]]), "must be finite"),
        (lambda: ss.Gaussian(0, -np.inf), "must be finite"),
    ]:
        with pytest.raises(ss.ModelError, match=message):
            attempt()


def test_a_forecast_from_a_diffuse_start_with_repeated_times():
    ahead = ss.filter(LEVEL, [0, 0, 0], [1, 2, 6], ss.EKF()).forecast([4])
    assert_allclose([ahead.y_mean.item(), ahead.y_std.item() ** 2], [3, 1 / 3 + 4 * 0.25 + 1], rtol=1e-3)
