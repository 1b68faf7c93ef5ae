import numpy as np
import pytest

from benchmarks.phones import scores, sets
from statespeech.cli import main
from statespeech.speech import AudioError, read_textgrid
from statespeech.speech.recognition import decode
from statespeech.speech.synthesis import Speaker, Target
from tests.speech.sounds import AH, EE, SAMPLE, vowel

SCORE = "sil L AE R UW L AA sil AA W AY sil:0.1 ER"


def times(intervals):
    return [(each.start, each.end) for each in intervals]


@pytest.mark.parametrize("length", [17.5, 14.5])
@pytest.mark.parametrize("known", [None, SCORE])
def test_a_take_gives_back_its_score_with_its_times_and_pauses(length, known):
    take = Speaker(length).say(SCORE, seed=0)
    decoding = decode(take.samples, take.rate, sequence=known)
    assert decoding.labels == [each.label for each in take.intervals]
    np.testing.assert_allclose(times(decoding.intervals), times(take.intervals), atol=0.035)


def test_vowels_from_another_synthesiser_are_decoded_with_the_users_targets():
    sound = np.r_[vowel(AH, 0.3), vowel(EE, 0.2), vowel(AH, 0.2)]
    decoding = decode(sound, 16_000, targets={"a": Target(AH), "i": Target(EE)})
    assert decoding.labels == ["a", "i", "a"]
    np.testing.assert_allclose(times(decoding.intervals), [(0, 0.3), (0.3, 0.5), (0.5, 0.7)], atol=0.03)


def test_aligning_places_every_label_in_order_however_badly_it_fits():
    sequence = ["IY", "UW", "OY", "OY", "W", "W", "R"]
    decoding = decode(vowel(AH), 16_000, sequence=sequence)
    assert decoding.labels == sequence
    assert (np.diff(np.ravel(times(decoding.intervals))) >= 0).all()


def test_the_command_aligns_the_sample_and_never_replaces_a_textgrid(tmp_path, capsys):
    said = read_textgrid(SAMPLE.with_suffix(".TextGrid"))[1].intervals
    labels, out = [each.label for each in said], tmp_path / "roy.TextGrid"
    command = ["decode", str(SAMPLE), "--sequence", " ".join(labels), "--out", str(out)]
    assert main(command) == 0
    found = read_textgrid(out)[0].intervals
    assert [each.label for each in found] == labels
    assert np.median(np.abs(np.subtract(times(found), times(said)))) < 0.035
    assert main(command) == 2
    assert "exists" in capsys.readouterr().err


def test_a_vowel_that_is_not_among_the_labels_gets_the_nearest_over_its_whole_length():
    take = Speaker().say("sil OW:0.3 sil IH:0.3 sil", seed=0)
    decoding = decode(take.samples, take.rate, labels="IY UW")
    assert decoding.labels == ["UW", "IY"]
    np.testing.assert_allclose(times(decoding.intervals), times(take.intervals), atol=0.04)


def test_ipa_labels_get_the_times_of_their_arpabet():
    ipa, arpabet = (decode(SAMPLE, sequence=said) for said in ("w aɪ w ɚ j u", "W AY W ER Y UW"))
    assert times(ipa.intervals) == times(arpabet.intervals)


def test_real_sentences_are_decoded_with_probabilities_that_hold(data):
    sentences = sets.timit(data)[::3]
    chained, unchained = (float(cell[:-1]) for cell in scores.phone_errors(sentences))
    assert chained < 27 and chained < unchained
    rows = np.array([row[1:] for row in scores.reliability(sentences)], float)
    assert np.average(np.abs(rows[:, 1] - rows[:, 2]), weights=rows[:, 0]) < 0.1


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (np.zeros(8000), {}, "no speech"),
        (np.random.default_rng(0).normal(0, 0.1, 32_000), {}, "no speech"),
        (np.zeros(8000), {"targets": {"a": Target(AH)}}, "no voiced speech"),
        (vowel(seconds=0.2), {"sequence": "AA IY " * 20}, "too little speech"),
    ],
)
def test_what_cannot_be_decoded_is_refused_with_its_cause(samples, options, cause):
    with pytest.raises(AudioError, match=cause):
        decode(samples, 16_000, **options)
