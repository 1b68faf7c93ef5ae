import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import statespeech as ss
from tests.linear_models import oscillator

MODEL = oscillator()
TRUTH = ss.simulate(MODEL, np.arange(20) * 0.1, seed=0)
METHODS = [(ss.EKF(), 1e-3), (ss.Grid(), 0.02), (ss.Ensemble(20_000), 0.08), (ss.Zakai(40_000), 0.1)]


def run(method, verb=ss.filter, **options):
    return verb(MODEL, TRUTH.t, TRUTH.y, method, seed=0, **options)


def growth(x, t):
    return np.array([np.exp(x[0] + x[1]), t * x[0] ** 2, x[1] > 0])


@pytest.mark.parametrize("method, tolerance", METHODS, ids=repr)
def test_expectations_quantiles_and_densities_match_closed_forms(method, tolerance):
    exact, result = run(ss.EKF()), run(method)
    mean, std, cov = exact.mean, exact.std, exact.cov
    closed = [
        np.exp(mean.sum(axis=1) + cov.sum(axis=(1, 2)) / 2),
        TRUTH.t * (mean**2 + std**2)[:, 0],
        stats.norm.cdf(mean / std)[:, 1],
    ]
    assert_allclose(result.expect(growth), np.transpose(closed), atol=max(tolerance, 0.005))
    levels = np.array([0.1, 0.5, 0.95])
    assert_allclose(
        (result.quantile(levels) - mean) / std - stats.norm.ppf(levels)[:, None, None], 0, atol=2 * tolerance
    )
    x = np.linspace(-2, 2, 41)
    assert_allclose(result.density(x, 1), stats.norm.pdf(x, mean[:, 1:], std[:, 1:]), atol=3 * tolerance)


def test_a_gaussian_law_of_many_states_gives_quadratics_exactly():
    model = ss.Model(g=0, h=lambda x: x[:1], v=1, w=1, x0=ss.Gaussian(np.arange(5), 2.0), params={"k": 3.0})
    prior = ss.forward(model, [0, 1], ss.EKF(), inputs=[1, 2], keep=())
    assert_allclose(prior.expect(lambda x, p, u: p.k * u[0] * x @ x), [3 * (30 + 20), 6 * (30 + 25)])


@pytest.mark.parametrize("method", [ss.UKF(), ss.Grid(32), ss.Ensemble(), ss.KushnerStratonovich(30_000)], ids=repr)
def test_asking_before_and_after_and_keeping_the_law_all_agree(method):
    asked = run(method, expect={"growth": growth}, quantiles=[0.2], keep=())
    assert asked.particles is None and asked.cov is None
    for result in (asked, run(method, keep=("cov", "particles"))):
        assert_allclose(result.expect(growth), asked.expectations["growth"], rtol=1e-9)
        assert_allclose(result.quantile([0.2]), asked.quantiles, rtol=1e-9)


def test_expectations_over_particles_take_memory_that_does_not_grow_with_time():
    peaks = []
    for length in (100, 100, 400):  # the first also compiles
        tracemalloc.start()
        ss.forward(MODEL, np.arange(length) * 0.1, ss.Zakai(10_000), expect={"growth": growth})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_a_function_that_is_undefined_where_the_state_may_be_is_an_error():
    with pytest.raises(ss.NumericalError, match="not finite at x"):
        run(ss.EKF()).expect(lambda x: np.log(x[1]))


def test_changing_the_data_afterwards_does_not_change_the_law():
    y = TRUTH.y.copy()
    result = ss.filter(MODEL, TRUTH.t, y, ss.Zakai())
    y[:] = 0
    assert_allclose(result.expect(lambda x: x), result.mean, atol=1e-12)


def test_a_result_pickles_without_its_model():
    result = ss.filter(MODEL.replace(h=lambda x: x[:1]), TRUTH.t, TRUTH.y, ss.EKF())
    copy = pickle.loads(pickle.dumps(result))
    assert_array_equal(copy.quantile(0.1), result.quantile(0.1))
    with pytest.raises(ss.ModelError, match="pickled"):
        copy.sample()


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis(), ss.Zakai(), ss.Grid()], ids=repr)
def test_sampled_paths_have_the_joint_law_of_the_smoother(method):
    # The oracle for the covariance between times: a second copy of the state that stays at its start.
    g, start = np.pad(MODEL.g, (0, 2)), ss.Gaussian([1, 0, 1, 0], cov=np.tile(0.16 * np.eye(2), (2, 2)))
    doubled = MODEL.replace(g=g, h=np.eye(1, 4), v=[0, 0.5, 0, 0], x0=start)
    exact = ss.filter(doubled, TRUTH.t[:5], TRUTH.y[:5], ss.EKF())
    paths = ss.smooth(MODEL, TRUTH.t[:5], TRUTH.y[:5], method).sample(10_000, seed=0)
    ends, std = paths[:, [-1, 0]].reshape(-1, 4), exact.std[-1]
    assert_allclose((ends.mean(axis=0) - exact.mean[-1]) / std, 0, atol=0.1)
    assert_allclose((np.cov(ends.T) - exact.cov[-1]) / np.outer(std, std), 0, atol=0.1)


