import numpy as np
import parselmouth
import pytest

from statespeech.speech import AudioError, track
from statespeech.speech.synthesis import resynthesise
from tests.speech.sounds import AH, SAMPLE, vowel


def by_praat(take, ceiling):
    sound = parselmouth.Sound(take.samples, take.rate)
    formants = sound.to_formant_burg(maximum_formant=ceiling)
    return [formants.get_value_at_time(k, 0.25) for k in (1, 2, 3)], sound.to_pitch().get_value_at_time(0.25)


def test_a_vowel_keeps_its_formants_pitch_loudness_and_duration():
    original = vowel(rate=44_100)
    take = resynthesise(original, 44_100, seed=0)
    formants, pitch = by_praat(take, 5000)
    np.testing.assert_allclose([*formants, pitch, take.samples.std()], [*AH, 110, original.std()], rtol=0.06)
    assert len(take.samples) == 8000


def test_length_and_pitch_change_separately():
    length = np.nanmedian(track(vowel(), 16_000).length)
    formants, pitch = by_praat(resynthesise(vowel(), 16_000, length=length / 1.25, pitch=90, seed=0), 6250)
    np.testing.assert_allclose([*formants, pitch], [*np.multiply(AH, 1.25), 90], rtol=0.06)


def test_a_sentence_spoken_again_tracks_like_the_original():
    take = resynthesise(SAMPLE, seed=0)
    ratio = track(take.samples, take.rate).formants / track(SAMPLE).formants
    assert np.nanmedian(np.abs(ratio[:, :3] - 1)) < 0.03


def test_drawn_paths_scatter_about_the_track_as_its_error_bars_say():
    tracked = track(SAMPLE, model="resonance")
    drawn = np.array([resynthesise(SAMPLE, draw=True, seed=seed).formants[:-1] for seed in range(12)])
    scores = ((drawn - tracked.formants) / tracked.formant_std)[:, tracked.voiced, :3]
    assert 0.25 < np.median(scores.std(axis=0)) < 1.3  # the bars also allow for errors that the model leaves out
    assert np.median(np.abs(scores.mean(axis=0))) < 0.5


def test_unvoiced_sounds_are_copied_or_left_silent():
    hiss = np.diff(np.random.default_rng(0).normal(0, 0.02, 8001))
    copied, silent = (
        resynthesise(np.r_[vowel(), hiss], 16_000, unvoiced=keep).samples[10_000:] for keep in (True, False)
    )
    np.testing.assert_allclose(copied, hiss[2000:], atol=1e-3)
    assert not silent.any()


def test_silence_is_refused():
    with pytest.raises(AudioError, match="no voiced speech"):
        resynthesise(np.zeros(8000), 16_000)
