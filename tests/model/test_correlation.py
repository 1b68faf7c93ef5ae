"""Correlated V and W, against the joint Gaussian of all the noises, and a plain particle filter."""

import numpy as np
import pytest
from scipy import special, stats

import statespeech as ss

F, V, W = np.array([[0.9, 0.2], [0, 0.7]]), np.array([[0.5, 0], [0.2, 0.4]]), np.array([[0.4, 0], [0.3, 0.5]])
C, T = np.array([[0.6, -0.3], [0.1, 0.5]]), np.arange(12.0)
LINEAR = ss.Model(ss.Discrete(lambda x: F @ x), np.eye(2), V, ss.PerSample(W), ss.Gaussian([0, 0], 1), correlation=C)


def joint():
    """The covariances of the states, of those with the samples, and of the samples."""
    pick = np.eye(2 + 4 * len(T))
    noises = np.eye(len(pick))
    noises[2:, 2:] = np.kron(np.eye(len(T)), np.block([[np.eye(2), C], [C.T, np.eye(2)]]))
    states = [pick[:2]]
    for k in range(1, len(T)):
        states.append(F @ states[-1] + V @ pick[2 + 4 * k :][:2])
    x, y = np.vstack(states), np.vstack([state + W @ pick[4 + 4 * k :][:2] for k, state in enumerate(states)])
    return x @ noises @ x.T, x @ noises @ y.T, y @ noises @ y.T


def test_simulated_samples_have_the_joint_covariance():
    run = ss.simulate(LINEAR, T, 40_000, seed=0)
    x, y = (values.reshape(40_000, -1) for values in (run.x, run.y))
    _, across, samples = joint()
    np.testing.assert_allclose([x.T @ y / 40_000, y.T @ y / 40_000], [across, samples], atol=0.08)
    np.testing.assert_allclose(run.noise_per_sample, np.sqrt((W**2).sum(axis=1)))


@pytest.mark.parametrize(
    ("method", "error"), [(ss.EKF(), 1e-9), (ss.UKF(), 1e-9), (ss.KushnerStratonovich(5000), 0.05)]
)
def test_the_smoothers_give_the_joint_gaussian_s_posterior(method, error):
    y = ss.simulate(LINEAR, T, seed=1).y
    y[5] = y[8, 0] = np.nan
    seen, (states, across, samples) = ~np.isnan(y.ravel()), joint()
    gain = across[:, seen] @ np.linalg.inv(samples[seen][:, seen])
    post = ss.smooth(LINEAR, T, y, method, seed=0)
    np.testing.assert_allclose(post.mean.ravel(), gain @ y.ravel()[seen], atol=error)
    np.testing.assert_allclose(post.std.ravel() ** 2, np.diag(states - gain @ across[:, seen].T), atol=error)
    exact = stats.multivariate_normal.logpdf(y.ravel()[seen], cov=samples[seen][:, seen])
    assert post.log_likelihood == pytest.approx(exact, abs=4 * error)
    assert post.cov.shape == (12, 2, 2) and post.sample(3, seed=0).shape == (3, 12, 2)
    np.testing.assert_allclose(post.expect(lambda x: x), post.mean, atol=1e-3)


def test_streams_and_forecasts_show_only_the_model_s_own_state():
    y, online = ss.simulate(LINEAR, T, seed=1).y, ss.Online(LINEAR, ss.EKF())
    post = ss.filter(LINEAR, T[:8], y[:8], ss.EKF())
    np.testing.assert_allclose([online.update(t, row).mean for t, row in zip(T[:8], y)], post.mean)
    samples = joint()[2]
    cov = samples[16:18, 16:18] - samples[16:18, :16] @ np.linalg.solve(samples[:16, :16], samples[:16, 16:18])
    for ahead in post.forecast(T[8:9]), online.forecast(T[8:9]):
        assert ahead.mean.shape == (1, 2)
        np.testing.assert_allclose(ahead.y_cov[0], cov, atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"step": 0.1}])
