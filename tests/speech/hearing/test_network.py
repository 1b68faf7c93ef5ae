import numpy as np
import pytest

from statespeech.archives import read_arrays
from statespeech.speech import Recording
from statespeech.speech.hearing import ear, mel, network
from statespeech.speech.models.files import SHIPPED, WEIGHTS
from tests.speech.sounds import SAMPLE


@pytest.fixture(scope="module")
def sound():
    rng, samples = np.random.default_rng(0), np.tile(Recording(SAMPLE).samples(mel.RATE), 6)
    return samples + rng.normal(0, 1e-3, len(samples)).astype(np.float32)


@pytest.mark.parametrize("name", ["quick", "full"])
def test_fixed_point_agrees_with_the_floating_point_of_training(name, sound):
    layers = pytest.importorskip("statespeech.speech.training.layers", exc_type=ImportError)
    own, powers = getattr(ear.load_ear(), name), mel.band_powers(sound[:24_000])
    stored = read_arrays(SHIPPED["ramsay"]).items()
    weights = {key.removeprefix(f"{name}."): np.float32(array) for key, array in stored if key.startswith(name)}
    inputs = mel.relative_logs(powers, *own.design.loudness)
    odds = np.exp(network.score(layers.JaxLayers(weights, own.design.sizes), own.design, *inputs))
    np.testing.assert_allclose(np.exp(own.from_powers(powers)), odds / odds.max(axis=1, keepdims=True), atol=0.02)


def test_listening_in_blocks_hears_what_listening_whole_does(sound, monkeypatch):
    def heard():
        return [np.concatenate(part) for part in zip(*ear.load_ear().listen(Recording(sound, mel.RATE)))]

    whole = heard()
    monkeypatch.setattr(ear, "BLOCK", 192)
    np.testing.assert_allclose(np.exp(heard()[0]), np.exp(whole[0]), atol=0.01)
    np.testing.assert_allclose(heard()[1], whole[1], rtol=1e-3, atol=1e-3)


def test_a_frame_depends_on_no_more_audio_than_is_declared(sound):
    quick, changed = ear.load_ear().quick, sound.copy()
    changed[: (500 - quick.past) * mel.HOP] *= 30
    changed[(500 + quick.ahead) * mel.HOP :] *= 30
    np.testing.assert_allclose(quick(changed)[500], quick(sound)[500], atol=0.02)


def test_all_the_weights_are_under_8_mb():
    assert sum(path.stat().st_size for path in WEIGHTS.glob("*.npz")) < 8e6
