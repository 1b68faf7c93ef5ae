"""Conversations, in one channel or several."""

import numpy as np
import pandas
import pytest
import soundfile

from statespeech import speech
from statespeech.corpus import Measurement, Settings, measure
from statespeech.speech.measurement.speakers import time_within
from tests.speech.sounds import AH, EE, textgrid, vowel

OO = (400, 850, 2400)
VOICES = {"A": (AH, 110), "B": (EE, 190), "C": (OO, 140)}
TURNS = {"A": [0.2, 2.0], "B": [0.9, 2.2]}  # the starts of vowels of half a second; the last two overlap


def voice(name, starts, seconds=3.6):
    sound = np.zeros(round(seconds * 16_000))
    for start in starts:
        sound[round(start * 16_000) :][:8000] = vowel(VOICES[name][0], pitch=VOICES[name][1])
    return sound


@pytest.fixture
def talk(tmp_path):
    def write(mixing, turns=TURNS, tier="{} - phones", more=()):
        """`mixing` has a row of gains for each speaker, and a column for each channel."""
        sound = np.transpose([voice(name, starts) for name, starts in turns.items()]) @ np.array(mixing, float)
        sound += 1e-4 * np.random.default_rng(0).standard_normal(sound.shape)
        soundfile.write(tmp_path / "talk.wav", 0.7 * sound, 16_000)
        tiers = [(tier.format(name), [(t, t + 0.5, "a") for t in starts]) for name, starts in turns.items()]
        (tmp_path / "talk.TextGrid").write_text(textgrid([*tiers, *more], 3.6))
        return tmp_path / "talk.wav", speech.read_textgrid(tmp_path / "talk.TextGrid")

    return write


def column(measurement, name):
    return [row[name] for row in measurement.rows]


@pytest.mark.parametrize(
    ("mixing", "channels"),
    [
        ([[1, 0], [0, 1]], [0, 1]),
        ([[0.05, 1], [1, 0.05]], [1, 0]),
        ([[0.1, 0.03], [1, 0.001]], [1, 0]),  # A's own microphone is turned so low that A is louder on the other
        ([[0, 0, 1, 0], [0, 0.5, 0, 0]], [2, 1]),
    ],
)
def test_each_speaker_is_measured_on_their_own_channel(talk, mixing, channels):
    result = Measurement(*talk(mixing))
    assert column(result, "channel") == np.repeat(channels, 2).tolist()
    assert column(result, "status") == ["ok"] * 4
    assert column(result, "F2_50") == pytest.approx([AH[1]] * 2 + [EE[1]] * 2, rel=0.06)
    assert result.notes[0].endswith(f"A is on channel {channels[0]}, B is on channel {channels[1]}.")


def test_speakers_who_never_speak_alone_are_in_the_order_of_their_tiers(talk):
    result = Measurement(*talk([[1, 0], [0, 1]], {"B": [1.0], "A": [1.0]}))
    assert column(result, "F2_50") == pytest.approx([EE[1], AH[1]], rel=0.06)
    assert "by the order of the tiers" in result.notes[0]


def test_a_speaker_who_only_chimes_in_gets_the_channel_that_is_left(talk):
    result = Measurement(*talk([[0, 1], [1, 0]], {"A": [0.2, 1, 2], "B": [1.0]}))
    assert column(result, "channel") == [1, 1, 1, 0] and column(result, "status") == ["ok"] * 4


@pytest.mark.parametrize(
    "mixing", [[[1], [0.4]], [[1, 1], [0.4, 0.4]], [[0.1, 0], [1, 0]], [[1, 0.6], [0.6, 1]]], ids=str
)
def test_tokens_that_overlap_in_one_channel_say_so(talk, mixing):
    assert column(Measurement(*talk(mixing)), "status") == ["ok", "overlap", "ok", "overlap"]


def test_two_speakers_may_share_a_channel_beside_a_third(talk):
    result = Measurement(*talk([[1, 0], [0, 1], [0, 0.6]], {"A": [0.2, 2], "B": [0.8, 2.1], "C": [1.4, 2.3]}))
    assert column(result, "channel") == [0, 0, 1, 1, 1, 1]
    assert column(result, "status") == ["ok", "ok", "ok", "overlap", "ok", "overlap"]


def test_tiers_need_not_name_their_speakers(talk):
    result = Measurement(*talk([[0, 1], [1, 0]], tier="{}"), Settings(selection=speech.Selection(["A", "B"])))
    assert column(result, "channel") == [1, 1, 0, 0]
    assert column(Measurement(*talk([[1], [1]], tier="phones")), "status") == ["ok", "overlap", "ok", "overlap"]


def test_two_people_in_one_file_are_never_one_speaker(talk, tmp_path):
    result = Measurement(*talk([[1], [1]], tier="phones@{}"), Settings(selection=speech.Selection([1, 2])))
    assert column(result, "speaker")[1:3] == [f"{tmp_path.name}/phones@A", f"{tmp_path.name}/phones@B"]


def test_a_speaker_who_is_not_measured_still_overlaps_whatever_their_tier_s_name(talk):
    others = [("task", [(0, 3.6, "interview")]), ("notes", [(0.6, 1.9, "phone rings")]), ("tones", [(0.3, 0.4, "H")])]
    result = Measurement(*talk([[1], [1]], tier="{}", more=others), Settings(selection=speech.Selection("A")))
    assert column(result, "status") == ["ok", "overlap"] and len(result.notes) == 1
    assert "tier 2 (B) is taken for another speaker" in result.notes[0]


