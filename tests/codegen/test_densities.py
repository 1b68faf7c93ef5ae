import numpy as np
import pytest
import scipy.stats
from scipy import stats
from scipy.stats import t as student

import statespeech as ss
from statespeech.codegen.densities import LAWS

SHAPES = {"bernoulli": [0.3], "binom": [6, 0.3], "nbinom": [2.5, 0.3], "geom": [0.3], "betabinom": [6, 0.7, 2]}
SHAPES["loguniform"] = [0.2, 3]
POINTS = [-2.0, 0.0, 0.25, 0.5, 1.0, 2.0, 3.5, 6.0, 7.0, 300.0, np.nan]


def compiled(h, rows):
    """h at each row, with what is not finite given as a code."""
    model = ss.Model(h=lambda u: np.nan_to_num(h(u), nan=1e7, posinf=2e7, neginf=-2e7), x0=0)
    rows = np.array(rows, float)
    y = ss.simulate(model, np.arange(len(rows)), inputs=np.nan_to_num(rows, nan=-99)).y
    assert "h: traced" in repr(model)
    return y[:, 0]


@pytest.mark.parametrize("name", LAWS)
def test_a_traced_log_density_is_scipy_s_in_and_out_of_its_support(name):
    law = getattr(stats, name)
    shapes = SHAPES.get(name, [1.7, 0.6][: law.numargs])
    others = [shapes, *([*shapes[:i], value, *shapes[i + 1 :]] for i in range(len(shapes)) for value in (-1, 1))]
    rows = [[x, *one, 0, 2] for x in POINTS for one in others]

    def log_density(u):
        x = np.where(u[0] == -99, np.nan, u[0])
        return law.logpmf(x, *u[1:-1]) if hasattr(law, "logpmf") else law.logpdf(x, *u[1:-1], scale=u[-1])

    with np.errstate(all="ignore"):
        expected = np.nan_to_num([log_density(np.array(row)) for row in rows], nan=1e7, posinf=2e7, neginf=-2e7)
    np.testing.assert_allclose(compiled(log_density, rows), expected, rtol=1e-11, atol=1e-12)


FROZEN, LOGPDF = stats.gamma(2, scale=3), stats.norm.logpdf


@pytest.mark.parametrize(
    "h",
    [
        lambda u: scipy.stats.norm(u[1], 2).logpdf(u[0]) + FROZEN.logpdf(u[0]) + LOGPDF(u[0], scale=u[1]),
        lambda u: student.logpdf(u, df=4, loc=[0, 1]).sum() + stats.poisson.pmf(u[0], mu=u[1]) + stats.norm.ppf(0.9),
        lambda u: stats.multivariate_normal.logpdf(u, mean=[u[1], 0], cov=[[2, 0.5], [0.5, 1]]),
    ],
)
def test_the_usual_ways_to_call_a_distribution_trace(h):
    rows = np.array([[1, 2], [3, 0.5]])
    np.testing.assert_allclose(compiled(h, rows), [h(row) for row in rows], rtol=1e-12)
