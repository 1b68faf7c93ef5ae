import warnings

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy.linalg import expm
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.structural import UnobservedComponents

import statespeech as ss
from statespeech.discretisation.problem import Options
from statespeech.fitting.family import Family
from statespeech.fitting.free import Free
from statespeech.fitting.likelihood import Likelihood
from statespeech.model.series import check_series

pytestmark = pytest.mark.filterwarnings("error")

YEARS, FLOW = np.arange(1871, 1971), nile.load().data.volume.to_numpy()
NILE = {"level": 1469.18, "sample": 15098.5}
RIVER = ss.Model(0, [[1]], lambda p: p.level**0.5, ss.PerSample(cov=lambda p: p.sample), ss.Gaussian(0, 1e6), NILE)
NOISE = ss.Model(0, lambda p: p.mean, 0, ss.PerSample(lambda p: p.std), 0, {"mean": 1.0, "std": 1.0})
PENDULUM = ss.Model(
    g=lambda x, p: np.array([x[1], -p.k * np.sin(x[0]) - p.c * x[1]]),
    h=lambda x, p: np.sin(x[:1]) + p.offset,
    v=lambda p: np.array([0, p.push]),
    w=lambda p: p.noise,
    x0=lambda p: ss.Gaussian([p.angle, 0], std=0.05),
    params={"k": 9.81, "c": 0.3, "offset": 0.2, "push": 0.5, "noise": 0.02, "angle": 1.5},
)
VOLATILITY = ss.Model(
    g=ss.Discrete(lambda x, p: p.mean + p.memory * (x - p.mean)),
    h=lambda x: x,
    v=lambda p: p.shock,
    w=ss.Density(
        lambda y, hx: -0.5 * (np.log(2 * np.pi) + hx[0] + y[0] ** 2 * np.exp(-hx[0])),
        sample=lambda hx, rng: np.exp(hx / 2) * rng.normal(),
    ),
    x0=lambda p: ss.Gaussian(p.mean, p.shock / np.sqrt(1 - p.memory**2)),
    params={"mean": -1.0, "memory": 0.95, "shock": 0.3},
)


def errors_in_standard_errors(fit, truth):
    return np.hstack([(fit.params[name] - truth[name]) / fit.standard_errors[name] for name in fit.params])


@pytest.mark.parametrize("factors", [(10, 10), (0.1, 0.1), (10, 0.1), (0.1, 10), (1e-9, 1e3), (1e4, 1e-6)])
def test_the_nile_variances_are_recovered_from_far_off(factors):
    start = RIVER.replace(params={name: NILE[name] * factor for name, factor in zip(NILE, factors)})
    fit = ss.fit(start, YEARS, FLOW, free=list(NILE))
    assert fit.converged
    assert dict(fit.model.params) == fit.params == pytest.approx(NILE, rel=1e-3)
    assert fit.log_likelihood == pytest.approx(ss.filter(fit.model, YEARS, FLOW, ss.EKF()).log_likelihood, rel=1e-12)


def test_the_nile_covariance_is_that_of_statsmodels():
    peer = UnobservedComponents(FLOW, "llevel", use_exact_diffuse=True)
    expected = peer.smooth([NILE["sample"], NILE["level"]], cov_type="approx").cov_params()
    np.testing.assert_allclose(ss.fit(RIVER, YEARS, FLOW, free=["sample", "level"]).cov, expected, rtol=0.01)


@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e12])
def test_a_normal_sample_gives_the_closed_form_in_any_units(unit):
    y = np.random.default_rng(0).normal(-3, 0.1, 400) * unit
    fit = ss.fit(NOISE.replace(params={"mean": unit, "std": unit}), np.arange(400), y, free=["mean", "std"])
    np.testing.assert_allclose(errors_in_standard_errors(fit, {"mean": y.mean(), "std": y.std()}), 0, atol=2e-3)
    np.testing.assert_allclose(list(fit.standard_errors.values()), y.std() / np.sqrt([400, 800]), rtol=5e-3)


def test_a_nonlinear_sdes_parameters_are_found_wherever_they_enter_and_within_their_errors():
    t, misses = np.arange(400) * 0.05, []
    start = PENDULUM.replace(params={"k": 6, "c": 1, "offset": 0, "push": 1, "noise": 0.1, "angle": 1})
    for seed in range(12):
        fit = ss.fit(start, t, ss.simulate(PENDULUM, t, seed=seed).y, free=list(start.params))
        assert fit.converged
        misses.append(errors_in_standard_errors(fit, PENDULUM.params))
    assert np.abs(misses).max() < 4
    assert np.sqrt(np.mean(np.square(misses))) == pytest.approx(1, abs=0.25)


