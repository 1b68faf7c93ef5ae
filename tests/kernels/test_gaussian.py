"""The steps on Gaussian laws against NumPy, at sizes on both sides of `MANY_ROWS`."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statespeech.kernels import block, gaussian

triangularise = numba.njit(lambda *arguments: gaussian.triangularise(*arguments))
moments = numba.njit(lambda *arguments: gaussian.moments(*arguments))


def law_of(factor):
    law = block(len(factor), 1 + factor.shape[1])
    law[:, 0], law[:, 1 : 1 + factor.shape[1]] = 1e6 + np.arange(len(factor)), factor
    return law, 1 + factor.shape[1], gaussian.workspace(len(factor), 1 + factor.shape[1])


def noisy_factor(size, noise, rank):
    """As after a step: a factor with rows in very different units, beside independent noises."""
    rng = np.random.default_rng(size)
    spread = rng.normal(size=(size, rank)) @ rng.normal(size=(rank, size))
    return np.c_[spread, noise * np.eye(size)] * 10.0 ** rng.uniform(-6, 6, (size, 1))


@pytest.mark.parametrize("size", [3, 12, 13, 16, 23, 40])
@pytest.mark.parametrize(("noise", "shortfall"), [(1.0, 0), (1.0, 2), (1e-3, 2), (1e-9, 2)])
def test_the_triangular_factor_keeps_even_the_smallest_conditional_deviations(size, noise, shortfall):
    factor = noisy_factor(size, noise, size - shortfall)
    law, columns, work = law_of(factor)
    triangularise(law, size, columns, work)
    lower, exact, units = law[:, 1 : 1 + size], np.linalg.qr(factor.T).R.T, np.linalg.norm(factor, axis=1)
    assert_array_equal(law[:, 0], 1e6 + np.arange(size))
    assert not np.triu(law[:, 1:], 1).any()
    assert_allclose(np.abs(np.diag(lower)), np.abs(np.diag(exact)), rtol=1e-11 / noise**0.7)
    assert_allclose((lower @ lower.T - factor @ factor.T) / np.outer(units, units), 0, atol=1e-13)


@pytest.mark.parametrize("size", [1, 3, 12, 13, 16, 40])
def test_moments_are_those_of_the_factor(size):
    factor = noisy_factor(size, 1.0, size)
    (law, columns, work), mean, std, cov = law_of(factor), np.empty(size), np.empty(size), np.empty((size, size))
    assert moments(law, columns, mean, std, cov, work)
    assert_array_equal(mean, law[:, 0])
    assert_allclose(std, np.linalg.norm(factor, axis=1), rtol=1e-14)
    assert_allclose((cov - factor @ factor.T) / np.outer(std, std), 0, atol=1e-14)
    assert_array_equal(cov, cov.T)
