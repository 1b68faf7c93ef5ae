"""Each reference is a closed form or a sum over a fine grid, written with NumPy and SciPy alone."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import statespeech as ss
from statespeech.panels import subjects as sharing

pytestmark = pytest.mark.filterwarnings("error")

T = np.arange(8.0)
LINE = ss.Model(
    h=lambda x, t, p: x + p.level + p.slope * t,
    w=ss.PerSample(lambda p: p.noise),
    x0=0.0,
    params={"level": 0.0, "slope": 0.0, "noise": 1.0},
)
Z = np.linspace(-6, 6, 121)
LOG_WEIGHTS = stats.norm.logpdf(Z) + np.log(Z[1] - Z[0])


def maximum_of(log_likelihood, start):
    """The estimates, the log-likelihood and the standard errors."""
    best = optimize.minimize(lambda theta: -log_likelihood(*theta), start, method="Nelder-Mead", tol=1e-5)
    steps = 1e-3 * np.eye(len(start))
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(i * j * log_likelihood(*best.x + i * a + j * b) for i, j in corners) / 4e-6 for a in steps] for b in steps
    ]
    return best.x, -best.fun, np.sqrt(np.linalg.inv(-np.array(hessian)).diagonal())


def assert_agrees(fit, log_likelihood, shift=0.05, gap=0.01, errors=0.02):
    estimates, top, standard_errors = maximum_of(log_likelihood, fit.values)
    assert fit.converged
    assert np.abs((fit.values - estimates) / standard_errors).max() < shift
    assert fit.log_likelihood == pytest.approx(top, abs=gap)
    assert np.sqrt(fit.cov.diagonal()) == pytest.approx(standard_errors, rel=errors)


def lines(subjects, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(20, 2, (subjects, 1)) + rng.normal(3, 0.5, (subjects, 1)) * T + rng.normal(size=(subjects, 8))


def mixed_model(y):
    def log_likelihood(level, slope, noise, level_sd, slope_sd):
        cov = level_sd**2 + slope_sd**2 * np.outer(T, T) + noise**2 * np.eye(len(T))
        return stats.multivariate_normal(level + slope * T, cov).logpdf(y).sum()

    return log_likelihood


def fit_lines(y, **options):
    return ss.fit(LINE, T, y[..., None], free=list(LINE.params), random=["level", "slope"], **options)


@pytest.fixture(scope="module")
def fitted():
    return fit_lines(lines(10))


def test_a_linear_mixed_model_has_its_closed_form(fitted):
    assert fitted.labels == ("level", "slope", "noise", "level_sd", "slope_sd")
    assert_agrees(fitted, mixed_model(lines(10)), gap=1e-4)
    assert fitted.aic == pytest.approx(10 - 2 * fitted.log_likelihood)


def test_each_subject_gets_its_best_linear_unbiased_prediction(fitted):
    level, slope, noise, *spreads = fitted.values
    X = np.column_stack([np.ones_like(T), T])
    cov = np.linalg.inv(X.T @ X / noise**2 + np.diag(np.power(spreads, -2)))
    means = [level, slope] + (lines(10) - level - slope * T) @ X @ cov / noise**2
    table = pickle.loads(pickle.dumps(fitted)).to_dataframe()
    assert list(table) == ["level", "level_std", "slope", "slope_std", "log_likelihood"]
    np.testing.assert_allclose(table[["level", "slope"]], means)
    np.testing.assert_allclose(table[["level_std", "slope_std"]], np.tile(np.sqrt(cov.diagonal()), (10, 1)), 1e-6)
    assert table.log_likelihood.sum() == pytest.approx(fitted.log_likelihood)
    assert fitted.subject_model(3).params == pytest.approx({"level": means[3, 0], "slope": means[3, 1], "noise": noise})
    assert fitted.model.params.keys() == LINE.params.keys()


def test_there_may_be_fewer_subjects_than_parameters():
    assert_agrees(fit_lines(lines(3)), mixed_model(lines(3)))


def test_a_spread_may_end_at_zero():
    y = lines(6)
    y -= np.outer(np.polyfit(T, y.T, 1)[0] - 3, T - T.mean())  # so that all have one slope
    fit = fit_lines(y)
    estimates, top, errors = maximum_of(lambda *others: mixed_model(y)(*others, 0), fit.values[:4])
    assert fit.converged and fit.at_bounds == ("slope_sd",) and fit.params["slope_sd"] == 0
    assert fit.log_likelihood == pytest.approx(top, abs=1e-3) and fit.values[:4] == pytest.approx(estimates, rel=0.01)
    assert np.sqrt(fit.cov.diagonal()[:4]) == pytest.approx(errors, rel=0.02)
    assert not fit.subject_errors["slope"].any()


def test_known_values_need_no_random_effects():
    slopes, rest = np.linspace(2, 4, 5), np.random.default_rng(0).normal(7, 0.5, (5, 8))
    y = rest + np.outer(slopes, T)
    fit = ss.fit(LINE, T, y[..., None], free=["level", "noise"], known={"slope": slopes})
    assert fit.params == pytest.approx({"level": rest.mean(), "noise": rest.std()}, rel=1e-3)
    assert fit.subject_model(4).params["slope"] == 4


def test_a_profile_and_several_starts_take_in_the_effects():
    y, options = lines(6), dict(free=["level", "noise"], random="level", known={"slope": np.full(6, 3.0)})
    y -= np.outer(np.polyfit(T, y.T, 1)[0] - 3, T)
    fit = ss.fit(LINE, T, y[..., None], starts=[{"level_sd": 5}, {"level": 30}], **options)
    assert [one.log_likelihood for one in fit.starts] == pytest.approx([fit.log_likelihood] * 2, abs=0.01)
    profile = fit.profile("level_sd", np.geomspace(0.7, 5, 7))
    for spread, height in zip(profile.values, profile.log_likelihoods):
        top = maximum_of(lambda level, noise, sd=spread: mixed_model(y)(level, 3, noise, sd, 0), fit.values[:2])[1]
        assert height == pytest.approx(top, abs=0.01)


def test_an_sde_with_effects_in_its_drift_and_its_start_is_fitted_as_by_a_grid():
    model = ss.Model(
        lambda x, p: -p.pull * x,
        lambda x: x,
        lambda p: p.push,
        ss.PerSample(0.2),
        lambda p: ss.Gaussian(p.dose / p.pull, 0.3),
        {"pull": 1.0, "push": 1.0, "dose": 0.0},
    )
    rng = np.random.default_rng(0)
    t, doses = np.array([0, 0.3, 1, 1.5, 3, 4, 7]), rng.uniform(0.5, 1.5, 8)

    def law(pull, push):
        """The samples' mean for a unit dose, and their covariance."""
        pull, s = np.asarray(pull)[..., None, None], t[:, None]
        both = np.exp(-pull * (s + t))
        cov = 0.09 * both + push**2 / (2 * pull) * (np.exp(-pull * abs(s - t)) - both) + 0.04 * np.eye(len(t))
        return (np.exp(-pull * t) / pull)[..., 0, :], cov

    means, covs = law(0.7 * np.exp(0.5 * rng.normal(size=8)), 0.5)
    y = doses[:, None] * means + np.matvec(np.linalg.cholesky(covs), rng.normal(size=means.shape))

    def log_likelihood(pull, push, spread):
        means, covs = law(pull * np.exp(spread * Z), push)
        gaps = y[:, None] - doses[:, None, None] * means
        logs = np.vecdot(gaps, np.matvec(np.linalg.inv(covs), gaps)) + np.linalg.slogdet(2 * np.pi * covs).logabsdet
        return special.logsumexp(LOG_WEIGHTS - logs / 2, axis=1).sum()

    options = dict(bounds={"pull": (0, None)}, random="pull", known={"dose": doses})
    assert_agrees(ss.fit(model, t, y[..., None], free=["pull", "push"], **options), log_likelihood, shift=0.1)


