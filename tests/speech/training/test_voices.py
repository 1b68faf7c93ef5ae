import numpy as np
import parselmouth

from statespeech.speech.acoustics import tube
from statespeech.speech.training import voices


def test_praat_hears_the_pitch_of_the_glottal_source():
    pitches = np.array([[80.0], [200.0], [420.0]])
    pulses, _ = voices.glottal_source(pitches, 8000, np.random.default_rng(1))
    heard = [parselmouth.Sound(row, voices.RATE).to_pitch().selected_array["frequency"] for row in pulses]
    np.testing.assert_allclose(np.median(heard, axis=1), pitches[:, 0], rtol=0.02)


def test_praat_hears_the_tubes_formants_in_the_frames():
    areas = np.repeat([[1.5, 3.0]], 10, axis=1)
    audio = voices.frames(np.tile(areas, (20, 1)), 17.5, np.random.default_rng(2), size=1600)
    heard = [parselmouth.Sound(row, voices.RATE).to_formant_burg(maximum_formant=4800) for row in audio]
    measured = np.median([[formant.get_value_at_time(k, 0.05) for k in (1, 2, 3)] for formant in heard], axis=0)
    np.testing.assert_allclose(measured, tube.resonances(areas[0], 17.5, count=3)[0], rtol=0.04)


def test_one_seed_gives_one_batch_of_different_voices():
    first, second = (voices.frames(np.full((2, 8), 3.0), 15.0, np.random.default_rng(3)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first[0], first[1])
