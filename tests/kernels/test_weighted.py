"""Weights, moments and resampling against plain NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statespeech.kernels import block, resampling, weighted

reweight = numba.njit(lambda *arguments: weighted.reweight(*arguments))
summarise = numba.njit(lambda *arguments: weighted.summarise(*arguments))
assign_offspring = numba.njit(lambda *arguments: resampling.assign_offspring(*arguments))
gather = numba.njit(lambda *arguments: resampling.gather(*arguments))


@pytest.mark.parametrize("count", [16, 48, 512])
def test_weights_grow_by_their_increments(count):
    rng = np.random.default_rng(count)
    old, logs, new = rng.random((1, count)), 5 * rng.normal(size=(1, count)) - 1e4, block(1, count)
    exact = old * 0.1 * np.exp(logs - logs.max())
    assert_allclose(reweight(old, 0.1, logs.copy(), new, count), (logs.max(), exact.sum(), (exact**2).sum()), 1e-5)
    assert_allclose(new, exact, rtol=1e-5)


@pytest.mark.parametrize("size", range(1, 14))
@pytest.mark.parametrize("detail", [weighted.VARIANCES, weighted.COVARIANCES])
def test_moments_hold_far_from_zero_and_beside_distant_particles_without_weight(size, detail):
    rng = np.random.default_rng(size)
    x, weights = 1e7 + rng.normal(size=(size, 64)), rng.random((1, 64)) ** 4
    x[:, :5], weights[0, :5] = -1e9, 0
    parts = weighted.blank_parts(1, size)
    summarise(
        weighted.Moments(detail=detail, parts=parts, scratch=block(size + 1, 64)), 0, x, weights, weights.sum(), 64
    )
    wanted = np.tri(size, dtype=bool) if detail == weighted.COVARIANCES else np.eye(size, dtype=bool)
    assert_allclose(parts[0, size, :size], np.average(x, 1, weights[0]), rtol=0, atol=1e-6)
    assert_allclose(
        parts[0, :size, :size][wanted], np.atleast_2d(np.cov(x, aweights=weights[0], ddof=0))[wanted], atol=1e-6
    )


@pytest.mark.parametrize("count", [1, 7, 100, 300_000])
def test_resampling_is_systematic(count):
    rng = np.random.default_rng(count)
    weights, offset, ancestors = rng.random(count) ** 8, rng.random(), np.full(count, -1)
    weights[1::3] = 0
    assign_offspring(weights[None], 5, count / weights.sum(), -offset, count - offset, ancestors)
    ends = np.cumsum(weights.astype(np.longdouble)) * count / weights.sum()
    assert_array_equal(ancestors - 5, np.searchsorted(ends, np.arange(count) + offset))


def test_lanes_past_the_last_particle_repeat_it():
    x, ancestors, out = np.arange(96.0).reshape(3, 32), np.random.default_rng(0).integers(32, size=27), block(3, 16)
    gather(x, ancestors, 16, out, 16)
    assert_array_equal(out, x[:, np.pad(ancestors[16:], (0, 5), "edge")])