def test_many_effects_are_integrated_by_importance_sampling():
    """Each channel has an effect of its own, so the integral is a product of five."""
    model = ss.Model(h=lambda x, p: x + p.means, w=ss.PerSample(0.5), x0=np.zeros(5), params={"means": np.ones(5)})
    rng = np.random.default_rng(0)
    y = np.exp(0.5 * rng.permuted(np.tile(np.linspace(-1.5, 1.5, 6), (5, 1)), axis=1).T[:, None]) + 0.5 * rng.normal(
        size=(6, 4, 5)
    )
    fit = ss.fit(model, T[:4], y, free=[], random="means", bounds={"means": (0, None)})

    def log_likelihood(*spreads):
        logs = stats.norm.logpdf(y[..., None], np.exp(np.outer(spreads, Z)), 0.5).sum(axis=1)
        return special.logsumexp(logs + LOG_WEIGHTS, axis=-1).sum()

    assert fit.integration.startswith("importance sampling") and fit.subject_params["means"].shape == (6, 5)
    assert_agrees(fit, log_likelihood, shift=0.15, gap=3 * fit.integration_error, errors=0.1)
    assert fit.integration_error < 0.1


@pytest.fixture(scope="module")
def survivors():
    """Animals die at a rate that differs between the plots, and each is found with probability 0.8."""
    model = ss.Model(
        ss.Discrete(lambda x, p, rng: rng.binomial(x, p.survival)),
        lambda x: x,
        w=ss.Density(lambda y, hx: stats.binom.logpmf(y[0], hx[0], 0.8)),
        x0=20.0,
        params={"survival": 0.6},
    )
    rng, y = np.random.default_rng(1), np.full((10, 6), np.nan)
    survival, alive = special.expit(rng.normal(1.5, 0.8, 10)), 20
    for day in range(1, 6):
        alive = rng.binomial(alive, survival)
        y[:, day] = rng.binomial(alive, 0.8)
    return model, y