@pytest.mark.parametrize("method, tolerance", [*METHODS, (ss.UKF(), 1e-3), (ss.AnalysisBySynthesis(), 1e-3)], ids=repr)
def test_forward_gives_the_prior_law_of_the_state_and_of_the_samples(method, tolerance):
    model = ss.Model(g=lambda x: -x, h=lambda x: np.array([x[0], x[0] ** 2]), v=1, w=lambda t: 0.1 + t, x0=[2.0])
    t = np.arange(5) * 0.25
    prior, mean, variance = ss.forward(model, t, method, seed=0), 2 * np.exp(-t), -np.expm1(-2 * t) / 2
    assert_allclose([prior.mean[:, 0], prior.std[:, 0] ** 2], [mean, variance], rtol=tolerance, atol=1e-12)
    assert_allclose(prior.y_mean[:, 1], mean**2 + variance, rtol=tolerance)
    assert_allclose(prior.y_cov[:, 0, 1], 2 * mean * variance, rtol=tolerance, atol=1e-12)
    assert_allclose(prior.y_std[:, 0] ** 2, variance + (0.1 + t) ** 2 / 0.25, rtol=tolerance)


@pytest.mark.parametrize("method", [ss.Zakai(1e10), ss.Ensemble(1e10), ss.Grid(1e6)], ids=repr)
def test_a_request_beyond_memory_is_refused(method):
    with pytest.raises(MemoryError, match="GB"):
        run(method)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Ensemble()], ids=repr)
def test_a_method_that_cannot_use_a_density_names_one_that_can(method):
    with pytest.raises(ss.ModelError, match="KushnerStratonovich"):
        ss.filter(MODEL.replace(w=ss.Density(lambda y, hx: -abs(y - hx).sum())), TRUTH.t, TRUTH.y, method)


@pytest.mark.parametrize("method", [ss.UKF(), ss.Ensemble(), ss.Grid(32)], ids=repr)
def test_a_run_in_pieces_with_a_pickle_between_equals_the_whole(method):
    online = ss.Online(MODEL, method, seed=0)
    first = online.update(TRUTH.t[:7], TRUTH.y[:7])
    rest = pickle.loads(pickle.dumps(online)).update(TRUTH.t[7:], TRUTH.y[7:])
    assert_array_equal(np.concatenate([first.mean, rest.mean]), run(method).mean)


def test_a_long_run_shows_its_progress(monkeypatch):
    from statespeech.runtime import driver

    bar = mock.Mock()
    monkeypatch.setattr("tqdm.tqdm", bar)
    monkeypatch.setattr(driver, "PATIENCE_SECONDS", 0.0)
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0.0)
    ss.forward(MODEL, np.arange(100) * 0.1, ss.EKF())
    shown = bar.call_args.kwargs["initial"] + sum(call.args[0] for call in bar.return_value.update.call_args_list)
    assert shown == bar.call_args.kwargs["total"] == 100
    bar.return_value.close.assert_called_once()


def test_a_density_from_few_particles_is_smooth_and_keeps_narrow_peaks_apart():
    x, centres = np.linspace(-6, 6, 2401), np.array([[-4.0], [4.0]])
    peaks = ss.Mixture([ss.Gaussian(centre, 0.1) for centre in centres])
    for start, exact in (ss.Gaussian(0, 1), stats.norm.pdf(x)), (peaks, stats.norm.pdf(x, centres, 0.1).mean(axis=0)):
        found = ss.forward(ss.Model(0, [[1]], 1, ss.PerSample(1), start), [0], ss.Zakai(1000), seed=0).density(x)[0]
        assert np.abs(found - exact).sum() * 0.005 < 0.15 and found.sum() * 0.005 == pytest.approx(1, abs=1e-3)
