"""Jumps, against closed forms and the master equation."""

import numpy as np
import pytest
from scipy import linalg, stats

import statespeech as ss

PATHS = 100_000


def assert_masses(counts, masses):
    expected = masses * len(counts)
    found = np.bincount(counts.astype(int), minlength=len(masses))[: len(masses)][expected > 10]
    assert stats.chi2.sf(((found - expected[expected > 10]) ** 2 / expected[expected > 10]).sum(), len(found)) > 1e-3


def test_a_birth_and_death_process_has_kendall_s_law():
    birth, death, time = 1.1, 0.7, 2.5
    model = ss.Model(jumps=[ss.Jump(lambda x: birth * x[0], 1), ss.Jump(lambda x: death * x[0], -1)], x0=1)
    x = ss.simulate(model, [0, 0.4, time], PATHS, seed=0).x[:, -1, 0]
    growth = np.exp((birth - death) * time)
    a, b = np.array([death, birth]) * (growth - 1) / (birth * growth - death)
    assert_masses(x, np.r_[a, (1 - a) * (1 - b) * b ** np.arange(200)])


def merton(**parts):
    jump = ss.Jump(1.5, lambda x, rng: x * (np.exp(rng.normal(-0.2, 0.3)) - 1))
    return ss.Model(lambda x: 0.1 * x, v=lambda x: 0.25 * x, x0=1.0, jumps=[jump], **parts)


@pytest.mark.parametrize("options", [{}, {"step": 0.01}])
def test_merton_s_model_has_its_poisson_mixture(options):
    x = ss.simulate(merton(), [0, 1], PATHS, seed=0, **options).x[:, -1, 0]
    n = np.arange(30)[:, None]
    edges, law = np.linspace(-3, 1, 21), stats.norm(0.1 - 0.25**2 / 2 - 0.2 * n, np.sqrt(0.25**2 + 0.09 * n))
    assert_masses(
        np.searchsorted(edges, np.log(x)),
        np.diff(np.r_[0, (stats.poisson.pmf(n, 1.5) * law.cdf(edges)).sum(axis=0), 1]),
    )


@pytest.mark.parametrize("paths", [1, 4000])
def test_shot_noise_has_campbell_s_moments_however_its_sub_steps_are_refined(paths):
    """Over one long interval, a rejected attempt must not lose its jumps."""
    model = ss.Model(lambda x: -3 * x, x0=0.0, jumps=[ss.Jump(2, lambda rng: rng.exponential(1.0))])
    x = ss.simulate(model, np.arange(1 + 80_000 // paths) * 3.0, paths, seed=0).x[:, 1:].ravel()
    assert x.mean() == pytest.approx(2 / 3, rel=0.025) and x.var() == pytest.approx(2 / 3, rel=0.05)


@pytest.mark.parametrize(
    ("parts", "mean"),
    [
        ({"jumps": [ss.Jump(lambda t: 3 * (1 + np.sin(5 * t)), [1, 0])]}, 3 * (2 + (1 - np.cos(10)) / 5)),
        ({"jumps": [ss.Jump(lambda t: 400 * (1.3 <= t < 1.31), [1, 0])]}, 4),
        ({"g": [0, 1], "jumps": [ss.Jump(lambda x: np.exp(2 * x[1]) / 5, [1, 0])]}, np.expm1(4) / 10),
    ],
)
def test_a_rate_that_follows_time_or_the_drift_is_integrated(parts, mean):
    counts = ss.simulate(ss.Model(x0=[0, 0], **parts), [0, 2], 20_000, seed=0).x[:, -1, 0]
    assert_masses(counts, stats.poisson.pmf(np.arange(40), mean))


def test_the_wait_for_a_jump_is_independent_of_which_kind_came_before():
    """The state holds the number of jumps, the first one's kind, and the times of the first two."""

    def kind(label):
        return lambda x, t: np.array([1, label * (x[0] == 0), t * (x[0] == 0), t * (x[0] == 1)])

    model = ss.Model(x0=np.zeros(4), jumps=[ss.Jump(0.01, kind(0)), ss.Jump(0.97, kind(1)), ss.Jump(0.02, kind(2))])
    _, kinds, first, second = ss.simulate(model, [0, 30], 400_000, seed=0).x[:, -1].T
    assert_masses(kinds, np.array([0.01, 0.97, 0.02]))
    for label in range(3):
        assert stats.kstest((second - first)[kinds == label], "expon").pvalue > 1e-3


def test_a_size_gets_the_time_of_its_own_jump():
    model = ss.Model(x0=0.0, jumps=[ss.Jump(1, lambda x, t: t - x)])
    ages = 30 - ss.simulate(model, [0, 30], 20_000, seed=0).x[:, -1, 0]
    assert stats.kstest(ages, "expon").pvalue > 1e-3


def test_a_queue_is_filtered_and_smoothed_as_its_master_equation_says():
    w = ss.Density(lambda y, hx: stats.binom.logpmf(y[0], hx[0], 0.6), lambda hx, rng: rng.binomial(hx, 0.6))
    model = ss.Model(h=lambda x: x, w=w, x0=2, jumps=[ss.Jump(3.0, 1), ss.Jump(lambda x: 0.5 * x[0], -1)])
    t, n = np.arange(25) * 0.7, np.arange(40)
    y = ss.simulate(model, t, seed=3).y
    rates = np.diag(np.full(39, 3.0), 1) + np.diag(0.5 * n[1:], -1)
    moves, likelihoods = linalg.expm(0.7 * (rates - np.diag(rates.sum(axis=1)))), stats.binom.pmf(y, n, 0.6)
    forward, backward = [(n == 2) * likelihoods[0]], [np.ones(40)]
    for earlier, later in zip(likelihoods[1:], likelihoods[:0:-1]):
        forward.append(forward[-1] @ moves * earlier)
        backward.insert(0, moves @ (later * backward[0]))
    for verb, masses in (ss.filter, np.array(forward)), (ss.smooth, np.array(forward) * backward):
        post = verb(model, t, y, ss.KushnerStratonovich(10_000), seed=0)
        assert (np.abs(post.mean[:, 0] - masses @ n / masses.sum(axis=1)) <= 5 * post.mc_error[:, 0] + 1e-12).all()
        assert post.mc_error.max() < 0.1
    assert abs(post.log_likelihood - np.log(forward[-1].sum())) < 4 * post.log_likelihood_error < 0.5
    assert np.array_equal(post.particles, post.particles.round())


def test_precise_samples_of_a_jump_diffusion_have_their_likelihood():
    model = ss.Model(0, lambda x: x, 0.3, ss.PerSample(0.02), 0.0, jumps=[ss.Jump(0.5, lambda rng: rng.normal(0, 1))])
    y, n = np.array([np.nan, 1.2]), np.arange(30)
    exact = stats.poisson.pmf(n, 0.5) @ stats.norm.pdf(1.2, 0, np.sqrt(0.3**2 + 0.02**2 + n))
    ratios = [
        np.exp(ss.filter(model, [0, 1], y, ss.Zakai(200), seed=seed).log_likelihood) / exact for seed in range(300)
    ]
    assert abs(np.mean(ratios) - 1) < 4 * stats.sem(ratios) < 0.1


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Ensemble(), ss.Grid(), ss.AnalysisBySynthesis()])
def test_methods_that_cannot_follow_jumps_name_one_that_can(method):
    with pytest.raises(ss.ModelError, match="use KushnerStratonovich"):
        ss.smooth(merton(h=lambda x: x, w=ss.PerSample(0.1)), [0, 1], [1, 1], method)


