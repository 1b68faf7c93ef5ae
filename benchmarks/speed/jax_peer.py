"""Simulation and filtering as a JAX expert writes them: one compiled scan, and float32 for paths and particles.

Its particle filter gives only means, where statespeech also gives covariances and innovations.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.speed.models import Case

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_threefry_partitionable", False)  # the faster of its two generators on a CPU
FEW = 5000  # with fewer normals than this in a step, drawing all steps' at once is faster


def _ready(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*arguments))


def _h(case: Case, x: Any) -> Any:
    if not hasattr(case.h, "weights"):
        return case.h(jnp, x)
    for depth, (weight, bias) in enumerate(zip(case.h.weights, case.h.biases)):  # type: ignore[union-attr]
        x = jnp.asarray(weight.T, x.dtype) @ (jnp.tanh(x) if depth else x) + jnp.asarray(bias, x.dtype)[:, None]
    return x


def _paths(case: Case, key: Any, count: int, steps: int) -> tuple[Any, Any, Callable[[Any, Any], Any]]:
    """The first states, what to scan over, and the Euler–Maruyama step that takes one item of it."""
    quiet = 0 if callable(case.v) else int(np.flatnonzero(case.v)[0])  # leading states without noise
    shape, (first, rest) = (len(case.start) - quiet, count), jax.random.split(key)
    start = jnp.float32(np.c_[case.start]) + 0.1 * jax.random.normal(first, (len(case.start), count), jnp.float32)
    at_once = shape[0] * count < FEW

    def step(x: Any, item: Any) -> Any:
        normals = item if at_once else jax.random.normal(item, shape, jnp.float32)
        v = case.v(jnp, x) if callable(case.v) else jnp.float32(np.c_[case.v][quiet:])
        return x + case.step * case.g(jnp, x) + jnp.pad(case.step**0.5 * v * normals, ((quiet, 0), (0, 0)))

    return (
        start,
        jax.random.normal(rest, (steps, *shape), jnp.float32) if at_once else jax.random.split(rest, steps),
        step,
    )


def simulation(case: Case, count: int, kept: int, every: int) -> Callable[[], Any]:
    def run(key: Any) -> Any:
        start, items, step = _paths(case, key, count, kept * every)

        def interval(x: Any, items: Any) -> Any:
            return jax.lax.scan(lambda x, item: (step(x, item), None), x, items)[0], x

        return jax.lax.scan(interval, start, items.reshape(kept, every, *items.shape[1:]))[1]

    return _ready(run, jax.random.key(0))


def bootstrap_filter(case: Case, y: np.ndarray, count: int) -> Callable[[], Any]:
    even = jnp.full(count, -np.log(count), jnp.float32)
    constant = float(y.shape[1] * np.log(case.noise * (2 * np.pi) ** 0.5))

    def resample(x: Any, weights: Any, offset: Any) -> Any:
        ends = jnp.ceil(jnp.cumsum(weights) * count - offset).astype(jnp.int32)  # faster than searchsorted
        return x[:, jnp.cumsum(jnp.zeros(count, jnp.int32).at[ends].add(1, mode="drop")).clip(max=count - 1)], even

    def run(key: Any, y: Any) -> Any:
        motion, offsets = jax.random.split(key)
        start, items, step = _paths(case, motion, count, len(y))

        def sample(carry: Any, row: Any) -> Any:
            (x, logs), (seen, item, offset) = carry, row
            if case.log_density:
                logs += case.log_density(jnp, seen, _h(case, x))
            else:
                logs -= jnp.square(_h(case, x) - seen[:, None]).sum(axis=0) * (0.5 / case.noise**2) + constant
            weights = jnp.exp(logs - logs.max())
            total, weights = logs.max() + jnp.log(weights.sum()), weights / weights.sum()
            is_uneven = weights @ weights > 2 / count
            parents, logs = jax.lax.cond(is_uneven, resample, lambda *_: (x, logs - total), x, weights, offset)
            return (step(parents, item), logs), (total, x @ weights)

        rows = y, items, jax.random.uniform(offsets, (len(y),), jnp.float32)
        totals, means = jax.lax.scan(sample, (start, even), rows)[1]
        return totals.sum(), means

    return _ready(run, jax.random.key(0), jnp.float32(y))


def extended_kalman_filter(case: Case, y: np.ndarray) -> Callable[[], Any]:
    def h(x: Any) -> Any:
        return _h(case, x[:, None])[:, 0]

    def euler(x: Any) -> Any:
        return x + case.step * case.g(jnp, x)

    def sample(carry: Any, seen: Any) -> Any:
        mean, cov = carry
        slopes, miss = jax.jacfwd(h)(mean), seen - h(mean)
        root = jnp.linalg.cholesky(slopes @ cov @ slopes.T + case.noise**2 * jnp.eye(len(seen)))
        white = jax.scipy.linalg.solve_triangular(root, jnp.column_stack([miss, slopes @ cov]), lower=True)
        mean, cov = mean + white[:, 0] @ white[:, 1:], cov - white[:, 1:].T @ white[:, 1:]
        total = -white[:, 0] @ white[:, 0] / 2 - jnp.log(jnp.diag(root) * (2 * np.pi) ** 0.5).sum()
        flow, v = jax.jacfwd(euler)(mean), case.v(jnp, mean) if callable(case.v) else jnp.array(case.v)
        return (euler(mean), flow @ cov @ flow.T + jnp.diag(case.step * v**2)), (total, mean, cov)

    def run(y: Any) -> Any:
        totals, means, covs = jax.lax.scan(sample, (jnp.array(case.start), 0.01 * jnp.eye(len(case.start))), y)[1]
        return totals.sum(), means, covs

    return _ready(run, jnp.asarray(y))
