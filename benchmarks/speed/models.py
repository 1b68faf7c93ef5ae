"""Models written once for both sides: each function takes NumPy or jax.numpy, and a state or a block of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

import statespeech as ss

Function = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Case:
    name: str
    g: Function
    h: Function | ss.MLP
    v: Function | list[float]  # a diagonal
    start: list[float]
    step: float
    noise: float = 1.0
    log_density: Callable[[Any, Any, Any], Any] | None = None

    def model(self) -> ss.Model:
        def plain(part: Any) -> Any:
            return part if isinstance(part, list | ss.MLP) else lambda x, t: part(np, x)

        density = self.log_density
        w = ss.Density(lambda y, hx, t: density(np, y, hx)) if density else ss.PerSample(self.noise)
        return ss.Model(plain(self.g), plain(self.h), plain(self.v), w, ss.Gaussian(self.start, std=0.1))

    def data(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        t, model = np.arange(length) * self.step, self.model().replace(w=ss.PerSample(self.noise))
        run = ss.simulate(model, t, step=self.step, seed=7)
        return t, np.exp(run.x / 2) * (run.y - run.x) if self.log_density else run.y


def _times(xp: Any, matrix: np.ndarray, x: Any) -> Any:
    return (matrix if xp is np else xp.asarray(matrix, x.dtype)) @ x


def network(width: int, inputs: int = 6, outputs: int = 8) -> Case:
    rng, sizes = np.random.default_rng(width), (inputs, width, width, outputs)
    h = ss.MLP(
        [rng.normal(size=shape) / shape[0] ** 0.5 for shape in pairwise(sizes)], [np.zeros(n) for n in sizes[1:]]
    )
    return Case(f"MLP {width} wide", lambda xp, x: -2 * x, h, [2.0] * inputs, [0.0] * inputs, 0.02, noise=0.4)


def neurons(count: int) -> Case:
    coupling = np.random.default_rng(0).normal(size=(count, count)) * 4 / 3 / count**0.5
    return Case(
        f"{count} neurons (matrix product)",
        lambda xp, x: _times(xp, coupling, xp.tanh(x)) - x,
        lambda xp, x: x[:4],
        [0.3] * count,
        [0.0] * count,
        0.05,
    )


VOLATILITY = Case(
    "volatility",
    lambda xp, x: -0.05 * x,
    lambda xp, x: x,
    [0.2],
    [0.0],
    1.0,
    log_density=lambda xp, y, hx: -0.5 * (1.8378770664093453 + hx[0] + y[0] ** 2 * xp.exp(-hx[0])),
)
PENDULUM = Case(
    "pendulum (sin)",
    lambda xp, x: xp.stack([x[1], -9.81 * xp.sin(x[0]) - 0.2 * x[1]]),
    lambda xp, x: xp.sin(x[:1]),
    [0.0, 0.6],
    [1.0, 0.0],
    0.01,
    noise=0.2,
)
PREDATORS = Case(
    "predators (exp)",
    lambda xp, x: xp.stack([1 - xp.exp(x[1]) - 0.2 * xp.exp(x[0]), xp.exp(x[0]) - 1]),
    lambda xp, x: xp.exp(x),
    [0.2, 0.2],
    [0.3, 0.0],
    0.02,
    noise=0.5,
)
RATES = Case(
    "rates (state-dependent v, where, clip)",
    lambda xp, x: xp.where(x > 1, 2 * (1 - x), 1 - x),
    lambda xp, x: xp.clip(x, 0.2, 3),
    lambda xp, x: 0.4 * xp.sqrt(xp.maximum(x, 0.01)),
    [1.0, 0.5, 2.0],
    0.02,
    noise=0.5,
)
NEURONS = neurons(16)
GROWTH = Case(
    "growth (exp in g, v and h)",
    lambda xp, x: 1 - xp.exp(x),
    lambda xp, x: xp.exp(x),
    lambda xp, x: 0.3 * xp.exp(-x / 4),
    [0.0],
    0.02,
    noise=0.3,
)
OSCILLATORS = Case(
    "8 oscillators (sin of each pair)",
    lambda xp, x: 1 + xp.sin(x[None] - x[:, None]).sum(axis=1) / 8,
    lambda xp, x: xp.cos(x[::2]),
    [0.3] * 8,
    [0.1 * phase for phase in range(8)],
    0.02,
)
WEATHER = Case(
    "Lorenz-96, 40 states",
    lambda xp, x: (xp.roll(x, -1, axis=0) - xp.roll(x, 2, axis=0)) * xp.roll(x, 1, axis=0) - x + 2,
    lambda xp, x: x[::5],
    [0.3] * 40,
    [1.0] * 40,
    0.01,
)
GLIMPSED = replace(WEATHER, noise=4.0)  # noisy enough for 100 particles to follow, as is the next
WATCHED = replace(WEATHER, name="Lorenz-96, 40 states and 40 channels", h=lambda xp, x: x, noise=8.0)
RING = Case(
    "ring, 40 states (tanh)",
    lambda xp, x: xp.tanh(xp.roll(x, 1, axis=0)) - x,
    lambda xp, x: x[::4],
    [0.3] * 40,
    [0.0] * 40,
    0.02,
)
CEV = Case(
    "elastic variance (a power in v)",
    lambda xp, x: 1 - x,
    lambda xp, x: x,
    lambda xp, x: 0.3 * xp.maximum(x, 0.01) ** 0.75,
    [1.0],
    0.02,
    noise=0.3,
)
LATTICE = Case(
    "lattice, 32 states (two exps each)",
    lambda xp, x: xp.exp(xp.roll(x, 1, axis=0) - x) - xp.exp(x),
    lambda xp, x: x[::2],
    [0.3] * 32,
    [0.0] * 32,
    0.02,
)
_DENSE = np.random.default_rng(0).normal(size=(40, 40)) / 40**0.5 / 2 - np.eye(40)
LINEAR = Case(
    "dense linear, 40 states and 20 channels",
    lambda xp, x: _times(xp, _DENSE, x),
    lambda xp, x: x[::2],
    [0.3] * 40,
    [0.0] * 40,
    0.05,
)
BEARINGS = Case(
    "bearing and range (arctan2)",
    lambda xp, x: xp.concatenate([x[2:], -0.1 * x[2:]]),
    lambda xp, x: xp.stack([xp.arctan2(x[1], x[0]), xp.sqrt(x[0] ** 2 + x[1] ** 2)]),
    [0.0, 0.0, 0.2, 0.2],
    [5.0, 5.0, 0.0, 0.0],
    0.05,
    noise=0.3,
)
GOMPERTZ = Case(
    "Gompertz (log in g and h)",
    lambda xp, x: -x * xp.log(xp.maximum(x, 1e-3)),
    lambda xp, x: xp.log(xp.maximum(x, 1e-3)),
    lambda xp, x: 0.2 * x,
    [1.0],
    0.02,
    noise=0.3,
)
_IN, _OUT = np.random.default_rng(0).normal(size=(2, 64, 4)) / 4
NEURAL = Case(
    "a 64-unit network written out in g",
    lambda xp, x: _times(xp, _OUT.T, xp.tanh(_times(xp, _IN, x))) - x,
    lambda xp, x: x[:2],
    [0.3] * 4,
    [0.0] * 4,
    0.05,
)
