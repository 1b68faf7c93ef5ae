"""Posteriors of parameters, beside BlackJAX, hand-written JAX and `particles`.

On the linear models each side warms up four chains and takes 1,000 draws from each, by NUTS with a dense metric.
The time is for one effective draw of the worst parameter. BlackJAX runs its chains in one `vmap`, or in turn if that
is faster.

On stochastic volatility, with 945 samples, each side takes iterations of particle marginal Metropolis–Hastings with the
particles that our warm-up chose. JAX is given our tuned proposal, and `particles` is credited with as many effective
draws for each iteration as ours, though its random walk gives fewer.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from particles import distributions, mcmc, state_space_models
from scipy import stats

import statespeech as ss
from benchmarks.speed import jax_peer  # noqa: F401 (for its settings of JAX)
from benchmarks.speed.race import Race, run
from benchmarks.speed.rows_gradients import discrete_model, jax_log_likelihood
from statespeech.inference.diagnostics import diagnose
from statespeech.inference.metropolis import DOF

CHAINS, WARMUP, DRAWS = 4, 320, 1000
VOLATILITY = ss.Model(
    ss.Discrete(lambda x, p: p.phi * x),
    h=lambda x: x,
    v=lambda p: p.sigma,
    w=ss.Density(lambda y, hx, p: -(np.log(2 * np.pi * p.beta**2) + hx[0] + (y[0] / p.beta) ** 2 * np.exp(-hx[0])) / 2),
    x0=ss.Gaussian(0, 0.7),
    params={"phi": 0.975, "sigma": 0.175, "beta": 0.65},
)
PRIORS = {"phi": stats.beta(20, 1.5, -1, 2), "sigma": stats.gamma(4, scale=0.04), "beta": stats.lognorm(0.5, scale=0.7)}


def _blackjax(log_likelihood: Callable, params: dict[str, float], y: np.ndarray) -> Callable[[], np.ndarray]:
    """Each parameter is log-normal about its true value."""
    centre = jnp.log(jnp.array(list(params.values())))

    def log_density(q: Any) -> Any:
        return log_likelihood(dict(zip(params, jnp.exp(q))), y) - 2 * jnp.sum((q - centre) ** 2)

    def chain(key: Any) -> Any:
        first, second = jax.random.split(key)
        warmup = blackjax.window_adaptation(
            blackjax.nuts, log_density, is_mass_matrix_diagonal=False, adaptation_info_fn=lambda *_: None
        )
        (state, tuning), _ = warmup.run(first, centre, WARMUP)
        step = blackjax.nuts(log_density, **tuning).step

        def iteration(state: Any, key: Any) -> Any:
            state = step(key, state)[0]
            return state, jnp.exp(state.position)

        return jax.lax.scan(iteration, state, jax.random.split(second, DRAWS))[1]

    keys = jax.random.split(jax.random.key(0), CHAINS)
    ways = [partial(lambda f: np.asarray(f(keys)), jax.jit(f)) for f in (jax.vmap(chain), partial(jax.lax.map, chain))]
    return min(ways, key=lambda way: run(Race("", None, None, way))[1])


def _linear(name: str, f: Callable, size: int, seen: int, own: dict[str, float], length: int) -> Race:
    params, t = own | {"q": 0.3, "r": 0.5}, np.arange(float(length))
    model = discrete_model(f, lambda x, p, xp: x[:seen], size, params)
    y, priors = ss.simulate(model, t, seed=0).y, {key: stats.lognorm(0.5, scale=value) for key, value in params.items()}

    def ours() -> np.ndarray:
        return np.stack(list(ss.infer(model, t, y, priors=priors, draws=DRAWS, seed=0).samples.values()), axis=-1)

    return Race(
        f"{name}, {len(params)} parameters, {length} samples",
        "BlackJAX",
        _blackjax(jax_log_likelihood(f, lambda x, p, xp: x[:seen], size), params, y),
        ours,
        lambda a, b: (np.abs(a.mean(axis=(0, 1)) - b.mean(axis=(0, 1))) < 0.15 * b.std(axis=(0, 1))).all(),
        3,
        (1, "effective draw"),
        gain=lambda draws: diagnose(draws).ess.min(),
    )


def _jax_metropolis(y: np.ndarray, count: int, proposals: Any, iterations: int) -> Callable[[], float]:
    """Its filter is in float32. Returns the mean of φ."""
    squares, even = jnp.float32(y**2), jnp.full(count, -np.log(count), jnp.float32)

    def resample(x: Any, weights: Any, offset: Any) -> Any:
        ends = jnp.ceil(jnp.cumsum(weights) * count - offset).astype(jnp.int32)
        return x[jnp.cumsum(jnp.zeros(count, jnp.int32).at[ends].add(1, mode="drop")).clip(max=count - 1)], even

    def log_density(q: Any, key: Any) -> Any:
        phi, sigma, beta = jnp.float32(jnp.array([jnp.tanh(q[0] / 2), jnp.exp(q[1]), jnp.exp(q[2])]))
        first, second = jax.random.split(key)
        normals = jax.random.normal(first, (1 + len(y), count), jnp.float32)

        def sample(carry: Any, row: Any) -> Any:
            (x, logs), (square, normal, offset) = carry, row
            logs -= (x + square / beta**2 * jnp.exp(-x)) / 2
            weights = jnp.exp(logs - logs.max())
            total, weights = logs.max() + jnp.log(weights.sum()), weights / weights.sum()
            is_uneven = weights @ weights > 2 / count
            x, logs = jax.lax.cond(is_uneven, resample, lambda *_: (x, logs - total), x, weights, offset)
            return (phi * x + sigma * normal, logs), total

        rows = squares, normals[1:], jax.random.uniform(second, (len(y),), jnp.float32)
        total = jax.lax.scan(sample, (0.7 * normals[0], even), rows)[1].sum() - len(y) * q[2]
        prior = 20 * jax.nn.log_sigmoid(q[0]) + 1.5 * jax.nn.log_sigmoid(-q[0]) + 4 * q[1] - 25 * jnp.exp(q[1])
        return total + prior - 2 * (q[2] - np.log(0.7)) ** 2

    def log_student(q: Any) -> Any:
        return -(DOF + 3) / 2 * jnp.log(DOF + jnp.sum((np.linalg.inv(proposals.factor) @ (q - proposals.centre)) ** 2))

    def iteration(state: Any, key: Any) -> Any:
        keys, (q, old) = jax.random.split(key, 4), state
        z, (choice, u) = jax.random.normal(keys[0], (3,)), jax.random.uniform(keys[1], (2,))
        apart = proposals.centre + proposals.factor @ z * jnp.sqrt(DOF / jax.random.chisquare(keys[2], DOF))
        is_apart = choice < proposals.share
        offered = jnp.where(is_apart, apart, q + proposals.factors[0] @ z)
        new = log_density(offered, keys[3])
        moves = jnp.log(u) < new - old + is_apart * (log_student(q) - log_student(offered))
        return (jnp.where(moves, offered, q), jnp.where(moves, new, old)), jnp.tanh(q[0] / 2)

    start, keys = (jnp.asarray(proposals.centre), -jnp.inf), jax.random.split(jax.random.key(0), iterations)
    chain = jax.jit(lambda keys: jax.lax.scan(iteration, start, keys)[1].mean())
    return lambda: float(chain(keys))


class _Prior(distributions.StructDist):
    def logpdf(self, theta: np.ndarray) -> float:
        """As a number, which NumPy 2 needs where `particles` stores it."""
        return super().logpdf(theta).item()


def _particles(y: np.ndarray, count: int, iterations: int) -> float:
    laws = {
        "mu": distributions.Normal(-0.7, 1),
        "rho": distributions.Beta(20, 1.5),
        "sigma": distributions.Gamma(4, 25),
    }
    start = np.array([(-0.86, 0.975, 0.175)], [(name, float) for name in laws])
    chain = mcmc.PMMH(
        ssm_cls=state_space_models.StochVol,
        prior=_Prior(laws),
        data=y.tolist(),
        Nx=count,
        niter=iterations,
        theta0=start,
        adaptive=False,
        rw_cov=np.diag([0.2, 0.005, 0.02]) ** 2,
    )
    chain.run()
    return chain.chain.theta["rho"].mean()


def _volatility() -> Iterator[Race]:
    t = np.arange(945.0)
    y = ss.simulate(VOLATILITY.replace(w=None), t, seed=0).x[:, 0]
    y = 0.65 * np.exp(y / 2) * np.random.default_rng(0).normal(size=len(y))
    tuned = ss.infer(VOLATILITY, t, y, priors=PRIORS, draws=1000, seed=0)
    count, share = tuned.method.particles, min(tuned.ess.values()) / (CHAINS * 1000)
    peers = {
        "JAX": (3, 400, _jax_metropolis(y, count, tuned._chains.sampler.proposals, 400)),
        "particles": (20, 20, partial(_particles, y, count, 20)),
    }
    for peer, (target, iterations, theirs) in peers.items():
        yield Race(
            f"volatility, {count} particles",
            peer,
            lambda theirs=theirs, iterations=iterations: (theirs(), iterations),
            lambda: (tuned.extend(250).samples["phi"].mean(), CHAINS * 250),
            lambda a, b: abs(a[0] - b[0]) < 2 * tuned.samples["phi"].std(),
            target,
            (1, "effective draw"),
            gain=lambda answer: share * answer[1],
        )


def races() -> Iterator[Race]:
    warnings.simplefilter("ignore", ss.InferenceWarning)  # as short runs have few effective draws

    def spring(x: Any, p: Any, xp: Any) -> Any:
        return x + 0.1 * xp.array([x[1], -p.k * x[0] - p.c * x[1]])

    def chain(x: Any, p: Any, xp: Any) -> Any:
        return xp.array([p.a * x[0] + x[2], p.b * x[1] + x[3], p.c * x[2] - 0.2 * x[0], p.d * x[3] + 0.1 * x[0]])

    yield _linear("autoregression", lambda x, p, xp: p.a * x, 1, 1, {"a": 0.8}, 200)
    yield _linear("oscillator", spring, 2, 1, {"k": 2.0, "c": 1.0}, 500)
    yield _linear("four states", chain, 4, 1, dict(a=0.6, b=0.5, c=0.4, d=0.3), 100)
    yield from _volatility()
