import numpy as np
import pytest
from scipy import linalg

from statespeech.speech.dsp.lpc import weighted_lpc
from statespeech.speech.models.resonance import poles, spectra
from tests.speech.sounds import AH, vowel


def analysed(sound):
    samples = spectra.pre_emphasise(sound.astype(np.float32))
    return samples, spectra.analyse(samples, 8000)


def noisy_vowel(seconds):
    sound = vowel(seconds=seconds)
    return sound + 0.003 * np.random.default_rng(0).normal(size=len(sound))


def test_the_plain_predictor_solves_the_normal_equations():
    samples, analysis = analysed(noisy_vowel(0.3))
    frame = samples[1600 - 256 : 1600 + 256] * np.sin(np.pi * np.arange(512) / 512) ** 2
    r = np.correlate(frame, frame, "full")[511:530]
    r[0] *= 1.0001
    np.testing.assert_allclose(analysis.predictor[10, 1:], -linalg.solve_toeplitz(r[:-1], r[1:]), atol=2e-3)


def test_the_shape_is_the_log_spectrum_and_envelope_relative_to_the_level():
    samples, analysis = analysed(noisy_vowel(0.3))
    frame = samples[1600 - 256 : 1600 + 256] * np.sin(np.pi * np.arange(512) / 512) ** 2
    power = np.abs(np.fft.rfft(frame)[:192]) ** 2
    envelope = analysis.residual[10] * 192 / np.abs(np.fft.rfft(analysis.predictor[10], 512)[:192]) ** 2
    expected = 0.75 + np.log([power / power.mean() + 1e-6, envelope / power.mean()]) / 4
    np.testing.assert_allclose(analysis.logs[10], expected, atol=1e-4)
    np.testing.assert_allclose(analysis.level[10], np.log(power.mean()), atol=1e-5)


@pytest.mark.parametrize("frame", [5, 13, 14, 15, 70])
def test_the_weighted_predictor_is_weighted_least_squares(frame):
    samples, analysis = analysed(noisy_vowel(0.8))
    normal = np.zeros((19, 19))
    for neighbour, share in ((frame - 1, 0.5), (frame, 1), (frame + 1, 0.5)):
        rows = (
            samples[160 * neighbour + np.arange(-84, 84)[:, None] - np.arange(19)] / analysis.residual[neighbour] ** 0.5
        )
        weights = 1 / (0.8 + np.convolve((rows @ analysis.predictor[neighbour]) ** 2, np.ones(8), "valid")[:160])
        normal += share * rows[4:164].T @ (weights[:, None] * rows[4:164])
    normal += 0.5e-4 * (normal[0, 0] + normal[-1, -1]) * np.eye(19)
    predictor, *_ = weighted_lpc(
        analysis.samples, 512, 160, analysis.predictor, analysis.residual, spectra.noise_floor(8000)
    )
    np.testing.assert_allclose(predictor[frame, 1:], -np.linalg.solve(normal[1:, 1:], normal[1:, 0]), atol=5e-3)


def test_harmonics_pull_the_weighted_pole_less_than_the_plain_peak():
    errors = []
    for pitch in (200, 250, 320, 400):
        _, analysis = analysed(vowel(pitch=pitch))
        errors.append(poles.measure(analysis, 8000, np.tile(np.float32(AH), (50, 1))).hertz[25, 0] - AH[0])
    plain, weighted = np.abs(errors).mean(axis=0)
    assert weighted < 0.7 * plain
