"""Bounded states, against closed forms."""

import numpy as np
import pytest
from scipy import stats

import statespeech as ss

PATHS = 40_000


def distance(values, cdf):
    """Kolmogorov and Smirnov's. Chance gives up to 0.008."""
    return stats.kstest(values, cdf).statistic


def square_root(level, start, **parts):
    return ss.Model(lambda x, p: p.level - x, v=np.sqrt, x0=start, lower=0, params={"level": level}, **parts)


def transition(level, start, time):
    scale = -np.expm1(-time) / 4
    return stats.ncx2(4 * level, start * np.exp(-time) / scale + 1e-300, scale=scale)


@pytest.mark.parametrize(("level", "start"), [(1.0, 0.5), (0.25, 0.5), (0.05, 1.0), (0.1, 0.0)])
def test_the_square_root_process_has_its_law_even_where_it_touches_zero(level, start):
    x = ss.simulate(square_root(level, start), [0, 0.1, 2], PATHS, seed=0).x[:, :, 0]
    assert x.min() >= 0
    assert distance(x[:, 1], transition(level, start, 0.1).cdf) < 0.01
    assert distance(x[:, 2], transition(level, start, 2).cdf) < 0.01


def test_one_long_path_has_the_stationary_law():
    x = ss.simulate(square_root(0.1, 0.1), np.arange(10_000) * 3.0, seed=0).x[:, 0]
    assert distance(x, stats.gamma(0.2, scale=0.5).cdf) < 0.02


def test_feller_s_diffusion_dies_out_as_often_as_it_should():
    x = ss.simulate(ss.Model(0, v=np.sqrt, x0=1.0, lower=0), [0, 1, 2], PATHS, seed=0).x[:, :, 0]
    assert (x[:, 2] == 0).mean() == pytest.approx(np.exp(-1), abs=0.01) and x[:, 2].mean() == pytest.approx(
        1, abs=0.025
    )
    assert not x[x[:, 1] == 0, 2].any()


def test_wright_and_fisher_s_diffusion_settles_to_a_beta_law():
    model = ss.Model(lambda x: 0.2 - 0.6 * x, v=lambda x: np.sqrt(x * (1 - x)), x0=0.5, lower=0, upper=1)
    assert distance(ss.simulate(model, [0, 8], PATHS, seed=0).x[:, 1, 0], stats.beta(0.4, 0.8).cdf) < 0.012


def test_a_component_that_shares_the_noise_follows_the_bounded_one():
    model = ss.Model(0, v=lambda x: np.sqrt(x[0]) * np.array([[1], [-1]]), x0=[0.1, 5], lower=[0, None])
    np.testing.assert_allclose(ss.simulate(model, [0, 1], 1000, seed=0).x.sum(axis=2), 5.1, atol=1e-3)


@pytest.mark.parametrize(
    ("parts", "law"),
    [
        ({"g": -1.0, "lower": 0}, stats.expon(scale=0.5)),
        ({"g": lambda x: -x, "lower": 0}, stats.halfnorm(scale=0.5**0.5)),
        ({"g": 0.0, "lower": 0, "upper": 1}, stats.uniform()),
    ],
)
def test_noise_that_does_not_vanish_is_reflected(parts, law):
    assert distance(ss.simulate(ss.Model(v=1, x0=0.2, **parts), [0, 15], PATHS, seed=0).x[:, 1, 0], law.cdf) < 0.012


def test_the_filter_and_smoother_keep_the_bounds_and_find_the_exact_posterior():
    model, y = square_root(0.1, 0.3, h=lambda x: x, w=ss.PerSample(0.1)), [np.nan, -0.1]
    x = transition(0.1, 0.3, 1).ppf((np.arange(4000) + 0.5) / 4000)
    weights = stats.norm.pdf(-0.1, x, 0.1)
    post = ss.smooth(model, [0, 1], y, ss.KushnerStratonovich(20_000), seed=0)
    assert post.particles.min() >= 0 and post.mean[1, 0] == pytest.approx(weights @ x / weights.sum(), rel=0.05)
    assert post.log_likelihood == pytest.approx(np.log(weights.mean()), abs=0.03)
    with pytest.raises(ss.ModelError, match=r"bounds .*: use KushnerStratonovich"):
        ss.filter(model, [0, 1], y, ss.EKF())


def test_a_start_is_truncated_to_the_bounds_or_refused():
    x = ss.simulate(ss.Model(x0=ss.Gaussian(0.5, 1), lower=0), [0], PATHS, seed=0).x[:, 0, 0]
    assert distance(x, stats.truncnorm(-0.5, np.inf, 0.5).cdf) < 0.01
    with pytest.raises(ss.ModelError, match="x0 must lie within the bounds"):
        ss.Model(x0=-1, lower=0)


def test_steps_jumps_and_events_stop_at_a_bound():
    for parts in (
        {"g": ss.Discrete(lambda x: x - 3)},
        {"jumps": [ss.Jump(50, -3)]},
        {"events": [ss.Event(0.5, lambda x: x - 3)]},
    ):
        assert ss.simulate(ss.Model(x0=1, lower=0, **parts), [0, 1], seed=0).x[1, 0] == 0


def test_stratonovich_s_drift_lifts_a_square_root_process_off_its_bound():
    model = ss.Model(g=lambda x: -x, v=np.sqrt, x0=0.0, lower=0, stratonovich=True)
    x = ss.simulate(model, [0, 2], 5000, seed=0).x[:, 1, 0]
    assert stats.kstest(x, stats.gamma(0.5, scale=-np.expm1(-2) / 2).cdf).pvalue > 1e-3