def test_counts_are_fitted_as_by_the_forward_algorithm(survivors):
    (model, y), counts = survivors, np.arange(21)
    found = stats.binom.pmf(y[:, 1:, None], counts, 0.8)

    def log_likelihood(survival, spread):
        chances = special.expit(special.logit(survival) + spread * Z[::3])
        moves = stats.binom.pmf(counts, counts[:, None], chances[:, None, None])
        forward = np.eye(21)[20]
        for day in range(5):
            forward = np.vecmat(forward, moves) * found[:, None, day]
        return np.log(forward.sum(axis=-1) @ np.exp(LOG_WEIGHTS[::3]) * 3).sum()

    fit = ss.fit(model, T[:6], y[..., None], free="survival", bounds={"survival": (0, 1)}, random="survival", seed=0)
    assert isinstance(fit.method, ss.KushnerStratonovich) and 0.02 < fit.integration_error < 0.7
    assert_agrees(fit, log_likelihood, shift=0.4, gap=0.1 + 3 * fit.integration_error, errors=0.3)


def test_one_seed_gives_one_result_wherever_the_subjects_run(survivors, monkeypatch):
    (model, y), options = survivors, dict(free=[], bounds={"survival": (0, 1)}, random="survival", seed=1)
    monkeypatch.setattr(sharing, "SHARED_SECONDS", 0)
    monkeypatch.setattr(sharing, "JOB_SECONDS", 1e-3)
    fits = []
    with ThreadPoolExecutor(2) as executor:
        for threads, place in ("1", None), ("2", None), ("1", executor):
            monkeypatch.setenv("STATESPEECH_THREADS", threads)
            method = ss.KushnerStratonovich(100, "prior")
            fits.append(ss.fit(model, T[:3], y[:3, :3, None], method, executor=place, **options))
    assert len({(*fit.values, fit.log_likelihood, *fit.subject_params["survival"]) for fit in fits}) == 1


def test_an_approximate_filter_is_not_passed_off_as_exact():
    model = ss.Model(
        ss.Discrete(lambda x: 0 * x),
        lambda x, p: np.exp(x + p.level),
        0.8,
        ss.PerSample(0.3),
        ss.Gaussian(0, 0.8),
        {"level": 0.0},
    )
    rng = np.random.default_rng(0)
    y = np.exp(rng.normal(0, 0.7, (5, 1, 1)) + rng.normal(0, 0.8, (5, 20, 1))) + rng.normal(0, 0.3, (5, 20, 1))
    with pytest.warns(ss.FitWarning, match="likelihood is in doubt"):
        assert not ss.fit(model, np.arange(20), y, ss.EKF(), free="level", random="level", iterations=15).converged


def test_a_mode_that_the_nodes_miss_is_reported():
    model = LINE.replace(h=lambda x, p: x + p.level**2, params={"level": 0.1, "noise": 0.1})
    rng = np.random.default_rng(0)
    y = rng.uniform(1, 3, (6, 1, 1)) + rng.normal(0, 0.1, (6, 8, 1))
    with pytest.warns(ss.FitWarning, match="second mode"):
        ss.fit(model, T, y, free=[], random={"level": 1.0})


def test_an_error_names_the_subject():
    with pytest.raises(ss.NumericalError, match=r"in series 1, the sample at t = 0 .* has no noise"):
        ss.fit(LINE, T, lines(3)[..., None], free="level", random="level", known={"noise": [1, 0, 1]})


def test_theophylline_is_fitted_as_by_nlme(data):
    subjects = [rows for _, rows in pd.read_csv(data / "series" / "theophylline.csv").groupby("subject")]
    model = ss.Model(
        lambda x, p: np.array([-p.ka * x[0], p.ka * x[0] - p.ke * x[1]]),
        lambda x, p: x[1:] * p.ke / p.clearance,
        w=ss.PerSample(lambda p: p.noise),
        x0=lambda p: [p.dose, 0],
        params={"ka": 1.0, "ke": 0.1, "clearance": 0.05, "noise": 1.0, "dose": 1.0},
    )
    free, doses = ["ke", "ka", "clearance", "noise"], [rows.dose.iloc[0] for rows in subjects]
    t, y = ([rows[column] for rows in subjects] for column in ("hours", "concentration"))
    bounds = dict.fromkeys(free, (0, None))
    fit = ss.fit(model, t, y, free=free, bounds=bounds, random=["ka", "clearance"], known={"dose": doses})
    nlme = [*np.exp([-2.455, 0.466, -3.227]), 0.709, 0.644, 0.167]  # which linearises the model about the modes
    assert fit.converged and np.abs((fit.values - nlme) / np.sqrt(fit.cov.diagonal())).max() < 0.15
    assert fit.log_likelihood == pytest.approx(-177.7, abs=0.05)
