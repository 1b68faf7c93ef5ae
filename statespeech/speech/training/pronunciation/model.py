"""From the dictionary to the arrays of a `JointSequenceModel`."""

import re
from collections.abc import Sequence

import numpy as np

from statespeech.speech.text.dictionary import Pronunciation, cmudict_lines
from statespeech.speech.training.pronunciation.graphones import graphone_sequences
from statespeech.speech.training.pronunciation.ngrams import fit_ngram

ORDER = 7
NGRAMS = 420_000  # as many as fit in a megabyte


def train(seed: int) -> dict[str, np.ndarray]:
    """The shipped model."""
    return fit(dictionary_entries(), seed)


def dictionary_entries() -> list[tuple[str, Pronunciation]]:
    """Those of the CMU dictionary that are spelled with letters and apostrophes alone."""
    matches = (re.match(r"([a-z']+)(?:\(\d+\))? ([^#]+)", line) for line in cmudict_lines())
    return [(match[1], tuple(match[2].split())) for match in matches if match]


def fit(entries: Sequence[tuple[str, Pronunciation]], seed: int) -> dict[str, np.ndarray]:
    """A model of these words and pronunciations. The seed sets where expectation-maximisation starts."""
    sequences = graphone_sequences(entries, np.random.default_rng(seed))
    graphones = ["#", *sorted({graphone for sequence in sequences for graphone in sequence})]
    numbers = {graphone: number for number, graphone in enumerate(graphones)}
    numbered = [[numbers[graphone] for graphone in sequence] for sequence in sequences]
    return {"graphones": np.array(graphones), **fit_ngram(numbered, ORDER, NGRAMS)}
