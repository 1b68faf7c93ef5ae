from itertools import pairwise

import numpy as np
import pytest

import statespeech as ss
from statespeech.codegen.graph import walk


def random_mlp(*sizes, states=None):
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(a, b)) / a**0.5 for a, b in pairwise(sizes)]
    return ss.MLP(weights, [rng.normal(size=size) for size in sizes[1:]], states)


@pytest.mark.parametrize("sizes", [(9, 2), (9, 5, 2), (9, 33, 17, 8, 2), (9, 1, 3, 4, 6, 7, 10, 11, 12, 2)])
@pytest.mark.parametrize("has_avx512", [False, True])  # which only changes how the units are grouped
def test_every_compiled_form_matches_the_formula(sizes, has_avx512, monkeypatch):
    monkeypatch.setattr("statespeech.kernels.network.HAS_AVX512", has_avx512)
    net, start = random_mlp(*sizes), np.linspace(-1, 1, 9)
    model = ss.Model(0, net, 0, ss.PerSample(0.0), ss.Gaussian(start, std=1))
    run = ss.simulate(model, [0], paths=50, seed=0)
    expected = run.x @ net.weights[0] + net.biases[0]
    for weight, bias in zip(net.weights[1:], net.biases[1:]):
        expected = np.tanh(expected) @ weight + bias
    np.testing.assert_allclose([run.y, net(run.x)], [expected] * 2, atol=1e-13)

    model, slopes = model.replace(w=ss.PerSample(1.0)), net.jacobian(start)
    np.testing.assert_allclose(
        slopes.T, (net(start + 1e-6 * np.eye(9)) - net(start - 1e-6 * np.eye(9))) / 2e-6, atol=1e-8
    )
    cov = ss.filter(model, [0], [[0, 0]], ss.EKF()).cov[0]
    np.testing.assert_allclose(cov, np.linalg.inv(np.eye(9) + slopes.T @ slopes), atol=1e-13)
    innovation = ss.filter(model.replace(x0=start), [0], [[0, 0]], ss.Zakai(20)).innovations[0]
    np.testing.assert_allclose(innovation, -net(start), atol=2e-5)


def test_particles_keep_double_precision_when_the_noise_is_too_fine_for_float32():
    net = random_mlp(2, 5, 2)
    model = ss.Model(0, net, 0, ss.PerSample(1e-9), [0.3, 0.4])
    assert np.abs(ss.filter(model, [0], [net([0.3, 0.4])], ss.Zakai(20)).innovations).max() < 1e-14


@pytest.mark.parametrize(
    ("v", "offset", "error"), [(0.0, 0, 1e-13), (1e-8, 0, 1e-13), (0.1, 1e6, 1e-8), (0.1, 0, 2e-5)]
)
def test_many_paths_use_float32_only_where_their_noise_hides_it(v, offset, error):
    inner = random_mlp(2, 9, 2)  # too small to be recognised when it is written out
    net = ss.MLP(inner.weights, [inner.biases[0] - offset * inner.weights[0].sum(axis=0), inner.biases[1]])
    model = ss.Model(net, net, v, ss.PerSample(v), ss.Gaussian([offset] * 2, std=1))
    plain = model.replace(
        **dict.fromkeys("gh", lambda x: np.tanh(x @ net.weights[0] + net.biases[0]) @ net.weights[1] + net.biases[1])
    )
    found, exact = (ss.simulate(each, np.arange(5) * 0.1, 40, step=0.1, seed=0) for each in (model, plain))
    assert np.abs(found.x - exact.x).max() < error
    assert np.abs(found.y - exact.y).max() < error
    assert (np.abs(found.x - exact.x).max() > 1e-8) == (error > 1e-8)


