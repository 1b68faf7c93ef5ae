from itertools import product

import numpy as np
import parselmouth
import pytest

from benchmarks import accuracy_voices as voices
from benchmarks.accuracy_pitch import pitch_errors, praats_pitch
from statespeech.speech import Recording, pitch
from statespeech.speech.dsp import pitch as periodicity
from tests.speech.sounds import AH, EE, SAMPLE, vowel


@pytest.mark.parametrize("formants", [AH, EE])
@pytest.mark.parametrize("hertz", [65, 110, 233, 410, 600])
def test_a_steady_pitch_is_found(formants, hertz):
    np.testing.assert_allclose(pitch(vowel(formants, pitch=hertz), 16_000)[5:-5], hertz, rtol=0.01)


@pytest.mark.parametrize("formants", [AH, EE])
@pytest.mark.parametrize("hertz", [700, 830, 1000])
def test_a_sopranos_pitch_is_not_halved(formants, hertz):
    token, melody = voices.held("w", 1.15 * np.array(formants), hertz, np.random.default_rng(hertz))
    np.testing.assert_allclose(pitch(token.samples, token.rate)[np.rint(100 * token.times).astype(int)], melody, 0.02)


@pytest.mark.parametrize("offset", [0, 0.01, 1])
def test_noise_and_silence_have_no_pitch(offset):
    sound = np.r_[np.random.default_rng(0).standard_normal(16_000), np.zeros(8000)]
    assert np.isnan(pitch(sound + offset, 16_000)).all()


def test_the_candidates_are_the_best_of_the_interpolated_peaks_in_order():
    rows = np.c_[np.full(20, 2), np.random.default_rng(0).uniform(0.3, 1.5, (20, 135))].astype(np.float32)
    for row, hertz, strength in zip(rows, *periodicity._best_peaks(rows, np.zeros(20, np.float32), 8000.0)):
        peaks = []
        for lag in (lag for lag in range(7, 134) if row[lag] == row[lag - 1 : lag + 2].max()):
            a, b, _ = np.polyfit([-1, 0, 1], row[lag - 1 : lag + 2], 2)
            height = np.polyval(np.polyfit(range(-2, 3), row[lag - 2 : lag + 3] / 2, 4), -b / (2 * a))
            peaks.append((8000 / (lag - b / (2 * a)), np.sqrt(height)))
        peaks = [(note, height) for note, height in peaks if height >= 0.88 * np.exp(-125 / note)]
        peaks.sort(key=lambda peak: -peak[1] - periodicity.OCTAVE_COST * np.log2(peak[0]))
        np.testing.assert_allclose(np.c_[hertz, strength], peaks[:6], rtol=1e-5)


def test_the_path_is_the_best_of_all_paths():
    rng = np.random.default_rng(0)

    def worth(path):
        notes = np.c_[octaves, np.full(6, np.nan)][range(6), path]
        jumps, switches = np.nansum(np.abs(np.diff(notes))), np.diff(np.isnan(notes)).sum()
        costs = periodicity.OCTAVE_JUMP_COST * jumps + periodicity.VOICED_UNVOICED_COST * switches
        return merit[range(6), path].sum() - costs

    for _ in range(5):
        octaves, merit = rng.normal(0, 0.5, (6, 2)), rng.random((6, 3))
        assert tuple(periodicity._best_path(octaves, merit)) == max(product(range(3), repeat=6), key=worth)


@pytest.mark.parametrize("mains", [50, 60])
@pytest.mark.parametrize("hertz", [100, 124, 150, 180, 240])
def test_hum_as_loud_as_the_voice_does_not_lower_its_pitch(mains, hertz):
    sound = np.pad(vowel(pitch=hertz), 8000)
    found = pitch(sound + 2**0.5 * vowel().std() * np.sin(2 * np.pi * mains * np.arange(24_000) / 16_000), 16_000)
    np.testing.assert_allclose(found[55:95], hertz, rtol=0.01)


def test_a_leap_of_an_octave_is_followed():
    found = pitch(np.concatenate([vowel(pitch=hertz, seconds=0.2) for hertz in (120, 240, 120)]), 16_000)
    np.testing.assert_allclose(found[[10, 30, 50]], [120, 240, 120], rtol=0.01)


def test_a_long_recording_has_the_pitch_of_its_parts():
    sentence = Recording(SAMPLE).samples(8000)
    sentence = sentence[: len(sentence) // 80 * 80]
    found = pitch(np.tile(sentence, 70 * 8000 // len(sentence)), 8000).reshape(-1, len(sentence) // 80)[3:-3]
    np.testing.assert_allclose(found, np.broadcast_to(found[0], found.shape), rtol=1e-4)


def test_pitch_is_not_halved_in_an_interview_with_rumble(data):
    found = pitch(data.parent / "cases" / "files" / "conversation.flac")
    np.testing.assert_allclose(found[71:88], 124, atol=5)  # as Praat has it
    assert not (found < 80).any()  # the speaker's lowest is 90 Hz


@pytest.mark.parametrize("group", ["men", "women", "children"])
def test_real_speech_has_few_gross_errors_even_with_hum(data, group):
    rng, tokens = np.random.default_rng(0), [*map(voices.recorded, voices.sentences(data)[group][::6])]
    truth = np.concatenate([praats_pitch(token) for token in tokens])
    for heard, most_low in ((tokens, 0.02), ([voices.with_hum(token, rng) for token in tokens], 0.05)):
        errors = pitch_errors(np.concatenate([pitch(token.samples, token.rate) for token in heard]), truth)
        assert errors.low < most_low and errors.high < 0.015 and errors.missed < 0.1 and errors.false < 0.1


def test_pitch_agrees_with_praat_on_a_sentence():
    ours, praat = pitch(SAMPLE), parselmouth.Sound(str(SAMPLE)).to_pitch()
    theirs = np.array([praat.get_value_at_time(k / 100) for k in range(len(ours))])
    assert np.mean(np.abs(ours / theirs - 1)[np.isfinite(theirs)] < 0.05) > 0.9
