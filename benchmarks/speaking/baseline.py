"""The usual recogniser: one left-to-right GMM-HMM for each label, over MFCCs with their deltas."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from hmmlearn import _hmmc
from hmmlearn.hmm import GMMHMM
from python_speech_features import delta, mfcc

from statespeech.speech.dsp.framing import frame_power

logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # under a prior, the plain likelihood may fall a little

RATE = 16_000
ITERATIONS = 5
END = 1000.0  # every feature of the frame that marks the end of a sequence


class Settings(NamedTuple):
    cepstra: int = 13
    top: int = 5500  # Hz
    states: int = 3
    mixtures: int = 1
    covariance: str = "full"
    prior: int = 20  # frames' worth of pull on each covariance, toward the variances of its label
    trimmed: bool = True  # keep only the stretch within 15 dB of the loudest frame, as statespeech does
    centred: bool = False  # subtract each recording's mean


CHOICES = {
    "cepstra": (10, 13, 16),
    "covariance": ("full", "diag"),
    "states": (3, 5),
    "mixtures": (1, 2, 3),
    "prior": (20, 100),
    "top": (5500, 8000),
    "trimmed": (True, False),
    "centred": (False, True),
}


def tune(errors: Callable[[Settings], int]) -> Settings:
    """Try each choice in turn, and keep those that make fewer errors."""
    tried = {Settings(): errors(Settings())}
    for name, values in CHOICES.items():
        best = min(tried, key=tried.__getitem__)
        tried |= {other: errors(other) for value in values if (other := best._replace(**{name: value})) not in tried}
    return min(tried, key=tried.__getitem__)


def features(samples: np.ndarray, settings: Settings, warp: float = 1.0) -> np.ndarray:
    """With a `warp`, every frequency is first divided by it."""
    rate = RATE / warp
    cepstra = mfcc(
        samples,
        rate,
        400 / rate,
        160 / rate,
        settings.cepstra,
        highfreq=min(settings.top, rate / 2),
        winfunc=np.hamming,
    )
    cepstra[:, 0] -= cepstra[:, 0].max()
    frames = np.c_[cepstra - settings.centred * cepstra.mean(axis=0), delta(cepstra, 2)]
    power = frame_power(samples, 160)[1:]
    loud = np.flatnonzero(power > power.max() * 10**-1.5)
    return frames[loud[0] : loud[-1] + 1] if settings.trimmed else frames


class Baseline:
    def __init__(self, examples: Sequence[tuple[np.ndarray, str]], settings: Settings) -> None:
        self.settings = settings
        self.models = {
            label: _fit([features(samples, settings) for samples, own in examples if own == label], settings)
            for label in sorted({label for _, label in examples})
        }

    def recognise(self, recordings: Sequence[np.ndarray], warps: Sequence[float] = (1.0,)) -> np.ndarray:
        """Each one's likeliest label, under the likeliest of the warps: vocal tract length normalisation."""
        heard = [features(samples, self.settings, warp) for samples in recordings for warp in warps]
        scores = np.array([model.scores(heard) for model in self.models.values()])
        best = scores.reshape(len(scores), len(recordings), -1).max(axis=2).argmax(axis=0)
        return np.array(list(self.models))[best]


class _Word(GMMHMM):
    """Its last state emits only `END`, so many sequences can be joined into one, which hmmlearn takes far faster."""

    def _init(self, X: np.ndarray, lengths: None = None) -> None:
        """`_fit` sets every parameter, so the k-means that GMMHMM would run is not needed."""
        self.n_features = X.shape[1]

    def scores(self, sequences: list[np.ndarray]) -> np.ndarray:
        """The log-likelihood of each sequence."""
        frames = _joined(sequences)
        emissions, ends = self._compute_log_likelihood(frames), frames[:, 0] == END
        emissions[ends, -1] = 0
        forward = _hmmc.forward_log(self.startprob_, self.transmat_, emissions)[1]
        return np.diff(forward[ends, -1], prepend=0)


def _joined(sequences: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.pad(each, ((0, 1), (0, 0)), constant_values=END) for each in sequences])


def _fit(sequences: list[np.ndarray], settings: Settings) -> _Word:
    """Baum-Welch, started from equal divisions of each sequence."""
    states, mixtures, variance = settings.states + 1, settings.mixtures, np.concatenate(sequences).var(axis=0)
    full, rng = settings.covariance == "full", np.random.default_rng(0)
    spread = np.diag(variance) if full else variance
    model = _Word(
        states,
        mixtures,
        covariance_type=settings.covariance,
        n_iter=ITERATIONS,
        tol=-np.inf,
        params="tmcw",
        init_params="",
    )
    model.covars_prior = settings.prior * spread if full else settings.prior / 2 - 1.5
    model.covars_weight = settings.prior - len(spread) - 2 if full else settings.prior * spread / 2
    parts = [np.concatenate(part) for part in zip(*(np.array_split(each, settings.states) for each in sequences))]
    parts.append(np.full((1, len(variance)), END))
    model.startprob_, model.transmat_ = np.eye(states)[0], 0.9 * np.eye(states) + 0.1 * np.eye(states, k=1)
    model.transmat_[-1] = model.startprob_
    model.weights_ = np.full((states, mixtures), 1 / mixtures)
    model.means_ = np.array([0.7 * part.mean(axis=0) + 0.3 * rng.choice(part, mixtures) for part in parts])
    model.covars_ = np.broadcast_to(spread, (states, mixtures, *spread.shape)).copy()
    return model.fit(_joined(sequences))
