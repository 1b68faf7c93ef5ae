"""Models with counts, beside pypomp, hand-written JAX and plain Numba loops.

The epidemic is the boarding school's, with two binomial draws in each of 12 steps a day. Each side runs a bootstrap
filter for its likelihood. pypomp and JAX use pypomp's approximate binomial, which is faster than JAX's own. The
reaction network is Lotka and Volterra's, simulated exactly.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
import pandas as pd
import pypomp
from pypomp.random import fast_binomial
from scipy import stats

import statespeech as ss
from benchmarks.speed.race import Race

BOYS, BETA, GAMMA, STEPS, DISPERSION = 763, 1.9, 0.48, 12, 20
RATES, START, TIMES = (1.0, 0.005, 0.6), (50.0, 100.0), np.arange(11.0)  # births, kills and deaths; prey and predators
CHANGES = np.array([[1.0, 0], [-1, 1], [0, -1]])


def _step(x: np.ndarray, dt: float, rng: np.random.Generator) -> np.ndarray:
    infected = rng.binomial(x[0], 1 - np.exp(-BETA * x[1] / BOYS * dt))
    recovered = rng.binomial(x[1], 1 - np.exp(-GAMMA * dt))
    return np.array([x[0] - infected, x[1] + infected - recovered])


EPIDEMIC = ss.Model(
    ss.Discrete(_step, dt=1 / STEPS),
    h=lambda x: x[1:],
    w=ss.Density(lambda y, hx: stats.nbinom.logpmf(y[0], DISPERSION, DISPERSION / (DISPERSION + 0.01 + hx[0]))),
    x0=[BOYS - 1, 1],
)
NETWORK = ss.Model(
    x0=START,
    jumps=[
        ss.Jump(lambda x: RATES[0] * x[0], CHANGES[0]),
        ss.Jump(lambda x: RATES[1] * x[0] * x[1], CHANGES[1]),
        ss.Jump(lambda x: RATES[2] * x[1], CHANGES[2]),
    ],
)


def _jax_step(key: Any, well: Any, ill: Any) -> tuple[Any, Any]:
    first, second = jax.random.split(key)
    infected = fast_binomial(first, well, -jnp.expm1(-BETA * ill / BOYS / STEPS))
    recovered = fast_binomial(second, ill, jnp.full_like(ill, -math.expm1(-GAMMA / STEPS)))
    return well - infected, ill + infected - recovered


def _jax_density(y: Any, ill: Any) -> Any:
    return jax.scipy.stats.nbinom.logpmf(y, DISPERSION, DISPERSION / (DISPERSION + 0.01 + ill))


def _jax_filter(y: np.ndarray, count: int) -> Callable[[], float]:
    def day(x: Any, item: Any) -> Any:
        keys = jax.random.split(item[0], STEPS + 1)
        x = jax.lax.scan(lambda x, key: (_jax_step(key, *x), None), x, keys[1:])[0]
        logs = _jax_density(item[1], x[1])
        total = jnp.cumsum(jnp.exp(logs - logs.max()))
        ends = jnp.ceil(total / total[-1] * count - jax.random.uniform(keys[0])).astype(int)
        parents = jnp.cumsum(jnp.zeros(count, int).at[ends].add(1, mode="drop"))
        return (x[0][parents], x[1][parents]), logs.max() + jnp.log(total[-1] / count)

    @jax.jit
    def run(key: Any) -> Any:
        start = jnp.full(count, BOYS - 1.0), jnp.ones(count)
        return jax.lax.scan(day, start, (jax.random.split(key, len(y)), jnp.asarray(y)))[1].sum()

    return lambda: float(run(jax.random.key(0)))


def _pypomp_filter(y: np.ndarray, count: int) -> Callable[[], float]:
    def rinit(theta_, key, covars, t0):
        return {"S": BOYS - 1.0, "I": 1.0}

    @pypomp.vectorized
    def rproc(X_, theta_, key, covars, t, dt):
        return dict(zip("SI", _jax_step(key, X_["S"], X_["I"])))

    def dmeas(Y_, X_, theta_, covars, t):
        return _jax_density(Y_["y"], X_["I"])

    table, theta = pd.DataFrame({"y": y}, index=np.arange(1.0, 1 + len(y))), pypomp.PompParameters({"unused": 1.0})
    model = pypomp.Pomp(table, theta, ["S", "I"], 0.0, rinit, rproc, dmeas=dmeas, nstep=STEPS)

    def run() -> float:
        model.pfilter(count, key=jax.random.key(0))
        return float(np.ravel(model.results_history[-1].logLiks)[0])

    return run


@numba.njit
def _numba_filter(y: np.ndarray, count: int, rng: np.random.Generator) -> float:
    well, ill, result = np.full(count, BOYS - 1), np.ones(count, np.int64), 0.0
    for sample in y:
        for n in range(count):
            for _ in range(STEPS):
                infected = rng.binomial(well[n], 1 - math.exp(-BETA * ill[n] / BOYS / STEPS))
                ill[n] += infected - rng.binomial(ill[n], 1 - math.exp(-GAMMA / STEPS))
                well[n] -= infected
        chance = DISPERSION / (DISPERSION + 0.01 + ill)
        logs = DISPERSION * np.log(chance) + sample * np.log1p(-chance)
        total = np.cumsum(np.exp(logs - logs.max()))
        result += logs.max() + math.log(total[-1] / count)
        result += math.lgamma(sample + DISPERSION) - math.lgamma(sample + 1) - math.lgamma(DISPERSION)
        parents = np.searchsorted(total, (np.arange(count) + rng.random()) * total[-1] / count)
        well, ill = well[parents], ill[parents]
    return result


@numba.njit
def _numba_gillespie(paths: int, rng: np.random.Generator) -> np.ndarray:
    out = np.empty((paths, len(TIMES), 2))
    for path in range(paths):
        (prey, predators), now, row = START, 0.0, 0
        while row < len(TIMES):
            births = RATES[0] * prey
            kills = births + RATES[1] * prey * predators
            total = kills + RATES[2] * predators
            now += rng.standard_exponential() / total if total else math.inf
            while row < len(TIMES) and TIMES[row] < now:
                out[path, row, 0], out[path, row, 1] = prey, predators
                row += 1
            choice = rng.random() * total
            prey += 2.0 * (choice < births) - (choice < kills)
            predators += 2.0 * (choice < kills) - 1 - (choice < births)
    return out


def _jax_gillespie(paths: int) -> Callable[[], np.ndarray]:
    def jump(state: Any) -> Any:
        key, x, left = state
        key, own = jax.random.split(key)
        u = jax.random.uniform(own, (2, paths), jnp.float32)
        births = RATES[0] * x[0]
        kills = births + RATES[1] * x[0] * x[1]
        total = kills + RATES[2] * x[1]
        left, choice = left + jnp.log(u[0]) / total, u[1] * total
        change = jnp.stack([2 * (choice < births) - (choice < kills), 2 * (choice < kills) - 1 - (choice < births)])
        return key, x + jnp.where(left > 0, change, 0).astype(x.dtype), left

    def interval(x: Any, key: Any) -> Any:
        x = jax.lax.while_loop(lambda state: (state[2] > 0).any(), jump, (key, x, jnp.ones(paths, jnp.float32)))[1]
        return x, x

    start = jnp.tile(jnp.float32(np.c_[list(START)]), paths)
    run = jax.jit(lambda key: jax.lax.scan(interval, start, jax.random.split(key, len(TIMES) - 1))[1])
    return lambda: np.asarray(run(jax.random.key(0))).transpose(2, 0, 1)


def races() -> Iterator[Race]:
    rng, t = np.random.default_rng(0), np.arange(15.0)
    outbreaks = ss.simulate(EPIDEMIC, t, 20, seed=0, observe=False).x[:, :, 1]
    y = np.r_[np.nan, outbreaks[outbreaks[:, 4].argsort()[12], 1:]]
    for count in 1000, 30_000:
        method = ss.KushnerStratonovich(count, "prior")
        peers = {
            "pypomp": _pypomp_filter(y[1:], count),
            "JAX": _jax_filter(y[1:], count),
            "Numba": lambda count=count: _numba_filter(y[1:], count, rng),
        }
        for peer, theirs in peers.items():
            yield Race(
                f"{count:,} particles: epidemic",
                peer,
                theirs,
                lambda method=method: ss.log_likelihood(EPIDEMIC, t, y, method, seed=0),
                lambda a, b, count=count: abs(a - b) < 0.1 + 20 / count**0.5,
                2,
                (count * 14 * STEPS, "particle step"),
            )
    for paths in 100, 3000:
        peers = {"JAX": _jax_gillespie(paths), "Numba": lambda paths=paths: _numba_gillespie(paths, rng)}
        for peer, theirs in peers.items():
            yield Race(
                f"simulate {paths:,} paths: reaction network",
                peer,
                theirs,
                lambda paths=paths: ss.simulate(NETWORK, TIMES, paths, seed=0).x,
                lambda a, b: stats.ks_2samp(a[:, -1, 0], b[:, -1, 0]).pvalue > 1e-3,
                2,
            )
