"""How sure it is that a word was said: the goodness of pronunciation (Witt and Young 2000), through a logistic."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from statespeech.speech.alignment.boundaries import FRAME
from statespeech.speech.hearing.inventory import STAGES
from statespeech.speech.io.textgrids import Interval

#: The log odds are linear in `features`. `benchmarks.phones.constants` fits these to right and substituted words.
WEIGHTS = np.array([0.0, 3.37, 0.5, -2.01])


def features(evidence: np.ndarray, columns: np.ndarray, words: Sequence[Sequence[Interval]]) -> np.ndarray:
    """For each word's phones: 1, the root of their number, and their mean shortfall, alone and times that root.

    `columns` are those of the evidence that the best path reads. A phone's shortfall is the mean, over its frames, of
    how far the best regime's evidence exceeds its own best.
    """
    filler = evidence.shape[1] - 1
    stages = np.minimum(columns[:, None] // STAGES * STAGES + np.arange(STAGES), filler)
    own = np.take_along_axis(evidence, stages, axis=1).max(axis=1)
    sums = np.append(0, np.where(columns == filler, 0, evidence.max(axis=1) - own).cumsum(dtype=float))
    spans = np.array([phone[:2] for word in words for phone in word]).reshape(-1, 2) / FRAME + 0.5
    shortfalls = np.diff(np.interp(spans, np.arange(len(sums)), sums))[:, 0] / np.maximum(np.diff(spans)[:, 0], 1)
    counts = np.array([len(word) for word in words], int)
    mean = np.bincount(np.arange(len(words)).repeat(counts), shortfalls, len(words)) / counts
    return np.c_[np.ones(len(words)), np.sqrt(counts), mean, mean * np.sqrt(counts)]


def of_words(features: np.ndarray) -> np.ndarray:
    return expit(features @ WEIGHTS)
