"""Profiles, AIC and several starts."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, stats

import statespeech as ss
from statespeech.fitting import starts
from statespeech.fitting.profile import adjusted_curve

pytestmark = pytest.mark.filterwarnings("error")

NOISE = ss.Model(0, lambda p: p.mean, 0, ss.PerSample(lambda p: p.std), 0, {"mean": 1.0, "std": 1.0})
T = np.arange(12)
Y = np.random.default_rng(0).normal(3, 2, len(T))


def log_likelihood(mean, std):
    return stats.norm.logpdf(Y, mean, std).sum()


def exact_interval(profile, best, low, high, level=0.95):
    def excess(value):
        return profile(value) - profile(best) + stats.chi2.ppf(level, 1) / 2

    return optimize.brentq(excess, low, best), optimize.brentq(excess, best, high)


@pytest.fixture(scope="module")
def fit():
    return ss.fit(NOISE, T, Y, free=["mean", "std"], seed=0)


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_a_normal_sample_s_profiles_are_the_closed_forms(fit, level):
    closed_forms = {
        "mean": lambda mean: log_likelihood(mean, np.sqrt(np.mean((Y - mean) ** 2))),
        "std": lambda std: log_likelihood(Y.mean(), std),
    }
    for (name, exact), best in zip(closed_forms.items(), (Y.mean(), Y.std())):
        profile = fit.profile(name, level=level)
        assert profile.log_likelihoods == pytest.approx(list(map(exact, profile.values)), abs=2e-3)
        assert profile.interval == pytest.approx(exact_interval(exact, best, 0.1, 20, level), rel=2e-3)
        assert profile.mc_error == 0 and profile.params[name] == pytest.approx(profile.values)
    assert fit.aic == pytest.approx(4 - 2 * log_likelihood(Y.mean(), Y.std()))


def test_an_estimate_on_a_bound_has_its_interval_end_there():
    fit = ss.fit(NOISE.replace(params={"mean": 5}), T, Y, free=["mean", "std"], bounds={"mean": (3.5, None)})
    assert fit.at_bounds == ("mean",)
    low, high = fit.profile("mean").interval
    fall = fit.log_likelihood - log_likelihood(high, np.sqrt(np.mean((Y - high) ** 2)))
    assert low == 3.5 and fall == pytest.approx(1.92, abs=0.01)
    std = np.sqrt(np.mean((Y - 3.5) ** 2))
    expected = exact_interval(lambda std: log_likelihood(3.5, std), std, 0.1, 20)
    assert fit.profile("std").interval == pytest.approx(expected, rel=3e-3)


def test_a_parameter_with_no_effect_has_an_endless_interval():
    with pytest.warns(ss.FitWarning, match="cannot determine"):
        fit = ss.fit(NOISE.replace(params={"unused": 1.0}), T, Y, free=["unused"])
    assert fit.profile("unused").interval == (-np.inf, np.inf)


def test_a_stored_fit_is_profiled_at_given_values_on_an_executor_and_drawn(fit):
    values = np.linspace(1, 5, 9)
    with ThreadPoolExecutor(2) as executor:
        profile = pickle.loads(pickle.dumps(fit)).profile("mean", values, executor=executor)
    assert profile.values == pytest.approx(np.sort([*values, fit.params["mean"]]))
    assert "95% interval" in repr(profile)
    assert profile.interval == fit.profile("mean", values).interval
    assert profile.plot().axes[0].get_xlabel() == "mean"


def test_the_adjusted_profile_knows_its_monte_carlo_error():
    rng, places, grid = np.random.default_rng(0), np.linspace(-3, 3, 21), np.linspace(-1.5, 1.5, 41)
    runs = [adjusted_curve(places, rng.normal(-(places**2) / 2, 0.6), grid) for _ in range(60)]
    _, tops, errors, widenings = zip(*runs)
    assert np.median(errors) == pytest.approx(np.std(tops), rel=0.35)
    assert np.median(widenings) == pytest.approx(1 + np.var(tops), abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"name": "sd"}, "free numbers"), ({"level": 95}, "between 0 and 1"), ({"values": np.arange(-2, 8)}, "within")],
)
def test_a_bad_profile_is_refused(fit, arguments, message):
    with pytest.raises(ss.ModelError, match=message):
        fit.profile(**{"name": "std"} | arguments)


# Its mean reaches the data's only near a = 2.5, and has a lesser peak at a = -1.
TWO_PEAKS = NOISE.replace(h=lambda p: p.a**3 / 3 - p.a, params={"a": -1.2, "std": 3.0})


def test_several_starts_show_where_each_ended_and_the_best_goes_on():
    given = [{"a": -0.8}, {"a": 4.0, "std": 1.0}, {"std": 9.0}]
    fit = ss.fit(TWO_PEAKS, T, Y, free=["a", "std"], starts=given)
    assert [one.start["a"] for one in fit.starts] == [-0.8, 4.0, -1.2] and "3 starts" in repr(fit)
    assert fit.starts[0].params["a"] == pytest.approx(-1, abs=0.02)
    assert fit.starts[0].log_likelihood < fit.log_likelihood - 1
    assert fit.converged and fit.log_likelihood == pytest.approx(log_likelihood(Y.mean(), Y.std()))


@pytest.mark.parametrize("given", [0, [], [{"sd": 1}], {"std": 1}, [{"std": [1, 2]}]])
def test_bad_starts_are_refused(given):
    with pytest.raises(ss.ModelError, match="starts"):
        ss.fit(NOISE, T, Y, free="std", starts=given)


def test_ctrl_c_keeps_the_starts_that_had_finished(monkeypatch):
    search = starts._search

    def interrupted(likelihood, job):
        if job.number == 2:
            raise KeyboardInterrupt
        return search(likelihood, job)

    monkeypatch.setenv("STATESPEECH_THREADS", "1")
    monkeypatch.setattr(starts, "_search", interrupted)
    with pytest.warns(ss.FitWarning, match="best of the 2 starts"):
        fit = ss.fit(NOISE, T, Y, free=["mean", "std"], starts=5)
    assert len(fit.starts) == 2 and fit.converged


@pytest.mark.parametrize("values", [np.linspace(0, 1, 7), np.linspace(-1, 2, 11)])
def test_coarse_values_give_a_quadratic_s_exact_interval(values):
    model = ss.Model(h=lambda x, p: x + p.a, w=ss.PerSample(1.0), x0=0.0, params={"a": 1.0})
    y = np.random.default_rng(0).normal(size=400)
    profile = ss.fit(model, np.arange(400), y + 0.43 - y.mean(), free="a").profile("a", values)
    assert [profile.estimate, *profile.interval] == pytest.approx([0.43, 0.332, 0.528], abs=1e-3)
