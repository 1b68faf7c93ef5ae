import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statespeech as ss
from statespeech.runtime import driver

T = np.arange(40) * 0.05
PENDULUM = ss.Model(lambda x: np.array([x[1], -np.sin(x[0])]), lambda x, t: t * x, [0, 0.5], ss.StudentT(0.1), [1, 0])
COUNTS = PENDULUM.replace(w=ss.Density(lambda y, hx: -np.abs(y - hx).sum(), lambda hx, rng: rng.laplace(hx)))
SWITCHING = PENDULUM.replace(g=lambda x, p: p.a - x, regimes=ss.Regimes([{"a": 0.0}, {"a": 2.0}], np.full((2, 2), 0.5)))


@pytest.mark.parametrize("model", [PENDULUM, COUNTS, SWITCHING], ids=["additive", "density", "regimes"])
@pytest.mark.parametrize(("paths", "step"), [(None, None), (3, 0.01), (300, 0.05)])
def test_leaving_out_the_samples_changes_no_state(model, paths, step):
    bare, whole = (ss.simulate(model, T, paths, step=step, seed=0, observe=observe) for observe in (False, True))
    assert bare.y is None
    assert whole.y.shape == whole.x.shape
    assert_array_equal(bare.x, whole.x)
    assert_array_equal(ss.Simulator(model, paths, step=step, seed=0, observe=False).advance(T).x, whole.x)


def test_without_samples_h_may_be_infinite_and_a_filter_says_why_it_has_no_data():
    model = PENDULUM.replace(h=lambda x: np.log(x - 5))
    run = ss.simulate(model, T, seed=0, observe=False)
    with pytest.raises(ss.ModelError, match="observe=False"):
        ss.filter(model, T, run.y, ss.EKF())


@pytest.mark.parametrize("paths", [1, 2, 4, 5, 70])
@pytest.mark.parametrize(("size", "channels"), [(5, 4), (13, 59)])
def test_matrix_products_equal_numpy_s_however_many_lanes_share_them(paths, size, channels, monkeypatch):
    rng = np.random.default_rng(size)
    flow, picks = rng.normal(size=(size, size)) / size**0.5, rng.normal(size=(size, channels))
    model = ss.Model(ss.Discrete(lambda x: flow @ x), lambda x: x @ picks, 0, 0, ss.Gaussian(np.zeros(size), std=1))
    run = ss.simulate(model, T, paths, seed=0)
    assert_allclose(run.x[:, 1:], run.x[:, :-1] @ flow.T, rtol=1e-9)
    assert_allclose(run.y, run.x @ picks, rtol=1e-9)
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    assert_array_equal(ss.simulate(model, T, paths, seed=0).y, run.y)


@pytest.mark.parametrize("paths", [1, 3, 70])
def test_a_step_reads_every_component_before_it_replaces_it(paths):
    def shuffle(x, t):
        return np.array([t, x[3], x[0] * x[0], np.sin(x[2]) + x[1]])

    model = ss.Model(ss.Discrete(shuffle), lambda x: x, 0, 1.0, ss.Gaussian(np.ones(4), std=0.3))
    for x in ss.simulate(model, T[:6], paths, seed=0).x:
        assert_allclose(x[1:], [shuffle(*pair) for pair in zip(x[:-1], T)], rtol=1e-14)
