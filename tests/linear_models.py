"""Linear models with their exact answers, and measures of how far a result is from another."""

import numpy as np

import statespeech as ss
from tests.references import dense_posterior, discretise


def random_case(seed, sizes=(1, 2, 3, 5), length=12):
    """A model with a singular or full v, correlated noise, uneven times and gaps; its data; and the exact answer."""
    rng = np.random.default_rng(seed)
    size, channels = sizes[seed % len(sizes)], 1 + seed % 3
    A, b, H = rng.normal(size=(size, size)) - np.eye(size), rng.normal(size=size), rng.normal(size=(channels, size))
    V = rng.normal(size=(size, size if seed % 8 < 4 else 1))
    S = rng.normal(size=(channels, channels)) + 2 * np.eye(channels)
    R, mean, root = 0.1 * S @ S.T + 0.01 * np.eye(channels), rng.normal(size=size), rng.normal(size=(size, size))
    cov = root @ root.T * (seed % 5 > 0)  # every fifth start is known exactly
    model = ss.Model(g=lambda x: A @ x + b, h=H, v=V, w=ss.PerSample(cov=R), x0=ss.Gaussian(mean, cov=cov))
    t = np.cumsum(rng.uniform(0.05, 0.5, length))
    y = ss.simulate(model, t, seed=seed).y
    y[rng.random(y.shape) < 0.2], y[3:5] = np.nan, np.nan
    return model, t, y, dense_posterior([discretise(A, V, span, b) for span in np.diff(t)], H, R, mean, cov, y)


def precise_case(length=150):
    """Eight states seen through ten channels, whose noise is far below one step of the state's."""
    rng = np.random.default_rng(0)
    A, H = 0.5 * rng.normal(size=(8, 8)) - 2 * np.eye(8), rng.normal(size=(10, 8))
    model = ss.Model(g=A, h=H, v=1.0, w=ss.PerSample(0.02), x0=ss.Gaussian(np.zeros(8), 1.0))
    return model, ss.simulate(model, np.arange(length) * 0.05, seed=0)


def oscillator(scale=1.0, **changes):
    parts = {
        "g": np.array([[0, 1], [-2, -0.3]]),
        "h": np.array([[1.0, 0]]),
        "v": [0, 0.5 * scale],
        "w": ss.PerSample(0.1 * scale),
        "x0": ss.Gaussian([scale, 0], 0.4 * scale),
    }
    return ss.Model(**parts | changes)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def gaps(result, exact):
    """The RMS errors of the means and of the deviations, in the exact deviations."""
    return rms((result.mean - exact.mean) / exact.std), rms(result.std / exact.std - 1)