def test_the_likelihood_does_not_jump_where_the_sub_steps_would_change():
    t, free = np.arange(100) * 0.4, Free(PENDULUM.params, ["k"], {})
    series = check_series(t, ss.simulate(PENDULUM, t, seed=0).y)
    likelihood = Likelihood(Family(PENDULUM, free, [series]), ss.EKF(), Options(seed=0))
    likelihood.settle_substeps(free.start)
    stiffnesses = np.linspace(9.5, 10, 40)
    held = [likelihood.terms(np.array([k])).sum() for k in stiffnesses]
    chosen = [ss.filter(PENDULUM.replace(params={"k": k}), t, series.y, ss.EKF()).log_likelihood for k in stiffnesses]
    np.testing.assert_allclose(held, chosen, atol=0.05)
    assert np.abs(np.diff(held, 6)).max() < 1e-3 * np.abs(np.diff(chosen, 6)).max()


@pytest.mark.parametrize("method", [ss.EKF(), ss.EKF(3), ss.UKF()], ids=str)
@pytest.mark.parametrize("name", ["k", "noise"])
def test_a_likelihood_does_not_depend_on_the_values_tried_before(name, method):
    model, t = PENDULUM.replace(x0=ss.Gaussian([1.5, 0], 0.05)), np.arange(30) * 0.1
    free = Free(model.params, [name], {})
    series = check_series(t, ss.simulate(model, t, seed=0).y)
    likelihood = Likelihood(Family(model, free, [series]), method, Options(seed=0))
    likelihood.settle_substeps(free.start)
    first = likelihood.terms(free.start)
    likelihood.terms(3 * free.start)
    with pytest.raises(ss.NumericalError):
        likelihood.terms(np.nan * free.start)
    np.testing.assert_array_equal(likelihood.terms(free.start), first)


