import numba
import numpy as np
import pytest
from scipy import special

from statespeech import speech
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.audio import float32
from statespeech.kernels.audio.fixed_point import Layer
from statespeech.speech.models.files import model_path
from statespeech.speech.models.resonance import coarse_network, fine_network, poles, spectra
from statespeech.speech.models.resonance.layers import CompiledLayers
from statespeech.speech.training.resonance.layers import TrainedLayers
from tests.speech.sounds import SAMPLE

SIZES = coarse_network.SIZES | fine_network.SIZES


@pytest.fixture(scope="module")
def weights():
    return dict(np.load(model_path("resonance")))


@pytest.fixture(scope="module")
def seen():
    sentence = speech.Recording(SAMPLE).samples(16_000)
    return spectra.analyse(spectra.emphasise(np.r_[sentence[:9000], np.zeros(2000), sentence[9000:20_000]]), 8000)


@pytest.mark.parametrize("rows", [1, 7, 100])
@pytest.mark.parametrize(("width", "inputs", "outputs", "step"), [(384, 384, 128, 16), (112, 48, 23, 32)])
def test_a_fixed_point_layer_is_a_convolution_at_any_scale(rows, width, inputs, outputs, step):
    rng = np.random.default_rng(0)
    matrix, bias = rng.normal(size=(inputs, outputs)) * np.logspace(-3, 3, outputs), rng.normal(size=outputs) / 1e4
    x = (rng.normal(size=(rows, width)) * np.logspace(-3, 6, rows)[:, None]).astype(np.float32)
    windows = np.stack([x[:, start : start + inputs] for start in range(0, width - inputs + 1, step)], axis=1)
    allowed = 6e-5 * np.linalg.norm(x, axis=1)[:, None, None] * np.linalg.norm(matrix, axis=0)
    for rectified, expected in enumerate([windows @ matrix + bias, np.maximum(windows @ matrix + bias, 0)]):
        found = Layer(matrix, bias, rectified, step)(x).reshape(*windows.shape[:2], -1)
        assert (np.abs(found[..., :outputs] - expected) < allowed).all() and not found[..., outputs:].any()


def test_a_fixed_point_layer_survives_its_largest_sums_and_zeros():
    rng = np.random.default_rng(0)
    matrix = np.c_[np.ones(480), rng.choice([-1, 1], 480), np.eye(480)[0], rng.normal(size=480), np.zeros(480)]
    x = np.array([*matrix.T, *-matrix.T], np.float32)
    np.testing.assert_allclose(Layer(matrix, np.ones(5), False, 16)(x)[:, :5], x @ matrix + 1, rtol=1e-3, atol=0.02)


@pytest.mark.parametrize("frames", [1, 2, 5, 138])
def test_tracking_runs_the_locator_that_training_does(weights, seen, frames):
    outputs = [
        coarse_network.decide(
            layers, coarse_network.describe(layers, seen.shape[:frames]), seen.level[:frames], coarse_network.STRIDE
        )
        for layers in (CompiledLayers(weights, SIZES), TrainedLayers(weights, SIZES))
    ]
    np.testing.assert_allclose(outputs[0][:, :195], outputs[1], atol=1e-3 * np.abs(outputs[1]).max())


def test_tracking_runs_the_refiner_that_training_does(weights, seen):
    compiled = CompiledLayers(weights, SIZES)
    located = coarse_network.locate(compiled, seen)
    evidence = fine_network.evidence(
        seen, located, poles.measure(seen, 8000, located.hertz), np.arange(len(seen.level))
    )
    errors = np.subtract(
        fine_network.network(compiled, *evidence), fine_network.network(TrainedLayers(weights, SIZES), *evidence)
    )
    assert (np.abs(errors).mean(axis=1) < (0.05, 0.001)).all()


def test_the_rough_formants_are_the_medians_of_the_locators_distributions(weights, seen):
    layers = CompiledLayers(weights, SIZES)
    scores = coarse_network.decide(
        layers, coarse_network.describe(layers, seen.shape), seen.level, coarse_network.STRIDE
    )
    below = special.softmax(scores[:, :192].reshape(-1, 48).astype(float), axis=1).cumsum(axis=1)
    points = [np.interp([0.1, 0.5, 0.9], np.r_[0, row], np.arange(49) - 0.5) for row in below]
    low, middle, high = coarse_network.LOWEST + coarse_network.SPACING * np.reshape(np.transpose(points), (3, -1, 4))
    located = coarse_network.locate(layers, seen)
    np.testing.assert_allclose([np.log(located.hertz), located.spread], [middle, (high - low) / 2], atol=1e-4)


def test_weights_of_the_wrong_shape_are_refused(weights):
    with pytest.raises(ValueError, match=r"'mix1' has weights \(128, 128\), and needs \(384, 128\)"):
        CompiledLayers(weights | {"mix1": weights["update1"]}, SIZES)


@pytest.mark.parametrize("rows", [1, 6, 13])
def test_the_product_is_numpys(rows):
    rng = np.random.default_rng(0)
    x, matrix = rng.normal(size=(rows, 40)).astype(np.float32), rng.normal(size=(37, 19))
    np.testing.assert_allclose(float32.product(x, float32.table(matrix))[:, :19], x[:, :37] @ matrix, atol=1e-5)


def test_the_logarithm_keeps_its_bound_over_every_normal_float():
    @numba.njit
    def take_logs(x):
        for row in range(len(x)):
            store(x, row, 0, float32.log(load(x, row, 0)))

    x = np.arange(0x00800000, 0x7F800000, 4064, dtype=np.int32).view(np.float32).reshape(-1, 16)
    exact = np.log(x.astype(float))
    take_logs(x)
    assert (np.abs(x - exact) < 2e-7 * (1 + np.abs(exact))).all()
