import numpy as np
import pytest
import soundfile

from statespeech import speech
from statespeech.corpus.alignment.utterances import _excerpts, align_utterances
from statespeech.speech import Interval, TextGrid, Tier
from statespeech.speech.io import audio
from tests.speech.sounds import SAMPLE

SENTENCE = "Why were you away a year, Roy?"
OTHER = "Six thick thistle sticks stuck in the fish shop's kitchen sink."
ROY, RATE = soundfile.read(SAMPLE)
LENGTH = len(ROY) / RATE


def conversation(*turns, start=0.0):
    """The sample, said on these channels at these seconds, and a TextGrid that gives these texts."""
    samples = np.random.default_rng(0).normal(0, 1e-4, (10 * RATE, 2))
    tiers = {}
    for name, channel, time, text in turns:
        samples[round(time * RATE) :][: len(ROY), channel] += ROY
        tiers.setdefault(name, []).append(Interval(start + time, start + time + LENGTH, text))
    grid = TextGrid(Tier(number, name, spans) for number, (name, spans) in enumerate(tiers.items(), 1))
    grid.start, grid.end = start, start + 10
    return audio.Sound(samples, RATE), grid


@pytest.mark.parametrize(("channel", "start"), [(None, 0.0), ("left", 100.0)])
def test_speakers_who_overlap_are_aligned_on_their_own_channels_in_the_audio_s_time(channel, start):
    sound, grid = conversation(("Ana", 1, 1.0, SENTENCE), ("Ben", 0, 2.0, SENTENCE), start=start)
    alone = np.array([word[:2] for word in speech.align(SAMPLE, text=SENTENCE).words.intervals])
    ana, ben = align_utterances(sound, grid, channel, speech.align)
    assert [*ana.tiers(), *ben.tiers()] == ["Ana - words", "Ana - phones", "Ben - words", "Ben - phones"]
    np.testing.assert_allclose([word[:2] for word in ana.words], alone + 1, atol=0.05)
    np.testing.assert_allclose([word[:2] for word in ben.words], alone + 2, atol=0.05)


def test_an_utterance_that_does_not_match_is_left_out_and_listed():
    turns = ("Ana", 0, 0.0, SENTENCE), ("Ana", 0, 3.0, "Six thick sticks"), ("Ana", 0, 6.0, SENTENCE)
    (ana,) = align_utterances(*conversation(*turns), None, speech.align)
    assert len(ana.words) == len(ana.confidence) == 14
    assert [(one.start, one.label) for one in ana.mismatches] == [(3.0, "utterance not found: Six thick sticks")]


def test_a_textgrid_of_another_recording_is_refused():
    with pytest.raises(speech.TranscriptError, match="most of the utterances"):
        align_utterances(*conversation(("Ana", 0, 0.0, OTHER), ("Ana", 0, 3.0, SENTENCE)), None, speech.align)


def test_excerpts_are_the_same_samples_wherever_the_blocks_end(monkeypatch):
    monkeypatch.setattr(audio, "BLOCK", 1000)
    samples = np.arange(8000, dtype=np.float32)
    bounds = [(-50, 10), (10, 20), (30, 1000), (3500, 6100), (7900, 8100), (8200, 8300)]
    spans = [Interval(first / 8000, last / 8000, "") for first, last in bounds]
    for (first, last), (_, start, excerpt) in zip(bounds, _excerpts(speech.Recording(samples, 8000), spans)):
        assert start == max(first, 0) / 8000
        np.testing.assert_array_equal(excerpt, samples[max(first, 0) : last])
