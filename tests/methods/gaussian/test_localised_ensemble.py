"""Localisation, inflation and the smoother, against dense NumPy and the exact Kalman smoother."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statespeech as ss
from tests.linear_models import gaps, oscillator, random_case, rms

SIZE, COUNT, T = 12, 7, np.arange(14)
FIRST = np.random.default_rng(0).normal(size=(COUNT, SIZE))


def step(x):
    return 0.9 * x + 0.5 * np.tanh(np.roll(x, 1, axis=0))


def between_neighbours(x):
    """Channels at 11.5, 1.5, 3.5... of which the first spans the ring's seam."""
    return (x + np.roll(x, 1, axis=0) + 0.1 * x * x)[::2]


RING = ss.Model(ss.Discrete(step), between_neighbours, 0, ss.PerSample(0.5), ss.Samples(FIRST))
Y = np.random.default_rng(1).normal(0, 2, (len(T), SIZE // 2))
Y[2, 1], Y[5], Y[8, :4] = np.nan, np.nan, np.nan
LOCAL = ss.Ensemble(COUNT, radius=4, period=SIZE)


def taper(a, b, radius):
    """Gaspari and Cohn's eq. 4.10, between places on the ring."""
    if radius is None:
        return np.ones((len(a), len(b)))
    z = np.abs((a[:, None] - b + SIZE / 2) % SIZE - SIZE / 2) / (radius / 2)
    near = np.polyval([-1 / 4, 1 / 2, 5 / 8, -5 / 3, 0, 1], z)
    far = np.polyval([1 / 12, -1 / 2, 5 / 8, 5 / 3, -5, 4], z) - 2 / 3 / np.maximum(z, 1)
    return np.select([z <= 1, z < 2], [near, far])


def deviations(x):
    return x - x.mean(axis=1, keepdims=True)


def plain_ensemble(radius, inflation):
    """The filter's members and the smoother's, (T, count, d) each, and the log-likelihood."""
    states, channels = np.arange(SIZE), np.arange(0, SIZE, 2) - 0.5
    rho, x, log_likelihood, past = taper(np.r_[states, channels], channels, radius), FIRST.T, 0.0, []
    alpha = np.full(SIZE, (1.04 if inflation == "adaptive" else inflation) ** 2)
    for k, y in enumerate(Y):
        bare, seen = step(x) if k else x, np.flatnonzero(~np.isnan(y))
        weights = rho[:SIZE, seen]
        p = weights.sum(axis=1)
        forecast = bare + (np.where(p > 0, alpha**0.5, 1) - 1)[:, None] * deviations(bare)
        joint = np.vstack([forecast, between_neighbours(forecast)])
        if inflation == "adaptive":
            hx, on = joint[SIZE + seen], p > 0
            squares = weights[on] @ (y[seen] - hx.mean(axis=1)) ** 2 / 0.25
            trace = weights[on] @ hx.var(axis=1, ddof=1) / 0.25 / alpha[on]
            found, doubt = (squares - p[on]) / trace, 2 / p[on] * ((alpha[on] * trace + p[on]) / trace) ** 2
            alpha[on] = np.maximum((alpha[on] * doubt + found * 0.04**2) / (doubt + 0.04**2), 1)
        for j in seen:
            cov, hx = np.cov(joint)[SIZE + j], joint[SIZE + j]
            S = cov[SIZE + j] + 0.25
            log_likelihood -= ((y[j] - hx.mean()) ** 2 / S + np.log(2 * np.pi * S)) / 2
            joint = joint + np.outer(rho[:, j] * cov / S, y[j] - hx.mean() - (hx - hx.mean()) / (1 + (0.25 / S) ** 0.5))
        x = joint[:SIZE]
        past.append((x, bare, forecast))
    smoothed, rho = [x], taper(states, states, radius)
    for (x, _, _), (_, bare, forecast) in zip(past[-2::-1], past[::-1]):
        C, P = deviations(x) @ deviations(bare).T, deviations(forecast) @ deviations(forecast).T
        smoothed.insert(0, x + (rho * C) @ np.linalg.pinv(rho * P, 1e-13) @ (smoothed[0] - forecast))
    return np.array([x.T for x, _, _ in past]), np.array([x.T for x in smoothed]), log_likelihood


@pytest.mark.parametrize("inflation", [1.0, 1.1, "adaptive"])
@pytest.mark.parametrize("radius", [None, 3, 5.5])
def test_the_members_are_those_of_dense_numpy(radius, inflation):
    method = ss.Ensemble(COUNT, inflation, radius=radius, period=radius and SIZE)
    filtered, smoothed, log_likelihood = plain_ensemble(radius, inflation)
    assert_allclose(ss.filter(RING, T, Y, method, keep="particles").particles, filtered, atol=1e-10)
    post = ss.smooth(RING, T, Y, method, keep="particles")
    assert_allclose(post.particles, smoothed, atol=1e-6)
    assert_allclose([post.mean, post.std], [smoothed.mean(axis=1), smoothed.std(axis=1, ddof=1)], atol=1e-6)
    assert post.log_likelihood == pytest.approx(log_likelihood)


@pytest.mark.parametrize("w", [ss.PerSample(0.5), ss.StudentT(0.5), ss.PerSample(cov=np.eye(6) / 4)])
def test_a_vast_radius_changes_nothing(w):
    model = RING.replace(w=w, angles=[1])
    local, whole = (ss.filter(model, T, Y, ss.Ensemble(COUNT, "adaptive", radius=radius)) for radius in (1e7, None))
    for name in "mean", "std", "log_likelihoods", "innovations", "whitened_innovations":
        assert_allclose(getattr(local, name), getattr(whole, name), atol=1e-7)
    assert local.cov is None


@pytest.mark.parametrize("radius", [None, 4])
def test_noise_that_depends_on_the_state_has_its_mean_variance_over_the_members(radius):
    method = ss.Ensemble(COUNT, 1.0, radius=radius, period=radius and SIZE)
    noises = ss.PerSample(lambda x: 0.3 + x[::2] ** 2), ss.PerSample(cov=np.mean((0.3 + FIRST[:, ::2] ** 2) ** 2, 0))
    varying, fixed = (ss.filter(RING.replace(w=w), T[:1], Y[:1], method) for w in noises)
    assert_allclose([varying.mean, varying.std], [fixed.mean, fixed.std])
    assert varying.log_likelihood == pytest.approx(fixed.log_likelihood)


def test_positions_may_have_any_unit_and_several_axes():
    x, expected = np.arange(SIZE), ss.smooth(RING, T, Y, LOCAL).mean
    plane = {"positions": np.c_[x * 0 + 7, x * 10 - 35], "period": (np.inf, 120), "radius": 40}
    for settings in plane, {"channel_positions": x[::2] - 0.5, "period": SIZE, "radius": 4}:
        assert_allclose(ss.smooth(RING, T, Y, ss.Ensemble(COUNT, **settings)).mean, expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_smoother_is_within_its_sampling_error_of_the_exact_one(seed):
    model, t, y, exact = random_case(seed)
    post = ss.smooth(model, t, y, ss.Ensemble(20_000), seed=0)
    std = np.sqrt(np.einsum("tii->ti", exact.smoothed_cov)) + 1e-7
    limit = 4 * np.sqrt(2 / 2500)  # as for the filter
    assert np.abs((post.mean - exact.smoothed_mean) / std).max() < limit
    assert np.abs((post.cov - exact.smoothed_cov) / std[:, None] / std[:, :, None]).max() < limit


def test_localisation_brings_few_members_near_the_exact_smoother():
    model, truth = linear_ring()
    methods = ss.EKF(), ss.Ensemble(20, radius=6, period=30), ss.Ensemble(61)  # the fewest that it takes
    exact, local, whole = (ss.smooth(model, truth.t, truth.y, method, seed=0) for method in methods)
    assert rms(local.mean - truth.x) < 1.15 * rms(exact.mean - truth.x) < rms(whole.mean - truth.x)
    assert gaps(local, exact)[1] < 0.25


def test_paths_have_the_exact_joint_law():
    truth = ss.simulate(oscillator(), np.arange(8) * 0.3, seed=0)
    ours, exact = (
        ss.filter(oscillator(), truth.t, truth.y, method).sample(8100, seed=0).reshape(8100, -1)
        for method in (ss.Ensemble(), ss.EKF())
    )
    assert len(np.unique(ours[:, 0])) == 8100
    assert np.abs((ours.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)).max() < 0.1
    assert_allclose(np.corrcoef(ours.T), np.corrcoef(exact.T), atol=0.07)


@pytest.mark.parametrize("method", [LOCAL, ss.Ensemble(30)], ids=repr)
def test_a_lag_gives_the_smoother_of_the_samples_so_far_across_pickles(method):
    online = ss.Online(RING, method, lag=3, seed=0)
    assert len(online.update(T[:6], Y[:6]).t) == 3
    for k in range(6, len(T)):
        online = pickle.loads(pickle.dumps(online))
        post = ss.smooth(RING, T[: k + 1], Y[: k + 1], method, seed=0)
        assert_allclose(online.update(T[k], Y[k]).std, post.std[-4], atol=1e-12)
    assert_allclose(online.pending().mean, post.mean[-3:], atol=1e-12)
    ahead = ss.filter(RING, np.arange(len(T) + 1), np.r_[Y, Y[5:6]], method, seed=0)
    assert_array_equal(online.forecast(len(T)).mean, ahead.mean[-1])


def test_forward_neither_localises_nor_inflates():
    local, whole = (ss.forward(RING, T, method) for method in (LOCAL, ss.Ensemble(COUNT)))
    assert_allclose(local.y_std, whole.y_std, atol=1e-12)


def linear_ring():
    A = np.roll(np.eye(30), 1, axis=0) * 0.4 + np.eye(30) * 0.5
    w = ss.PerSample(lambda t, p: p.noise)
    model = ss.Model(ss.Discrete(A), np.eye(30)[::2], 0.5, w, ss.Gaussian(np.zeros(30), 1.0), {"noise": 0.5})
    return model, ss.simulate(model, np.arange(60), seed=0)


def test_fit_finds_the_noise():
    model, truth = linear_ring()
    method = ss.Ensemble(100, radius=10, period=30)
    result = ss.fit(model.replace(params={"noise": 1.0}), truth.t, truth.y, method, free="noise", seed=0)
    assert abs(result.params["noise"] - 0.5) < 3 * result.standard_errors["noise"]


@cache
def lorenz_96(size, length):
    def g(x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    model = ss.Model(g, lambda x: x, 0.0, ss.PerSample(1.0), ss.Gaussian(np.full(size, 2.0), 3.0))
    return model, ss.simulate(model, np.arange(length) * 0.05, seed=0)


@pytest.mark.parametrize("size, length", [(40, 1200), (200, 500)])
def test_ten_members_track_lorenz_96(size, length):
    model, truth = lorenz_96(size, length)
    method = ss.Ensemble(10, radius=14, period=size)
    filtered, smoothed = (verb(model, truth.t, truth.y, method, seed=0) for verb in (ss.filter, ss.smooth))
    error = rms((filtered.mean - truth.x)[200:])
    assert error < 0.25
    assert rms(filtered.std[200:]) == pytest.approx(error, rel=0.25)
    assert rms((smoothed.mean - truth.x)[200:]) < 0.75 * error


@pytest.mark.parametrize("inflation", [1.0, 1.1, "adaptive"])
def test_divergence_shows_in_the_misfits(inflation):
    model, truth = lorenz_96(40, 1200)
    assert ss.filter(model, truth.t[:100], truth.y[:100], ss.Ensemble(10, inflation), seed=0).misfits


@pytest.mark.parametrize(
    "changes, settings, message",
    [
        ({"h": np.ones((6, SIZE))}, {}, "channel 0 .* reads distant states.*channel_positions"),
        ({}, {"period": None}, "channel 0 has no one place"),
        ({"w": ss.PerSample(cov=np.eye(6) + 1)}, {}, "independent between channels"),
        ({}, {"positions": [0, 1]}, "2 places, but the model needs 12"),
        ({}, {"channel_positions": [0, 1]}, "2 places, but the model needs 6"),
        ({}, {"channel_positions": np.zeros((6, 2))}, "as many coordinates"),
        ({}, {"positions": np.zeros((SIZE, 4))}, "three coordinates"),
        ({}, {"period": 3}, "at least the radius"),
        ({}, {"radius": 0}, "positive"),
        ({}, {"radius": None}, "without radius"),
        ({}, {"inflation": "auto"}, "adaptive"),
    ],
)
def test_what_cannot_be_localised_is_refused(changes, settings, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.filter(RING.replace(**changes), T, Y, ss.Ensemble(**{"radius": 4, "period": SIZE} | settings))
