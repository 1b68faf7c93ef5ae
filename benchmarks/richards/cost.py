"""Eq. 1 and its gradient, over states x (T, 4). The parameters are tanh(x), so no method can leave their range."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import statespeech as ss
from benchmarks.richards.synthesiser import Synthesiser
from statespeech import speech
from statespeech.speech.models.richards_cost import FLAT

SYNTHESISER = Synthesiser()


def misfit(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How far the true synthesiser is from each cepstrum."""
    return SYNTHESISER(np.tanh(x)) - y


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


@dataclass(frozen=True)
class Cost:
    k: float
    a1: float
    a2: float = 0.0

    @property
    def taps(self) -> list[float]:
        return [1, self.a1, self.a2] if self.a2 else [1, self.a1]

    def jerks(self, x: np.ndarray) -> np.ndarray:
        order = len(self.taps) - 1
        return sum(tap * x[order - lag : len(x) - lag] for lag, tap in enumerate(self.taps))

    def value(self, x: np.ndarray, errors: np.ndarray) -> float:
        return float(self.k * np.vdot(errors, errors) + np.sum(self.jerks(x) ** 2))

    def true(self, x: np.ndarray, y: np.ndarray) -> float:
        return self.value(x, misfit(x, y))

    def gradient(self, x: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """Eq. 2, given Jᵀ(f - y). The paper's form counts terms that do not exist for two frames at each end."""
        half, jerks, order = self.k * pulls, self.jerks(x), len(self.taps) - 1
        for lag, tap in enumerate(self.taps):
            half[order - lag : len(x) - lag] += tap * jerks
        return 2 * half

    def minimise(self, h: ss.MLP, y: np.ndarray, start: np.ndarray | None, **settings) -> np.ndarray:
        """The path that the package's analysis-by-synthesis finds."""
        start = None if start is None else np.tile(start, len(self.taps) - 1)
        method = ss.AnalysisBySynthesis(starts=[start], **{"tolerance": 1e-6} | settings)
        return ss.smooth(model_of(self, h), np.arange(len(y)), y, method, keep=(), seed=0).mean[:, :4]


@cache
def model_of(cost: Cost, h: ss.MLP) -> ss.Model:
    if cost.a2:
        return ss.Model(h=h, **speech.richards_cost(4, cost.k, cost.a1, cost.a2))
    start = ss.Gaussian(np.zeros(4), std=FLAT)
    return ss.Model(g=ss.Discrete(-cost.a1 * np.eye(4)), h=h, v=1.0, w=ss.PerSample(cost.k**-0.5), x0=start)


SECOND_ORDER = Cost(k=0.1, a1=-1.6, a2=0.64)
FIRST_ORDER = Cost(k=1.0, a1=-0.95)  # dynamic programming can do no more, so every comparison with it uses this
