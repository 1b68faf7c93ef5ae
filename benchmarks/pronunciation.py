"""How well unknown words are pronounced: train on nine tenths of the CMU dictionary, and guess the other words.

python -m benchmarks.pronunciation
"""

import time
from collections import defaultdict

import numpy as np

from benchmarks.edits import edit_distance
from statespeech.speech.text.joint_sequence import JointSequenceModel
from statespeech.speech.training.pronunciation.model import dictionary_entries, fit


def unstressed(phones):
    return tuple(phone.rstrip("012") for phone in phones)


def error_rates(entries, held_out=0.1, seed=0):
    """As is usual, stress is ignored, and a guess is compared with the nearest of the word's pronunciations."""
    references = defaultdict(list)
    for word, phones in entries:
        references[word].append(unstressed(phones))
    tested = set(np.random.default_rng(seed).choice(list(references), int(held_out * len(references)), replace=False))
    model = JointSequenceModel(fit([entry for entry in entries if entry[0] not in tested], seed))
    errors, lengths, missed = [], [], []
    start = time.perf_counter()
    for word in tested:
        guesses = [unstressed(phones) for phones in model.pronounce(word)] or [()]
        distance, length = min((edit_distance(guesses[0], phones), len(phones)) for phones in references[word])
        errors.append(distance)
        lengths.append(length)
        missed.append(not set(guesses) & set(references[word]))
    return {
        "Held-out words": len(tested),
        "Word errors, %": 100 * np.mean(np.array(errors) > 0),
        "Phone errors, %": 100 * sum(errors) / sum(lengths),
        "Words with no right guess among those kept, %": 100 * np.mean(missed),
        "Milliseconds a word": 1000 * (time.perf_counter() - start) / len(tested),
    }


if __name__ == "__main__":
    for name, value in error_rates(dictionary_entries()).items():
        print(f"{name}: {round(value, 1)}")
