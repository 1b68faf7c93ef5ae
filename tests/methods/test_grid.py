import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import statespeech as ss
from benchmarks.calibration.exact import forward_backward
from tests.linear_models import gaps, oscillator, rms


def benes(t, y, noise):
    """The exact filter of dX = tanh(X) dt + dV from zero: cosh(x) times a Kalman filter of Brownian motion."""
    mean, variance, laws = 0.0, 0.0, []
    for span, value in zip(np.diff(t, prepend=0), y):
        variance += span
        gain = variance / (variance + noise**2)
        mean, variance = mean + gain * (value - mean), (1 - gain) * variance
        laws.append((mean, variance))
    mean, variance = np.transpose(laws)
    return mean, variance


@pytest.mark.parametrize("method, tolerance", [(ss.Grid(), 3e-3), (ss.Zakai(100_000), 0.03)], ids=repr)
def test_the_benes_filter_is_matched(method, tolerance):
    model = ss.Model(g=lambda x: np.tanh(x), h=lambda x: x, v=1.0, w=ss.PerSample(4.0), x0=[0.0])
    truth, x = ss.simulate(model, np.arange(21) * 0.2, seed=3), np.linspace(-12, 12, 61)
    result = ss.filter(model, truth.t, truth.y, method, seed=0)
    m, p = benes(truth.t, truth.y[:, 0], 4.0)
    std = np.sqrt(p + (p / np.cosh(m)) ** 2)
    assert np.abs(result.mean[:, 0] - m - p * np.tanh(m))[1:].max() < tolerance * std[1:].min() + tolerance
    assert_allclose(result.std[:, 0], std, rtol=tolerance)
    density = np.cosh(x) * stats.norm.pdf(x, m[-1], np.sqrt(p[-1])) / np.cosh(m[-1]) / np.exp(p[-1] / 2)
    assert_allclose(result.density(x)[-1], density, atol=0.03 * density.max())


def double_well(**changes):
    parts = {"h": lambda x: x**2, "v": 0.5, "w": ss.PerSample(0.2), "x0": ss.Gaussian(0.0, 1.0)} | changes
    return ss.Model(g=lambda x: x - x**3, **parts)


def test_a_squared_observation_leaves_two_equal_peaks():
    result = ss.filter(double_well(), np.arange(10) * 0.1, np.ones(10), ss.Grid())
    low, middle, high = result.density([-1.0, 0.0, 1.0])[-1], *result.quantile([0.25, 0.75])[:, -1, 0]
    assert low[1] < 0.01 * low[0]
    assert (middle, high) == pytest.approx((-1, 1), abs=0.03)
    assert_allclose(result.expect(lambda x: x[0] > 0), 0.5, atol=1e-4)


def test_the_forward_equation_reaches_the_stationary_law():
    x = np.linspace(-4, 4, 4001)
    density = np.exp(2 * (x**2 / 2 - x**4 / 4) / 0.25)
    prior = ss.forward(double_well(), np.arange(11), ss.Grid())
    assert prior.std[-1, 0] ** 2 == pytest.approx(np.average(x**2, weights=density), rel=1e-3)


@pytest.mark.parametrize("verb", [ss.filter, ss.smooth])
def test_particles_agree_with_the_grid_while_a_later_sample_decides_between_peaks(verb):
    model = double_well(h=lambda x: np.array([x[0] ** 2, x[0]]), w=ss.PerSample([0.3, 0.5]))
    t, y = np.arange(40) * 0.1, np.ones((40, 2))
    y[:25, 1] = np.nan
    grid, particles = (verb(model, t, y, method, seed=0) for method in (ss.Grid(), ss.Zakai(50_000)))
    assert (grid.std[15, 0] > 0.7) == (verb is ss.filter)
    assert max(gaps(particles, grid)) < 0.05
    assert particles.log_likelihood == pytest.approx(grid.log_likelihood, abs=0.1)
    if verb is ss.filter:
        assert_allclose(particles.log_mass, grid.log_mass, atol=0.1)


@pytest.mark.parametrize(
    "changes",
    [
        {"w": ss.PerSample(1e-6), "h": np.array([[1.0, 1.0]])},
        {"v": 0},
        {"x0": [1.0, 0.0]},
        {"x0": ss.Gaussian([1, 0], [0, 1])},
        {"x0": ss.Gaussian([1, 0], cov=np.ones((2, 2))), "v": 0},
        {"x0": ss.Gaussian([1, 0], 1000)},
    ],
    ids=["precise", "no noise", "known", "half known", "on a line", "diffuse"],
)
def test_the_lattice_follows_degenerate_and_sharp_laws(changes):
    model = oscillator(**changes)
    truth = ss.simulate(model, np.arange(15) * 0.1, seed=0)
    grid, exact = (ss.filter(model, truth.t, truth.y, method) for method in (ss.Grid(), ss.EKF()))
    assert rms((grid.mean - exact.mean)[1:] / exact.std[1:]) < 2e-3
    assert_allclose(grid.std[1:], exact.std[1:], rtol=2e-3)
    assert grid.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.01)