def test_in_continuous_time_a_sample_shares_its_own_interval_s_noise(options):
    model = ss.Model(0, lambda x: x, 2.0, 0.5, 0.0, correlation=-0.8)
    run = ss.simulate(model, [0, 0.3, 1.5], 20_000, frame=0.25, seed=0, **options)
    errors, moves = (run.y - run.x)[:, :, 0].T, np.diff(run.x[:, :, 0]).T
    np.testing.assert_allclose(errors.std(axis=1), 1, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(errors, moves)[:3, 3:], [[0, 0], [-0.8, 0], [0, -0.8]], atol=0.025)


def test_fit_finds_the_correlation():
    model = ss.Model(
        ss.Discrete(lambda x: 0.8 * x), [[1]], 1, ss.PerSample(1.0), 0.0, {"rho": -0.6}, correlation=lambda p: p.rho
    )
    t = np.arange(2000)
    fit = ss.fit(
        model.replace(params={"rho": 0.1}), t, ss.simulate(model, t, seed=0).y, free="rho", bounds={"rho": (-1, 1)}
    )
    assert abs(fit.params["rho"] + 0.6) < 3 * fit.standard_errors["rho"] < 0.1


def test_volatility_with_leverage_has_a_plain_filter_s_likelihood():
    w = ss.PerSample(lambda x: np.exp(x / 2))
    model, t = ss.Model(ss.Discrete(lambda x: 0.9 * x), 0.0, 0.4, w, 0.0, correlation=-0.7), np.arange(40)
    y, rng = ss.simulate(model, t, seed=0).y[:, 0], np.random.default_rng(0)
    x, expected = np.zeros(50_000), stats.norm.logpdf(y[0])
    for sample in y[1:]:
        shocks = rng.standard_normal(len(x))
        x = 0.9 * x + 0.4 * shocks
        logs = stats.norm.logpdf(sample, -0.7 * shocks * np.exp(x / 2), np.sqrt(0.51) * np.exp(x / 2))
        x, expected = rng.choice(x, len(x), p=special.softmax(logs)), expected + special.logsumexp(logs, b=1 / len(x))
    assert ss.filter(model, t, y, ss.Zakai(20_000), seed=0).log_likelihood == pytest.approx(expected, abs=0.15)
    with pytest.raises(ss.ModelError, match="use KushnerStratonovich"):
        ss.filter(model, t, y, ss.UKF())


@pytest.mark.parametrize(
    ("parts", "method", "message"),
    [
        ({"correlation": 0.5}, ss.EKF(), r"must be \(2, 2\)"),
        ({"correlation": np.full((2, 2), 0.9)}, ss.EKF(), "singular value"),
        ({"w": ss.StudentT(1.0)}, ss.EKF(), "needs Gaussian noise"),
        ({}, ss.Ensemble(), "use EKF, UKF"),
    ],
)
def test_what_has_no_meaning_is_refused(parts, method, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.filter(LINEAR.replace(**parts), T, np.zeros((12, 2)), method)


def test_a_diffuse_start_is_the_limit_of_a_wide_one():
    y = ss.simulate(LINEAR, T, seed=1).y
    wide, diffuse = (ss.smooth(LINEAR.replace(x0=ss.Gaussian([0, 0], std)), T, y, ss.EKF()) for std in (1e4, np.inf))
    np.testing.assert_allclose([diffuse.mean, diffuse.std], [wide.mean, wide.std], atol=1e-6)


def test_fit_chooses_particles_for_a_state_that_shows_only_in_the_noise():
    w, t = ss.PerSample(lambda x, p: p.scale * np.exp(x / 2)), np.arange(150)
    model = ss.Model(ss.Discrete([[0.8]]), 0.0, 0.3, w, ss.Gaussian(0, 0.5), {"scale": 2.0})
    fit = ss.fit(model, t, ss.simulate(model, t, seed=0).y, free="scale", bounds={"scale": (0, None)}, seed=0)
    assert isinstance(fit.method, ss.KushnerStratonovich)
    assert abs(fit.params["scale"] - 2) < 3 * fit.standard_errors["scale"] < 1
