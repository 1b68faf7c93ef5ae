import numpy as np
import pytest
from numpy.testing import assert_allclose

import statespeech as ss
from tests.linear_models import gaps


def swing(x):
    return np.array([x[0] + 0.1 * x[1], x[1] - 0.9 * np.sin(x[0])])


def sight(x):
    return np.array([np.sin(x[0]), x[0] * x[1]])


@pytest.mark.parametrize("alpha, beta, kappa", [(1.0, 0.0, 1.0), (0.3, 2.0, 0.0)])
@pytest.mark.parametrize("sight", [sight, lambda x: np.array([np.sin(x[0]), x[0] ** 2])], ids=["both", "first"])
def test_the_filter_and_smoother_equal_filterpys(alpha, beta, kappa, sight):
    kalman = pytest.importorskip("filterpy.kalman")
    model = ss.Model(g=ss.Discrete(swing), h=sight, v=[0.05, 0.2], w=ss.PerSample(0.3), x0=ss.Gaussian([1, 0], 0.4))
    truth = ss.simulate(model, np.arange(40), seed=0)
    points = kalman.MerweScaledSigmaPoints(2, alpha, beta, kappa)
    peer = kalman.UnscentedKalmanFilter(2, 2, 1.0, sight, lambda x, dt: swing(x), points)
    peer.x, peer.P, peer.Q, peer.R = np.array([1.0, 0]), 0.16 * np.eye(2), np.diag([0.05, 0.2]) ** 2, 0.09 * np.eye(2)
    means, covs, log_likelihood = [], [], 0.0
    for k, y in enumerate(truth.y):
        if k:
            peer.predict()
        peer.sigmas_f = points.sigma_points(peer.x, peer.P)
        peer.update(y)
        means, covs, log_likelihood = (
            [*means, peer.x.copy()],
            [*covs, peer.P.copy()],
            log_likelihood + peer.log_likelihood,
        )
    filtered = np.array(means), np.array(covs)
    for verb, (mean, cov, *_) in [(ss.filter, filtered), (ss.smooth, peer.rts_smoother(*filtered))]:
        result = verb(model, truth.t, truth.y, ss.UKF(alpha, beta, kappa))
        assert_allclose(result.mean, mean, atol=1e-9)
        assert_allclose(result.cov, cov, atol=1e-9)
        assert result.log_likelihood == pytest.approx(log_likelihood)


def test_the_default_points_get_the_moments_of_squares_right_in_any_dimension():
    mean, std = np.linspace(-1, 1, 7), np.linspace(0.5, 2, 7)
    model = ss.Model(g=ss.Discrete(lambda x: x**2), h=lambda x: x[:1], v=0, w=1.0, x0=ss.Gaussian(mean, std))
    prior = ss.forward(model, [0, 1], ss.UKF())
    assert_allclose(prior.mean[1], mean**2 + std**2)
    assert_allclose(prior.std[1] ** 2, 4 * mean**2 * std**2 + 2 * std**4)


def test_noise_that_depends_on_the_state_is_averaged_over_its_spread():
    model = ss.Model(g=lambda x: 0.1 * x, h=lambda x: x, v=lambda x: 0.6 * x, w=1.0, x0=[1.0])
    t = np.linspace(0, 2, 5)
    assert_allclose(ss.forward(model, t, ss.UKF()).std[:, 0] ** 2, np.exp(0.2 * t) * np.expm1(0.36 * t), rtol=0.03)


def test_on_a_pendulum_particles_confirm_the_grid_and_the_ukf_is_nearer_to_it_than_the_ekf():
    def g(x):
        return np.array([x[1], -9.81 * np.sin(x[0]) - 0.3 * x[1]])

    model = ss.Model(g=g, h=lambda x: np.sin(x[:1]), v=[0, 0.5], w=ss.PerSample(0.3), x0=ss.Gaussian([1, 0], 0.2))
    truth = ss.simulate(model, np.arange(30) * 0.1, seed=0)
    for verb in (ss.filter, ss.smooth):
        grid, ukf, ekf = (verb(model, truth.t, truth.y, method) for method in (ss.Grid(), ss.UKF(), ss.EKF()))
        assert max(gaps(verb(model, truth.t, truth.y, ss.Zakai(100_000), seed=0), grid)) < 0.02
        assert gaps(ukf, grid)[0] < gaps(ekf, grid)[0]


def test_weights_that_could_make_a_covariance_negative_are_refused():
    model = ss.Model(g=0, h=lambda x: x[:1], v=1, w=1, x0=np.zeros(5))
    with pytest.raises(ss.ModelError, match="negative covariance"):
        ss.forward(model, [0, 1], ss.UKF(alpha=1, beta=0, kappa=-2))
    with pytest.raises(ss.ModelError, match="need alpha"):
        ss.UKF(kappa=1)