def test_the_smoother_zooms_in_where_later_samples_narrow_a_diffuse_start():
    model = oscillator(x0=ss.Gaussian([0, 0], 10.0))
    truth = ss.simulate(model, np.arange(10) * 0.1, seed=0)
    assert max(gaps(*(ss.smooth(model, truth.t, truth.y, method) for method in (ss.Grid(64), ss.EKF())))) < 2e-3


@pytest.mark.parametrize("v, jump", [(1.0, 12.0), (0.02, 3.0)], ids=["at once", "by degrees"])
def test_data_that_pull_the_law_into_its_far_tail_are_followed(v, jump):
    model = ss.Model(g=0, h=lambda x: x, v=v, w=ss.PerSample(1.0 if v < 1 else 0.3), x0=ss.Gaussian(0.0, 0.2))
    t, y = np.arange(200), np.repeat([0.0, jump], 100)
    assert max(gaps(*(ss.filter(model, t, y, method) for method in (ss.Grid(), ss.EKF())))) < 0.01


def test_what_the_grid_cannot_hold_is_an_error_that_names_a_remedy():
    with pytest.raises(ss.NumericalError, match="more points"):
        ss.filter(double_well(w=ss.PerSample(1e-3)), [0, 1], [1, 1], ss.Grid(64))
    with pytest.raises(ss.NumericalError, match="StudentT"):
        ss.filter(double_well(h=lambda x: x), [0, 0.1], [0, 1000], ss.Grid())
    with pytest.raises(ss.ModelError, match="Ensemble"):
        ss.forward(ss.Model(g=0, h=lambda x: x, v=1, w=1, x0=np.zeros(3)), [0, 1], ss.Grid())


def test_any_density_may_be_the_likelihood():
    counts = ss.Density(lambda y, hx: y[0] * np.log(hx[0]) - hx[0])
    model = ss.Model(g=0, h=lambda x: x, v=0, w=counts, x0=ss.Independent(stats.gamma(5)))
    y = np.array([3.0, 7, 4, 6, 2])
    result, shape, rate = ss.filter(model, np.arange(5), y, ss.Grid()), 5 + y.cumsum(), np.arange(2, 7)
    assert_allclose(result.mean[:, 0], shape / rate, rtol=1e-4)
    assert_allclose(result.quantile(0.9)[:, 0], stats.gamma.ppf(0.9, shape, scale=1 / rate), rtol=1e-3)


def test_a_law_with_heavy_tails_is_not_widened_by_too_few_points():
    model = ss.Model(
        lambda x: np.array([x[1], -4 * x[0] - x[1] / 2]), [[1, 0]], lambda x: [0, 0.3 + 0.8 * x[0]], 1, [1, 0]
    )
    t = np.arange(31) * 0.1
    paths = ss.simulate(model, t, 200_000, step=0.002, seed=0, observe=False).x[:, -1]
    assert_allclose(ss.forward(model, t, ss.Grid()).std[-1], paths.std(axis=0), rtol=0.02)


@pytest.mark.parametrize("verb", [ss.filter, ss.smooth])
def test_a_noiseless_component_may_decay_to_nothing(verb):
    model = ss.Model([[-5, 0], [5, -0.2]], [[0, 1]], [0, 0.3], ss.PerSample(0.1), ss.Gaussian([1, 1], 1))
    truth = ss.simulate(model, np.arange(160), seed=0)
    post, exact = verb(model, truth.t, truth.y, ss.Grid()), verb(model, truth.t, truth.y, ss.EKF())
    assert np.abs((post.mean - exact.mean)[:, 1] / exact.std[:, 1]).max() < 0.02


def test_a_level_shift_under_heavy_tails_is_followed_and_reported():
    model, t = ss.Model(0, [[1]], 0.1, ss.StudentT(0.1, dof=4), ss.Gaussian(0, 0.3)), np.arange(30)
    y, x = 0.1 * np.random.default_rng(0).normal(size=30) + 2 * (t >= 15), np.linspace(-3, 5, 1601)
    moves, densities = stats.norm.pdf(x, x[:, None], 0.1) * (x[1] - x[0]), stats.t.pdf(y[:, None], 4, x, 0.1)
    exact = forward_backward(x, stats.norm.pdf(x, 0, 0.3), moves, densities)
    assert ss.filter(model, t, y, ss.Grid()).log_likelihood == pytest.approx(exact.log_likelihood, abs=0.01)
    for method in (ss.Zakai(), ss.UKF()):
        assert "a run of wild samples on one side from t = 15" in repr(ss.filter(model, t, y, method, seed=0))
