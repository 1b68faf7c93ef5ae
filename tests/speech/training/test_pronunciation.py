import numpy as np
import pytest

from benchmarks.pronunciation import error_rates
from statespeech.speech.text.joint_sequence import WEIGHTS, JointSequenceModel, shipped_model
from statespeech.speech.training.pronunciation.graphones import graphone_sequences
from statespeech.speech.training.pronunciation.model import dictionary_entries, fit


@pytest.fixture(scope="module")
def entries():
    return dictionary_entries()[::25]


def test_letters_are_paired_with_the_phones_that_they_spell(entries):
    sequences = graphone_sequences([*entries, ("boxes", ("B", "AA1", "K", "S", "IH0", "Z"))], np.random.default_rng(0))
    assert ["b B", "o AA1", "x K S", "e IH0", "s Z"] in sequences


def test_a_twenty_fifth_of_the_dictionary_teaches_most_phones_of_unseen_words(entries):
    assert error_rates(entries, held_out=0.04)["Phone errors, %"] < 20


def test_one_seed_trains_one_model(entries):
    first, second = fit(entries[::10], seed=1), fit(entries[::10], seed=1)
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert JointSequenceModel(first).pronounce("ban")


def test_the_pruned_n_gram_is_a_distribution_after_every_context():
    model = shipped_model()
    symbols = np.arange(len(model.phones))
    for node in np.random.default_rng(0).integers(len(model.keys), size=50):
        total = np.exp(model._advance(np.full(len(symbols), node), symbols)[1]).sum()
        assert total == pytest.approx(1, abs=0.2)  # each logarithm is rounded by up to 1/16


def test_the_shipped_model_is_under_a_megabyte():
    assert WEIGHTS.stat().st_size < 1e6
