"""Random linear models, whose exact laws come from the Kalman recursions."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import linalg

import statespeech as ss
from benchmarks.calibration import exact
from benchmarks.calibration.case import Case

KALMAN = {"EKF": ss.EKF(), "UKF": ss.UKF()}


def linear(
    rng: np.random.Generator,
    length: int = 40,
    noises: int | None = None,
    noise: float = 0.5,
    has_constant: bool = False,
    has_gaps: bool = False,
    has_odd_units: bool = False,
    has_doses: bool = False,
) -> Case:
    size, channels = rng.integers(2, 4), rng.integers(1, 3)
    A, H, V = rng.normal(size=(size, size)), rng.normal(size=(channels, size)), rng.normal(size=(size, noises or size))
    A -= (np.linalg.eigvals(A).real.max() + rng.uniform(0.2, 1)) * np.eye(size)
    if has_constant:
        A[-1] = V[-1] = 0
        A[:-1, :-1] -= max(np.linalg.eigvals(A[:-1, :-1]).real.max() + 0.3, 0) * np.eye(size - 1)
    t = np.cumsum(rng.integers(1, 5, length) if has_gaps else np.full(length, 2)) / 8
    mean, std, scale = rng.normal(size=size), np.full(size, 30.0 if has_gaps else 1.0), noise * rng.uniform(0.5, 2)
    dose, given = 20 * rng.normal(size=size) * has_doses, np.sort(rng.uniform(t[0], t[-1], 2))
    steps = []
    for begin, end in pairwise(t):
        flow, cov = exact.transition(A, V, end - begin)
        ages = np.clip(end - np.array([given, given + 0.03]), 0, end - begin).T if has_doses else ()
        push = sum(np.linalg.solve(A, (linalg.expm(A * old) - linalg.expm(A * new)) @ dose) for old, new in ages)
        steps.append((flow, push, cov))

    # The model is in its own units, and the exact laws are worked out in plain ones.
    units, gauges = (10.0 ** (rng.uniform(-9, 9, count) * has_odd_units) for count in (size, channels))
    origin, epoch = 1e5 * has_odd_units * units, 1.7e9 * has_odd_units
    drift, sensor = units[:, None] * A / units, gauges[:, None] * H / units

    def g(x, t):
        doses = sum((t > start) & (t < start + 0.03) for start in given) * dose if has_doses else 0
        return drift @ (x - origin) + doses

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        plain = exact.kalman(steps, H, np.full(y.shape, scale * factor), mean, np.diag(std**2), y / gauges)
        moved = (law * units + np.array([origin, 0 * origin])[:, None] for law in plain[:2])
        return exact.Laws(*moved, plain.log_likelihood - (~np.isnan(y) * np.log(gauges)).sum())

    w, start = ss.PerSample(lambda p: p.noise * scale * gauges), ss.Gaussian(origin + mean * units, std * units)
    model = ss.Model(g, lambda x: sensor @ (x - origin), units[:, None] * V, w, start, {"noise": 1.0})
    y = ss.simulate(model, epoch + t, seed=rng.integers(2**32)).y
    if has_gaps:
        first = rng.integers(5, 20)
        y[rng.random(y.shape) < 0.3] = y[0] = y[first : first + 10] = np.nan
    return Case(model, epoch + t, y, laws, True)


def regimes(rng: np.random.Generator) -> Case:
    modes = [{"a": rng.uniform(0.5, 1), "b": rng.normal(), "v": v} for v in rng.uniform(0.5, 1.5, 2) * [0.1, 1]]
    leave, scale, t = rng.uniform(0.02, 0.3, 2), rng.uniform(0.2, 0.5), np.arange(12.0)
    chain, steps = np.diag(1 - 2 * leave) + leave[:, None], [(one["a"], one["b"], one["v"] ** 2) for one in modes]
    g, w = ss.Discrete(lambda x, p: p.a * x + p.b), ss.PerSample(lambda p: p.noise * scale)
    model = ss.Model(g, [[1]], lambda p: p.v, w, ss.Gaussian(0, 1), {"noise": 1.0}, ss.Regimes(modes, chain))
    y = ss.simulate(model, t, seed=rng.integers(2**32)).y
    y[4:6] = np.nan
    return Case(model, t, y, lambda y, factor: exact.switching(steps, chain, scale * factor, y), False)


def tied(rng: np.random.Generator, has_correlation: bool) -> Case:
    """A random walk that is kicked at known times, or whose noise the samples share through a second state."""
    v, scale, t, rho = (
        rng.uniform(0.5, 1.5),
        rng.uniform(0.3, 1),
        np.arange(30.0),
        rng.uniform(-0.8, 0.8) * has_correlation,
    )
    times, kick = np.zeros(0) if has_correlation else rng.uniform(0, 29, 4), 3 * rng.normal()
    root = np.array([v, 1.0])
    steps = [(np.diag([1.0, 0]), np.array([kick * (times // 1 == k).sum(), 0]), np.outer(root, root)) for k in t[:-1]]

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        H, noises = np.array([[1, rho * scale * factor]]), np.full(y.shape, scale * factor * np.sqrt(1 - rho**2))
        filtered, smoothed, total = exact.kalman(steps, H, noises, np.zeros(2), np.eye(2), y)
        return exact.Laws(filtered[..., :1], smoothed[..., :1], total)

    parts = {"correlation": rho} if has_correlation else {"events": [ss.Event(times, lambda x: x + kick)]}
    model = ss.Model(0, [[1]], v, ss.PerSample(lambda p: p.noise * scale), ss.Gaussian(0, 1), {"noise": 1.0}, **parts)
    return Case(model, t, ss.simulate(model, t, seed=rng.integers(2**32)).y, laws, True)


def _seen_directly(rng: np.random.Generator, A: np.ndarray, H: np.ndarray, scales: np.ndarray) -> tuple:
    """A model of dX = A X dt + dV from a standard normal start, with its times, samples and exact steps."""
    t, size = np.arange(30) / 4, len(A)
    model = ss.Model(
        A, H, 1.0, ss.PerSample(lambda p: p.noise * scales), ss.Gaussian(np.zeros(size), 1), {"noise": 1.0}
    )
    flow, cov = exact.transition(A, np.eye(size), 0.25)
    return model, t, ss.simulate(model, t, seed=rng.integers(2**32)).y, [(flow, 0.0, cov)] * (len(t) - 1)


def _stable(rng: np.random.Generator, size: int) -> np.ndarray:
    A = rng.normal(size=(size, size))
    return A - (np.linalg.eigvals(A).real.max() + rng.uniform(0.2, 1)) * np.eye(size)


def _from_standard_start(steps: list, H: np.ndarray, scales: np.ndarray) -> Callable:
    size = H.shape[1]
    return lambda y, factor: exact.kalman(steps, H, np.full(y.shape, scales * factor), np.zeros(size), np.eye(size), y)


def exact_samples(rng: np.random.Generator) -> Case:
    """Three states in two channels, of which one has no noise."""
    H, scales = rng.normal(size=(2, 3)), np.array([0, rng.uniform(0.3, 1)])
    model, t, y, steps = _seen_directly(rng, _stable(rng, 3), H, scales)
    y[rng.random(y.shape) < 0.2] = np.nan
    return Case(model, t, y, _from_standard_start(steps, H, scales), True, KALMAN)


def diffuse_start(rng: np.random.Generator) -> Case:
    """H is square, so the first sample alone gives the state a Gaussian law, and has the density 1 / |det H|."""
    H, scales = rng.normal(size=(2, 2)), rng.uniform(0.3, 1, 2)
    model, t, y, steps = _seen_directly(rng, _stable(rng, 2), H, scales)

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        root, later = np.linalg.solve(H, np.diag(scales * factor)), np.vstack([y[:1] * np.nan, y[1:]])
        rest = exact.kalman(steps, H, np.full(y.shape, scales * factor), np.linalg.solve(H, y[0]), root @ root.T, later)
        # Durbin and Koopman keep each diffuse channel's 1 / √2π.
        return rest._replace(log_likelihood=rest.log_likelihood - np.log(2 * np.pi * abs(np.linalg.det(H))))

    return Case(model.replace(x0=ss.Gaussian([0, 0], np.inf)), t, y, laws, True, KALMAN)


def ring(rng: np.random.Generator) -> Case:
    """Twenty states that each pull on their neighbours, and are each seen."""
    H, scales = np.eye(20), rng.uniform(0.3, 1, 20)
    A = rng.uniform(0.2, 0.5) * (np.roll(H, 1, 0) + np.roll(H, -1, 0) - 2 * H) - rng.uniform(0.5, 1) * H
    model, t, y, steps = _seen_directly(rng, A, H, scales)
    methods = {"Ensemble": ss.Ensemble(400, radius=8, period=20)}
    return Case(model, t, y, _from_standard_start(steps, H, scales), True, methods)
