"""Fit the constants of `alignment.boundaries` and `alignment.confidence`: python -m benchmarks.phones.constants DATA

They are fitted on half of the speakers of TIMIT's sample (Linguistic Data Consortium 1993), and confidence also on
half of those of speechocean762 (Zhang et al. 2021).
"""

import sys
from pathlib import Path

import numpy as np
from scipy import optimize

from benchmarks.accuracy_sets import CONDITIONS
from benchmarks.phones import sets
from statespeech.speech.alignment import boundaries
from statespeech.speech.alignment.aligner import place
from statespeech.speech.hearing.ear import load_ear
from statespeech.speech.text import read_words


def fit_offsets(sentences: list[sets.Sentence]) -> None:
    """By least absolute deviations, a few times over, as each edge is then drawn to the spectral change beside it."""
    for _ in range(4):
        rows, errors = [], []
        for sentence in sentences:
            placed = place(sentence.recording, read_words(sentence.text), load_ear())
            found = [phone for word in placed.phones.values() for phone in word]
            manners = [boundaries.MANNERS[label] for label in sets.plain([phone.label for phone in found])]
            for i, j in sets.shared(sentence, found):
                before = manners[j - 1] if j and found[j - 1].end == found[j].start else 0
                rows.append(np.eye(6)[[before, manners[j]]].ravel())
                errors.append(1000 * (sentence.phones[i].start - found[j].start))
                if j + 1 == len(found) or found[j].end < found[j + 1].start:  # a pause begins
                    rows.append(np.eye(6)[[manners[j], 0]].ravel())
                    errors.append(1000 * (sentence.phones[i].end - found[j].end))
        change = _least_deviations(np.array(rows), np.array(errors)).round().astype(int)
        boundaries.ENDING += change[:6]
        boundaries.BEGINNING += change[6:]
    print("ENDING, BEGINNING =", boundaries.ENDING.tolist(), boundaries.BEGINNING.tolist())


def _least_deviations(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return optimize.minimize(lambda b: np.hypot(y - x @ b, 1).sum() + 0.01 * b @ b, np.zeros(x.shape[1])).x


def fit_confidence(sentences: list[sets.Sentence]) -> None:
    """A logistic regression, on transcripts with one wrong word each."""
    rng, rows, signs = np.random.default_rng(0), [], []
    for sentence in 3 * sentences:
        words, wrong = sets.with_wrong_word(sentence, sentences, rng)
        placed = place(sentence.recording, read_words(" ".join(words)), load_ear())
        rows.append(placed.features)
        signs += [-1 if number == wrong else 1 for number in placed.phones]
    x = np.concatenate(rows) * np.array(signs)[:, None]
    print("WEIGHTS =", optimize.minimize(lambda b: np.logaddexp(0, -x @ b).sum(), np.zeros(4)).x.round(2).tolist())


if __name__ == "__main__":
    data = Path(sys.argv[1])
    timit = [sets.halves(sets.timit(data, condition))[0] for condition in CONDITIONS]
    fit_offsets(timit[0])
    fit_confidence(
        [one for part in timit for one in part] + sets.halves(sets.learners(data, True) + sets.learners(data, False))[0]
    )