def test_a_function_that_refuses_some_values_is_still_called_at_others():
    def h(x, p):
        if float(p.mean) + float(x[0]) < 0:  # which cannot be traced
            raise ValueError("negative")
        return x + p.mean

    y = np.random.default_rng(0).normal(3, 1, 20)
    assert ss.fit(NOISE.replace(h=h), np.arange(20), y, free="mean").params["mean"] == pytest.approx(y.mean(), rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("start", [{"k": 0.5, "push": 2}, {"k": 3, "push": 5}], ids=str)
def test_a_start_so_far_off_that_the_filter_loses_track_is_left_behind(start, seed):
    t = np.arange(300) * 0.3
    y = ss.simulate(PENDULUM, t, seed=seed).y
    fit = ss.fit(PENDULUM.replace(params=start), t, y, free=["k", "push"])
    assert np.abs(errors_in_standard_errors(fit, PENDULUM.params)).max() < 3


@pytest.mark.parametrize("start", [(0.2, 3, 10, 0.5), (-0.5, 100, 1, 1e-4), (0, 0, 0, 1), (20, -30, 0.1, 0.005)])
def test_a_plateau_is_not_taken_for_the_maximum(start):
    truth, t = {"rate": 2, "mean": -3, "push": 1, "noise": 0.05}, np.arange(1000) * 0.05
    model = ss.Model(lambda x, p: p.rate * (p.mean - x), [[1]], lambda p: p.push, lambda p: p.noise, 0, truth)
    y = ss.simulate(model, t, seed=0).y
    near, far = (ss.fit(one, t, y, free=list(truth)) for one in (model, model.replace(params=dict(zip(truth, start)))))
    assert far.log_likelihood == pytest.approx(near.log_likelihood, abs=1e-4)


def test_sub_steps_are_added_when_the_fitted_model_needs_them():
    t = np.arange(12.0)
    y = 1 / np.sqrt(1 + 2 * 3 * t)  # dx/dt = -3 x³, which a single sub-step cannot follow
    model = ss.Model(lambda x, p: -p.rate * x**3, [[1]], 0, ss.PerSample(0.01), 1, {"rate": 0.01})
    assert ss.fit(model, t, y, free="rate").params["rate"] == pytest.approx(3, rel=1e-4)


def volatility_on_a_grid(y, mean, memory, shock):
    x = np.linspace(-7, 5, 150)
    moves = np.exp(-0.5 * ((x - mean - memory * (x[:, None] - mean)) / shock) ** 2)
    law, total = np.exp(-0.5 * (x - mean) ** 2 * (1 - memory**2) / shock**2), 0.0
    moves /= moves.sum(axis=1, keepdims=True)
    for value in y:
        law = law / law.sum() * np.exp(-0.5 * (np.log(2 * np.pi) + x + value**2 * np.exp(-x)))
        total, law = total + np.log(law.sum()), law @ moves
    return total


def test_stochastic_volatility_is_recovered_through_a_particle_filter():
    t, start = np.arange(800), VOLATILITY.replace(params={"mean": 0, "memory": 0.6, "shock": 0.8})
    y = ss.simulate(VOLATILITY, t, seed=0).y[:, 0]
    bounds = {"memory": (-1, 1), "shock": (0, None)}
    fit = ss.fit(start, t, y, ss.KushnerStratonovich(4000), free=list(start.params), bounds=bounds, seed=0)
    assert fit.converged
    assert np.abs(errors_in_standard_errors(fit, VOLATILITY.params)).max() < 3
    # One standard error away along each axis, the exact likelihood must fall by about a half, and evenly.
    best = np.array(list(fit.params.values()))
    for axis in np.linalg.cholesky(fit.cov).T:
        below, middle, above = (volatility_on_a_grid(y, *best + side * axis) for side in (-1, 0, 1))
        assert abs(above - below) / 2 < 0.5
        assert 2 * middle - below - above == pytest.approx(1, abs=0.5)


def test_a_particle_fit_repeats_with_its_seed_and_agrees_with_the_exact_one():
    model = RIVER.replace(x0=ss.Gaussian(1100, 100))
    exact = ss.fit(model, YEARS, FLOW, free="sample")
    first, second = (ss.fit(model, YEARS, FLOW, ss.Zakai(proposal="prior"), free="sample", seed=3) for _ in range(2))
    assert first.params == second.params
    assert abs(errors_in_standard_errors(first, exact.params)) < 0.3
    assert first.standard_errors == pytest.approx(exact.standard_errors, rel=0.2)


def test_many_series_are_pooled_in_any_of_their_forms():
    y, t = np.random.default_rng(1).normal(2, 3, (4, 30, 1)), np.arange(30)
    ragged = [y[0, :, 0], y[1:].ravel()]
    for times, values in [(t, y), (t, list(y)), ([t, np.arange(90)], ragged)]:
        fit = ss.fit(NOISE, times, values, free=["mean", "std"])
        assert fit.params == pytest.approx({"mean": y.mean(), "std": y.std()}, rel=1e-3)


def test_an_array_of_parameters_beside_inputs_gives_least_squares():
    rng = np.random.default_rng(2)
    inputs = rng.normal(size=(2, 50, 3))
    y = inputs @ [[1.0], [-2.0], [0.0]] + rng.normal(size=(2, 50, 1))
    model = NOISE.replace(h=lambda u, p: u @ p.slopes, params={"slopes": np.zeros(3)})
    fit, design = ss.fit(model, np.arange(50), y, free="slopes", inputs=inputs), inputs.reshape(-1, 3)
    assert fit.labels == ("slopes[0]", "slopes[1]", "slopes[2]")
    np.testing.assert_allclose(fit.params["slopes"], np.linalg.lstsq(design, y.ravel(), rcond=None)[0], atol=1e-6)
    np.testing.assert_allclose(fit.cov, np.linalg.inv(design.T @ design), atol=1e-7)


def test_a_function_that_hands_its_parameters_to_scipy_gives_the_same_fit():
    t, plain = np.arange(200), RIVER.replace(g=ss.Discrete(lambda x, p: np.exp(-p.rate) * x), params={"rate": 0.2})
    through_scipy = plain.replace(g=ss.Discrete(lambda x, p: expm(np.array([[-p.rate]], float)) @ x))
    y = ss.simulate(plain, t, seed=0).y
    expected, found = (ss.fit(model, t, y, free=["rate", "sample"]).params for model in (plain, through_scipy))
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_hidden_markov_model_is_fitted_as_by_hmmlearn():
    regimes = ss.Regimes(
        lambda p: [{"mean": mean, "std": std} for mean, std in zip(p.means, p.stds)],
        lambda p: [[1 - p.leave[0], p.leave[0]], [p.leave[1], 1 - p.leave[1]]],
    )
    model = NOISE.replace(regimes=regimes, params={"means": [0, 2], "stds": [1, 0.5], "leave": [0.1, 0.2]})
    t, peer = np.arange(400), GaussianHMM(2, n_iter=500, tol=1e-9, params="tmc", init_params="tc", covars_prior=0)
    y = ss.simulate(model, t, seed=0).y
    peer.startprob_, peer.means_, peer.random_state = np.full(2, 0.5), np.array([[0.0], [2.0]]), 0
    start = model.replace(params={"means": [-1, 1], "stds": [1, 1], "leave": [0.4, 0.4]})
    fit = ss.fit(start, t, y, free=["means", "stds", "leave"], bounds={"leave": (0, 1)})
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # hmmlearn sets arrays' shapes
        peer.fit(y)
    expected = {"means": peer.means_[:, 0], "stds": peer.covars_.ravel() ** 0.5, "leave": 1 - peer.transmat_.diagonal()}
    np.testing.assert_allclose(errors_in_standard_errors(fit, expected), 0, atol=0.01)


def test_a_bound_that_is_reached_is_reported():
    fit = ss.fit(RIVER.replace(params={"level": 0}), YEARS, FLOW, free=list(NILE), bounds={"level": (0, 1000)})
    assert (fit.converged, fit.at_bounds, fit.params["level"]) == (True, ("level",), 1000)
    assert np.isnan(fit.standard_errors["level"])
    rest = ss.fit(RIVER.replace(params={"level": 1000}), YEARS, FLOW, free="sample")
    assert fit.params["sample"] == pytest.approx(rest.params["sample"], rel=1e-4)


def test_a_variance_stops_at_zero_without_being_told():
    y = (-1.0) ** YEARS
    fit = ss.fit(RIVER, YEARS, y, free=list(NILE))
    assert fit.at_bounds == ("level",)
    assert fit.params == pytest.approx({"level": 0, "sample": y.var(ddof=1)}, rel=1e-4)


@pytest.mark.parametrize("v", [lambda p: p.a * p.b, lambda p: p.a + p.b])
def test_parameters_that_the_data_cannot_tell_apart_are_reported(v):
    model = RIVER.replace(v=v, params={"a": 2, "b": 3, "unused": 1})
    with pytest.warns(ss.FitWarning, match="cannot determine a, b, unused"):
        fit = ss.fit(model, YEARS, FLOW, free=["a", "b", "sample", "unused"])
    assert fit.standard_errors == pytest.approx({"a": np.inf, "b": np.inf, "sample": 3146, "unused": np.inf}, rel=0.02)
    assert "not determined" in repr(fit)


@pytest.mark.parametrize("v", [lambda p: p.a * p.b, lambda p: p.a + p.b])
def test_a_particle_fit_names_them_too_or_else_does_not_converge(v):
    model, named = RIVER.replace(v=v, x0=ss.Gaussian(1100, 100), params={"a": 5, "b": 6, "unused": 1}), 0
    for seed in range(3):
        with pytest.warns(ss.FitWarning):
            fit = ss.fit(model, YEARS, FLOW, ss.Zakai(proposal="prior"), free=["a", "b", "sample", "unused"], seed=seed)
        assert fit.undetermined == ("a", "b", "unused") or not fit.converged
        named += fit.undetermined == ("a", "b", "unused")
    assert named >= 2


def test_a_fit_that_is_cut_short_is_reported():
    with pytest.warns(ss.FitWarning) as caught:
        fit = ss.fit(RIVER.replace(params={"level": 1e7, "sample": 1}), YEARS, FLOW, free=list(NILE), iterations=1)
    assert not fit.converged
    assert "not converged" in str(caught[0].message)
    assert "NOT CONVERGED" in repr(fit)


def test_a_likelihood_without_a_maximum_is_not_called_a_fit():
    with pytest.warns(ss.FitWarning):
        ss.fit(NOISE, np.arange(20), np.full(20, 2.0), free=["mean", "std"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"free": ["lvl"]}, r"params \['level', 'sample'\]"),
        ({"free": []}, "free must name"),
        ({"bounds": {"sample": (0, None)}}, "from free names"),
        ({"bounds": {"level": (0, 10)}}, "within its bounds"),
        ({"bounds": {"level": 0}}, r"\(low, high\)"),
        ({"y": np.full(100, np.nan)}, "nothing to fit"),
        ({"y": np.zeros((100, 2))}, "2 columns"),
        ({"t": [YEARS, YEARS], "y": [FLOW, FLOW[1:]]}, "in series 1"),
    ],
)
def test_bad_arguments_are_refused_by_name(changes, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.fit(RIVER, **{"t": YEARS, "y": FLOW, "free": ["level"]} | changes)


@pytest.mark.parametrize(("method", "error"), [(ss.UKF(), 0.01), (ss.Grid(), 0.05), (ss.Ensemble(), 0.5)])
def test_any_method_that_filters_can_fit(method, error):
    model = RIVER.replace(x0=ss.Gaussian(1100, 100))
    exact, found = (ss.fit(model, YEARS[:40], FLOW[:40], one, free="sample", seed=0) for one in (ss.EKF(), method))
    assert np.abs(errors_in_standard_errors(found, exact.params)).max() < error
