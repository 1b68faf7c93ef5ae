"""Simulation, particle filters and the EKF, beside hand-written JAX.

For paths and particles JAX has float32 states, and gives only the paths or their means. statespeech has float64 states,
and also gives samples, or covariances and innovations. Rows marked "no samples" pass `observe=False`, and those marked
"no covariances" `keep=()`. Both take Euler–Maruyama steps, except in the rows with defaults: there statespeech takes
the exact or higher-order transition and the guided proposal, and JAX does not. Simulations keep every tenth step
unless they say otherwise. A network also meets its target at 80% of peak.

Where a row falls short:

- A single path waits for each step's exp or sin.
- With every step of a small model kept, the samples cost as much as the steps.
- With many states or channels, the covariances and whitened innovations cost as much as the model, and with few
  particles more.
- With few particles, a medium-sized network leaves little room for the rest of the step.
- A call on 100 samples is mostly the checks and set-up in Python.
- With a large dense matrix both EKFs are all products, and the square-root form, which keeps its covariance positive,
  needs nearly as many as JAX's plain form. That ends once a linear model's covariance reaches its steady state.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import statespeech as ss
from benchmarks.speed import jax_peer
from benchmarks.speed.models import (
    BEARINGS,
    CEV,
    GLIMPSED,
    GOMPERTZ,
    GROWTH,
    LATTICE,
    LINEAR,
    NEURAL,
    NEURONS,
    OSCILLATORS,
    PENDULUM,
    PREDATORS,
    RATES,
    RING,
    VOLATILITY,
    WATCHED,
    WEATHER,
    Case,
    network,
    neurons,
)
from benchmarks.speed.race import Race


def simulation(case: Case, paths: int, kept: int, default: bool = False, every: int = 10, observe: bool = True) -> Race:
    """`every` is the number of steps between kept states."""

    def agree(theirs: Any, ours: ss.Trajectories) -> bool:
        """On the size of the moves between kept states."""
        moves = np.abs(np.diff(theirs, axis=0)).mean(), np.abs(np.diff(ours.x, axis=1)).mean()
        return bool(np.isclose(*moves, rtol=0.15))

    t = np.arange(kept) * every * case.step
    ours = partial(ss.simulate, case.model(), t, paths, step=None if default else case.step, seed=0, observe=observe)
    name = f"simulate {paths:,} path{'s' * (paths > 1)}: {case.name}" + ", default sub-steps" * default
    name += ", every step kept" * (every == 1) + ", no samples" * (not observe)
    theirs = jax_peer.simulation(case, paths, kept, every)
    return Race(name, "JAX", theirs, ours, agree, None if default else 2, (paths * kept * every, "step"))


def particle_filter(case: Case, count: int, length: int, default: bool = False, cov: bool = True) -> Race:
    def agree(theirs: Any, post: ss.Posterior) -> bool:
        """Within Monte Carlo error, on the means and on the likelihood, whose error is its spread over seeds."""
        distance = np.median(np.abs(theirs[1] - post.mean) / post.std)
        heights = [ours(seed=seed).log_likelihood for seed in range(8)]
        return distance < 12 / count**0.5 and abs(theirs[0] - np.mean(heights)) < 0.1 + 4 * np.std(heights, ddof=1)

    method, step = (ss.Zakai(count), None) if default else (ss.Zakai(count, "prior"), case.step)
    t, y = case.data(length)
    ours = partial(ss.filter, case.model(), t, y, method, step=step, seed=0, keep=("cov",) * cov)
    flops = 2.0 * count * length * sum(weight.size for weight in getattr(case.h, "weights", ())) or None
    name = f"{count:,} particles: {case.name}" + ", all defaults" * default + ", no covariances" * (not cov)
    theirs = jax_peer.bootstrap_filter(case, y, count)
    return Race(name, "JAX", theirs, ours, agree, None if default else 2, (count * length, "particle step"), flops)


def kalman_filter(case: Case, length: int, default: bool = False) -> Race:
    def agree(theirs: Any, ours: ss.Posterior) -> bool:
        return np.abs((theirs[1] - ours.mean) / ours.std).mean() < (0.1 if default else 1e-8)

    t, y = case.data(length)
    ours = partial(ss.filter, case.model(), t, y, ss.EKF(), step=None if default else case.step)
    name = f"EKF, {length:,} samples: {case.name}" + ", default sub-steps" * default
    return Race(
        name, "JAX", jax_peer.extended_kalman_filter(case, y), ours, agree, None if default else 2, (length, "sample")
    )


def races() -> Iterator[Race]:
    yield simulation(PREDATORS, 1, 20_000)
    yield simulation(NEURONS, 1, 5000)
    yield simulation(PENDULUM, 100, 200)
    for case in (PENDULUM, RATES, GROWTH):
        yield simulation(case, 10_000, 30)
    for case in (OSCILLATORS, NEURONS, NEURAL, WEATHER):
        yield simulation(case, 1000, 30)
    for case, paths, kept in ((PENDULUM, 1, 100_000), (PENDULUM, 1000, 1000), (WEATHER, 1000, 100)):
        yield simulation(case, paths, kept, every=1)
    for case in (PENDULUM, GROWTH):
        yield simulation(case, 1000, 1000, every=1, observe=False)
    yield simulation(PENDULUM, 10_000, 30, default=True)

    for count, length in ((100, 2000), (1000, 1000), (100_000, 100), (1_000_000, 30)):
        yield particle_filter(VOLATILITY, count, length)
    yield particle_filter(PENDULUM, 100, 2000)
    for case in (PENDULUM, PREDATORS, RATES, GROWTH, GOMPERTZ, BEARINGS):
        yield particle_filter(case, 10_000, 200)
    for case in (OSCILLATORS, NEURONS, NEURAL, WEATHER, network(16), network(64)):
        yield particle_filter(case, 2000, 200)
    yield particle_filter(network(256), 2000, 30)
    for case in (network(64), network(128), GLIMPSED, WATCHED):
        yield particle_filter(case, 100, 300)
    for case in (CEV, RING):
        yield particle_filter(case, 2000, 200)
    for cov in (True, False):
        yield particle_filter(LATTICE, 2000, 100, cov=cov)
    for case in (VOLATILITY, PENDULUM, network(16)):
        yield particle_filter(case, 2000, 300, default=True)

    for case, length in ((PENDULUM, 100), (PENDULUM, 20_000), (RATES, 20_000), (NEURONS, 3000), (WEATHER, 1000)):
        yield kalman_filter(case, length)
    yield kalman_filter(OSCILLATORS, 3000)
    for case in (neurons(40), LINEAR):
        yield kalman_filter(case, 1000)
    yield kalman_filter(LINEAR, 200)
    for width in (16, 256):
        yield kalman_filter(network(width), 1000)
    yield kalman_filter(PENDULUM, 20_000, default=True)
