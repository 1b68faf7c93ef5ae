"""Posteriors, against quadrature of likelihoods that share no code with ours."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import statespeech as ss
from benchmarks.calibration import exact
from benchmarks.calibration.simulation_based import STUDIES, ranks, uniformity
from statespeech.inference import chains

LINEAR, COUNTS = STUDIES.values()
pytestmark = pytest.mark.filterwarnings("ignore::statespeech.InferenceWarning")


def observed(study):
    return ss.simulate(study.model, study.t, seed=0).y


def infer(study, *method, **options):
    return ss.infer(study.model, study.t, observed(study), *method, **{"priors": study.priors, "seed": 0} | options)


def assert_matches(result, name, values, weights):
    """The mean and the deviation, within four standard errors."""
    weights = weights / weights.sum()
    mean = (weights * values).sum()
    std, draws = np.sqrt((weights * (values - mean) ** 2).sum()), result.samples[name]
    assert abs(draws.mean() - mean) < 4 * std / np.sqrt(result.ess[name])
    assert abs(draws.std() / std - 1) < 4 / np.sqrt(result.tail_ess[name])


def linear_covariance(t, shock=1.0, noise=0.5):
    return shock**2 * np.exp(-0.5 * np.abs(t[:, None] - t)) + noise**2 * np.eye(len(t))


@pytest.mark.parametrize("prior", [stats.uniform(0.2, 2), stats.triang(0.3, 0.2, 2)], ids=["traced", "called"])
def test_a_linear_model_gets_its_exact_posterior_by_nuts(prior):
    result = infer(LINEAR, priors={"level": stats.norm(1, 2), "shock": prior}, draws=400)
    level, shock = np.meshgrid(np.linspace(-3, 3, 101), np.linspace(0.2, 2.2, 101))
    misses = observed(LINEAR)[:, 0] - level[0, :, None]
    logs = np.array([stats.multivariate_normal.logpdf(misses, cov=linear_covariance(LINEAR.t, s)) for s in shock[:, 0]])
    weights = np.exp(logs) * stats.norm(1, 2).pdf(level) * prior.pdf(shock)
    assert (result.sampler, result.is_exact, result.samples["level"].shape) == ("NUTS", True, (4, 400))
    assert_matches(result, "level", level, weights)
    assert_matches(result, "shock", shock, weights)


def test_a_prior_is_cut_off_where_the_model_is_invalid():
    result, noise = infer(LINEAR, priors={"noise": stats.norm(0, 1)}), np.linspace(0.005, 2, 200)
    y = observed(LINEAR)[:, 0]
    weights = [stats.multivariate_normal.pdf(y, cov=linear_covariance(LINEAR.t, noise=size)) for size in noise]
    assert result.samples["noise"].min() > 0
    assert_matches(result, "noise", noise, weights * stats.norm.pdf(noise))


def queue_likelihood(y, stay, arrivals):
    n = np.arange(40)
    moves = stats.binom.pmf(n, n[:, None], stay) @ stats.poisson.pmf(n - n[:, None], arrivals)
    return np.exp(exact.forward_backward(n, n == 4, moves, stats.poisson.pmf(y, n + 0.1)).log_likelihood)


def test_a_counting_model_gets_its_exact_posterior_by_particles():
    result, y = infer(COUNTS), observed(COUNTS)
    stay, arrivals = np.meshgrid(np.linspace(0.02, 0.98, 25), np.linspace(0.1, 6, 25))
    weights = np.vectorize(lambda *values: queue_likelihood(y, *values))(stay, arrivals)
    weights *= COUNTS.priors["stay"].pdf(stay) * COUNTS.priors["arrivals"].pdf(arrivals)
    assert result.is_exact and not result.objections and isinstance(result.method, ss.KushnerStratonovich)
    assert_matches(result, "stay", stay, weights)
    assert_matches(result, "arrivals", arrivals, weights)


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_true_values_have_uniform_ranks(study):
    for own in ranks(study, range(40), chains=1, draws=300, warmup=200).T:
        assert uniformity(own, 4) > 0.005


@pytest.mark.parametrize("method", [None, ss.KushnerStratonovich(64, "prior")], ids=["nuts", "particles"])
def test_a_panel_gets_its_exact_posterior(method):
    t, noises = np.arange(4.0), np.linspace(0.5, 1, 6)
    y = np.random.default_rng(0).normal(size=(6, 4, 1)) + np.linspace(-2, 3, 6)[:, None, None]
    priors = {"level": stats.norm(0, 2), "level_sd": stats.halfnorm(0, 2)}
    options = dict(priors=priors, random="level", known={"noise": noises}, draws=500, chains=2, seed=0)
    result = ss.infer(LINEAR.model, t, y, method, **options)
    level, spread = np.meshgrid(np.linspace(-4, 5, 61), np.linspace(0.05, 7, 61))
    weights = priors["level"].pdf(level) * priors["level_sd"].pdf(spread)
    for own, noise in zip(y[..., 0], noises):
        covs = [linear_covariance(t, noise=noise) + s**2 for s in spread[:, 0]]
        weights *= [stats.multivariate_normal.pdf(own - level[0, :, None], cov=cov) for cov in covs]
    assert_matches(result, "level", level, weights)
    assert_matches(result, "level_sd", spread, weights)
    assert np.corrcoef(result.subjects["level"].mean(axis=(0, 1)), y.mean(axis=(1, 2)))[0, 1] > 0.98
    futures = result.forecast([np.arange(4.0, 5 + n) for n in range(6)], 2)
    assert [future.y.shape[1] for future in futures] == [1, 2, 3, 4, 5, 6]
    assert result.to_arviz()["posterior"]["level_subject"].dims == ("chain", "draw", "subject")


def test_paths_and_forecasts_include_the_parameters_uncertainty():
    """With a normal prior on the level, everything is jointly normal."""
    t, y = np.array([0, 1, 2, 10.0]), np.array([1.0, 2.5, 2.0])
    dates = pd.Timestamp("2026-01-01") + pd.to_timedelta(t, "D")
    result = ss.infer(LINEAR.model, dates[:3], y, priors={"level": stats.norm(0, 2)}, unit="D", seed=0)
    states = linear_covariance(t, noise=0) + 4
    gain = linalg.solve(states[:3, :3] + 0.25 * np.eye(3), states[:3]).T
    mean, variance = gain @ y, np.diag(states - gain @ states[:3])
    past, future = result.paths(300, seed=1), result.forecast(dates[3:], 300, seed=1)
    assert future.to_dataframe().index[0] == (0, dates[3])
    assert result.forecast(dates[3], 2).y.shape == (2, 1, 1)
    for draws, row, noise in (past.x[:, 1], 1, 0), (future.x[:, 0], 3, 0), (future.y[:, 0], 3, 0.25):
        assert stats.kstest(draws[:, 0], stats.norm(mean[row], np.sqrt(variance[row] + noise)).cdf).pvalue > 0.01
    assert future.x.var() == pytest.approx(variance[3], rel=0.2)  # which a known level would leave at 1


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_one_seed_gives_one_result_however_the_run_is_split(study, monkeypatch):
    monkeypatch.setenv("STATESPEECH_THREADS", "1")
    options = dict(chains=2, warmup=100)
    whole = infer(study, draws=60, **options).to_dataframe()
    monkeypatch.setenv("STATESPEECH_THREADS", "2")
    saved = pickle.dumps(infer(study, draws=25, **options))
    with ThreadPoolExecutor(3) as executor:
        pd.testing.assert_frame_equal(
            pickle.loads(saved).extend(35, executor=executor).to_dataframe(), whole, check_exact=True
        )

    advance = chains._advance
    for stop in 50, 130:  # within the warm-up, and after it

        def interrupted(workspace, item, stop=stop):
            sampler, state, _ = item
            if state.iteration >= stop:
                raise KeyboardInterrupt
            return advance(workspace, (sampler, state, 1))

        with monkeypatch.context() as patch, pytest.warns(ss.InferenceWarning, match="stopped with"):
            patch.setattr(chains, "_advance", interrupted)
            part = infer(study, draws=60, **options)
        pd.testing.assert_frame_equal(
            part.extend(60 - len(part.to_dataframe()) // 2).to_dataframe(), whole, check_exact=True
        )


def test_a_dask_cluster_gives_the_same_draws():
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1") as client:
        assert os.getpid() not in client.run(os.getpid).values()
        there = infer(LINEAR, chains=2, draws=50, executor=client)
    np.testing.assert_array_equal(there.samples["rate"], infer(LINEAR, chains=2, draws=50).samples["rate"])


def test_poor_chains_and_an_approximate_likelihood_are_reported():
    with pytest.warns(ss.InferenceWarning, match="effective draws"):
        assert infer(LINEAR, draws=20).plot("rate").axes
    bent = LINEAR._replace(model=LINEAR.model.replace(h=lambda x: np.sin(x)))
    with pytest.warns(ss.InferenceWarning, match="EKF is only approximate"):
        result = infer(bent, ss.EKF(), draws=20, warmup=40)
    assert not result.is_exact and "APPROXIMATE" in repr(result)


def test_a_noise_that_starts_at_zero_does_not_make_the_kalman_filter_exact():
    bent = LINEAR._replace(model=LINEAR.model.replace(h=lambda x: np.sin(x), params={"shock": 0.0}))
    assert not infer(bent, ss.EKF(), priors={"shock": stats.uniform(-1, 3)}, draws=10, warmup=20).is_exact


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"speed": stats.norm()}}, "speed"),
        ({"priors": {"rate": stats.norm}}, "filled in"),
        ({"priors": {"rate": stats.poisson(3)}}, "continuous"),
        ({"priors": {"rate": stats.norm(0, -1)}}, "out of range"),
        ({"priors": {"rate": stats.norm([0, 1])}}, "shape"),
        ({"random": "level"}, "level_sd needs a prior"),
        ({"draws": 0}, "positive whole"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ss.ModelError, match=message):
        infer(LINEAR, **options)


def test_the_volatility_of_the_pound_has_the_posterior_that_quadrature_gives(data):
    y = pd.read_csv(data / "series" / "pound_dollar.csv").iloc[:, -1].to_numpy()
    w = ss.Density(lambda y, hx, p: stats.norm.logpdf(y[0], 0, p.beta * np.exp(hx[0] / 2)))
    params = {"phi": 0.9, "sigma": 0.3, "beta": 1.0}
    model = ss.Model(ss.Discrete(lambda x, p: p.phi * x), [[1]], lambda p: p.sigma, w, ss.Gaussian(0, 0.7), params)
    priors = {
        "phi": stats.beta(20, 1.5, -1, 2),
        "sigma": stats.gamma(4, scale=0.04),
        "beta": stats.lognorm(0.5, scale=0.7),
    }
    result = ss.infer(model, np.arange(len(y)), y - y.mean(), priors=priors, chains=2, draws=1000, seed=0)
    for name, mean, std in ("phi", 0.974, 0.012), ("sigma", 0.175, 0.034), ("beta", 0.653, 0.092):
        assert result.samples[name].mean() == pytest.approx(mean, abs=0.3 * std)
        assert result.samples[name].std() == pytest.approx(std, rel=0.3)
