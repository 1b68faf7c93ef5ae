import numpy as np
import pytest
from scipy import ndimage

from benchmarks import accuracy_sets as sets
from benchmarks import accuracy_voices as voices
from benchmarks.accuracy_unusual import voiced_share
from statespeech import speech
from statespeech.speech.models.resonance import coarse_network, harmonics, poles, spectra, voicing
from tests.speech.sounds import AH, EE, SAMPLE


def margins(analysis, coarse, pulses):
    """How far each frame's odds lie above the least and above a whisper's, by whole arrays."""
    spectrum, envelope = (
        analysis.logs[:, 0],
        analysis.logs[:, 1] - np.log(np.sin(np.pi * np.arange(192).clip(1) / 512)) / 2,
    )
    flattened = np.exp(2 * (spectrum - analysis.logs[:, 1]) + envelope)[:, 3:64]
    periods = np.cos(np.outer(np.arange(3, 64), np.arange(30, 260, 2)) * np.pi / 256)
    window = np.hanning(512)
    overlap = np.array([window[lag:] @ window[:-lag] for lag in range(30, 260, 2)]) / (window @ window)
    signs = [
        coarse.voicing,
        coarse.spread[:, 1:3].sum(axis=1),
        (flattened @ periods).max(axis=1) / flattened.sum(axis=1),
        4 * (envelope[:, 5:40].max(axis=1) - envelope[:, 64:112].mean(axis=1)),
        analysis.level + 4 * spectrum[:, 5:40].max(axis=1),
        (flattened @ periods / np.sqrt(overlap.clip(0.25))).max(axis=1) / flattened.sum(axis=1),
    ]
    odds, spread, periodicity, tilt, level, prominence = ndimage.uniform_filter1d(np.array(signs), 3, mode="nearest")
    clearest = ndimage.maximum_filter1d(prominence, 43, origin=19, mode="nearest")
    phonation = odds + 98 * clearest + 82 * ndimage.uniform_filter1d(pulses, 9, origin=2, mode="nearest") - 33.1
    recent = {"size": 69, "origin": 31, "mode": "nearest"}
    after_silence = ndimage.minimum_filter1d(analysis.level, 7, origin=2, mode="nearest") <= spectra.SILENT
    odds -= 80 * np.maximum(spread - 0.15, 0) * np.interp(periodicity, [0.14, 0.2], [1, 0])
    odds -= np.interp(periodicity, [0.18, 0.3], [3.5, 0]) + np.interp(tilt, [1.2, 2.2], [12, 0]) * (spread > 0.15)
    odds -= np.interp(level - ndimage.minimum_filter1d(np.where(after_silence, 1e9, level), **recent), [0, 5], [3, 0])
    return np.minimum(odds - np.maximum(ndimage.maximum_filter1d(level, **recent) - level - 6, 0) + 3, phonation)


def test_the_compiled_decision_is_the_plain_one_whatever_the_coarse_networks_odds():
    rng, sentence = np.random.default_rng(0), speech.Recording(SAMPLE).samples(16_000)
    whisper = voices.whispered(voices.recorded(SAMPLE), rng).samples
    sound = np.r_[sentence, np.zeros(3000), sentence / 30, sentence + rng.normal(0, 0.03, len(sentence)), whisper]
    analysis = spectra.analyse(spectra.pre_emphasise(sound), 8000)
    coarse = coarse_network.estimate(speech.load_model("resonance").front_end.layers, analysis)
    source, pulses = harmonics.measure(analysis), poles.measure(analysis, 8000, coarse.hertz).impulsiveness
    for odds in np.arange(-4, 20, dtype=np.float32):
        coarse = coarse._replace(voicing=np.full_like(coarse.voicing, odds))
        margin = margins(analysis, coarse, pulses)
        clear = np.abs(margin) > 1e-3
        expected = (margin > 0) & (analysis.level > spectra.SILENT)
        np.testing.assert_array_equal(voicing.voiced(analysis, coarse, source, pulses)[clear], expected[clear])


def held(quality, pitches):
    rng, formants = np.random.default_rng(0), [AH, EE, (400, 900, 2300), (550, 1800, 2550)] * 3
    notes = np.geomspace(*pitches, len(formants))
    return [voices.held("m", np.array(each, float), note, rng, quality).token for each, note in zip(formants, notes)]


@pytest.mark.parametrize("condition", sets.CONDITIONS)
def test_a_whispered_vowel_is_unvoiced(condition):
    rng = np.random.default_rng(0)
    tokens = [sets.degraded(token, condition, rng) for token in held("whispered", (100, 200))]
    assert voiced_share(tokens, [np.arange(50)] * len(tokens)) < 0.02


@pytest.mark.parametrize(("quality", "pitches"), [("creaky", (45, 130)), ("breathy", (90, 250))])
def test_creak_and_breath_are_not_whisper(quality, pitches):
    tokens = held(quality, pitches)
    assert voiced_share(tokens, [np.arange(5, 45)] * len(tokens)) > 0.99


@pytest.mark.parametrize(("condition", "least"), [("clean", 0.97), ("noise", 0.9), ("telephone", 0.97)])
def test_real_vowels_are_voiced_and_their_whispers_are_not(data, condition, least):
    rng, paths = np.random.default_rng(0), sorted(data.glob("timit_sample/*.flac"))[::8]
    spoken, vowels = [*map(voices.recorded, paths)], [*map(voices.vowel_frames, paths)]
    whispers = [voices.whispered(token, rng) for token in spoken]
    assert voiced_share([sets.degraded(token, condition, rng) for token in spoken], vowels) > least
    assert voiced_share([sets.degraded(token, condition, rng) for token in whispers], vowels) < 0.05
