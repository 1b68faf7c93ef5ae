import numpy as np
import pytest
from scipy import special

from statespeech.kernels.audio import float32


@pytest.mark.parametrize("rows", [1, 6, 13])
def test_the_product_is_numpys(rows):
    rng = np.random.default_rng(0)
    x, matrix = rng.normal(size=(rows, 40)).astype(np.float32), rng.normal(size=(37, 19))
    np.testing.assert_allclose(float32.product(x, float32.padded_matrix(matrix))[:, :19], x[:, :37] @ matrix, atol=1e-5)


def test_the_masses_are_the_softmax_of_each_group():
    scores = np.random.default_rng(0).normal(200, 30, (5, 112)).astype(np.float32)
    masses = float32.softmax_masses(scores, 2, 48)
    expected = special.softmax(scores[:, :96].reshape(5, 2, 48).astype(float), axis=2)
    np.testing.assert_allclose(masses / masses.sum(axis=2, keepdims=True), expected, atol=1e-6)


def test_the_logarithm_keeps_its_bound_over_every_normal_float():
    x = np.arange(0x00800000, 0x7F800000, 4064, dtype=np.int32).view(np.float32).reshape(-1, 16)
    exact = np.log(x.astype(float))
    float32.take_logs(x, 1.0, 0.0)
    assert (np.abs(x - exact) < 2e-7 * (1 + np.abs(exact))).all()
