import numpy as np
import pytest
from scipy import signal

from statespeech import speech
from tests.speech.sounds import AH, SAMPLE, vowel


@pytest.fixture(scope="module")
def sentence():
    return np.tile(speech.Recording(SAMPLE).samples(16_000), 2)


def medians(samples, rate=16_000):
    return np.nanmedian(speech.track(samples, rate).formants[:, :3], axis=0)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: (x * 10**1.5, 16_000),
        lambda x: (x / 10**1.5, 16_000),
        lambda x: (x + 0.3, 16_000),
        lambda x: (signal.resample_poly(x, 3, 1), 48_000),
        lambda x: (signal.resample_poly(x, 441, 320), 22_050),
        lambda x: (np.r_[np.zeros(77 * 160), x], 16_000),
    ],
    ids=["louder", "quieter", "offset", "48 kHz", "22.05 kHz", "leading silence"],
)
def test_how_a_sentence_was_saved_does_not_move_its_formants(sentence, change):
    np.testing.assert_allclose(medians(*change(sentence)), medians(sentence), rtol=0.01)


def test_where_the_frames_fall_hardly_matters(sentence):
    early, late = speech.track(sentence, 16_000), speech.track(np.r_[np.zeros(1680), sentence], 16_000)
    between = (late.formants[10:-1] + late.formants[11:])[: len(early) - 1] / 2
    assert (np.nanmedian(np.abs(between / early.formants[: len(between)] - 1), axis=0) < 0.01).all()


@pytest.mark.parametrize("pole", [0, 0.9, 0.995], ids=["white", "dull", "rumble"])
@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_noise_has_no_formants(pole, rate):
    noise = signal.lfilter([0.01], [1, -pole], np.random.default_rng(0).normal(size=5 * rate))
    assert np.isnan(speech.track(noise, rate).formants).all()


def test_bursts_of_white_noise_have_no_formants():
    loudness = np.tile(np.repeat([0, 0.1, 1e-4, 0.2], 4100), 8)
    assert not speech.track(loudness * np.random.default_rng(0).normal(size=len(loudness)), 16_000).voiced.any()


@pytest.mark.parametrize("padding", [0, 4000])
def test_a_vowel_of_40_ms_is_measured(padding):
    sound = np.pad(vowel()[1600:2240], padding)
    sound += 1e-4 * np.random.default_rng(0).normal(size=len(sound))
    np.testing.assert_allclose(medians(sound), AH, rtol=0.04)


def test_a_frame_depends_only_on_the_audio_within_its_stated_reach(sentence):
    front_end = speech.load_model("resonance").front_end
    whole = front_end(sentence, 16_000)
    changes = []
    for frame in whole.voiced.nonzero()[0][-100:-10:5]:
        part = front_end(sentence[(frame - front_end.past) * 160 : (frame + front_end.ahead) * 160], 16_000)
        changes += [part.y[front_end.past] - whole.y[frame], part.inputs[front_end.past] - whole.inputs[frame]]
    assert len(changes) > 20 and not np.any(changes)


def test_the_size_of_the_blocks_does_not_matter(sentence, monkeypatch):
    front_end = speech.load_model("resonance").front_end
    whole = front_end(sentence, 16_000)
    monkeypatch.setattr("statespeech.speech.models.resonance.front_end.BLOCK", 37)
    pieces = front_end(sentence, 16_000)
    np.testing.assert_array_equal(pieces.voiced, whole.voiced)
    np.testing.assert_array_equal(pieces.y, whole.y)


def test_a_formant_above_the_recorded_band_is_left_out():
    child = speech.track(vowel((1000, 1600, 3300, 4400), pitch=200, rate=8000), 8000)
    assert np.isfinite(child.formants[10:40, :3]).all()
    assert not (child.formants[:, 3] > 4000).any()


def test_any_finite_samples_give_finite_deviations():
    rng = np.random.default_rng(0)
    front_end = speech.load_model("resonance").front_end
    for size in (1, 2, 200, 481, 3000):
        time = np.arange(size)
        for sound in (np.sin(0.3 * time), time % 2, time == 0, time // 50 % 2, rng.standard_cauchy(size)):
            for gain in (1e-12, 1, 2.0**31):
                frames = front_end(gain * sound, 16_000)
                assert np.isfinite(frames.y[frames.voiced]).all() and (frames.inputs > 0).all()
                assert np.isfinite(frames.inputs).all()
