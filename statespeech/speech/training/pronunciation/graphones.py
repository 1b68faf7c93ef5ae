"""Divide a dictionary's entries into graphones, by expectation-maximisation over their alignments."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from statespeech.speech.hearing.inventory import PHONES
from statespeech.speech.text.dictionary import Pronunciation

LETTERS = "abcdefghijklmnopqrstuvwxyz'"
SOUNDS = len(PHONES) ** 2  # a letter's pair of phones, in which number 0 stands for none
WIDTHS = (0, 1, 2)  # phones to a letter
ITERATIONS = 8
PAIR_WEIGHT = 0.1  # at the start, so that a letter takes two phones only where the dictionary needs it


def graphone_sequences(entries: Sequence[tuple[str, Pronunciation]], rng: np.random.Generator) -> list[list[str]]:
    """Each entry's likeliest graphones, as in ["o AA1", "x K S"]. Those with too many phones are left out."""
    by_shape = defaultdict(list)
    for word, phones in entries:
        if len(phones) <= 2 * len(word):
            by_shape[len(word), len(phones)].append((word, phones))
    lattices = [_lattice(group) for group in by_shape.values()]
    probability = rng.uniform(0.9, 1.1, (len(LETTERS), SOUNDS))
    probability[:, len(PHONES) :] *= PAIR_WEIGHT
    probability = probability.ravel()
    for _ in range(ITERATIONS):
        counts = np.sum([_expected_counts(lattice, probability) for lattice in lattices], axis=0)
        probability = (counts + 1e-6) / counts.sum()
    return [
        [" ".join([letter, *phones[start:end]]) for letter, start, end in zip(word, bounds, bounds[1:])]
        for group, lattice in zip(by_shape.values(), lattices)
        for (word, phones), bounds in zip(group, _viterbi(lattice, probability).tolist())
    ]


def _lattice(group: list[tuple[str, Pronunciation]]) -> list[np.ndarray]:
    """For each width, the graphone on every arc: (letter, first phone, entry). Stress is ignored."""
    letters = np.array([[LETTERS.index(letter) for letter in word] for word, _ in group], np.int32).T
    phones = np.array([[PHONES.index(phone.rstrip("012")) for phone in said] for _, said in group], np.int32).T
    silent = np.zeros((len(phones) + 1, len(group)), np.int32)
    return [SOUNDS * letters[:, None] + sounds for sounds in (silent, phones, len(PHONES) * phones[:-1] + phones[1:])]


def _forward(arcs: list[np.ndarray], combine: np.ufunc) -> np.ndarray:
    """Over paths to (letters read, phones said): their sum with `np.add`, or their best with `np.maximum`."""
    letters, places, entries = arcs[0].shape
    alpha = np.zeros((letters + 1, places, entries))
    alpha[0, 0] = 1
    for i in range(letters):
        for width in WIDTHS:
            reached = alpha[i + 1, width:]
            combine(reached, alpha[i, : places - width] * arcs[width][i], out=reached)
    return alpha


def _expected_counts(lattice: list[np.ndarray], probability: np.ndarray) -> np.ndarray:
    arcs = [probability[graphones] for graphones in lattice]
    alpha = _forward(arcs, np.add)
    beta = _forward([arc[::-1, ::-1] for arc in arcs], np.add)[::-1, ::-1]
    counts = np.zeros(len(probability))
    for width, arc in enumerate(arcs):
        posterior = alpha[:-1, : arc.shape[1]] * arc * beta[1:, width:] / alpha[-1, -1]
        counts += np.bincount(lattice[width].ravel(), posterior.ravel(), len(counts))
    return counts


def _viterbi(lattice: list[np.ndarray], probability: np.ndarray) -> np.ndarray:
    """The number of phones said before each letter and after the last: (entry, letter + 1)."""
    arcs = [probability[graphones] for graphones in lattice]
    best = _forward(arcs, np.maximum)
    letters, places, count = arcs[0].shape
    entries = np.arange(count)
    bounds = np.full((letters + 1, count), places - 1)
    for i in reversed(range(letters)):
        scores = np.zeros((len(WIDTHS), count))
        for width in WIDTHS:
            fits = bounds[i + 1] >= width
            start = bounds[i + 1, fits] - width
            scores[width, fits] = best[i, start, entries[fits]] * arcs[width][i, start, entries[fits]]
        # Ties, as in a double letter, go to the earlier letter, whatever the rounding.
        bounds[i] = bounds[i + 1] - np.argmax(scores >= (1 - 1e-9) * scores.max(axis=0), axis=0)
    return bounds.T
