"""Many outputs of one form share a loop, and still give what NumPy gives."""

import numpy as np
import pytest

import statespeech as ss
from statespeech.codegen.emit import emit
from statespeech.codegen.writer import Form

SIZE = 210
RATES = np.linspace(1, 2, SIZE)
MATRIX = np.random.default_rng(0).normal(size=(SIZE, SIZE)) / 20


def on_a_line(x):
    """Two kinds of cell, with their own constants, a term that all share, and two unlike ends."""
    flux = np.diff(x) * np.maximum(x[1:], -0.3)
    following = np.concatenate([[x[1] ** 2 / 9], x[1:-1] + 0.1 * np.diff(flux), [0.5]]) / RATES
    following[::2] += np.tanh(x[3] * x[9])
    following[6] = following[20]
    following[8] *= following[7]
    return following


def forced(x, t, u):
    return np.tanh(MATRIX @ np.sin(x)) + np.cos(t) * np.roll(x, 1) + u


def stencil(x):
    return np.roll(x, 1) * x - np.roll(x, -1)


def source(f, size):
    return emit(list(ss.Model(f, x0=np.ones(size)).equations().g), Form(False, 8, None)).text


def test_the_source_does_not_grow_with_the_states():
    small, large = (source(lambda x: stencil(stencil(stencil(x))), size) for size in (SIZE, 2 * SIZE))
    assert len(small.splitlines()) == len(large.splitlines()) < SIZE


def test_outputs_that_build_on_each_other_stay_straight_line():
    assert "for at in" not in source(np.cumsum, SIZE)


@pytest.mark.parametrize("paths", [1, 21, 50])
def test_many_steps_at_a_time_give_what_numpy_gives(paths):
    model = ss.Model(ss.Discrete(on_a_line, dt=0.5), x0=ss.Gaussian(np.zeros(SIZE), 0.3))
    x = ss.simulate(model, np.arange(6), paths, seed=0).x
    expected = np.apply_along_axis(lambda x: on_a_line(on_a_line(x)), 2, x[:, :-1])
    np.testing.assert_allclose(x[:, 1:], expected, rtol=1e-11, atol=1e-14)


def test_time_inputs_and_calls_give_what_numpy_gives():
    u = np.random.default_rng(1).normal(size=(4, SIZE))
    x = ss.simulate(ss.Model(ss.Discrete(forced), x0=RATES), np.arange(4), inputs=u, seed=0).x
    np.testing.assert_allclose(x[1:], [forced(x[k], k, u[k]) for k in range(3)], rtol=1e-11, atol=1e-14)


def test_each_state_and_step_has_its_own_noise():
    x = ss.simulate(ss.Model(v=RATES, x0=np.zeros(SIZE)), np.arange(300), 10, step=0.25, seed=0).x
    np.testing.assert_allclose(np.cov((np.diff(x, axis=1) / RATES).reshape(-1, SIZE).T), np.eye(SIZE), atol=0.13)
