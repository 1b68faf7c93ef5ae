import numpy as np
import pytest
from parselmouth.praat import call

from benchmarks import accuracy_sets as sets
from benchmarks import accuracy_voices as voices
from benchmarks.accuracy_unusual import HIGH_PITCHES, measure, mixed_vowels
from statespeech import speech
from statespeech.speech.models.resonance import harmonics, spectra
from tests.speech.sounds import AH, EE


def spacing(formants, pitch):
    token, melody = voices.held("w", 1.15 * np.array(formants), pitch, np.random.default_rng(pitch))
    found = harmonics.measure(spectra.analyse(spectra.pre_emphasise(token.samples), 8000)).spacing
    return found[np.rint(100 * token.times).astype(int)], melody


@pytest.mark.parametrize("formants", [AH, EE])
@pytest.mark.parametrize("pitch", [350, 480, 620, 790, 1000])
def test_the_spacing_of_a_high_voice_is_its_pitch(formants, pitch):
    np.testing.assert_allclose(*spacing(formants, pitch), rtol=0.07)


@pytest.mark.parametrize("formants", [AH, EE])
@pytest.mark.parametrize("pitch", [90, 170, 240])
def test_an_ordinary_voice_has_no_spacing(formants, pitch):
    assert not spacing(formants, pitch)[0].any()


def test_a_voice_of_600_hz_is_not_measured_confidently_wrong():
    grid, truth = call("Create KlattGrid", "high", 0, 0.5, 5, 0, 0, 0, 0, 0, 0), [850, 1500, 2900, 4100, 5200]
    call(grid, "Add pitch point", 0, 600)
    call(grid, "Add voicing amplitude point", 0, 90)
    for k, hertz in enumerate(truth, 1):
        call(grid, "Add oral formant frequency point", k, 0, hertz)
        call(grid, "Add oral formant bandwidth point", k, 0, 50 + 30 * k)
    sound = call(grid, "To Sound")
    result = speech.track(sound.values[0], sound.sampling_frequency).between(0.15, 0.35)
    assert (np.abs(result.formants[:, :3] - truth[:3]) < 3 * result.formant_std[:, :3]).all()


@pytest.mark.parametrize("pitches", HIGH_PITCHES)
def test_the_bands_hold_for_high_voices(data, pitches):
    vowels = mixed_vowels(sets.vowels(data, 7), pitches, 40, np.random.default_rng(pitches))
    found, default = (measure([vowel.token for vowel in vowels], model=model) for model in ("resonance", None))
    # Frames of one vowel err together, so a share has a standard error of about 0.05.
    assert found.voiced > 0.4 and (found.held > 0.75).all() and 0.82 < found.held.mean() < 0.98
    # The phones can put a wrong peak right, so the default model's bands may hold more, but must be no wider.
    assert (
        (default.held > 0.75).all() and default.held.mean() > 0.82 and default.margin.sum() < 1.05 * found.margin.sum()
    )
