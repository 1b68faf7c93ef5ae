"""The localised ensemble filter beside hand-written JAX.

Lorenz-96 with 10 members. Both sides take one Runge–Kutta step for each sample, and use one taper and inflation.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import statespeech as ss
from benchmarks.speed.race import Race

jax.config.update("jax_enable_x64", True)
MEMBERS, RADIUS, INFLATION, STEP = 10, 14, 1.04, 0.05
OFFSETS = np.arange(1 - RADIUS, RADIUS)


def lorenz(x: Any, xp: Any) -> Any:
    return (xp.roll(x, -1, 0) - xp.roll(x, 2, 0)) * xp.roll(x, 1, 0) - x + 8


def _taper() -> np.ndarray:
    z = 2 * np.abs(OFFSETS) / RADIUS
    far = np.polyval([1 / 12, -1 / 2, 5 / 8, 5 / 3, -5, 4], z) - 2 / 3 / np.maximum(z, 1)
    return np.where(z <= 1, np.polyval([-1 / 4, 1 / 2, 5 / 8, -5 / 3, 0, 1], z), far)


def runge_kutta(x: Any, xp: Any) -> Any:
    a = lorenz(x, xp)
    b = lorenz(x + STEP / 2 * a, xp)
    c = lorenz(x + STEP / 2 * b, xp)
    return x + STEP / 6 * (a + 2 * b + 2 * c + lorenz(x + STEP * c, xp))


@jax.jit
def serial_filter(x: Any, y: Any) -> Any:
    """The serial square-root filter's means. It knows that h is the identity, so keeps no rows for the channels."""
    size, rho = len(x), _taper()

    def take(law: Any, channel: Any) -> Any:
        j, value = channel
        near = (j + OFFSETS) % size
        local = law[near]
        a = local[RADIUS - 1, 1:]
        S = a @ a + 1
        change = jnp.append(local[RADIUS - 1, 0] - value, a / (1 + S**-0.5))
        return law.at[near].set(local - jnp.outer(rho * (local[:, 1:] @ a) / S, change), unique_indices=True), None

    def cycle(x: Any, sample: Any) -> Any:
        mean, root = x.mean(axis=1, keepdims=True), (MEMBERS - 1) ** 0.5
        law, _ = jax.lax.scan(take, jnp.hstack([mean, (x - mean) * INFLATION / root]), (jnp.arange(size), sample))
        return runge_kutta(law[:, :1] + root * law[:, 1:], jnp), law[:, 0]

    return jax.lax.scan(cycle, x, y)[1]


def lorenz_96(size: int, length: int) -> Race:
    step = ss.Discrete(lambda x: runge_kutta(x, np))
    model = ss.Model(step, lambda x: x, 0.0, ss.PerSample(1.0), ss.Gaussian(np.full(size, 2.0), 3.0))
    truth = ss.simulate(model, np.arange(length) * STEP, seed=0)
    first = np.random.default_rng(0).normal(2, 3, (MEMBERS, size))
    model = model.replace(x0=ss.Samples(first))
    method = ss.Ensemble(MEMBERS, INFLATION, radius=RADIUS, period=size)
    return Race(
        f"localised Ensemble, Lorenz-96, {size:,} states",
        "JAX",
        lambda: jax.block_until_ready(serial_filter(first.T, truth.y)),
        lambda: ss.filter(model, truth.t, truth.y, method, seed=0).mean,
        lambda theirs, ours: bool(np.allclose(theirs[:20], ours[:20], atol=1e-8)),
        per=(length, "sample"),
    )


def races() -> Iterator[Race]:
    yield lorenz_96(40, 1000)
    yield lorenz_96(250, 400)
