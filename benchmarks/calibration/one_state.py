"""Random models of one state, whose exact laws come from a chain on fine nodes."""

from collections.abc import Callable

import numpy as np
from scipy import stats

import statespeech as ss
from benchmarks.calibration import exact
from benchmarks.calibration.case import Case


def well(rng: np.random.Generator, barrier: float, h: Callable, dof: float) -> Case:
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


def queue(rng: np.random.Generator, has_jumps: bool) -> Case:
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


def square_root(rng: np.random.Generator) -> Case:
    """It touches zero. The nodes stand for cells that narrow toward there."""
    level, edges = rng.uniform(0.1, 0.4), np.linspace(0, 3, 301) ** 2
    x, scale = (edges[1:] + edges[:-1]) / 2, -np.expm1(-1 / 8) / 4
    moves = np.diff(stats.ncx2.cdf(edges, 4 * level, x[:, None] * np.exp(-1 / 8) / scale, scale=scale))
    return _chain(rng, np.arange(13) / 8, x, moves, rng.uniform(0.25, 0.5), g=lambda x: level - x, v=np.sqrt, lower=0)


def growing_noise(rng: np.random.Generator) -> Case:
    """The samples' noise grows with the state."""
    v, scale, x, t = rng.uniform(0.6, 1), rng.uniform(0.2, 0.5), np.linspace(-4, 4, 801), np.arange(40) / 4
    moves = exact.diffusion_on_nodes(x, x**2 / 2, v, 0.25)

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        densities = stats.norm.pdf(y, x, scale * factor * np.exp(x / 2))
        return exact.forward_backward(x, stats.norm(0, 0.6).pdf(x), moves, densities)

    w = ss.PerSample(lambda x, p: p.noise * scale * np.exp(x / 2))
    model = ss.Model([[-1]], [[1]], v, w, ss.Gaussian(0, 0.6), {"noise": 1.0})
    return Case(model, t, ss.simulate(model, t, seed=rng.integers(2**32)).y, laws, False)


def shot_noise(rng: np.random.Generator) -> Case:
    """A state that relaxes between kicks, so that it matters just when in a sub-step each comes."""
    x, t, rate, nodes = np.linspace(-4, 14, 901), np.arange(20) / 2, rng.uniform(0.3, 1), rng.integers(40, 80)
    v, scale = rng.uniform(0.5, 0.8), rng.uniform(0.3, 0.6)
    moves = exact.diffusion_on_nodes(x, x**2 / 2, v, 0.5, rate * np.eye(len(x), k=nodes))

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        return exact.forward_backward(x, stats.norm(0, 0.6).pdf(x), moves, stats.norm.pdf(y, x, scale * factor))

    w, jumps = ss.PerSample(lambda p: p.noise * scale), [ss.Jump(rate, x[nodes] - x[0])]
    model = ss.Model([[-1]], [[1]], v, w, ss.Gaussian(0, 0.6), {"noise": 1.0}, jumps=jumps)
    return Case(model, t, ss.simulate(model, t, seed=rng.integers(2**32)).y, laws, False)


def growth(rng: np.random.Generator) -> Case:
    """Geometric Brownian motion in Stratonovich's form, under one of the solvers. Its logarithm is a random walk."""
    solver = rng.choice([ss.EulerMaruyama(), ss.Milstein(), ss.StochasticRungeKutta(), ss.ImplicitEuler()])
    rate, v, scale = rng.uniform(-0.2, 0.2), rng.uniform(0.2, 0.35), rng.uniform(0.1, 0.3)
    logs, t = np.linspace(-5, 5, 1001), np.arange(20) / 8
    x, moves = np.exp(logs), stats.norm.pdf(logs - logs[:, None], rate / 8, v / 8**0.5) * (logs[1] - logs[0])

    def laws(y: np.ndarray, factor: float) -> exact.Laws:
        return exact.forward_backward(x, x * stats.norm(1, 0.1).pdf(x), moves, stats.norm.pdf(y, x, scale * factor))

    w, options = ss.PerSample(lambda p: p.noise * scale), {"solver": solver, "step": 1 / 64}
    model = ss.Model([[rate]], [[1]], lambda x: v * x, w, ss.Gaussian(1, 0.1), {"noise": 1.0}, stratonovich=True)
    y = ss.simulate(model, t, seed=rng.integers(2**32), **options).y
    return Case(
        model, t, y, laws, False, {"KushnerStratonovich": ss.KushnerStratonovich(), "Zakai": ss.Zakai()}, options
    )
