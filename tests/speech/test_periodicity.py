import numpy as np
import parselmouth
import pytest

from statespeech.speech import pitch
from tests.speech.sounds import AH, EE, SAMPLE, vowel


@pytest.mark.parametrize("formants", [AH, EE])
@pytest.mark.parametrize("hertz", [65, 110, 233, 410, 600])
def test_a_steady_pitch_is_found(formants, hertz):
    np.testing.assert_allclose(pitch(vowel(formants, pitch=hertz), 16_000)[5:-5], hertz, rtol=0.01)


@pytest.mark.parametrize("offset", [0, 0.01, 1])
def test_noise_and_silence_have_no_pitch(offset):
    sound = np.r_[np.random.default_rng(0).standard_normal(16_000), np.zeros(8000)]
    assert np.isnan(pitch(sound + offset, 16_000)).all()


def test_pitch_agrees_with_praat_on_a_sentence():
    ours, praat = pitch(SAMPLE), parselmouth.Sound(str(SAMPLE)).to_pitch()
    theirs = np.array([praat.get_value_at_time(k / 100) for k in range(len(ours))])
    assert np.mean(np.abs(ours / theirs - 1)[np.isfinite(theirs)] < 0.05) > 0.9
