import numpy as np
import pytest
from scipy import stats

import statespeech as ss
from tests.references import dense_posterior, discretise

A, V, H = np.array([[0, 1.0], [-4, -1]]), np.array([[0], [1.5]]), np.array([[1, 0], [0.5, 1]])
T, SEEDS = np.arange(25) * 0.2, 40


def linear_case(noise, gap=slice(10, 13)):
    model = ss.Model(A, H, V, ss.PerSample(noise), ss.Gaussian([1, 0], std=1))
    y = ss.simulate(model, T, seed=0).y
    y[gap] = y[5, 1] = np.nan
    return model, y, dense_posterior([discretise(A, V, 0.2)] * 24, H, noise**2 * np.eye(2), [1, 0], np.eye(2), y)


def assert_unbiased(estimates, expected):
    estimates = np.array(estimates)
    assert (np.abs(estimates.mean(axis=0) - expected) < 4.5 * stats.sem(estimates)).all()


@pytest.mark.parametrize(
    ("method", "noise"),
    [(ss.KushnerStratonovich(3000, "prior"), 0.5), (ss.Zakai(3000, "prior"), 0.5), (ss.Zakai(3000), 0.1)],
)
def test_particle_filters_agree_with_the_exact_answer_within_their_standard_errors(method, noise):
    model, y, exact = linear_case(noise)
    runs = [ss.filter(model, T, y, method, seed=seed) for seed in range(SEEDS)]
    assert_unbiased([run.mean for run in runs], exact.filtered_mean)
    assert_unbiased([run.cov for run in runs], exact.filtered_cov)
    assert_unbiased([np.exp(run.log_likelihood - exact.log_likelihood) for run in runs], 1)
    kalman = ss.filter(model, T, y, ss.EKF())
    for name in ("innovations", "whitened_innovations"):
        np.testing.assert_allclose(
            np.mean([getattr(run, name) for run in runs], axis=0), getattr(kalman, name), atol=0.03
        )


@pytest.mark.parametrize("step", [None, 0.2, 0.01])
@pytest.mark.parametrize("noise", [1e-2, 1e-7])
def test_the_default_proposal_does_not_collapse_on_sharp_observations_even_after_a_gap(noise, step):
    model = ss.Model(A, H[:1], V, ss.PerSample(noise), ss.Gaussian([1, 0], std=1))
    y = ss.simulate(model, T, step=step, seed=0).y
    y[10:18] = np.nan
    kalman, post = (ss.filter(model, T, y, method, step=step, seed=1) for method in (ss.EKF(), ss.Zakai()))
    assert post.ess.min() > 30
    assert np.sqrt(np.mean(((post.mean - kalman.mean) / kalman.std) ** 2)) < 0.2
    assert np.sqrt(np.mean(np.log(post.std / kalman.std) ** 2)) < 0.12  # 100 effective particles give about 0.07
    assert post.log_likelihood == pytest.approx(kalman.log_likelihood, abs=3)  # its spread is up to 1.1


def test_the_default_proposal_keeps_both_modes():
    model = ss.Model(0, lambda x, t: x**2, 0.1, ss.PerSample(0.2), ss.Gaussian(0.3, std=2))
    x = np.linspace(-9, 9, 100_001)
    expected = np.average(x, weights=stats.norm(0.3, 2).pdf(x) * stats.norm(x**2, 0.2).pdf(4))
    assert_unbiased(
        [ss.filter(model, [0], [4], ss.Zakai(5000), seed=seed).mean[0, 0] for seed in range(SEEDS)], expected
    )


