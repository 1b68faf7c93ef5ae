"""Filters that are fed one sample at a time from Python, beside filterpy's."""

from collections.abc import Iterator

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

import statespeech as ss
from benchmarks.speed.race import Race


def _rotation(size: int) -> np.ndarray:
    return 0.95 * np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]


def _updates(size: int, channels: int, target: float | None) -> Race:
    flow, t = _rotation(size), [float(k) for k in range(2000)]
    model = ss.Model(
        ss.Discrete(flow), lambda x: np.sin(x[:channels]), 0.1, ss.PerSample(0.2), ss.Gaussian(np.zeros(size), 0.3)
    )
    y, picks = list(ss.simulate(model, t, seed=0).y), np.eye(channels, size)

    def theirs() -> np.ndarray:
        ekf = ExtendedKalmanFilter(size, channels)
        ekf.x, ekf.P, ekf.F = np.zeros(size), 0.09 * np.eye(size), flow
        ekf.Q, ekf.R = 0.01 * np.eye(size), 0.04 * np.eye(channels)
        for sample in y:
            ekf.update(sample, lambda x: picks * np.cos(x), lambda x: np.sin(x[:channels]))
            mean = ekf.x
            ekf.predict()
        return mean

    def ours() -> np.ndarray:
        online = ss.Online(model, ss.EKF())
        for time, sample in zip(t, y):
            mean = online.update(time, sample).mean
        return mean

    return Race(f"Online EKF, 2,000 single updates, {size} states", "filterpy", theirs, ours, np.allclose, target)


def _lagged(size: int, lag: int) -> Race:
    model = ss.Model(ss.Discrete(_rotation(size)), np.eye(2, size), 0.1, ss.PerSample(0.2), np.zeros(size))
    t = np.arange(500.0)
    y = ss.simulate(model, t, seed=0).y

    def ours() -> list[ss.Estimate]:
        online = ss.Online(model, ss.EKF(), lag=lag)
        return [online.update(time, sample) for time, sample in zip(t, y)]

    return Race(f"Online EKF, lag {lag}, {size} states", None, None, ours, per=(len(t), "update"))


def races() -> Iterator[Race]:
    yield _updates(2, 1, 5)
    yield _updates(12, 6, None)
    yield _lagged(4, 10)
