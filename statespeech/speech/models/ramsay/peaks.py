"""Where the phone that is heard expects the formants, so that it can choose between two peaks."""

import numpy as np

import statespeech as ss
from statespeech.speech.articulation.articulators import INDEX
from statespeech.speech.articulation.targets import regime_targets
from statespeech.speech.hearing.inventory import STAGES

# Speakers and accents differ so much in log frequency. It is ten times a clear peak's width, so that peak hardly moves.
# F1 is seldom confused, and the phones say little of F4.
SCATTER = np.array([np.inf, 0.2, 0.2, np.inf], np.float32)


def regime_moments(h: ss.MLP) -> np.ndarray:
    """(regimes of speech, 8): the means and mean squares of the log resonances about each target, at the usual size."""
    target, spread = regime_targets()[STAGES:].swapaxes(0, 1)
    spread = np.where(np.arange(spread.shape[1]) == INDEX["size"], 0, spread)
    mean, variance = h(target), np.square(h.jacobian(target) * spread[:, None]).sum(axis=2)
    return np.c_[mean, mean**2 + variance].astype(np.float32)


def expected(probabilities: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """(T, 2, 4): the means and deviations of the log formants, from the probabilities of speech's regimes."""
    speech = probabilities[:, STAGES:]
    mean, square = np.hsplit(speech @ moments / speech.sum(axis=1, keepdims=True), 2)
    return np.stack([mean, np.sqrt(square - mean**2 + SCATTER**2)], axis=1)
