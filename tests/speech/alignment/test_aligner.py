import numpy as np
import parselmouth
import pytest
import soxr

from benchmarks.phones import scores, sets
from statespeech import speech
from statespeech.speech.synthesis import Speaker
from tests.speech.sounds import SAMPLE

TEXT = "Why were you away a year, Roy?"


def starts(tier):
    return np.array([interval.start for interval in tier.intervals])


def labels(tier):
    return [interval.label for interval in tier.intervals]


@pytest.fixture(scope="module")
def sound():
    return speech.Recording(SAMPLE).samples(16_000)


@pytest.fixture(scope="module")
def sentences(data):
    """Of the speakers who set no constant."""
    return sets.halves(sets.timit(data))[1]


def test_words_are_filled_by_their_phones_and_praat_opens_them(tmp_path):
    alignment = speech.align(SAMPLE, text=TEXT)
    words, phones = alignment
    assert labels(words) == ["Why", "were", "you", "away", "a", "year", "Roy"]
    assert labels(phones)[:2] == ["W", "AY1"] and not alignment.mismatches and not alignment.guessed
    assert set(starts(words)) <= set(starts(phones))
    assert sum(b - a for a, b, _ in words.intervals) == pytest.approx(sum(b - a for a, b, _ in phones.intervals))
    alignment.save(tmp_path / "roy.TextGrid")
    assert parselmouth.praat.call(parselmouth.read(str(tmp_path / "roy.TextGrid")), "Get tier name", 2) == "phones"
    with pytest.raises(FileExistsError):
        alignment.save(tmp_path / "roy.TextGrid")


@pytest.mark.parametrize(("gain", "rate", "delay"), [(1e-3, 16_000, 0), (1, 44_100, 0), (1, 16_000, 3)])
def test_gain_sample_rate_and_leading_silence_change_no_time(sound, gain, rate, delay):
    changed = np.r_[np.zeros(rate * delay), gain * soxr.resample(sound, 16_000, rate)]
    found, expected = speech.align(changed, rate, text=TEXT), speech.align(sound, 16_000, text=TEXT)
    assert np.median(np.abs(starts(found.words) - delay - starts(expected.words))) < 0.004


def test_a_users_dictionary_is_used_and_other_unknown_words_are_guessed():
    text = "Why were yoo away a year, Roi?"
    alignment = speech.align(SAMPLE, text=text, dictionary={"yoo": "Y UW0", "Roi": "R OY2"})
    assert {"UW0", "OY2"} <= set(labels(alignment.phones))
    assert speech.align(SAMPLE, text="Why were you awaye a year, Roy?").guessed == ("awaye",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("...", "no words"), ("speech " * 50, "cannot be said"), ("Six thick chips fit the sack", "words were found")],
)
def test_a_transcript_that_does_not_match_is_refused(text, cause):
    with pytest.raises(speech.TranscriptError, match=cause):
        speech.align(SAMPLE, text=text)


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_silence_and_noise_match_no_transcript(level):
    with pytest.raises(speech.TranscriptError):
        speech.align(np.random.default_rng(0).normal(0, level, 48_000), 16_000, text=TEXT)


@pytest.mark.parametrize("seed", range(3))
def test_a_sentence_that_is_said_thrice_and_written_once_is_placed_on_one_take(sound, seed):
    take = np.r_[sound, np.zeros(16_000)][:38_400]
    thrice = np.tile(take, 3) + np.random.default_rng(seed).normal(0, 1e-3, 3 * len(take))
    found, alone = speech.align(thrice, 16_000, text=TEXT), speech.align(take, 16_000, text=TEXT)
    takes = (starts(found.words) - starts(alone.words))[1:] / 2.4
    assert np.abs(takes - takes.round()).max() < 0.06 / 2.4 and found.mismatches


@pytest.mark.parametrize("pitches", [[1000], [220, 277, 330]])
def test_a_long_tone_swallows_no_word(sound, pitches):
    time = np.arange(20 * 16_000) / 16_000
    tone = 0.03 * sum(np.sin(2 * np.pi * k * pitch * time) / k for pitch in pitches for k in range(1, 8))
    found = speech.align(np.r_[tone, np.zeros(4000), sound], 16_000, text=TEXT)
    np.testing.assert_allclose(
        starts(found.words)[1:] - 20.25, starts(speech.align(SAMPLE, text=TEXT).words)[1:], atol=0.05
    )
    assert starts(found.words)[0] > 20


def test_a_held_vowel_is_aligned_whole_and_reported_if_very_long():
    take = Speaker().say("sil:0.3 AA:3 sil:0.3", seed=0)
    found = speech.align(take.samples, take.rate, text="ah")
    np.testing.assert_allclose(found.words.intervals[0][:2], (0.3, 3.3), atol=0.1)
    assert [one.label for one in found.mismatches] == ["very long: AA1 in ah"]


def test_a_model_without_phones_cannot_align():
    with pytest.raises(ValueError, match="hears no phones"):
        speech.align(SAMPLE, text=TEXT, model="resonance")


def test_onsets_are_close_to_those_that_people_marked(sentences):
    mean, within, shared = (float(cell.rstrip(" ms%")) for cell in scores.onsets(sentences))
    assert mean < 14 and within > 78 and shared > 85


def test_wrong_transcripts_are_refused_and_wrong_words_doubted(sentences):
    right_refused, right_reported, wrong_refused, _, doubted = (
        int(cell[:-1]) for cell in scores.checks(sentences[::2])
    )
    assert right_refused == 0 and right_reported < 15 and wrong_refused == 100 and doubted > 70


def test_a_long_recording_keeps_its_times_around_what_the_transcript_lacks_or_adds(sentences):
    unique = list({one.text: one for one in sentences}.values())
    said, unsaid = unique[:36], unique[36:41]
    pieces = [one.recording.samples(16_000) for one in said]
    edges = np.cumsum([0, *map(len, pieces)]) / 16_000
    written = said[:8] + said[20:28] + unsaid + said[28:]
    found = speech.align(np.concatenate(pieces), 16_000, text=" ".join(one.text for one in written))

    errors = []
    for k in [*range(8), *range(20, 36)]:
        alone = speech.align(said[k].recording, text=said[k].text).words.intervals[1]
        errors.append(
            min(abs(a - alone.start - edges[k]) for a, _, word in found.words.intervals if word == alone.label)
        )
    assert np.median(errors) < 0.01 and max(errors) < 0.1
    lacking = sum(b - a for a, b, label in found.mismatches if "lacks" in label and edges[8] <= a < edges[20])
    assert lacking > 0.8 * (edges[20] - edges[8])
    assert any(label.startswith("not found") and abs(a - edges[28]) < 1 for a, _, label in found.mismatches)
