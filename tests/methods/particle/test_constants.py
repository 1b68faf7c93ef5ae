"""Components that little or no noise reaches: right, reported or refused, and kept by Liu and West's filter."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import statespeech as ss


def biases(v, seed):
    g, h = [[-1, 1, 0], [0, 0, 0], [0, 0, 0]], [[1, 0, 0], [0, 1, 1], [0, 0, 1]]
    model = ss.Model(g, h, v, ss.PerSample(0.1), ss.Gaussian([0] * 3, 1))
    truth = ss.simulate(model, np.arange(1000) * 0.01, seed=seed)
    return model, truth, ss.filter(model, truth.t, truth.y, ss.EKF())


@pytest.mark.parametrize(("rate", "noise"), [(0, 0), (0.002, 0.0632)])
def test_an_unseen_constant_or_slow_state_keeps_its_law(rate, noise):
    model = ss.Model([[-1, 0], [0, -rate]], [[1, 0]], [1, noise], ss.PerSample(0.1), ss.Gaussian([0, 0], 1))
    truth = ss.simulate(model, np.arange(3000) * 0.1, seed=1)
    post = ss.filter(model, truth.t, truth.y, ss.KushnerStratonovich(), seed=0)
    assert (post.mean[-1, 1], post.std[-1, 1]) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("v", [0, [0.3, 0, 0]], ids=str)
def test_constants_that_collapse_are_refused_with_the_remedies(v):
    model, truth, _ = biases(v, 0)
    with pytest.raises(ss.NumericalError, match=r"collapsed by t = .*use fit.*LiuWest"):
        ss.filter(model, truth.t, truth.y, ss.Zakai(), seed=0)


def test_a_volatility_s_parameters_carried_as_states_are_refused(data):
    returns = pd.read_csv(data / "series" / "pound_dollar.csv")["return"]
    priors = stats.beta(20, 1.5, -1, 2), stats.gamma(4, scale=0.04), stats.lognorm(0.5, scale=0.7)
    model = ss.Model(
        g=ss.Discrete(lambda x: np.array([x[1] * x[0], x[1], x[2], x[3]])),
        h=lambda x: x[:1] + 2 * np.log(x[3]),
        v=lambda x: np.array([x[2], 0, 0, 0]),
        w=ss.Density(lambda y, hx: -0.5 * (np.log(2 * np.pi) + hx[0] + y[0] ** 2 * np.exp(-hx[0]))),
        x0=ss.Independent(stats.norm(0, 0.7), *priors),
    )
    with pytest.raises(ss.NumericalError, match=r"components \[1, 2, 3\]"):
        ss.filter(model, np.arange(945), returns - returns.mean(), ss.KushnerStratonovich(), seed=0)


@pytest.mark.parametrize("slow", [1e-5, 3e-3])
def test_slow_components_are_right_or_reported(slow):
    for seed in range(10):
        model, truth, exact = biases([0.3, slow, slow], seed)
        post = ss.filter(model, truth.t, truth.y, ss.Zakai(), seed=seed)
        assert "too few" in repr(post) or (abs(post.mean - exact.mean) < 0.6 * exact.std).all()


@pytest.mark.parametrize("v", [0.0, 1e-5, 0.02])
def test_two_sharp_peaks_stay_sharp(v):
    # By symmetry |x| is filtered as if its sign were known.
    model = ss.Model(0, np.abs, v, ss.PerSample(0.3), ss.Gaussian(0, 3))
    t, y = np.arange(2000) * 0.01, 2 + 0.3 * np.random.default_rng(0).normal(size=2000)
    kalman = ss.filter(model.replace(h=lambda x: x), t, y, ss.EKF())
    post = ss.filter(model, t, y, ss.Zakai(4000), seed=0, expect={"size": np.abs, "square": np.square})
    size, square = (post.expectations[name][-1, 0] for name in ("size", "square"))
    assert abs(post.mean[-1, 0]) < 1.5
    assert abs(size - kalman.mean[-1, 0]) < 0.3 * kalman.std[-1, 0]
    assert np.sqrt(square - size**2) == pytest.approx(kalman.std[-1, 0], rel=0.15)


@pytest.mark.parametrize(("v", "count"), [(0, 1000), ([0.3, 0, 0], 50_000)], ids=str)
def test_liu_west_keeps_the_spread_of_constants(v, count):
    model, truth, exact = biases(v, 0)
    post = ss.filter(model, truth.t, truth.y, ss.LiuWest(count), seed=0)
    np.testing.assert_allclose(post.std[-1], exact.std[-1], rtol=0.25)
    assert (np.abs(post.mean[-1] - exact.mean[-1]) < 0.6 * exact.std[-1]).all()


def test_liu_west_moves_only_the_constants():
    g, h = lambda x: np.array([-x[1] * x[0] / 20, 0]), lambda x: np.array([np.log(x[0]) / 3, x[1]])
    model = ss.Model(g, h, lambda x: np.array([x[0], 0]), ss.PerSample(1.0), ss.Gaussian([1, 1], [0, 0.3]))
    truth = ss.simulate(model, np.arange(100) * 0.1, step=0.01, seed=0)
    post = ss.filter(model, truth.t, truth.y, ss.LiuWest(), step=0.01, seed=0, keep="particles")
    assert (post.particles[..., 0] > 0).all()
    assert len(np.unique(post.particles[-1, :, 1])) == 1000
    with pytest.raises(ss.ModelError, match="cannot smooth"):
        ss.smooth(model, truth.t, truth.y, ss.LiuWest())


def test_liu_and_west_s_stated_error_holds_what_the_jitter_hides():
    model = ss.Model([[-0.5, 0], [0, 0]], [[1, 1]], [1, 0], ss.PerSample(0.3), ss.Gaussian([0, 0], [1, 3]))
    truth = ss.simulate(model, np.arange(500), seed=0)
    runs = [ss.filter(model, truth.t, truth.y, ss.LiuWest(2000), seed=seed) for seed in range(40)]
    ratios = np.std([run.mean[-1] for run in runs], axis=0) / np.mean([run.mc_error[-1] for run in runs], axis=0)
    assert ((ratios > 0.5) & (ratios < 2)).all()
    online = ss.Online(model, ss.LiuWest(2000), seed=0)
    assert np.array_equal([online.update(*row).mc_error for row in zip(truth.t, truth.y)], runs[0].mc_error)


def test_liu_and_west_s_jitter_keeps_a_constant_within_its_bounds():
    start = ss.Uniform([-1, 0], [1, 1])
    model = ss.Model(0, [[1, 0]], lambda x: np.array([np.sqrt(x[1]), 0]), ss.PerSample(0.1), start)
    truth = ss.simulate(model.replace(x0=[0, 0.005]), np.arange(50), seed=0)
    post = ss.filter(model, truth.t, truth.y, ss.LiuWest(), seed=0, keep=("particles",))
    assert post.particles[..., 1].min() >= 0 and post.mean[-1, 1] < 0.02


def test_liu_and_west_s_filter_says_when_it_has_nothing_to_jitter():
    with pytest.raises(ss.ModelError, match="name some in states="):
        ss.filter(ss.Model(0, [[1]], 1, ss.PerSample(1), 0), [0], [0], ss.LiuWest())


def test_liu_and_west_s_error_is_not_swollen_by_states_that_move_without_noise():
    growth = ss.Model(
        lambda x: np.array([x[1] * x[0] * (1 - x[0] / 100), 0]),
        [[1, 0]],
        0,
        ss.PerSample(3.0),
        ss.Gaussian([1, 0.3], 0.05),
    )
    truth = ss.simulate(growth, np.arange(40), seed=0)
    runs = [ss.filter(growth, truth.t, truth.y, ss.LiuWest(3000), seed=seed) for seed in range(30)]
    ratios = np.std([run.mean for run in runs], axis=0) / np.mean([run.mc_error for run in runs], axis=0)
    assert ((ratios > 0.5) & (ratios < 2)).all() and not any(run.misfits for run in runs)
