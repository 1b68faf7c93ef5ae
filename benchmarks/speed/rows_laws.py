"""The UKF and the smoothers beside dynamax and hand-written JAX; the ensemble and the grid."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax import nonlinear_gaussian_ssm as dynamax
from jax import lax

import statespeech as ss
from benchmarks.speed.race import Race

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_threefry_partitionable", False)  # its faster generator on a CPU
Q, R, START = 0.1, 0.2, 0.3  # standard deviations


def _pendulums(xp: Any, x: Any) -> Any:
    angle, speed = x[: len(x) // 2], x[len(x) // 2 :]
    return xp.concatenate([angle + 0.05 * speed, 0.95 * speed - 0.3 * xp.sin(angle) + 0.02 * xp.roll(angle, 1)])


def _sines(xp: Any, x: Any) -> Any:
    return xp.sin(x[: len(x) // 2])


def _linearise(function: Callable[..., Any], mean: Any, cov: Any) -> Any:
    """A function's mean, its covariance, and the input's covariance with it."""
    slope = jax.jacfwd(function, 1)(jnp, mean)
    return function(jnp, mean), slope @ cov @ slope.T, cov @ slope.T


def _unscented(function: Callable[..., Any], mean: Any, cov: Any) -> Any:
    """The same, from the points with alpha = 1, beta = 0 and kappa = 0."""
    root = jnp.linalg.cholesky(len(mean) * cov).T
    offsets = jnp.concatenate([root, -root])
    values = jax.vmap(lambda x: function(jnp, x))(mean + offsets)
    deviations = values - values.mean(0)
    return values.mean(0), deviations.T @ deviations / len(offsets), offsets.T @ deviations / len(offsets)


def _kalman(transform: Callable[..., Any], smooth: bool, y: Any) -> Any:
    channels = y.shape[1]
    eye = jnp.eye(2 * channels)

    def forward(law: Any, sample: Any) -> Any:
        predicted, spread, cross = transform(_sines, *law)
        gain = jnp.linalg.solve(spread + R**2 * jnp.eye(channels), cross.T).T
        mean, cov = law[0] + gain @ (sample - predicted), law[1] - gain @ cross.T
        ahead, spread, cross = transform(_pendulums, mean, cov)
        return (ahead, spread + Q**2 * eye), (mean, cov, ahead, spread + Q**2 * eye, cross)

    def backward(later: Any, step: Any) -> Any:
        mean, cov, ahead, spread, cross = step
        gain = jnp.linalg.solve(spread, cross.T).T
        return ((mean + gain @ (later[0] - ahead), cov + gain @ (later[1] - spread) @ gain.T),) * 2

    last, steps = lax.scan(forward, (jnp.zeros(len(eye)), START**2 * eye), y)
    return lax.scan(backward, last, steps, reverse=True)[1] if smooth else steps[:2]


def _dynamax(unscented: bool, smooth: bool, y: Any) -> Any:
    eye = jnp.eye(2 * y.shape[1])
    functions = (lambda x: _pendulums(jnp, x)), (lambda x: _sines(jnp, x))
    params = dynamax.ParamsNLGSSM(
        jnp.zeros(len(eye)), START**2 * eye, functions[0], Q**2 * eye, functions[1], R**2 * jnp.eye(y.shape[1])
    )
    if not unscented:
        result = dynamax.extended_kalman_smoother(params, y)
    else:
        run = dynamax.unscented_kalman_smoother if smooth else dynamax.unscented_kalman_filter
        result = run(params, y, dynamax.UKFHyperParams(1.0, 0, 0))
    if smooth:
        return result.smoothed_means, result.smoothed_covariances
    return result.filtered_means, result.filtered_covariances


def _gaussian(size: int, length: int, unscented: bool, smooth: bool) -> Iterator[Race]:
    g, start = ss.Discrete(lambda x: _pendulums(np, x)), ss.Gaussian(np.zeros(size), START)
    model, t = ss.Model(g, lambda x: _sines(np, x), Q, ss.PerSample(R), start), np.arange(float(length))
    y, method = ss.simulate(model, t, seed=0).y, ss.UKF(1.0, 0.0, 0.0) if unscented else ss.EKF()
    name = f"{type(method).__name__} {'smoother' if smooth else 'filter'}, {size} states, {length:,} samples"
    for peer, function in [
        ("JAX", jax.jit(lambda y: _kalman(_unscented if unscented else _linearise, smooth, y))),
        ("dynamax", jax.jit(lambda y: _dynamax(unscented, smooth, y))),
    ]:
        yield Race(
            name,
            peer,
            lambda function=function: jax.block_until_ready(function(y)),
            lambda: (ss.smooth if smooth else ss.filter)(model, t, y, method),
            lambda theirs, ours: np.allclose(theirs[0], ours.mean, atol=1e-4),
            2,
        )


def _volatility(x: Any, y: Any, xp: Any) -> Any:
    return -0.5 * (x + y**2 * xp.exp(-x))


def _backward_simulation(count: int, y: Any, key: Any) -> Any:
    """A bootstrap filter in float32, then one Metropolis step for each path (Bunch and Godsill 2013)."""

    def offspring(key: Any, logs: Any) -> Any:
        ends = jnp.ceil(count * jnp.cumsum(jax.nn.softmax(logs)) - jax.random.uniform(key, dtype=jnp.float32))
        return jnp.cumsum(jnp.zeros(count, jnp.int32).at[ends[:-1].astype(jnp.int32)].add(1, mode="drop"))

    def forward(x: Any, step: Any) -> Any:
        sample, (draw, move) = step[0], jax.random.split(step[1])
        parents = offspring(draw, _volatility(x, sample, jnp))
        return 0.97 * x[parents] + 0.15 * jax.random.normal(move, (count,), jnp.float32), (x, parents)

    def backward(paths: Any, step: Any) -> Any:
        (later, index), (x, parents, key) = paths, step
        shift, luck = jax.random.split(key)
        own, other = parents[index], jnp.roll(parents, jax.random.randint(shift, (), 0, count))
        odds = ((later - 0.97 * x[own]) ** 2 - (later - 0.97 * x[other]) ** 2) / (2 * 0.15**2)
        index = jnp.where(jnp.log(jax.random.uniform(luck, (count,), jnp.float32)) < odds, other, own)
        return (x[index], index), x[index]

    keys = jax.random.split(key, (3, len(y)))
    last, (x, parents) = lax.scan(forward, 0.6 * jax.random.normal(keys[0, 0], (count,), jnp.float32), (y, keys[1]))
    paths = lax.scan(backward, (last, jnp.arange(count, dtype=jnp.int32)), (x, parents, keys[2]), reverse=True)[1]
    return paths.mean(1), paths.std(1)


def _particles(count: int, length: int) -> Race:
    noise = ss.Density(lambda y, hx: _volatility(hx[0], y[0], np), lambda hx, rng: np.exp(hx / 2) * rng.normal())
    model = ss.Model(ss.Discrete(lambda x: 0.97 * x), lambda x: x, 0.15, noise, ss.Gaussian(0.0, 0.6))
    t = np.arange(float(length))
    y, theirs = ss.simulate(model, t, seed=0).y, jax.jit(lambda y, key: _backward_simulation(count, y, key))
    single, key = jnp.float32(y[:, 0]), jax.random.key(0)
    return Race(
        f"Particle smoother, {count:,} particles, {length:,} samples",
        "JAX",
        lambda: jax.block_until_ready(theirs(single, key)),
        lambda: ss.smooth(model, t, y, ss.KushnerStratonovich(count), seed=0),
        lambda theirs, ours: np.abs(theirs[0] - ours.mean[:, 0]).mean() < 5 * ours.std.mean() / count**0.5,
        2,
    )


def _alone(name: str, model: ss.Model, length: int, method: Any) -> Race:
    truth = ss.simulate(model, np.arange(length) * 0.05, seed=0)
    return Race(name, None, None, lambda: ss.filter(model, truth.t, truth.y, method, seed=0), per=(length, "sample"))


def races() -> Iterator[Race]:
    for size, length in [(2, 2000), (12, 500)]:
        for unscented, smooth in [(True, False), (True, True), (False, True)]:
            yield from _gaussian(size, length, unscented, smooth)
    yield _particles(1000, 1000)
    yield _particles(50_000, 100)

    def lorenz(x: np.ndarray) -> np.ndarray:
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    noise = ss.PerSample(1.0)
    model = ss.Model(lorenz, lambda x: x, 0.0, noise, ss.Gaussian(np.full(40, 2.0), 3.0))
    yield _alone("Ensemble, Lorenz-96, 40 states", model, 200, ss.Ensemble())
    yield _alone("Grid, 1 state", ss.Model(lambda x: x - x**3, lambda x: x, 0.5, noise, [0.0]), 100, ss.Grid())
    model = ss.Model(np.array([[0, 1], [-2, -0.3]]), np.eye(1, 2), [0, 0.5], noise, ss.Gaussian([1, 0], 0.4))
    yield _alone("Grid, 2 states", model, 50, ss.Grid())
