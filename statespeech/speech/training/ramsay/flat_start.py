"""The first labels, from transcripts alone: a Gaussian for each regime, trained by Baum–Welch from a flat start."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage
from tqdm import tqdm

from statespeech.speech.hearing import mel
from statespeech.speech.hearing.inventory import REGIMES, STAGES
from statespeech.speech.training.ramsay.sentences import Sentence

CEPSTRA = 13
SIZE = 1 + 3 * CEPSTRA
SENTENCES = (300,) * 14 + (600,) * 5 + (1500,)  # in each round
DIAGONAL_ROUNDS = 8  # a full covariance would fit the first, poor alignments too well to leave them
SCALE = 0.3  # of the log-likelihoods, as neighbouring frames repeat each other
_PAIRS = np.triu_indices(SIZE)


def products(samples: np.ndarray) -> np.ndarray:
    """The products in pairs of 1, the mel cepstra and their two derivatives, in which a Gaussian's log is linear."""
    logs, _ = mel.relative_logs(mel.band_powers(samples), 300, 300)
    cepstra = fft.dct(logs, norm="ortho")[:, :CEPSTRA]
    slopes = ndimage.correlate1d(cepstra, [-0.2, -0.1, 0, 0.1, 0.2], axis=0)
    bends = ndimage.correlate1d(slopes, [-0.5, 0, 0.5], axis=0)
    x = np.c_[np.ones(len(logs), np.float32), cepstra - cepstra.mean(axis=0), slopes, bends].T.copy()
    return (x[_PAIRS[0]] * x[_PAIRS[1]]).T


def train_gaussians(sentences: Sequence[Sentence], rng: np.random.Generator) -> np.ndarray:
    """The matrix that takes `products` to each regime's log-likelihood."""
    sums = np.zeros((REGIMES, len(_PAIRS[0])))
    for sentence in sentences[:: 1 + len(sentences) // 200]:
        features = products(sentence.samples())
        sums[STAGES:] += features.sum(axis=0)
        sums[:STAGES] += features[:10].sum(axis=0) + features[-10:].sum(axis=0)  # a recording's ends are pauses
    for done, count in enumerate(tqdm(SENTENCES, "Starting flat", disable=None)):
        weights = _gaussians(sums, done < DIAGONAL_ROUNDS)
        sums = np.zeros_like(sums)
        for number in rng.permutation(len(sentences))[:count]:
            features = products(sentences[number].samples())
            sums += sentences[number].occupancy(features @ weights).T @ features
    return _gaussians(sums, False)


def _gaussians(sums: np.ndarray, is_diagonal: bool) -> np.ndarray:
    """From each regime's sums of `products`, drawn toward those of all regimes by 50 frames' worth."""
    sums = sums + 50 * sums.sum(axis=0) / sums[:, 0].sum()
    moments = np.empty((REGIMES, SIZE, SIZE))
    moments[:, *_PAIRS] = moments[:, *_PAIRS[::-1]] = sums / sums[:, :1]
    mean = moments[:, 1:, :1]
    cov = (moments[:, 1:, 1:] - mean * mean.mT) * (np.eye(SIZE - 1) if is_diagonal else 1)
    centring = np.concatenate([-mean, np.broadcast_to(np.eye(SIZE - 1), cov.shape)], axis=2)
    form = centring.mT @ np.linalg.solve(cov, centring)
    form[:, 0, 0] += np.linalg.slogdet(cov).logabsdet
    return (-SCALE / 2 * form * (2 - np.eye(SIZE)))[:, *_PAIRS].T.astype(np.float32)
