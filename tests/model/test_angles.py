import numpy as np
import pytest

import statespeech as ss

T = np.arange(60.0)
PATH = np.c_[np.full(60, -100.0), 30 - T]


def wrap(angle, period=2 * np.pi):
    return (angle + period / 2) % period - period / 2


def bearing(x):
    return np.arctan2(x[1], x[0])


FORMS = {
    "plain": (bearing, 2 * np.pi, ()),
    "compass degrees": (lambda x: (90 - np.degrees(bearing(x))) % 360, 360, ()),
    "shifted and wrapped": (lambda x: wrap(bearing(x) - 0.1), 2 * np.pi, ()),
    "untraced": (lambda x: np.degrees(np.angle(x[0] + 1j * x[1])), 360, ()),
    "declared": (lambda x: np.pi + np.arctan(x[1] / x[0]), 2 * np.pi, [1]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis(), ss.Ensemble(), ss.Zakai()], ids=repr)
def test_a_bearing_may_pass_through_its_cut(method, form):
    angle, period, angles = FORMS[form]
    noise, rng = np.array([1, 0.02 * period / (2 * np.pi)]), np.random.default_rng(0)

    def radar(x):
        return np.array([np.hypot(x[0], x[1]), angle(x)])

    start = ss.Gaussian([-100, 30, 0, -1], [3, 3, 0.3, 0.3])
    model = ss.Model(np.eye(4, k=2), radar, [0, 0, 0.05, 0.05], ss.PerSample(noise), start, angles=angles)
    y = radar(PATH.T).T + rng.normal(size=(60, 2)) * noise
    y[:, 1], y[10, 1] = wrap(y[:, 1], period), np.nan
    post = (ss.smooth if isinstance(method, ss.AnalysisBySynthesis) else ss.filter)(model, T, y, method, seed=0)
    assert np.abs(post.mean[:, :2] - PATH).max() < 8
    assert np.nanmax(np.abs(post.innovations / noise)) < 6


@pytest.mark.parametrize("method", [ss.EKF(), ss.Grid()], ids=repr)
def test_a_declared_angle_gives_what_its_unwrapped_samples_do(method):
    phase = ss.Model(0.5, lambda x: x, 0.1, ss.PerSample(0.2), ss.Gaussian(0, 0.3))
    y = ss.simulate(phase, T, seed=0).y
    plain, wrapped = ss.filter(phase, T, y, method), ss.filter(phase.replace(angles=[0]), T, wrap(y), method)
    np.testing.assert_allclose([wrapped.mean, wrapped.innovations], [plain.mean, plain.innovations], atol=1e-6)
    assert wrapped.log_likelihood == pytest.approx(plain.log_likelihood)


def test_a_forecast_of_a_bearing_at_its_cut_is_narrow():
    prior = ss.forward(ss.Model(0, bearing, 0, ss.PerSample(0.0), ss.Gaussian([-100, 0], 1)), [0], ss.UKF())
    assert (abs(prior.y_mean[0, 0]), prior.y_std[0, 0]) == pytest.approx((np.pi, 0.01), rel=1e-3)


def test_a_channel_that_is_not_there_is_refused():
    with pytest.raises(ss.ModelError, match="angles must list channels"):
        ss.Model(0, bearing, 0, 1.0, [1, 1], angles=[1])


def test_a_channel_can_be_given_its_own_turn_or_none():
    def reading(h, angles):
        model = ss.Model(0, h, 0, ss.PerSample(1.0), ss.Gaussian([0, 1], [100, 0]), angles=angles)
        return ss.filter(model, [0], [350.0], ss.EKF()).mean[0, 0]

    assert reading(lambda x: x[0], {0: 360}) == pytest.approx(-10, abs=0.1)
    assert reading(lambda x: x[0] + np.arctan2(0, x[1]), {0: 0}) == pytest.approx(350, abs=0.1)
    assert reading(lambda x: x[0] + np.arctan2(x[1] - 1, 1), ()) == pytest.approx(350, abs=0.1)  # it cannot pass ±π


@pytest.mark.parametrize("y", [1.5, 2.0, -2.8])
@pytest.mark.parametrize("method", [ss.UKF(), ss.Ensemble(4000)], ids=repr)
def test_a_vague_angle_s_points_are_not_parted_by_a_distant_sample(method, y):
    line = ss.Model(ss.Discrete(lambda x: x), lambda x: x, 0.1, ss.PerSample(0.1), ss.Gaussian(0.0, 0.8))
    exact = ss.filter(line, T[:4], [y] * 4, ss.EKF())
    post = ss.filter(line.replace(h=wrap, angles=[0]), T[:4], [y + 2 * np.pi] * 4, method, seed=0)
    np.testing.assert_allclose(post.mean, exact.mean, atol=0.02)
    np.testing.assert_allclose(post.std, exact.std, rtol=0.1)
