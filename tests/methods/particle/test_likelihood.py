"""The likelihood's estimate has the right mean, however few the particles."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import statespeech as ss

AR = ss.Model(ss.Discrete(lambda x: 0.9 * x), [[1]], 1.0, ss.PerSample(0.3), ss.Gaussian(0, 1))
SPRING = ss.Model([[0, 1], [-4, -1]], [[1, 0]], [0, 1.5], ss.PerSample(0.01), ss.Gaussian([1, 0], 1))
WELL = ss.Model(lambda x: 2 * (x - x**3), lambda x: x + x**3, 1.0, ss.PerSample(0.1), ss.Gaussian(0, 1))
CASES = {
    "autoregression": (AR, np.arange(30.0), ss.EKF(), 100),
    "ten particles": (AR, np.arange(8.0), ss.EKF(), 10),
    "precise after a gap": (SPRING, np.arange(12) * 0.2, ss.EKF(), 30),
    "adaptive sub-steps": (WELL, np.arange(10) * 0.4, ss.Grid(), 20),
    "two peaks": (WELL.replace(g=[[-1]], h=np.square), np.arange(10) * 0.1, ss.Grid(), 20),
    "heavy tails": (AR.replace(w=ss.StudentT(0.05, 3)), np.arange(10.0), ss.Grid(4096), 20),
    "a start in a box": (AR.replace(x0=ss.Uniform(-20, 20), v=0.2), np.arange(8.0), ss.Grid(4096), 20),
    "a density": (
        AR.replace(w=ss.Density(lambda y, hx: np.log(5) - 10 * abs(y[0] - hx[0]), lambda hx, rng: hx)),
        np.arange(8.0),
        ss.Grid(4096),
        20,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_likelihood_is_unbiased(name):
    model, t, reference, count = CASES[name]
    y = ss.simulate(model, t, seed=0).y
    y[4:6] = np.nan
    exact = ss.filter(model, t, y, reference).log_likelihood
    runs = (ss.filter(model, t, y, ss.KushnerStratonovich(count), seed=seed) for seed in range(3000))
    ratios = np.exp([run.log_likelihood - exact for run in runs])
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.2


def test_the_likelihood_of_constants_after_a_surprising_sample(data):
    def concentration(x, t, u):
        ke, ka, clearance = np.exp(-2.455), np.exp(0.466 + x[0]), np.exp(-3.227 + x[1])
        return np.array([u[0] * ke * ka / clearance / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))])

    model, total = ss.Model(0, concentration, 0, ss.PerSample(0.709), ss.Gaussian([0, 0], [0.644, 0.167])), 0.0
    for _, rows in pd.read_csv(data / "series" / "theophylline.csv").groupby("subject"):
        post = ss.filter(model, rows.hours, rows.concentration, ss.Zakai(10_000), inputs=rows[["dose"]], seed=0)
        total += post.log_likelihood
    assert total == pytest.approx(-177.72, abs=0.3)  # by quadrature
