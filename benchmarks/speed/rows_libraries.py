"""Simulation and filtering beside other libraries.

`particles` asks for NumPy 1 but runs on NumPy 2, so install it with `pip install --no-deps particles==0.4`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import diffrax
import jax
import numpy as np
import particles
from filterpy.kalman import ExtendedKalmanFilter
from particles import collectors, distributions, state_space_models

import statespeech as ss
from benchmarks.speed.models import PENDULUM, VOLATILITY
from benchmarks.speed.race import Race


class Volatility(state_space_models.StochVol):
    def PX0(self) -> Any:
        return distributions.Normal(scale=0.1)


def beside_particles() -> Iterator[Race]:
    t, y = VOLATILITY.data(100)

    def theirs(count: int) -> float:
        model = state_space_models.Bootstrap(ssm=Volatility(mu=0, rho=0.95, sigma=0.2), data=y[:, 0].tolist())
        run = particles.SMC(fk=model, N=count, collect=[collectors.Moments()])
        run.run()
        return run.logLt

    def agree(log_likelihood: float, ours: ss.Posterior) -> bool:
        return abs(log_likelihood - ours.log_likelihood) < 1

    for count in (1000, 100_000):
        ours = partial(ss.filter, VOLATILITY.model(), t, y, ss.Zakai(count, "prior"), step=1, seed=0)
        name = f"{count:,} particles: volatility"
        yield Race(name, "particles", partial(theirs, count), ours, agree, 2, (count * len(t), "particle step"))


def beside_filterpy(length: int = 1000) -> Race:
    (t, y), step = PENDULUM.data(length), PENDULUM.step

    def theirs() -> np.ndarray:
        ekf = ExtendedKalmanFilter(2, 1)
        ekf.x, ekf.P, ekf.Q, ekf.R = np.array([1.0, 0]), 0.01 * np.eye(2), np.diag([0, 0.36 * step]), np.eye(1) * 0.04
        ekf.predict_x = lambda u: setattr(ekf, "x", ekf.x + step * PENDULUM.g(np, ekf.x))
        for seen in y:
            ekf.update(seen, lambda x: np.array([[np.cos(x[0]), 0]]), lambda x: np.sin(x[:1]))
            mean, ekf.F = ekf.x, np.array([[1, step], [-9.81 * step * np.cos(ekf.x[0]), 1 - 0.2 * step]])
            ekf.predict()
        return mean

    ours, name = partial(ss.filter, PENDULUM.model(), t, y, ss.EKF(), step=step), f"EKF, {length:,} samples: pendulum"
    return Race(
        name, "filterpy", theirs, ours, lambda mean, post: np.allclose(mean, post.mean[-1]), 2, (length, "sample")
    )


def beside_diffrax(paths: int = 2000, steps: int = 200) -> Race:
    t, v = np.linspace(0, steps * PENDULUM.step, 21), np.float32([[0], [0.6]])

    def path(key: Any) -> Any:
        start, motion = jax.random.split(key)
        brownian = diffrax.UnsafeBrownianPath(jax.ShapeDtypeStruct((1,), np.float32), motion)  # its fastest
        drift = diffrax.ODETerm(lambda t, x, _: PENDULUM.g(jax.numpy, x))
        terms = diffrax.MultiTerm(drift, diffrax.ControlTerm(lambda t, x, _: v, brownian))
        x0, times = np.float32([1, 0]) + 0.1 * jax.random.normal(start, (2,), np.float32), np.float32(t)
        options = {"saveat": diffrax.SaveAt(ts=times), "adjoint": diffrax.ForwardMode()}
        return diffrax.diffeqsolve(
            terms, diffrax.Euler(), times[0], times[-1], np.float32(PENDULUM.step), x0, **options
        ).ys

    def agree(x: Any, ours: ss.Trajectories) -> bool:
        return np.allclose(np.std(x, axis=0), ours.x.std(axis=0), rtol=0.12)

    solve, keys = jax.jit(jax.vmap(path)), jax.random.split(jax.random.key(0), paths)
    ours = partial(ss.simulate, PENDULUM.model(), t, paths, step=PENDULUM.step, seed=0)
    name = f"simulate {paths:,} paths: pendulum"
    return Race(name, "diffrax", lambda: solve(keys).block_until_ready(), ours, agree, 2, (paths * steps, "step"))


def races() -> Iterator[Race]:
    yield from beside_particles()
    yield beside_filterpy()
    yield beside_diffrax()
