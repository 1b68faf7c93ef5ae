"""Switching models, beside hmmlearn and filterpy's interacting multiple models."""

from collections.abc import Iterator

import numpy as np
from filterpy.kalman import IMMEstimator, KalmanFilter
from hmmlearn.hmm import GaussianHMM

import statespeech as ss
from benchmarks.speed.race import Race


def _sticky(count: int) -> np.ndarray:
    return 0.95 * np.eye(count) + 0.05 / count


def _hmm(count: int, channels: int, length: int) -> Race:
    means, t = np.random.default_rng(0).normal(size=(count, channels)), np.arange(length)
    regimes = ss.Regimes([{"mean": mean} for mean in means], _sticky(count))
    model, peer = ss.Model(0, lambda p: p.mean, 0, ss.PerSample(1.0), 0, regimes=regimes), GaussianHMM(count)
    y = ss.simulate(model, t, seed=0).y
    peer.startprob_, peer.transmat_ = np.full(count, 1 / count), _sticky(count)
    peer.means_, peer.covars_, peer.implementation = means, np.ones_like(means), "scaling"

    def ours() -> tuple[np.ndarray, np.ndarray]:
        result = ss.smooth(model, t, y, ss.GaussianSum(1))
        return result.regime_probabilities, result.best_regimes

    return Race(
        f"HMM, {count} regimes, {length:,} samples: smooth and decode",
        "hmmlearn",
        lambda: (peer.predict_proba(y), peer.predict(y)),
        ours,
        lambda a, b: all(map(np.allclose, a, b)),
    )


def _imm(count: int, size: int) -> Race:
    decays, picks, t = np.linspace(0.5, 0.99, count), np.eye(size // 2, size), np.arange(200)
    flow = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    regimes = ss.Regimes([{"flow": decay * flow} for decay in decays], _sticky(count))
    model = ss.Model(ss.Discrete(lambda x, p: p.flow @ x), picks, 0.3, ss.PerSample(0.2), np.ones(size), {}, regimes)
    y = ss.simulate(model, t, seed=0).y
    y[0] = np.nan  # filterpy predicts before its first sample

    def theirs() -> np.ndarray:
        filters = [KalmanFilter(size, len(picks)) for _ in decays]
        for one, decay in zip(filters, decays):
            one.x, one.P, one.F, one.H = np.ones(size), np.zeros((size, size)), decay * flow, picks
            one.Q, one.R = 0.09 * np.eye(size), 0.04 * np.eye(len(picks))
        imm = IMMEstimator(filters, np.full(count, 1 / count), _sticky(count))
        for sample in y[1:]:
            imm.predict()
            imm.update(sample)
        return imm.mu

    return Race(
        f"Interacting multiple models, {count} regimes, {size} states",
        "filterpy",
        theirs,
        lambda: ss.filter(model, t, y, ss.GaussianSum(1)).regime_probabilities[-1],
        np.allclose,
    )


def _gestures(method: ss.GaussianSum | ss.Zakai) -> Race:
    targets, t = np.random.default_rng(0).normal(size=(15, 4)), np.arange(200) * 0.01
    model = ss.Model(
        g=lambda x, p: np.concatenate([x[4:], -60 * x[4:] - 900 * (x[:4] - p.target)]),
        h=np.eye(4, 8),
        v=[0] * 4 + [20] * 4,
        w=ss.PerSample(0.2),
        x0=ss.Gaussian(np.zeros(8), 1),
        regimes=ss.Regimes([{"target": target} for target in targets], _sticky(15)),
    )
    y, name = ss.simulate(model, t, seed=0).y, f"Smooth 15 regimes of 8 states, {type(method).__name__}"
    return Race(name, None, None, lambda: ss.smooth(model, t, y, method, seed=0), per=(len(t), "sample"))


def races() -> Iterator[Race]:
    yield from (_hmm(3, 1, 10_000), _hmm(20, 10, 2000), _imm(2, 2), _imm(6, 8))
    yield from (_gestures(ss.GaussianSum()), _gestures(ss.Zakai(300)))