def test_a_rate_that_turns_negative_is_an_error():
    with pytest.raises(ss.NumericalError, match="rate is negative"):
        ss.simulate(ss.Model(x0=3.5, jumps=[ss.Jump(lambda x: x[0], -1)]), [0, 100], seed=0)


RESET = ss.Jump(2.0, lambda x: -x)
FLIP = ss.Jump(1.0, lambda x: np.array([0, -2 * x[1]]))
SPLIT = {  # the model's parts, a time, and the mean and variance of the first component then
    "Brownian motion with resets": (dict(v=1.0, x0=0.0, jumps=[RESET]), 5, 0, 0.5),
    "age": (dict(g=1.0, x0=0.0, jumps=[RESET]), 5, 0.5, 0.25),
    "telegraph": (dict(g=[[0, 1], [0, 0]], x0=[0, 1], jumps=[FLIP]), 5, 0.5, 4.25),
    "integrated counts": (dict(g=[[0, 1], [0, 0]], x0=[0, 0], jumps=[ss.Jump(0.3, [0, 1])]), 1, 0.15, 0.1),
    "shot noise": (dict(g=lambda x: -10 * x, x0=0.0, jumps=[ss.Jump(2.0, 1)]), 1, 0.2, 0.1),
    "a busy queue's work": (dict(g=-1.0, x0=0.0, lower=0, jumps=[ss.Jump(0.5, 1)]), 60, 0.5, 7 / 12),
    "an idle queue's work": (dict(g=-1.0, x0=0.0, lower=0, jumps=[ss.Jump(0.05, 1)]), 30, 1 / 38, 1 / 57 + 1 / 38**2),
}


@pytest.mark.parametrize("name", SPLIT)
def test_jumps_that_do_not_commute_with_the_flow_have_the_right_moments_after_one_long_interval(name):
    parts, time, mean, variance = SPLIT[name]
    x = ss.simulate(ss.Model(**parts), [0, time], 40_000, seed=0).x[:, 1, 0]
    assert abs(x.mean() - mean) < 0.025 * variance**0.5
    assert abs(x.var() - variance) < 0.01 * variance + 3 * np.std((x - mean) ** 2) / 200


def test_a_rate_with_a_window_in_a_moving_state_needs_a_step():
    model = ss.Model(lambda: np.array([1, 0]), x0=[0, 0], jumps=[ss.Jump(lambda x: 50 * (3.3 < x[0] < 3.4), [0, 1])])
    with pytest.raises(ss.ModelError, match="step="):
        ss.simulate(model, [0, 5])
    assert ss.simulate(model, [0, 5], 2000, step=0.01, seed=0).x[:, 1, 1].mean() == pytest.approx(5, abs=0.2)


def test_a_hawkes_process_that_decays_fast_has_its_mean_count():
    """Its first sub-steps are far too long, and would blow the rate up."""
    model = ss.Model(lambda x: np.array([-30 * x[0], 0]), x0=[0, 0], jumps=[ss.Jump(lambda x: 0.2 + x[0], [15, 1])])
    counts = ss.simulate(model, [0, 5], 4000, seed=0).x[:, 1, 1]
    assert abs(counts.mean() - (2 - 0.2 / 15)) < 3 * counts.std() / 4000**0.5
