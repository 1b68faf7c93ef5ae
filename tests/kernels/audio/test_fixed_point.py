import numpy as np
import pytest

from statespeech.kernels.audio.fixed_point import Layer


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
