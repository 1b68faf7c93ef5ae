"""Every method against the dense joint Gaussian, on random models with gaps and uneven times."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import statespeech as ss
from tests.linear_models import oscillator, precise_case, random_case, rms

case = cache(random_case)


def errors(result, mean, cov):
    """The worst errors of the means and covariances, in the exact standard deviations."""
    std = np.sqrt(np.einsum("tii->ti", cov)) + 1e-7
    return np.abs((result.mean - mean) / std).max(), np.abs((result.cov - cov) / std[:, None] / std[:, :, None]).max()


def check(method, model, t, y, exact, tolerance, verbs=("filter", "smooth")):
    for verb in verbs:
        result = getattr(ss, verb)(model, t, y, method, seed=0)
        assert max(errors(result, *(exact[:2] if verb == "filter" else exact[2:4]))) < tolerance
        assert result.log_likelihood == pytest.approx(exact.log_likelihood, abs=3 * tolerance)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("method", [ss.EKF(), ss.EKF(iterations=3), ss.UKF(), ss.UKF(alpha=0.5, kappa=1)], ids=repr)
def test_gaussian_methods_are_exact(method, seed):
    check(method, *case(seed), 1e-6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF()], ids=repr)
def test_gaussian_methods_are_exact_with_many_states(method, seed):
    check(method, *case(seed, sizes=(12, 17), length=6), 1e-6)


@pytest.mark.parametrize("seed", [seed for seed in range(16) if seed % 4 < 2])
def test_the_grid_is_exact_to_three_digits(seed):
    check(ss.Grid(), *case(seed), 1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_sampling_methods_are_within_their_sampling_error(seed):
    # The worst of some hundred errors is four standard errors, with about a twentieth of the particles effective.
    check(ss.KushnerStratonovich(50_000), *case(seed), 4 * np.sqrt(2 / 2500))
    check(ss.Ensemble(20_000), *case(seed), 4 * np.sqrt(2 / 2500), ["filter"])


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Ensemble(), ss.KushnerStratonovich(), ss.Zakai()], ids=repr)
def test_defaults_match_the_exact_filter_on_eight_states_and_ten_precise_channels(method):
    model, truth = precise_case()
    for verb in (ss.filter,) if isinstance(method, ss.Ensemble) else (ss.filter, ss.smooth):
        result, exact = (verb(model, truth.t, truth.y, each, seed=1) for each in (method, ss.EKF()))
        assert rms(result.mean - truth.x) < 1.1 * rms(exact.mean - truth.x)
        assert_allclose(np.mean(result.std / exact.std, axis=0), 1, atol=0.05)
        assert rms((result.mean - truth.x) / result.std) == pytest.approx(1, abs=0.1)
        assert not result.misfits


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Ensemble(), ss.Zakai(), ss.Grid(32)], ids=repr)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_results_do_not_depend_on_units(method, scale):
    truth = ss.simulate(oscillator(), np.arange(20) * 0.2, seed=0)
    plain, scaled = (ss.filter(oscillator(s), truth.t, truth.y * s, method, seed=0) for s in (1.0, scale))
    assert_allclose(scaled.mean / scale, plain.mean, atol=1e-5)
    assert_allclose(scaled.cov / scale**2, plain.cov, atol=1e-6)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF()], ids=repr)
def test_covariances_stay_positive_and_right_over_a_million_steps_with_noise_of_1e_14(method):
    model = oscillator(w=ss.PerSample(1e-14))
    truth = ss.simulate(model, np.arange(1_000_000) * 0.01, seed=0)
    for verb in (ss.filter, ss.smooth):
        result = verb(model, truth.t, truth.y, method)
        cov, std = result.cov, result.std
        assert np.array_equal(cov[:, 0, 1], cov[:, 1, 0])
        assert (np.abs(cov[:, 0, 1]) < std.prod(axis=1)).all()
        assert_allclose(std[:, 0], 1e-14, rtol=0.05)
        assert_allclose(rms((result.mean - truth.x)[:, 1] / std[:, 1]), 1, rtol=0.01)


@pytest.mark.parametrize(
    "method", [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis(), ss.Zakai(), ss.Ensemble(), ss.Grid(128)], ids=repr
)
def test_heavy_tailed_noise_rides_out_an_outlier(method):
    model = ss.Model(g=lambda x: -x, h=lambda x: x, v=0.5, w=ss.PerSample(0.2), x0=ss.Gaussian(0.0, 0.3))
    truth = ss.simulate(model, np.arange(60) * 0.1, seed=0)
    y, verb = truth.y.copy(), ss.smooth if isinstance(method, ss.AnalysisBySynthesis) else ss.filter
    y[30] = np.nan
    clean = verb(model, truth.t, y, ss.EKF())
    y[30] = 50.0
    assert abs(verb(model, truth.t, y, ss.EKF()).mean - clean.mean).max() > 10
    result = verb(model.replace(w=ss.StudentT(0.2)), truth.t, y, method, seed=0)
    assert abs(result.mean - clean.mean)[28:34].max() < 0.1
    assert not result.misfits


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis()], ids=repr)
@pytest.mark.parametrize("size", [2, 13])
def test_a_noiseless_component_may_decay_to_nothing(method, size):
    A, t = np.diag(np.r_[-0.1, -np.ones(size - 1)]) + np.eye(size, k=1), np.arange(1000.0)
    model = ss.Model(A, np.eye(1, size), np.eye(size)[0], ss.PerSample(0.5), ss.Gaussian(np.zeros(size), 1))
    y = ss.simulate(model, t, seed=0).y
    post, alone = (ss.smooth(m, t, y, method) for m in (model, ss.Model([[-0.1]], [[1]], 1, model.w, 0)))
    assert_allclose([post.mean[100:, 0], post.std[100:, 0]], [alone.mean[100:, 0], alone.std[100:, 0]], atol=1e-4)
    assert np.isfinite(post.sample(3)).all()
    assert np.isfinite(ss.Online(model, ss.EKF(), lag=5).update(t, y).cov).all()


@pytest.mark.parametrize("size", [17, 30])
def test_analysis_by_synthesis_takes_many_states_with_one_noise(size):
    rng, t = np.random.default_rng(0), np.arange(25.0)
    step, start = rng.normal(size=(size, size)) / 12 + 0.4 * np.eye(size), ss.Gaussian(np.zeros(size), 1)
    model = ss.Model(ss.Discrete(step), rng.normal(size=(2, size)), rng.normal(size=(size, 1)), ss.PerSample(2), start)
    y = ss.simulate(model, t, seed=0).y
    assert_allclose(*(ss.smooth(model, t, y, each).mean for each in (ss.AnalysisBySynthesis(), ss.EKF())), atol=1e-9)
