"""Fits through particles, against likelihoods that are exact."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, stats

import statespeech as ss
from statespeech.discretisation.problem import Options
from statespeech.fitting.family import Family
from statespeech.fitting.free import Free
from statespeech.fitting.iterated_filtering import iterated_filtering
from statespeech.fitting.likelihood import Likelihood
from statespeech.model.series import check_series

pytestmark = pytest.mark.filterwarnings("error")

T = np.arange(40.0)
BOOTSTRAP = ss.KushnerStratonovich(500, "prior")
DECAY = ss.Model(
    g=lambda x, p: -p.rate * x,
    h=lambda x: x,
    v=0.5,
    w=ss.PerSample(lambda p: p.noise),
    x0=lambda p: ss.Gaussian(p.first, std=0.5),
    params={"rate": 0.3, "noise": 0.7, "first": 5.0},
)


def exact_fit(log_likelihood, start):
    """The maximum, and its standard errors."""
    best = optimize.minimize(lambda values: -log_likelihood(*values), start, method="Nelder-Mead").x
    steps = np.diag(0.01 * best)
    hessian = [
        [sum(i * j * log_likelihood(*best + i * a + j * b) for i in (-1, 1) for j in (-1, 1)) for a in steps]
        for b in steps
    ]
    return best, 0.02 * best * np.sqrt(np.diag(np.linalg.inv(-np.array(hessian))))


def require_agreement(fit, best, errors):
    assert fit.converged
    assert np.abs((fit.values - best) / errors).max() < 0.5
    assert np.sqrt(np.diag(fit.cov)) == pytest.approx(errors, rel=0.25)


def test_iterated_filtering_alone_nears_the_top_of_several_series_wherever_the_parameters_enter():
    ys, names = ss.simulate(DECAY, T, paths=4, seed=0).y, list(DECAY.params)
    exact = ss.fit(DECAY, T, ys, free=names)
    start = DECAY.replace(params={"rate": 2.0, "noise": 5.0, "first": 1.5})
    free = Free(start.params, names, {"rate": (0, 4), "noise": (0, None)})
    likelihood = Likelihood(Family(start, free, [check_series(T, y) for y in ys]), BOOTSTRAP, Options(seed=0))
    ends = np.array([iterated_filtering(likelihood, free, draw=draw) for draw in range(5)])
    assert np.median(np.abs(ends - exact.values) / np.sqrt(np.diag(exact.cov)), axis=0).max() < 1


def test_starts_and_profiles_through_particles_are_right_and_the_same_on_an_executor():
    y, arguments = ss.simulate(DECAY, T, seed=1).y, {"free": ["rate", "noise"], "bounds": {"noise": (0, None)}}
    exact = ss.fit(DECAY, T, y, **arguments)
    fit = ss.fit(DECAY, T, y, BOOTSTRAP, starts=3, seed=0, **arguments)
    profile = fit.profile("noise", points=15)
    with ThreadPoolExecutor(2) as executor:
        assert ss.fit(DECAY, T, y, BOOTSTRAP, starts=3, seed=0, executor=executor, **arguments).starts == fit.starts
        assert fit.profile("noise", points=15, executor=executor).interval == profile.interval
    assert profile.cutoff > 1.92 and profile.mc_error > 0
    assert profile.interval == pytest.approx(exact.profile("noise").interval, abs=0.4 * exact.standard_errors["noise"])


def test_counts_are_fitted_from_a_start_at_which_they_are_impossible():
    model = ss.Model(
        ss.Discrete(lambda x, p, rng: rng.binomial(x, p.stay) + rng.poisson(p.arrive)),
        h=lambda x: x,
        w=ss.Density(lambda y, hx: stats.binom.logpmf(y[0], hx[0], 0.7), sample=lambda hx, rng: rng.binomial(hx, 0.7)),
        x0=[10],
        params={"stay": 0.6, "arrive": 4.0},
    )
    t, counts = np.arange(100), np.arange(45)
    y = ss.simulate(model, t, seed=0).y[:, 0]

    def log_likelihood(stay, arrive):
        moves = stats.binom.pmf(counts, counts[:, None], stay) @ stats.poisson.pmf(counts - counts[:, None], arrive)
        masses = counts == 10
        for i, chances in enumerate(stats.binom.pmf(y[:, None], counts, 0.7)):
            masses = (masses @ moves if i else masses) * chances
        return np.log(masses.sum())

    start = model.replace(params={"stay": 0.05, "arrive": 0.1})
    with pytest.raises(ss.NumericalError, match="zero density"):
        ss.filter(start, t, y, ss.KushnerStratonovich(), seed=0)
    fit = ss.fit(start, t, y, free=["stay", "arrive"], bounds={"stay": (0, 1)}, seed=0)
    require_agreement(fit, *exact_fit(log_likelihood, [0.6, 4.0]))
    assert fit.evaluations < 400


def test_the_default_takes_enough_draws_for_rare_jumps_and_a_method_that_has_too_few_is_objected_to():
    step = ss.Discrete(lambda p, rng: np.array([np.sqrt(rng.poisson(p.rate)) * rng.normal()]))
    model = ss.Model(step, lambda x: x, 0.2, ss.PerSample(0.05), 0.0, {"rate": 0.2})
    y = ss.simulate(model, T, seed=0).y[:, 0].copy()
    y[20] = 3.0

    def log_likelihood(rate):
        jumps = np.arange(10)[:, None]
        return np.log((stats.poisson.pmf(jumps, rate) * stats.norm.pdf(y[1:], 0, np.sqrt(jumps + 0.0425))).sum(0)).sum()

    with pytest.warns(ss.FitWarning):
        few = ss.fit(model, T, y, BOOTSTRAP, free="rate", seed=0)
    assert few.method == BOOTSTRAP and "particles counted at t = 20" in few.objections[-1]
    fit = ss.fit(model, T, y, free="rate", seed=0)
    require_agreement(fit, *exact_fit(log_likelihood, [0.2]))
    assert fit.method.children > 32 and fit.method.particles <= 4000 and fit.evaluations < 300
    assert ss.filter(fit.model, T, y, fit.method, seed=1).ess.min() > 10
