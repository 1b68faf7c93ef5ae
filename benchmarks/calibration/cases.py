"""Families of seeded random models, each with its data and its exact laws."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

import statespeech as ss
from benchmarks.calibration import exact


class Case(NamedTuple):
    model: ss.Model  # whose parameter `noise` scales w
    t: np.ndarray
    y: np.ndarray
    laws: Callable[[np.ndarray, float], exact.Laws]  # given any samples and that parameter
    is_gaussian: bool


def _linear(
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


def _one_state(rng: np.random.Generator, barrier: float, h: Callable, dof: float) -> Case:
    """A ball in the potential x⁴ / 4 - barrier x² / 2."""
    barrier, v, scale = barrier * rng.uniform(0.7, 1.3), rng.uniform(0.6, 1), rng.uniform(0.15, 0.4)
    x, t, mean = np.linspace(-4, 4, 801), np.arange(40) / 4, rng.uniform(-0.3, 0.3)
    moves, law = exact.diffusion_on_nodes(x, x**4 / 4 - barrier * x**2 / 2, v, 0.25), stats.t(dof)

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        densities = law.pdf((y - h(x)) / (scale * factor)) / (scale * factor)
        return exact.forward_backward(x, stats.norm(mean, 0.6).pdf(x), moves, densities)

    w = ss.PerSample(lambda p: p.noise * scale) if dof == np.inf else ss.StudentT(lambda p: p.noise * scale, dof)
    model = ss.Model(lambda x: barrier * x - x**3, h, v, w, ss.Gaussian(mean, 0.6), {"noise": 1.0})
    y = ss.simulate(model, t, seed=rng.integers(2**32)).y
    if dof < np.inf:
        y[rng.integers(len(t), size=2)] += 100 * rng.normal(size=(2, 1))
    return Case(model, t, y, laws, False)


def _regimes(rng: np.random.Generator) -> Case:
    modes = [{"a": rng.uniform(0.5, 1), "b": rng.normal(), "v": v} for v in rng.uniform(0.5, 1.5, 2) * [0.1, 1]]
    leave, scale, t = rng.uniform(0.02, 0.3, 2), rng.uniform(0.2, 0.5), np.arange(12.0)
    chain, steps = np.diag(1 - 2 * leave) + leave[:, None], [(one["a"], one["b"], one["v"] ** 2) for one in modes]
    g, w = ss.Discrete(lambda x, p: p.a * x + p.b), ss.PerSample(lambda p: p.noise * scale)
    model = ss.Model(g, [[1]], lambda p: p.v, w, ss.Gaussian(0, 1), {"noise": 1.0}, ss.Regimes(modes, chain))
    y = ss.simulate(model, t, seed=rng.integers(2**32)).y
    y[4:6] = np.nan
    return Case(model, t, y, lambda y, factor: exact.switching(steps, chain, scale * factor, y), False)


def _chain(
    rng: np.random.Generator, t: np.ndarray, x: np.ndarray, moves: np.ndarray, scale: float, **parts: object
) -> Case:
    """One state that is seen directly. It starts at one of three of the nodes x, among which it `moves`."""
    start = np.isin(np.arange(len(x)), [2, 3, 5])

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        return exact.forward_backward(x, start, moves, stats.norm.pdf(y, x, scale * factor))

    w = ss.PerSample(lambda p: p.noise * scale)
    model = ss.Model(h=lambda x: x, w=w, x0=ss.Samples(x[start]), params={"noise": 1.0}, **parts)
    return Case(model, t, ss.simulate(model, t, seed=rng.integers(2**32)).y, laws, False)


def _queue(rng: np.random.Generator, has_jumps: bool) -> Case:
    """Arrivals at a steady rate, each of which leaves at a rate of its own; as jumps, or as two draws in each step."""
    arrivals, departures, x = rng.uniform(2, 6), rng.uniform(0.5, 1.5), np.arange(60.0)
    stay = np.exp(-departures / 2)
    newcomers = stats.poisson.pmf(x - x[:, None], arrivals * (1 - stay) / departures)

    def step(x, dt, rng):
        kept = np.exp(-departures * dt)
        return rng.binomial(x, kept) + rng.poisson(arrivals * (1 - kept) / departures)

    jumps = [ss.Jump(arrivals, 1), ss.Jump(lambda x: departures * x[0], -1)]
    parts = {"jumps": jumps} if has_jumps else {"g": ss.Discrete(step, dt=0.2)}
    return _chain(
        rng, np.arange(30) / 2, x, stats.binom.pmf(x, x[:, None], stay) @ newcomers, rng.uniform(0.8, 2), **parts
    )


def _square_root(rng: np.random.Generator) -> Case:
    """It touches zero. The nodes stand for cells that narrow toward there."""
    level, edges = rng.uniform(0.1, 0.4), np.linspace(0, 3, 301) ** 2
    x, scale = (edges[1:] + edges[:-1]) / 2, -np.expm1(-1 / 8) / 4
    moves = np.diff(stats.ncx2.cdf(edges, 4 * level, x[:, None] * np.exp(-1 / 8) / scale, scale=scale))
    return _chain(rng, np.arange(13) / 8, x, moves, rng.uniform(0.25, 0.5), g=lambda x: level - x, v=np.sqrt, lower=0)


def _tied(rng: np.random.Generator, has_correlation: bool) -> Case:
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


def _growing_noise(rng: np.random.Generator) -> Case:
    """The samples' noise grows with the state."""
    v, scale, x, t = rng.uniform(0.6, 1), rng.uniform(0.2, 0.5), np.linspace(-4, 4, 801), np.arange(40) / 4
    moves = exact.diffusion_on_nodes(x, x**2 / 2, v, 0.25)

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        densities = stats.norm.pdf(y, x, scale * factor * np.exp(x / 2))
        return exact.forward_backward(x, stats.norm(0, 0.6).pdf(x), moves, densities)

    w = ss.PerSample(lambda x, p: p.noise * scale * np.exp(x / 2))
    model = ss.Model([[-1]], [[1]], v, w, ss.Gaussian(0, 0.6), {"noise": 1.0})
    return Case(model, t, ss.simulate(model, t, seed=rng.integers(2**32)).y, laws, False)


FAMILIES = {
    "singular noise": partial(_linear, noises=1),
    "precise samples": partial(_linear, noise=1e-3),
    "gaps": partial(_linear, has_gaps=True, noise=0.1),
    "constants": partial(_linear, has_constant=True),
    "long runs": partial(_linear, length=1500),
    "odd units": partial(_linear, has_odd_units=True),
    "doses": partial(_linear, has_doses=True),
    "outliers": partial(_one_state, barrier=-1.0, h=lambda x: x, dof=3),
    "several modes": partial(_one_state, barrier=1.5, h=lambda x: x**2 + x / 10, dof=np.inf),
    "regimes": _regimes,
    "counts": partial(_queue, has_jumps=False),
    "jumps": partial(_queue, has_jumps=True),
    "bounds": _square_root,
    "events": partial(_tied, has_correlation=False),
    "correlated noise": partial(_tied, has_correlation=True),
    "growing noise": _growing_noise,
}


def case(family: str, seed: int) -> Case:
    return FAMILIES[family](np.random.default_rng([seed, list(FAMILIES).index(family)]))
