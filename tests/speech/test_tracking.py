import numpy as np
import pytest

import statespeech as ss
from statespeech import speech
from statespeech.speech import tracking
from statespeech.speech.models.speech_model import METHODS
from tests.speech.sounds import AH, EE, SAMPLE, vowel


@pytest.mark.parametrize("method", METHODS)
def test_every_method_follows_two_vowels_across_a_pause(method):
    result = speech.track(np.r_[vowel(AH), np.zeros(3200), vowel(EE)], 16_000, method=method)
    np.testing.assert_allclose(result.time, np.arange(120) / 100)
    np.testing.assert_allclose(np.median(result.between(0.2, 0.4).formants[:, :3], axis=0), AH, rtol=0.08)
    np.testing.assert_allclose(np.median(result.between(0.9, 1.1).formants[:, :3], axis=0), EE, rtol=0.08)
    assert not result.between(0.56, 0.64).voiced.any()
    for values in (result.formants[:, :3], result.formant_std[:, :3]):
        assert (values[result.voiced] > 0).all() and np.isnan(values[~result.voiced]).all()
    for values in (result.areas, result.log_area_std, result.length):
        assert (values[result.voiced] > 0).all() and np.isnan(values[53:68]).all()


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 192_000])
def test_any_sample_rate_gives_the_same_frames_and_formants(rate):
    result, reference = speech.track(vowel(rate=rate), rate), speech.track(vowel(), 16_000)
    assert abs(len(result) - 50) <= 1
    np.testing.assert_allclose(result.formants[25, :3], reference.formants[25, :3], rtol=0.04)


def test_integer_samples_are_the_same_sound():
    whole = np.round(vowel() * 30_000).astype(np.int16)
    np.testing.assert_allclose(speech.track(whole, 16_000).formants, speech.track(vowel(), 16_000).formants, rtol=0.01)


@pytest.mark.parametrize("length", [1, 159, 161, 5000])
def test_silence_of_any_length_has_frames_and_no_formants(length):
    result = speech.track(np.zeros(length), 16_000)
    assert result.formants.shape == (-(-length // 160), 4) and np.isnan(result.formants).all()


@pytest.mark.parametrize("offset", [0, 0.002, 0.05])
def test_resampled_digital_silence_has_no_formants(offset):
    result = speech.track(np.r_[np.zeros(44_100), vowel(rate=44_100), np.zeros(88_200)] + offset, 44_100)
    assert not result.voiced[:95].any() and result.voiced[105:145].all() and not result.voiced[155:].any()


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050])
def test_leading_silence_only_delays_the_track(monkeypatch, rate):
    monkeypatch.setattr("statespeech.speech.io.audio.BLOCK", 5003)
    monkeypatch.setattr(tracking, "WINDOW_SECONDS", 1)
    sound = speech.Recording(SAMPLE).samples(rate)
    alone, late = speech.track(sound, rate), speech.track(np.r_[np.zeros(rate), sound], rate)
    np.testing.assert_allclose(late.time, np.arange(100 + len(alone)) / 100)
    np.testing.assert_array_equal(late.voiced, np.r_[np.zeros(100, bool), alone.voiced])
    np.testing.assert_allclose(late.formants, np.r_[np.full((100, 4), np.nan), alone.formants], rtol=1e-3)


def test_windows_join_into_the_track_of_the_whole(monkeypatch):
    sound = np.tile(speech.Recording(SAMPLE).samples(16_000), 6)
    whole = speech.track(sound, 16_000)
    monkeypatch.setattr(tracking, "WINDOW_SECONDS", 2)
    joined = speech.track(sound, 16_000)
    np.testing.assert_array_equal(joined.time, whole.time)
    np.testing.assert_array_equal(joined.voiced, whole.voiced)
    assert np.nanpercentile(np.abs(joined.formants / whole.formants - 1), 95) < 0.01


def test_clipped_speech_is_measured_with_wider_bands_even_if_the_level_was_lowered_later():
    result = speech.track(0.1 * np.clip(np.r_[vowel(), 8 * vowel()], -1, 1), 16_000)
    assert not result.clipped[:49].any() and result.clipped[52:].mean() > 0.9
    assert result.voiced[5:95].all() and np.isfinite(result.formants[result.clipped]).all()
    assert (result.formant_std[55:95, 1:3] > 5 * result.formant_std[5:45, 1:3]).all()


def test_clipping_is_placed_rightly_across_blocks_and_windows(monkeypatch):
    monkeypatch.setattr(tracking, "WINDOW_SECONDS", 1)
    monkeypatch.setattr("statespeech.speech.io.audio.BLOCK", 5003)
    sound = np.clip(np.concatenate([gain * vowel(rate=22_050) for gain in (1, 8) * 5]), -1, 1)
    clipped = speech.track(sound, 22_050).clipped.reshape(5, 100)
    assert not clipped[:, 3:48].any() and clipped[:, 53:97].all()


def test_a_users_own_dynamics_replace_the_models():
    shipped = speech.load_model("richards")
    frozen = shipped.replace(g=lambda x, t: 0 * x, v=np.full(5, 1e-6), x0=ss.Gaussian(np.zeros(5), std=0.5))
    glide = np.r_[vowel(AH, 0.2), vowel(EE, 0.2)]
    moving, still = (speech.track(glide, 16_000, model=model).formants[:, 1] for model in (shipped, frozen))
    assert np.nanstd(moving) > 300 and np.nanstd(still) < 1


def test_an_interval_holds_the_probability_asked_for():
    result = speech.track(vowel(), 16_000)
    np.testing.assert_allclose(result.formant_interval(0.95)[1], result.formants + 1.959964 * result.formant_std)
    np.testing.assert_allclose(np.log(result.areas / result.area_interval()[0]), 1.644854 * result.log_area_std, 1e-6)


@pytest.mark.parametrize(
    "again",
    [
        lambda whole: whole.tolist(),
        lambda whole: whole.astype(np.int32),
        lambda whole: whole.astype(np.int32) << 8,
        lambda whole: whole.astype(np.int64) << 16,
        lambda whole: (whole.astype(np.int32) + 2**15).astype(np.uint16),
    ],
)
def test_integer_samples_give_one_track_at_any_width(again):
    whole = np.round(vowel() * 30_000).astype(np.int16)
    result, expected = speech.track(again(whole), 16_000), speech.track(whole, 16_000)
    assert expected.voiced.any()
    np.testing.assert_allclose(result.formants, expected.formants, rtol=0.005)
