"""The SDE of one vowel or word.

Time is the share of the utterance that has passed. Log F1 to F3 follow the gesture model through eight timed targets.
Five more states are drawn once for each utterance: an offset of each formant, the log pitch and the log duration. The
last state is how much smaller the speaker is than those learned from, which raises the formants and pitch together.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

import statespeech as ss
from statespeech.speech.models.gestures import diffusion, drift, stationary_std
from statespeech.speech.recognition.utterance import PHASES, Utterance

TARGETS = 8
STIFFNESS = np.float64(14.0)  # per utterance
AIMED_AT = np.arange(len(PHASES)) * TARGETS // len(PHASES)  # the target that holds from each sample to the next
SIZE_STD = 0.15  # children's formants are about e^0.25 times men's
SIZE_EFFECT = np.array([1.3, 1.0, 1.0, 3.0, 0.0])  # on log F1 to F3, pitch and duration
PITCH_NOISE, DURATION_NOISE = 0.1, 0.02
FORMANT_NOISE = 0.05  # is added to the tracker's own, because its errors last for many frames


def _drift(x: np.ndarray, t: float, u: np.ndarray) -> np.ndarray:
    return np.concatenate([drift(x, u[:3], STIFFNESS), np.zeros(6)])


def _observation(x: np.ndarray, t: float) -> np.ndarray:
    return np.concatenate([x[:3], np.zeros(2)]) + x[6:11] + SIZE_EFFECT * x[11]


def _noise(t: float, u: np.ndarray) -> np.ndarray:
    return u[3:]


@dataclass(frozen=True, eq=False)
class Word:
    """What was learned of one label, in natural logarithms of Hz and of seconds."""

    onset: np.ndarray  #: (3,) where the formants start
    targets: np.ndarray  #: (8, 3)
    spread: np.ndarray  #: (3,) how far the formants wander from their mean path
    usual: np.ndarray  #: (2,) the mean pitch and duration
    scatter: np.ndarray  #: (5, 5) the covariance of an utterance's three offsets, pitch and duration

    @cached_property
    def model(self) -> ss.Model:
        """Its `inputs` are each sample's targets (3,) and noise (5,)."""
        cov = np.diag(np.r_[stationary_std(self.spread, STIFFNESS), np.zeros(5), SIZE_STD] ** 2)
        cov[6:11, 6:11] = self.scatter
        start = ss.Gaussian(np.r_[self.onset, np.zeros(6), self.usual, 0], cov=cov)
        v = np.r_[diffusion(self.spread, STIFFNESS), np.zeros(6)]
        return ss.Model(g=_drift, h=_observation, v=v, w=ss.PerSample(_noise), x0=start)

    def filter(self, utterance: Utterance) -> ss.Posterior:
        """The exact Kalman filter of an utterance under this word's model."""
        y, inputs = np.full((len(PHASES), 5), np.nan), np.empty((len(PHASES), 8))
        y[:, :3], y[0, 3:] = utterance.formants, (utterance.pitch, utterance.duration)
        inputs[:, :3], inputs[:, 3:6] = self.targets[AIMED_AT], np.hypot(utterance.formant_std, FORMANT_NOISE)
        inputs[:, 6:] = PITCH_NOISE, DURATION_NOISE
        return ss.filter(self.model, PHASES, y, ss.EKF(), inputs=inputs, keep=(), seed=0)


@cache
def response() -> np.ndarray:
    """How the mean path of a formant (16,) depends on its onset and on each target: (16, 9)."""
    unit = np.eye(1 + TARGETS)  # one coordinate for each of them
    start = np.r_[unit[0], np.zeros(len(unit))]
    model = ss.Model(g=lambda x, t, u: drift(x, u, STIFFNESS), h=lambda x, t: x[:1], v=0.0, w=1.0, x0=start)
    return ss.simulate(model, PHASES, inputs=unit[1 + AIMED_AT], seed=0).x[:, : len(unit)]
