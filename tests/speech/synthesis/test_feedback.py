import numpy as np
import pytest

from statespeech.speech.synthesis import ENGLISH, produce


def change(shift, noise):
    """The change of log F1 and F2 from their targets, late in a held vowel."""
    takes = [produce("EH:0.5", shift=(shift, 1, 1), noise=noise, seed=seed).take for seed in range(3)]
    return np.log(np.mean([take.formants[-20:, :2] for take in takes], axis=(0, 1)) / ENGLISH["EH"][0].formants[:2])


@pytest.mark.parametrize("shift", [1.2, 0.8])
def test_the_speaker_opposes_a_shifted_f1_and_less_so_through_noise(shift):
    clear, noisy, deaf = (-change(shift, noise) / np.log(shift) for noise in (0.01, 0.08, 2.0))
    assert 1 > clear[0] > noisy[0] + 0.15 > deaf[0] + 0.25
    assert abs(deaf[0]) < 0.04
    assert abs(clear[1]) < 0.2 * clear[0]


def test_true_feedback_changes_nothing_through_movements_and_pauses():
    production = produce("IY AA sil UW W AY", seed=0)
    assert np.abs(np.log(production.believed_shift)).max() < 0.06
    assert np.isnan(production.heard[~production.take.voiced]).all()


def test_a_shift_acts_only_from_when_it_starts():
    shift = np.ones((41, 3))
    shift[20:, 0] = 1.3
    plain, shifted = (produce("EH:0.4", shift=each, seed=0).take.formants[:, 0] for each in (1, shift))
    np.testing.assert_array_equal(plain[:21], shifted[:21])
    assert (shifted[21:] < plain[21:]).all()