@pytest.mark.parametrize(("gain", "unit"), [(1e6, 1.0), (1.0, 1e-45)])
@pytest.mark.parametrize(
    "w", [ss.PerSample(0.1), ss.PerSample(lambda t: 0.1 + t), ss.Density(lambda y, hx: -abs(y - hx))]
)
def test_a_network_that_float32_would_spoil_stays_in_float64_under_ordinary_noise(gain, unit, w):
    net = ss.MLP([np.array([[1.0, 1 + 1e-6]]) / unit, [[-gain], [gain]]], [np.zeros(2), np.zeros(1)])
    model = ss.Model(0, net, 0, w, 0.7 * unit)
    assert abs(ss.filter(model, [0], [net([0.7 * unit])], ss.Zakai(20)).innovations[0, 0]) < 2e-5


A, M, B, C = (np.random.default_rng(1).normal(size=shape) / 2 for shape in ((8, 3), (8, 8), (3, 8), 8))


@pytest.mark.parametrize(
    ("h", "layers"),
    [
        (lambda x, t: B @ np.tanh(A @ x), [2]),
        (lambda x, t: np.tanh(C + np.tanh(x @ A.T + C) @ M) @ B.T + 1, [3]),
        (lambda x, t: B @ np.tanh(ss.MLP([A.T], [C])(x) + 0.5), [2]),
        (lambda x, t: B @ np.tanh(A @ x)[::-1], [1, 1]),
        (lambda x, t: B @ np.tanh(A @ x + t), [1, 1]),
        (lambda x, t: B @ np.tanh(C - A @ x), [1, 1]),
        (lambda x, t: B[:, :7] @ np.tanh(A @ x)[:7], [1, 1]),
        (lambda x, t: B @ np.concatenate([np.tanh(A @ x)[:4], np.tanh(2 * A @ x)[4:]]), [1, 1, 1]),
    ],
)
def test_a_network_that_is_written_out_is_recognised_and_nothing_else_is(h, layers):
    model = ss.Model(0, h, 0, ss.PerSample(0.0), ss.Gaussian(np.zeros(3), std=1))
    assert [len(node.detail.weights) for node in walk(model.equations().h) if node.name == "call"] == layers
    run = ss.simulate(model, [0.7], paths=20, seed=0)
    np.testing.assert_allclose(run.y[:, 0], [h(x, 0.7) for x in run.x[:, 0]], atol=1e-13)


def test_states_picks_the_components_that_are_read():
    net, x = random_mlp(2, 4, 3, states=[2, 0]), np.array([1.0, 2.0, 3.0])
    np.testing.assert_allclose(
        ss.simulate(ss.Model(0, net, 0, ss.PerSample(0), x), [0]).y[0], random_mlp(2, 4, 3)([3, 1])
    )
    assert net.jacobian(np.ones((5, 3))).shape == (5, 3, 3) and not net.jacobian(x)[:, 1].any()


def test_a_saved_network_comes_back_whole_and_a_damaged_one_is_refused(tmp_path):
    net, path = random_mlp(2, 4, 3, states=[2, 0]), tmp_path / "net"
    net.save(path)
    np.testing.assert_array_equal(ss.MLP.load(path)([1, 2, 3]), net([1, 2, 3]))
    whole = path.read_bytes()
    for damaged in (b"", whole[:-50], whole[:300] + bytes(500) + whole[800:]):
        path.write_bytes(damaged)
        with pytest.raises(ss.ModelError, match="cannot be read as an MLP"):
            ss.MLP.load(path)
    np.savez(tmp_path / "later.npz", format_version=2)
    with pytest.raises(ss.ModelError, match="format version 2"):
        ss.MLP.load(tmp_path / "later.npz")


def test_float32_is_given_up_where_the_state_has_gone_far_from_its_start():
    net = ss.MLP([[[1.0], [-1.0]], [[1.0]]], [np.zeros(1), np.zeros(1)])  # which reads a small gap between the two
    model = ss.Model([1e6, 1e6], net, 0, ss.PerSample(0.01), [0.3, 0.0])
    assert np.abs(ss.filter(model, [0, 1, 2], [np.tanh(0.3)] * 3, ss.Zakai(20)).innovations).max() < 1e-5
