import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import statespeech as ss

pytestmark = pytest.mark.filterwarnings("error")


def concentration(x, t, u, p):
    ke, ka, clearance = np.exp(p.ke), np.exp(p.ka + x[0]), np.exp(p.clearance + x[1])
    return np.array([u[0] * ke * ka / clearance / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))])


@pytest.fixture(scope="module")
def fit_theophylline(data):
    params = {"ke": -2.5, "ka": 0.5, "clearance": -3.0, "noise": 1.0, "spreads": np.array([0.5, 0.3])}
    model = ss.Model(
        0, concentration, 0, ss.PerSample(lambda p: p.noise), lambda p: ss.Gaussian([0, 0], p.spreads), params
    )
    subjects = [rows for _, rows in pd.read_csv(data / "series" / "theophylline.csv").groupby("subject")]
    t, y, doses = ([rows[column] for rows in subjects] for column in ("hours", "concentration", ["dose"]))
    return lambda method: ss.fit(model, t, y, method, inputs=doses, free=list(params), seed=0)


def test_the_default_gives_theophylline_s_absorption(fit_theophylline):
    fit = fit_theophylline(None)
    assert fit.converged and isinstance(fit.method, ss.KushnerStratonovich)
    assert fit.params["ka"] == pytest.approx(0.47, abs=0.05)
    assert fit.log_likelihood == pytest.approx(-177.72, abs=0.4)  # both by quadrature


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF()], ids=str)
def test_a_method_that_was_asked_for_is_kept_but_not_called_converged(method, fit_theophylline):
    with pytest.warns(ss.FitWarning, match="likelihood is in doubt"):
        fit = fit_theophylline(method)
    assert fit.method == method and not fit.converged


def test_a_bent_sensor_is_fitted_as_by_quadrature():
    model = ss.Model(
        ss.Discrete(lambda x: 0 * x),
        lambda x, p: np.exp(x + p.level),
        0.8,
        ss.PerSample(0.3),
        ss.Gaussian(0, 0.8),
        {"level": 0.0},
    )
    t, x = np.arange(300), np.linspace(-5, 5, 2001)[:, None]
    y = ss.simulate(model, t, seed=0).y[:, 0]

    def cost(level):
        return -special.logsumexp(stats.norm(0, 0.8).logpdf(x) + stats.norm(np.exp(x + level), 0.3).logpdf(y), 0).sum()

    exact, fit = optimize.minimize_scalar(cost, (-0.1, 0.1)).x, ss.fit(model, t, y, free="level", seed=0)
    assert fit.converged and abs(fit.params["level"] - exact) < 0.5 * fit.standard_errors["level"]
    with pytest.warns(ss.FitWarning):
        assert (
            abs(ss.fit(model, t, y, ss.EKF(), free="level").params["level"] - exact) > 3 * fit.standard_errors["level"]
        )


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"w": ss.StudentT(0.3, 4)},
        {"regimes": ss.Regimes([{"pull": -0.3}, {"pull": 0.3}], [[0.95, 0.05], [0.05, 0.95]])},
    ],
    ids=["plain", "heavy tails", "regimes"],
)
def test_a_model_that_the_ekf_serves_stays_with_it(changes):
    g = ss.Discrete(lambda x, p: p.memory * np.sin(x) + p.pull)
    model = ss.Model(g, lambda x: x, 0.3, ss.PerSample(0.3), ss.Gaussian(0, 0.3), {"memory": 0.7, "pull": 0.0})
    model, t = model.replace(**changes), np.arange(150)
    fit = ss.fit(model, t, ss.simulate(model, t, seed=0).y, free="memory")
    assert fit.converged and fit.method == ss.EKF()


def test_a_start_that_is_not_gaussian_is_fitted_by_particles():
    model = ss.Model(
        ss.Discrete(lambda x, p: p.a * x), lambda x: x, 0.3, ss.PerSample(0.3), ss.Uniform(0, 3), {"a": 0.8}
    )
    fit = ss.fit(model, np.arange(100), ss.simulate(model, np.arange(100), seed=0).y, free="a", seed=0)
    assert fit.converged and abs(fit.params["a"] - 0.8) < 3 * fit.standard_errors["a"]


def test_exact_samples_of_a_skewed_transition_give_no_converged_fit():
    """Nothing can check the Kalman filters here, and their maximum lies several standard errors from the true one."""
    y = np.exp(np.r_[0, np.random.default_rng(0).normal(0, 0.6, 299).cumsum()])
    model = ss.Model(lambda x, p: p.m * x, [[1]], lambda x, p: p.s * x, ss.PerSample(0), 1.0, {"m": 0.1, "s": 0.3})
    with pytest.warns(ss.FitWarning, match="innovations are skewed"):
        assert not ss.fit(model, np.arange(300), y, free=["m", "s"]).converged
