import numpy as np
from scipy import ndimage

from statespeech import speech
from statespeech.speech.resonance import locator, spectra, voicing
from tests.speech.sounds import SAMPLE


def margins(seen, located):
    """How far each frame's odds lie above the least, by whole arrays."""
    spectrum, envelope = seen.shape[:, 0], seen.shape[:, 1] - np.log(np.sin(np.pi * np.arange(192).clip(1) / 512)) / 2
    flattened = np.exp(2 * (spectrum - seen.shape[:, 1]) + envelope)[:, 3:64]
    periods = np.cos(np.outer(np.arange(3, 64), np.arange(30, 260, 2)) * np.pi / 256)
    signs = [
        located.voicing,
        located.spread[:, 1:3].sum(axis=1),
        (flattened @ periods).max(axis=1) / flattened.sum(axis=1),
        4 * (envelope[:, 5:40].max(axis=1) - envelope[:, 64:112].mean(axis=1)),
        seen.level + 4 * spectrum[:, 5:40].max(axis=1),
    ]
    odds, spread, periodicity, tilt, level = ndimage.uniform_filter1d(np.array(signs), 3, mode="nearest")
    recent = {"size": 69, "origin": 31, "mode": "nearest"}
    after_silence = ndimage.minimum_filter1d(seen.level, 7, origin=2, mode="nearest") <= spectra.SILENT
    odds -= 80 * np.maximum(spread - 0.15, 0) * np.interp(periodicity, [0.14, 0.2], [1, 0])
    odds -= np.interp(periodicity, [0.18, 0.3], [3.5, 0]) + np.interp(tilt, [1.2, 2.2], [12, 0]) * (spread > 0.15)
    odds -= np.interp(level - ndimage.minimum_filter1d(np.where(after_silence, 1e9, level), **recent), [0, 5], [3, 0])
    return odds - np.maximum(ndimage.maximum_filter1d(level, **recent) - level - 6, 0) + 3


def test_the_compiled_decision_is_the_plain_one_whatever_the_locators_odds():
    rng, sentence = np.random.default_rng(0), speech.Recording(SAMPLE).samples(16_000)
    sound = np.r_[sentence, np.zeros(3000), sentence / 30, sentence + rng.normal(0, 0.03, len(sentence))]
    seen = spectra.analyse(spectra.emphasise(sound), 8000)
    located = locator.locate(speech.load_model("resonance").front_end.layers, seen)
    for odds in np.arange(-4, 20, dtype=np.float32):
        located = located._replace(voicing=np.full_like(located.voicing, odds))
        margin = margins(seen, located)
        clear = np.abs(margin) > 1e-3
        expected = (margin > 0) & (seen.level > spectra.SILENT)
        np.testing.assert_array_equal(voicing.voiced(seen, located)[clear], expected[clear])
