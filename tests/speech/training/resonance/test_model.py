import numpy as np
import parselmouth

from statespeech import speech
from statespeech.speech.models.files import save_model
from statespeech.speech.training.resonance import model as training
from statespeech.speech.training.resonance import recordings, scripts
from tests.speech.sounds import AH, vowel


def spoken(seed):
    rng = np.random.default_rng(seed)
    script = scripts.random_script(rng, 24, 0.8)
    return script, recordings.record(recordings.place(recordings.speak(script, rng), rng), 8000.0, rng)


def test_praat_hears_the_scripted_pitch_and_first_formant_in_the_training_speech():
    script, audio = spoken(0)
    ratios = []
    for row, samples in enumerate(audio):
        sound = parselmouth.Sound(samples, 16_000)
        pitch, formants = sound.to_pitch(), sound.to_formant_burg(maximum_formant=5000 * script.scale[row])
        for point in (script.voiced[row] == 1).nonzero()[0][::10]:
            heard = pitch.get_value_at_time(point * 0.005), formants.get_value_at_time(1, point * 0.005)
            ratios.append(np.divide(heard, (script.pitch[row, point], script.frequency[row, point, 0])))
    assert (np.nanmedian(np.abs(np.log(ratios)), axis=0) < (0.02, 0.1)).all()


def test_one_seed_gives_one_corpus():
    np.testing.assert_array_equal(spoken(1)[1], spoken(1)[1])


def test_a_few_seconds_of_training_give_a_model_that_finds_a_vowel(tmp_path):
    save_model(tmp_path / "brief.npz", "resonance", training.train(seed=1, effort=0.008))
    track = speech.track(vowel(), 16_000, model=tmp_path / "brief.npz")
    np.testing.assert_allclose(np.nanmedian(track.formants[:, :3], axis=0), AH, rtol=0.1)
