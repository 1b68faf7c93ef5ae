import numpy as np
import pytest
import soundfile
from scipy import signal

from benchmarks import accuracy_sets as sets
from benchmarks import accuracy_voices as voices
from benchmarks.accuracy_unusual import measure
from statespeech import speech
from statespeech.speech.models.clipping import widened
from statespeech.speech.models.speech_model import Tract
from tests.speech.sounds import vowel


@pytest.mark.parametrize("limit", [1 / 2, 1 / 3, 1 / 10, 1 / 30])
@pytest.mark.parametrize(("model", "rate"), [("resonance", 16_000), ("resonance", 44_100), ("richards", 16_000)])
def test_the_bands_hold_on_real_vowels_at_any_depth_of_clipping(data, limit, model, rate):
    words = sets.vowels(data, 17)
    words = [word._replace(samples=signal.resample_poly(word.samples, rate, word.rate), rate=rate) for word in words]
    found = measure([voices.clipped(word, limit) for word in words], model=model)
    assert found.voiced > 0.97 and found.clipped > 0.3
    assert (found.held > 0.83).all() and found.held.mean() < 0.96


def test_clipping_at_a_third_of_the_peak_costs_few_vowel_frames(data):
    ratios = []
    for file in sorted(data.glob("aligned/*.wav")):
        samples, rate = soundfile.read(file)
        clean, clipped = (speech.track(x, rate) for x in (samples, np.clip(3 * samples / abs(samples).max(), -1, 1)))
        ratios.append((clipped.formants[:, 1] / clean.formants[:, 1])[clean.voiced])
    assert np.mean(np.abs(np.concatenate(ratios) - 1) < 0.1) > 0.88


@pytest.mark.parametrize("model", ["resonance", "richards"])
def test_live_audio_is_flagged_and_widened_like_a_file(model):
    sound, tracker = np.clip(np.r_[vowel(), 8 * vowel()], -1, 1), speech.LiveTracker(16_000, model=model)
    live = speech.Track.join([*map(tracker.feed, np.split(sound, 20)), tracker.finish()])
    whole = speech.track(sound, 16_000, model=model)
    np.testing.assert_array_equal(live.clipped, whole.clipped)
    assert live.clipped[55:95].all() and (live.formant_std[55:95, 1] > 2 * live.formant_std[5:45, 1]).all()
    np.testing.assert_allclose(live.formant_std[55:95, 1:3], whole.formant_std[55:95, 1:3], rtol=0.1)


def test_every_deviation_grows_with_the_clipping_and_no_estimate_moves():
    tract = Tract(*(np.ones(shape) for shape in [(3, 4), (3, 4), (3, 8), (3, 8), 3, 3, *[(3, 2)] * 2, *[(3, 4)] * 4]))
    for name, values in widened(tract, np.array([0, 0.05, 0.5]))._asdict().items():
        assert (values[0] == 1).all()
        assert (np.diff(values, axis=0) > 0).all() if name.endswith("_std") else (values == 1).all()
