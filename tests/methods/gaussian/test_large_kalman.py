"""Kalman methods on enough states to take their tiled routes, against the covariance form in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import statespeech as ss

STEP, NOISE = 0.05, 0.3


def diffusions(size):
    scales = np.linspace(0.2, 0.6, size)
    return {
        "own noises": lambda x: np.diag(scales),
        "state-dependent": lambda x: np.diag(scales * (1.5 + np.sin(x))),
        "some quiet": lambda x: np.diag(scales * (np.arange(size) % 4 > 0)),
        "reversed": lambda x: np.diag(scales)[::-1],
        "faint": lambda x: 1e-7 * np.diag(scales),
        "shared": lambda x: np.diag(scales) + 0.2 * np.eye(size, k=1),
    }


def naive(coupling, v, picks, start, y, substeps):
    """The filter's and the Rauch–Tung–Striebel smoother's (mean, covariance) at each time, and the log-likelihood."""
    mean, cov, total, filtered, predicted = start.mean, start.cov, 0.0, [], []
    for seen in y:
        flow = np.eye(len(mean))
        for _ in range(substeps if filtered else 0):
            slope = (1 - STEP) * np.eye(len(mean)) + STEP * coupling / np.cosh(mean) ** 2
            cov, flow = slope @ cov @ slope.T + STEP * v(mean) @ v(mean).T, slope @ flow
            mean = mean + STEP * (coupling @ np.tanh(mean) - mean)
        predicted.append((mean, cov, flow))
        spread, miss = picks @ cov @ picks.T + NOISE**2 * np.eye(len(seen)), seen - picks @ mean
        total -= (miss @ np.linalg.solve(spread, miss) + np.linalg.slogdet(2 * np.pi * spread)[1]) / 2
        gain = np.linalg.solve(spread, picks @ cov).T
        mean, cov = mean + gain @ miss, cov - gain @ spread @ gain.T
        filtered.append((mean, cov))
    smoothed = [filtered[-1]]
    for (mean, cov), (ahead, ahead_cov, flow) in zip(filtered[-2::-1], predicted[:0:-1]):
        gain, (later, later_cov) = np.linalg.solve(ahead_cov, flow @ cov).T, smoothed[0]
        smoothed.insert(0, (mean + gain @ (later - ahead), cov + gain @ (later_cov - ahead_cov) @ gain.T))
    return filtered, smoothed, total


@pytest.mark.parametrize(("size", "substeps"), [(9, 2), (14, 1), (19, 3)])
@pytest.mark.parametrize("kind", diffusions(1))
def test_the_ekf_and_its_smoother_equal_the_covariance_form(size, substeps, kind):
    rng, v = np.random.default_rng(size), diffusions(size)[kind]
    coupling, picks = rng.normal(size=(size, size)) / size**0.5, np.eye(size)[1::2]
    start = ss.Gaussian(rng.normal(size=size), std=0.5)
    given = v if kind == "state-dependent" else v(0)
    model = ss.Model(lambda x: coupling @ np.tanh(x) - x, lambda x: x[1::2], given, ss.PerSample(NOISE), start)
    t = np.arange(12) * STEP * substeps
    y = ss.simulate(model, t, step=STEP, seed=0).y
    *laws, total = naive(coupling, v, picks, start, y, substeps)
    for verb, law in zip((ss.filter, ss.smooth), laws):
        result = verb(model, t, y, ss.EKF(), step=STEP)
        assert_allclose(result.mean, [mean for mean, _ in law], atol=1e-10)
        assert_allclose(result.cov, [cov for _, cov in law], atol=1e-10)
        assert (result.cov == result.cov.transpose(0, 2, 1)).all()
        assert result.log_likelihood == pytest.approx(total, abs=1e-9)


def test_components_that_are_known_exactly_stay_so_beside_noisy_ones():
    v = 1.0 * (np.arange(13) % 3 > 0)
    model = ss.Model(ss.Discrete(lambda x: x), lambda x: x[:1], v, ss.PerSample(1.0), np.arange(13.0))
    result = ss.filter(model, np.arange(5), np.zeros(5), ss.EKF())
    assert_allclose(result.cov, np.arange(5)[:, None, None] * np.diag(v), rtol=1e-14, atol=0)
