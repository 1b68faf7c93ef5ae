"""Noise whose size depends on the state, against sums over a fine lattice and filters in plain NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import statespeech as ss
from tests.plain_ekf import PlainEKF

RHO, V, T = 0.9, 0.5, np.arange(25)
DECAY = ss.Discrete(lambda x: RHO * x)
START = ss.Gaussian(1.0, 0.8)


def size(x):
    return np.sqrt(0.002 + 0.02 * x**2)


def covariance(x):
    """Of two channels, whose correlation changes too."""
    return np.array([[0.05 + 0.1 * x[0] ** 2, 0.05 * x[0]], [0.05 * x[0], 0.2]])


GROWING = ss.Model(DECAY, lambda x: x, V, ss.PerSample(size), START)
PAIRED = GROWING.replace(h=lambda x: np.array([x[0], -2 * x[0]]), w=ss.PerSample(cov=covariance))
HEAVY = GROWING.replace(w=ss.StudentT(size, dof=5))
VOLATILE = GROWING.replace(h=0.0, w=ss.PerSample(lambda x: np.exp(x / 2)))
NODES = np.linspace(-7, 7, 1401)


def paired_density(y):
    seen = ~np.isnan(y)
    covs = np.array([covariance([x]) for x in NODES])[:, seen][:, :, seen]
    misfits = (y - np.outer(NODES, [1, -2]))[:, seen]
    squares = np.vecdot(misfits, np.linalg.solve(covs, misfits[..., None])[..., 0])
    return np.exp(-squares / 2) / np.sqrt(np.linalg.det(2 * np.pi * covs))


CASES = {
    "growing": (GROWING, lambda y: stats.norm.pdf(y[0], NODES, size(NODES))),
    "paired": (PAIRED, paired_density),
    "heavy": (HEAVY, lambda y: stats.t.pdf(y[0], 5, NODES, size(NODES))),
    "volatile": (VOLATILE, lambda y: stats.norm.pdf(y[0], 0, np.exp(NODES / 2))),
}


def data(model):
    y = ss.simulate(model, T, seed=3).y.copy()
    y[7] = y[12, 0] = y[15, -1] = np.nan
    return y


def by_lattice(density, y):
    """The log-likelihood, and the filtered and smoothed means, by the forward and backward recursions."""
    step = NODES[1] - NODES[0]
    moves = stats.norm.pdf(NODES, RHO * NODES[:, None], V) * step
    likelihoods = [np.ones(len(NODES)) if np.isnan(row).all() else density(row) for row in y]
    forward, backward = [stats.norm.pdf(NODES, 1.0, 0.8) * step * likelihoods[0]], [np.ones(len(NODES))]
    for early, late in zip(likelihoods[1:], likelihoods[:0:-1]):
        forward.append(forward[-1] @ moves * early)
        backward.insert(0, moves @ (late * backward[0]))
    laws = np.array(forward), np.array(forward) * backward
    return np.log(forward[-1].sum()), *(law @ NODES / law.sum(axis=1) for law in laws)


@pytest.mark.parametrize("case", CASES)
def test_the_grid_and_the_particles_find_the_exact_posterior(case):
    model, density = CASES[case]
    y = data(model)
    log_likelihood, filtered, smoothed = by_lattice(density, y)
    for verb, mean in (ss.filter, filtered), (ss.smooth, smoothed):
        grid = verb(model, T, y, ss.Grid())
        assert_allclose(grid.log_likelihood, log_likelihood, atol=2e-3)
        assert_allclose(grid.mean[:, 0], mean, atol=2e-3)
        post = verb(model, T, y, ss.Zakai(10_000), seed=0)
        assert abs(post.log_likelihood - log_likelihood) < 4 * post.log_likelihood_error
        assert (np.abs(post.mean[:, 0] - mean) < 5 * post.mc_error[:, 0]).all()
        assert post.whitened_innovations is post.log_mass is grid.whitened_innovations is None


def test_the_guided_proposal_keeps_the_likelihood_unbiased_and_beats_the_prior():
    y = data(GROWING)
    exact = by_lattice(CASES["growing"][1], y)[0]
    guided, prior = (
        np.array([ss.filter(GROWING, T, y, ss.Zakai(200, proposal), seed=seed).log_likelihood for seed in range(200)])
        for proposal in ("guided", "prior")
    )
    ratios = np.exp(guided - exact)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios)
    assert guided.std() < prior.std() / 2


def test_simulated_noise_has_each_state_s_own_law():
    run = ss.simulate(PAIRED, [0, 1], paths=4000, seed=0)
    x, noise = run.x.reshape(-1, 1), (run.y - run.x * [1, -2]).reshape(-1, 2, 1)
    z = np.linalg.solve(np.linalg.cholesky([covariance(one) for one in x]), noise)[..., 0]
    assert_allclose(z.T @ z / len(z), np.eye(2), atol=4 * np.sqrt(2 / len(z)))
    run = ss.simulate(HEAVY, np.arange(4000), seed=0)
    assert stats.kstest(((run.y - run.x) / size(run.x))[:, 0], stats.t(5).cdf).pvalue > 1e-3
    run = ss.simulate(GROWING.replace(w=size), np.arange(4000) / 4, seed=0)  # an intensity, over frames of 1/4
    assert stats.kstest(((run.y - run.x) / size(run.x))[:, 0], stats.norm(0, 2).cdf).pvalue > 1e-3


def by_kalman(y, noise):
    mean, variance, total, means = 1.0, 0.64, 0.0, []
    for index, value in enumerate(y[:, 0]):
        if index:
            mean, variance = RHO * mean, RHO**2 * variance + V**2
        if not np.isnan(value):
            S = variance + noise(index, mean, variance)
            total += stats.norm.logpdf(value, mean, np.sqrt(S))
            mean, variance = mean + variance / S * (value - mean), variance - variance**2 / S
        means.append(mean)
    return total, means


class Scalar(PlainEKF):
    is_gaussian = False

    def update(self, law, step):
        (mean, P), S = law, law[1] + step.noise_cov_at(law[0])
        assert_allclose(step.log_likelihood(mean[None]), stats.norm.logpdf(step.y, mean, size(mean)))
        with pytest.raises(ss.ModelError, match="noise_cov_at"):
            _ = step.noise_cov
        K = P / S
        return (mean + K @ (step.y - mean), P - K * P), stats.norm.logpdf(step.y, mean, S[0] ** 0.5).item()


@pytest.mark.parametrize(
    "method",
    [ss.EKF(), ss.EKF(iterations=5), Scalar(), ss.GaussianSum(), ss.UKF()],
    ids=lambda method: type(method).__name__,
)
def test_the_ekf_takes_the_noise_at_its_prediction_and_the_ukf_takes_its_expectation(method):
    y, model = data(GROWING), GROWING
    if isinstance(method, ss.GaussianSum):
        model = model.replace(params={"a": 0.0}, regimes=ss.Regimes([{"a": 0.0}, {"a": 1.0}], np.full((2, 2), 0.5)))
    share = isinstance(method, ss.UKF)
    total, means = by_kalman(y, lambda _, mean, variance: 0.002 + 0.02 * (mean**2 + share * variance))
    post = ss.filter(model, T, y, method)
    assert_allclose(post.log_likelihood, total, rtol=1e-10)
    assert_allclose(post.mean[:, 0], means, rtol=1e-9)


def test_analysis_by_synthesis_ends_at_the_best_path_for_the_noise_along_that_path():
    y = data(GROWING)
    post = ss.smooth(GROWING, T, y, ss.AnalysisBySynthesis())
    held = ss.smooth(GROWING.replace(w=ss.PerSample(lambda u: u)), T, y, ss.EKF(), inputs=size(post.mean))
    assert post.converged
    assert_allclose(post.mean, held.mean, atol=1e-4)
    assert_allclose(post.std, held.std, rtol=1e-9)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis()], ids=lambda one: one.name)
def test_a_state_that_shows_only_in_the_noise_is_refused(method):
    level_and_volatility = ss.Model(DECAY, lambda x: x[0], V, ss.PerSample(lambda x: np.exp(x[1])), [0, 0])
    for model in VOLATILE, level_and_volatility:
        with pytest.raises(ss.ModelError, match=r"only in the size of the noise.*KushnerStratonovich"):
            ss.smooth(model, T, np.ones(len(T)), method)


def test_a_state_that_drives_h_or_follows_from_it_is_not_refused():
    noise, start = ss.PerSample(lambda x: np.exp(x[1] / 10)), ss.Gaussian([0, 0], [1, 0])
    for g, v in ([[0, 1], [0, 0]], [0, 0.1]), ([[0, 0], [1, 0]], [0.1, 0]):
        assert np.isfinite(ss.filter(ss.Model(g, [[1, 0]], v, noise, start), T, np.cos(T), ss.EKF()).log_likelihood)


def test_an_untraced_function_does_not_hide_such_a_state():
    model = ss.Model(DECAY, lambda x: float(x[0]), V, ss.PerSample(lambda x: np.exp(x[1])), [0, 0])
    assert "h: called" in repr(model)
    with pytest.raises(ss.ModelError, match=r"components \[1\]"):
        ss.filter(model, T, np.ones(len(T)), ss.EKF())


def test_a_noise_that_vanishes_at_the_ekf_s_mean_is_not_taken_for_an_exact_sample():
    model = GROWING.replace(w=ss.PerSample(lambda x: 0.1 * x), x0=ss.Gaussian(0, 1))
    with pytest.raises(ss.NumericalError, match="w must be finite, and positive"):
        ss.filter(model, [0], [1.0], ss.EKF())
    assert_allclose(ss.filter(model, [0], [1.0], ss.UKF()).mean, 1 / 1.01)


def test_an_argument_x_with_a_value_of_its_own_keeps_it():
    model = GROWING.replace(w=ss.PerSample(lambda t, x=0.25: x))
    assert_allclose(ss.simulate(model, T).noise_per_sample, 0.25)


@pytest.mark.parametrize("method", [ss.UKF(), ss.Zakai(300)], ids=lambda one: one.name)
def test_a_stream_gives_the_same_as_the_whole_series(method):
    y, stream = data(GROWING), ss.Online(GROWING, method, seed=0)
    stream.update(T[:10], y[:10])
    rest = pickle.loads(pickle.dumps(stream)).update(T[10:], y[10:])
    assert_allclose(rest.mean, ss.filter(GROWING, T, y, method, seed=0).mean[10:], rtol=1e-12)


def test_the_samples_prior_has_the_noise_s_expected_variance():
    prior = ss.forward(GROWING, [0], ss.UKF())
    assert_allclose(prior.y_std**2, 0.64 + 0.002 + 0.02 * 1.64, rtol=1e-3)


def test_fit_finds_the_size_of_the_noise():
    model, t = GROWING.replace(w=ss.PerSample(lambda x, p: p.k * size(x)), params={"k": 1.5}), np.arange(300)
    fit = ss.fit(model.replace(params={"k": 4.0}), t, ss.simulate(model, t, seed=0).y, free=["k"], seed=0)
    assert_allclose(fit.params["k"], 1.5, rtol=0.3)
