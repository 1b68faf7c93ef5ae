import numpy as np
import pytest

from statespeech.speech.training import fit_mlp


def test_a_network_learns_a_curved_map_in_the_units_of_the_data():
    x = np.random.default_rng(0).uniform([100, -0.01], [300, 0.01], (2000, 2))
    y = np.c_[1000 + 50 * np.sin(x[:, 0] / 50), x[:, 1] ** 2]
    network = fit_mlp(x, y, [16], steps=2000)
    weights, biases = network.weights, network.biases
    fitted = np.tanh(x @ weights[0] + biases[0]) @ weights[1] + biases[1]
    assert (np.sqrt(np.mean((fitted - y) ** 2, axis=0)) < 0.05 * y.std(0)).all()


def test_no_hidden_layer_recovers_a_linear_map_exactly():
    x = np.random.default_rng(0).normal(5, 3, (50, 2))
    network = fit_mlp(x, x @ [[2.0], [-1.0]] + 7, [])
    (weights,), (biases,) = network.weights, network.biases
    np.testing.assert_allclose([*weights[:, 0], *biases], [2, -1, 7])


def test_nan_in_the_training_data_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        fit_mlp(np.ones((3, 1)), np.full((3, 1), np.nan), [4])
