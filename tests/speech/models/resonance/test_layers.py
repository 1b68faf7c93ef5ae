import numpy as np
import pytest
from scipy import special

from statespeech import speech
from statespeech.speech.models.files import model_path
from statespeech.speech.models.resonance import coarse_network, fine_network, poles, spectra
from statespeech.speech.models.resonance.layers import Layers
from statespeech.speech.training.layers import JaxLayers
from tests.speech.sounds import SAMPLE

SIZES = coarse_network.SIZES | fine_network.SIZES


@pytest.fixture(scope="module")
def weights():
    return dict(np.load(model_path("resonance")))


@pytest.fixture(scope="module")
def analysis():
    sentence = speech.Recording(SAMPLE).samples(16_000)
    return spectra.analyse(spectra.pre_emphasise(np.r_[sentence[:9000], np.zeros(2000), sentence[9000:20_000]]), 8000)


@pytest.mark.parametrize("frames", [1, 2, 5, 138])
def test_tracking_runs_the_coarse_network_that_training_does(weights, analysis, frames):
    outputs = [
        coarse_network.score(
            layers,
            coarse_network.encode(layers, analysis.logs[:frames]),
            analysis.level[:frames],
            coarse_network.STRIDE,
        )
        for layers in (Layers(weights, SIZES), JaxLayers(weights, SIZES))
    ]
    np.testing.assert_allclose(outputs[0][:, :195], outputs[1], atol=1e-3 * np.abs(outputs[1]).max())


def test_tracking_runs_the_fine_network_that_training_does(weights, analysis):
    compiled = Layers(weights, SIZES)
    coarse = coarse_network.estimate(compiled, analysis)
    evidence = fine_network.inputs(
        analysis, coarse, poles.measure(analysis, 8000, coarse.hertz), np.arange(len(analysis.level))
    )
    errors = np.subtract(
        fine_network.refine(compiled, *evidence), fine_network.refine(JaxLayers(weights, SIZES), *evidence)
    )
    assert (np.abs(errors).mean(axis=1) < (0.05, 0.001)).all()


def test_the_coarse_formants_are_the_medians_of_the_coarse_networks_distributions(weights, analysis):
    layers = Layers(weights, SIZES)
    scores = coarse_network.score(
        layers, coarse_network.encode(layers, analysis.logs), analysis.level, coarse_network.STRIDE
    )
    below = special.softmax(scores[:, :192].reshape(-1, 48).astype(float), axis=1).cumsum(axis=1)
    points = [np.interp([0.1, 0.5, 0.9], np.r_[0, row], np.arange(49) - 0.5) for row in below]
    low, middle, high = coarse_network.LOWEST + coarse_network.SPACING * np.reshape(np.transpose(points), (3, -1, 4))
    coarse = coarse_network.estimate(layers, analysis)
    np.testing.assert_allclose([np.log(coarse.hertz), coarse.spread], [middle, (high - low) / 2], atol=1e-4)


def test_weights_of_the_wrong_shape_are_refused(weights):
    with pytest.raises(ValueError, match=r"'mix1' has weights \(128, 128\), and needs \(384, 128\)"):
        Layers(weights | {"mix1": weights["update1"]}, SIZES)
