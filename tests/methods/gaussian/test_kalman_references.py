import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter
from scipy import optimize

import statespeech as ss

NILE = ss.Model(g=0, h=lambda x, t: x, v=1469.1**0.5, w=ss.PerSample(cov=15099), x0=ss.Gaussian(0, cov=1e7))


def test_the_nile_has_its_published_values(data):
    years, flow = np.loadtxt(data / "series" / "nile.csv", delimiter=",", skiprows=1).T
    filtered, smoothed = ss.filter(NILE, years, flow, ss.EKF()), ss.smooth(NILE, years, flow, ss.EKF())
    found = [filtered.log_likelihood, filtered.mean[-1, 0], filtered.cov[-1, 0, 0], smoothed.mean[0, 0]]
    assert found == pytest.approx([-641.5855785, 798.370293, 4032.157942, 1111.220258], abs=1e-6)
    flow[20:40] = flow[60:80] = np.nan
    smoothed = ss.smooth(NILE, years, flow, ss.EKF())
    found = [smoothed.log_likelihood, smoothed.mean[29, 0], smoothed.cov[29, 0, 0]]
    assert found == pytest.approx([-389.6269775, 903.420003, 9715.005893], abs=1e-6)


@pytest.mark.parametrize("substeps", [1, 40])
def test_the_ekf_equals_filterpy_s_on_a_pendulum(substeps):
    def g(x, t):
        return np.array([x[1], -9.81 * np.sin(x[0]) - 0.3 * x[1]])

    def h(x, t=0):
        return np.array([np.sin(x[0]), x[0] * x[1]])

    model, t = ss.Model(g, h, [0, 0.5], 0.02, ss.Gaussian([1, 0], std=0.2)), np.arange(100) * 0.02
    step = 0.02 / substeps
    y = ss.simulate(model, t, seed=0).y
    post = ss.filter(model, t, y, ss.EKF(), step=step)

    peer, log_likelihood = ExtendedKalmanFilter(2, 2), 0.0
    peer.x, peer.P, peer.Q, peer.R = np.array([1.0, 0]), 0.04 * np.eye(2), np.diag([0, 0.25 * step]), 0.02 * np.eye(2)
    peer.predict_x = lambda u: setattr(peer, "x", peer.x + step * g(peer.x, 0))
    for k in range(len(t)):
        for _ in range(substeps if k else 0):
            peer.F = np.eye(2) + step * np.array([[0, 1], [-9.81 * np.cos(peer.x[0]), -0.3]])
            peer.predict()
        peer.update(y[k], lambda x: np.array([[np.cos(x[0]), 0], [x[1], x[0]]]), h)
        log_likelihood += peer.log_likelihood
        np.testing.assert_allclose(post.mean[k], peer.x, atol=1e-10)
        np.testing.assert_allclose(post.cov[k], peer.P, atol=1e-12)
        np.testing.assert_allclose(post.innovations[k], peer.y, atol=1e-10)
    assert post.log_likelihood == pytest.approx(log_likelihood, abs=1e-8)


def test_the_iterated_ekf_reaches_the_mode_where_full_steps_would_overshoot():
    model = ss.Model(0, lambda x, t: np.arctan(x), 0, ss.PerSample(0.01), ss.Gaussian(3, std=5))
    mode = optimize.brentq(lambda x: (x - 3) / 25 + (np.arctan(x) - 0.2) / (1 + x**2) / 1e-4, -1, 1)
    assert ss.filter(model, [0], [0.2], ss.EKF(iterations=20)).mean[0, 0] == pytest.approx(mode, abs=1e-7)


@pytest.mark.parametrize("g", [[[0, 1], [-40, -3]], ss.second_order(-1.6, 0.7)], ids=["continuous", "discrete"])
def test_analysis_by_synthesis_equals_the_kalman_smoother_on_a_linear_model(g):
    v = [1, 0] if isinstance(g, ss.Discrete) else [0, 5]
    model, t = ss.Model(g, [[1, 0.2]], v, ss.PerSample(0.3), ss.Gaussian([1, 0], std=[1, 0])), np.arange(200) * 0.05
    y = ss.simulate(model, t, seed=0).y
    y[50:70] = np.nan
    kalman, found = ss.smooth(model, t, y, ss.EKF()), ss.smooth(model, t, y, ss.AnalysisBySynthesis(starts=[[9, 9]]))
    np.testing.assert_allclose(found.mean, kalman.mean, atol=1e-9)
    np.testing.assert_allclose(found.cov, kalman.cov, atol=1e-9)
