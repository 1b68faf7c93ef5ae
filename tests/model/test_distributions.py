import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import statespeech as ss

PEAKS = ss.Mixture([ss.Gaussian(-2.0, 0.3), ss.Gaussian(1.0, 0.5)], [1, 3])
STARTS = [
    PEAKS,
    ss.Uniform([0, -1], [1, 5]),
    ss.Independent(stats.gamma(3), stats.beta(2, 5)),
    ss.Mixture([ss.Gaussian([0, 0], cov=[[1, 0.8], [0.8, 1]]), ss.Uniform([2, 2], [3, 4])]),
    ss.Samples([[0, 1], [1, 3], [5, 2]], [1, 2, 3]),
]


def still(start):
    return ss.Model(g=0, h=lambda x: x[:1], v=0.5, w=ss.PerSample(1.0), x0=start)


@pytest.mark.parametrize("start", STARTS, ids=lambda start: type(start).__name__)
def test_draws_and_densities_have_the_stated_moments(start):
    x = ss.simulate(still(start), [0.0], paths=40_000, seed=0).x[:, 0]
    assert_allclose((x.mean(axis=0) - start.mean) / start.std, 0, atol=0.02)
    assert_allclose(np.cov(x.T).reshape(start.cov.shape), start.cov, atol=0.04 * start.cov.max())
    for method in [ss.Zakai(40_000), ss.Ensemble(40_000), *[ss.Grid()] * start.has_density]:
        prior = ss.forward(still(start), [0, 1], method, seed=0)
        assert_allclose(prior.std[1] ** 2, start.std**2 + 0.25, rtol=0.04)


@pytest.mark.parametrize("method, tolerance", [(ss.Grid(), 1e-4), (ss.Zakai(100_000), 0.02)], ids=repr)
def test_a_mixture_is_updated_by_bayes_rule(method, tolerance):
    means, variances = np.array([-2.0, 1.0]), np.array([0.09, 0.25])
    odds = np.array([0.25, 0.75]) * stats.norm.pdf(-1, means, np.sqrt(variances + 1))
    result = ss.filter(still(PEAKS), [0.0], [-1.0], method, seed=0)
    mean = np.average((means - variances) / (1 + variances), weights=odds)
    assert (result.mean[0, 0], result.log_likelihood) == pytest.approx((mean, np.log(odds.sum())), abs=tolerance)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis(), ss.Ensemble()], ids=repr)
def test_gaussian_methods_refuse_other_starts_and_name_methods_that_take_them(method):
    with pytest.raises(ss.ModelError, match=r"Mixture.*KushnerStratonovich"):
        (ss.filter if isinstance(method, ss.Ensemble) else ss.smooth)(still(PEAKS), [0, 1], [0, 0], method)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ss.Uniform(1, 0),
        lambda: ss.Mixture([]),
        lambda: ss.Mixture([PEAKS, ss.Gaussian([0, 0])]),
        lambda: ss.Mixture([PEAKS], [-1]),
        lambda: ss.Samples([[np.nan]]),
        lambda: ss.Independent(stats.poisson(1)),
        lambda: ss.Independent(stats.cauchy()),
    ],
)
def test_ill_formed_starts_are_refused(build):
    with pytest.raises(ss.ModelError):
        build()
