"""The compiled methods against the manual's plain NumPy listings, on random nonlinear models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import statespeech as ss
from tests.listings import definitions

SUBSTEPS, SPACING = 3, 0.15
t = np.arange(20) * SPACING


class Random:
    """Three states, two noises and two channels. Its functions take one state, or many along the first axis."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        a, c, self.spread = rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), 0.4 * rng.normal(size=(3, 2))
        root = 0.3 * np.eye(2) + 0.1 * rng.normal(size=(2, 2))
        self.R, self.m, self.P = root @ root.T, rng.normal(size=3), np.diag(rng.uniform(0.05, 0.2, 3))
        self.g = lambda x: np.sin(x) @ a - x
        self.h = lambda x: (x + 0.5 * np.tanh(x)) @ c / 2
        self.v = lambda x: (1 + 0.3 * np.cos(x))[..., None] * self.spread
        self.model = ss.Model(self.g, self.h, self.v, ss.PerSample(cov=self.R), ss.Gaussian(self.m, cov=self.P))
        self.y = ss.simulate(self.model, t, step=SPACING / SUBSTEPS, seed=seed).y


@pytest.mark.parametrize("seed", range(4))
def test_the_ekf_equals_its_listing(seed):
    case, listing = Random(seed), definitions("reference/listings/ekf.md").extended_kalman_filter
    expected = listing(case.g, case.h, case.v, case.R, case.m, case.P, t, case.y, SUBSTEPS)
    post = ss.filter(case.model, t, case.y, ss.EKF(), step=SPACING / SUBSTEPS)
    for ours, theirs in zip((post.mean, post.cov, post.log_likelihoods), expected):
        assert_allclose(ours, theirs, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("seed", range(2))
def test_the_particle_filters_agree_with_their_listing_within_its_scatter(seed):
    case, listing = Random(seed), definitions("reference/listings/particle-filter.md").particle_filter
    rng, repeats, count = np.random.default_rng(seed), 16, 2000
    starts = rng.multivariate_normal(case.m, case.P, (repeats, count))
    runs = [listing(case.g, case.h, case.v, case.R, x, t, case.y, SUBSTEPS, rng) for x in starts]
    means, covs, logs = map(np.array, zip(*runs))
    log_masses = np.cumsum(logs - multivariate_normal.logpdf(case.y, cov=case.R), axis=1)

    def assert_agree(ours, theirs):  # ours has as many particles as all the runs together
        assert np.abs((ours - theirs.mean(axis=0)) / (theirs.std(axis=0, ddof=1) * (2 / repeats) ** 0.5)).max() < 5

    for kind, proposal in (ss.KushnerStratonovich, "prior"), (ss.KushnerStratonovich, "guided"), (ss.Zakai, "prior"):
        post = ss.filter(case.model, t, case.y, kind(repeats * count, proposal), step=SPACING / SUBSTEPS, seed=0)
        assert_agree(post.mean, means)
        assert_agree(post.cov, covs)
        assert_agree(post.log_likelihoods, logs)
    assert_agree(post.log_mass, log_masses)


@pytest.mark.parametrize("seed", range(4))
def test_analysis_by_synthesis_reaches_the_minimum_of_its_listing(seed):
    case, listing = Random(seed), definitions("reference/listings/gauss-newton.md").gauss_newton_smoother
    v, guess = np.column_stack([case.spread, [0.2, 0.3, -0.2]]), np.tile(case.m, (len(t), 1))
    path, std, cost = listing(
        lambda x: x + case.g(x) * SPACING, case.h, v @ v.T * SPACING, case.R, case.m, case.P, case.y, guess
    )
    method = ss.AnalysisBySynthesis(starts=[guess], tolerance=1e-13)
    post = ss.smooth(case.model.replace(v=v), t, case.y, method, step=SPACING)
    assert post.cost == pytest.approx(cost, rel=1e-9)
    assert_allclose(post.mean, path, atol=1e-4)
    assert_allclose(post.std, std, rtol=1e-4)