def test_hum_does_not_hide_a_speaker_s_own_channel(talk):
    audio, grid = talk([[0.5, 0.1], [0.1, 0.5]])
    sound = soundfile.read(audio)[0]
    sound[:, 0] += 0.3 * np.sin(2 * np.pi * 50 * np.arange(len(sound)) / 16_000)
    soundfile.write(audio, sound, 16_000)
    assert column(Measurement(audio, grid), "channel") == [0, 0, 1, 1]


def test_the_user_overrules_the_order_of_the_tiers(talk):
    audio, grid = talk([[0, 1], [1, 0]], {"A": [1.0], "B": [1.0]})
    result = Measurement(audio, grid, Settings(channel=1, selection=speech.Selection("A - phones")))
    assert column(result, "status") == ["ok"] and column(result, "F2_50") == pytest.approx([AH[1]], rel=0.06)


def test_only_another_speaker_s_words_are_an_overlap(talk):
    words = [
        ("A - words", [(0.2, 2.5, "own")]),
        ("B - words", [(0.2, 0.6, "sil"), (0.7, 2, "touching"), (2.4, 3, "no")]),
    ]
    assert column(Measurement(*talk([[1]], {"A": [0.2, 2]}, more=words)), "status") == ["ok", "overlap"]


def test_the_one_speaker_who_is_transcribed_is_found_by_their_turns(talk):
    audio, grid = talk([[0.05, 1], [1, 0.05]])
    del grid[1]
    assert column(Measurement(audio, grid), "channel") == [1, 1]


def test_one_transcript_that_fits_two_different_channels_needs_a_choice(talk):
    audio, grid = talk([[1, 0], [0, 1]], {"A": [0.2, 2], "B": [0.2, 2]})
    del grid[1]
    with pytest.raises(speech.AudioError, match="choose one with --channel"):
        Measurement(audio, grid)
    assert column(Measurement(audio, grid, Settings(channel="right")), "F2_50") == pytest.approx([EE[1]] * 2, rel=0.06)


def test_a_chosen_channel_never_lends_one_speaker_s_formants_to_another(talk):
    result = Measurement(*talk([[1, 0.05], [0.05, 1]]), Settings(channel=0))
    assert column(result, "status") == ["ok", "ok", "on another channel", "on another channel"]
    assert np.isnan(column(result, "F1_50")[2:]).all()


def test_the_vowels_of_a_speaker_on_another_channel_do_not_make_this_one_misaligned(talk):
    audio, grid = talk([[1, 0], [0, 1]], {"A": [0.1, 1.3, 2.5], "B": [0.7, 1.9, 3.1]})
    for tier, parts in zip(grid, (1, 4)):
        tier.intervals[:] = [
            speech.Interval(a + k / 8, a + (k + 1) / 8, "a") for a, *_ in tier.intervals for k in range(parts)
        ]
    assert column(Measurement(audio, grid, Settings(channel=0)), "status") == ["ok"] * 3 + ["on another channel"] * 12


def test_each_channel_has_its_own_outputs_and_a_second_run_resumes(talk, tmp_path):
    audio, out = talk([[0, 1], [1, 0]])[0], tmp_path / "out"
    report = measure(audio, out, Settings(praat=True))
    names = {f"talk.channel-{channel}.{kind}" for channel in (0, 1) for kind in ("csv", "Formant")}
    assert {path.name for path in out.glob("talk*")} == names and "A is on channel 1" in str(report)
    frames = pandas.read_csv(out / "talk.channel-1.csv")
    assert report.tokens[0]["F1_50"] == pytest.approx(np.interp(0.45, frames.time, frames.F1), abs=0.1)
    assert [row["channel"] for row in report.tokens] == [1, 1, 0, 0]
    assert measure(audio, out).resumed == 1
    (out / "talk.channel-0.csv").unlink()
    assert measure(audio, out).resumed == 0 and (out / "talk.channel-0.csv").exists()


def test_the_time_within_turns_is_the_sum_of_intersections():
    rng = np.random.default_rng(0)
    turns, spans = np.sort(rng.uniform(0, 10, 12)).reshape(-1, 2), np.sort(rng.uniform(-1, 11, (50, 2)))
    expected = [sum(max(min(b, d) - max(a, c), 0) for c, d in turns) for a, b in spans]
    np.testing.assert_allclose(time_within(turns, spans), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("mixing", "settings", "told"),
    [
        ([[1, 0], [0, 1]], Settings(), ["A - phones", "B - phones"]),
        ([[1], [1]], Settings(), [None]),
        ([[1, 0], [0, 1]], Settings(model="resonance"), [None, None]),
    ],
)
def test_a_channel_is_tracked_with_its_phones_if_they_are_one_speaker_s(talk, mixing, settings, told):
    audio, grid = talk(mixing)
    tiers = {tier.name: tier for tier in grid}
    for (channel, track), name in zip(Measurement(audio, grid, settings).tracks.items(), told, strict=True):
        expected = speech.track(audio, channel=channel, phones=tiers.get(name), model=settings.model)
        np.testing.assert_array_equal(track.areas, expected.areas)