def test_the_default_proposal_beats_the_prior_where_no_linearisation_fits():
    growth = ss.Discrete(lambda x, t: x / 2 + 25 * x / (1 + x**2) + 8 * np.cos(1.2 * t))
    model, t = (
        ss.Model(growth, lambda x, t: x**2 / 20, 10**0.5, ss.PerSample(0.1), ss.Gaussian(0, std=3)),
        np.arange(50),
    )
    y = ss.simulate(model, t, seed=2).y
    exact = ss.filter(model, t, y, ss.Zakai(500_000, "prior"), seed=0).mean
    guided, prior = (
        np.mean([np.abs(ss.filter(model, t, y, ss.Zakai(1000, name), seed=seed).mean - exact) for seed in range(20)])
        for name in ("guided", "prior")
    )
    assert guided < 0.7 * prior


def test_zakai_s_unnormalised_moments_satisfy_kallianpur_and_striebel():
    # Eq. 14 taken literally: average over paths that ignore the data, weighted by Girsanov's likelihood ratio.
    model, t = ss.Model(lambda x, t: -x, np.sin, 1.0, 0.7, ss.Gaussian(0.5, std=1)), np.arange(10) * 0.1
    y, x = ss.simulate(model, t, seed=0).y[:, 0], ss.simulate(model, t, paths=200_000, seed=1).x[..., 0]
    ratio = np.exp(np.cumsum(np.sin(x) * y - np.sin(x) ** 2 / 2, axis=1) * 0.1 / 0.7**2)
    zakai, normalised = (
        ss.filter(model, t, y, method(200_000), seed=2) for method in (ss.Zakai, ss.KushnerStratonovich)
    )
    assert_unbiased(ratio, np.exp(zakai.log_mass))
    assert_unbiased(ratio * x, np.exp(zakai.log_mass) * normalised.mean[:, 0])


def test_the_predictor_and_corrector_are_the_terms_of_equation_11():
    model, y, exact = linear_case(0.5)
    post = ss.filter(model, T, y, ss.KushnerStratonovich(100_000), seed=0)
    predicted = exact.filtered_mean[:-1] @ discretise(A, V, 0.2)[0].T
    np.testing.assert_allclose(post.predictor[1:], predicted - exact.filtered_mean[:-1], atol=0.02)
    np.testing.assert_allclose(post.corrector[1:], exact.filtered_mean[1:] - predicted, atol=0.02)


@pytest.mark.parametrize("count", [1, 17, 256, 700])
def test_kept_particles_have_the_reported_moments(count):
    model, y, _ = linear_case(0.5)
    post = ss.filter(model, T, y, ss.Zakai(count), seed=0, keep=("cov", "particles"))
    for x, weights, mean, cov, ess in zip(post.particles, post.weights, post.mean, post.cov, post.ess):
        np.testing.assert_allclose([weights.sum(), 1 / (weights @ weights)], [1, ess])
        np.testing.assert_allclose(weights @ x, mean)
        np.testing.assert_allclose((x - mean).T * weights @ (x - mean), cov, rtol=1e-5, atol=1e-8)


def test_a_filter_given_the_simulation_s_seed_does_not_replay_the_path():
    model = ss.Model(0, np.eye(1), 1, ss.PerSample(1), ss.Gaussian(0, std=1))
    truth = ss.simulate(model, T, seed=3)
    post = ss.filter(model, T, T * np.nan, ss.Zakai(1), seed=3)
    assert not np.isin(np.diff(post.mean[:, 0]).round(9), np.diff(truth.x[:, 0]).round(9)).any()


@pytest.mark.parametrize("count", [8, 100, 264])
@pytest.mark.parametrize(("size", "channels"), [(1, 1), (2, 5), (5, 2)])
def test_a_first_try_that_blows_up_leaves_nothing_in_the_spare_lanes(count, size, channels):
    def h(x):
        return np.resize(x, channels)

    stiff = ss.Model(lambda x: -500 * (x + x**3), h, 30.0, ss.PerSample(3.0), ss.Gaussian(np.zeros(size), 0.5))
    result = ss.filter(stiff, np.arange(4) * 0.2, np.zeros((4, channels)), ss.Zakai(count), seed=0)
    assert np.isfinite(result.cov).all() and np.isfinite(result.whitened_innovations).all()
