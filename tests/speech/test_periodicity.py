import numpy as np
import parselmouth
import pytest

from statespeech.speech import periodicity, pitch
from tests.speech.sounds import AH, EE, SAMPLE, vowel


@pytest.mark.parametrize("formants", [AH, EE])
@pytest.mark.parametrize("hertz", [65, 110, 233, 410, 600])
def test_a_steady_pitch_is_found(formants, hertz):
    np.testing.assert_allclose(pitch(vowel(formants, pitch=hertz), 16_000)[5:-5], hertz, rtol=0.01)


@pytest.mark.parametrize("offset", [0, 0.01, 1])
def test_noise_and_silence_have_no_pitch(offset):
    sound = np.r_[np.random.default_rng(0).standard_normal(16_000), np.zeros(8000)]
    assert np.isnan(pitch(sound + offset, 16_000)).all()


def test_the_candidates_are_the_best_of_the_interpolated_peaks_in_order():
    rows = np.c_[np.full(20, 2), np.random.default_rng(0).uniform(0, 1.5, (20, 134))].astype(np.float32)
    for row, hertz, strength in zip(rows, *periodicity._best_peaks(rows, np.zeros(20, np.float32), 8000.0)):
        peaks = []
        for lag in (lag for lag in range(12, 134) if row[lag] == row[lag - 1 : lag + 2].max()):
            a, b, c = np.polyfit([-1, 0, 1], row[lag - 1 : lag + 2] / 2, 2)
            peaks.append((8000 / (lag - b / (2 * a)), c - b * b / (4 * a)))
        peaks.sort(key=lambda peak: -peak[1] - 0.03 * np.log2(peak[0]))
        np.testing.assert_allclose(np.c_[hertz, strength], peaks[:6], rtol=1e-5)


def test_pitch_agrees_with_praat_on_a_sentence():
    ours, praat = pitch(SAMPLE), parselmouth.Sound(str(SAMPLE)).to_pitch()
    theirs = np.array([praat.get_value_at_time(k / 100) for k in range(len(ours))])
    assert np.mean(np.abs(ours / theirs - 1)[np.isfinite(theirs)] < 0.05) > 0.9
