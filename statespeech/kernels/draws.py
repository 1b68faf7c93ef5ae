"""Gamma, Poisson and binomial draws on vectors. Each is a function of one uniform u and of the law's parameters.

A lane that needs more uniforms hashes them from its own, so no draw depends on its neighbours. Parameters that are out
of range give NaN.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels import inline, inner
from statespeech.kernels._numba.simd import every, floor, fma, libm, polynomial, reinterpret, sqrt, where
from statespeech.kernels.angles import cos
from statespeech.kernels.maths import exp, log, log1p, unchecked_log

# SplitMix64's constants (Steele, Lea and Flood 2014), as signed integers.
GOLDEN, FIRST, SECOND = (word - 2**64 for word in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
LEHMER = float(0x9E3779B9C99A1)  # over 2⁵², its continued fraction has only small terms, so its lattice is even
SMALL_MEAN = 30.0  # below which a count is found by inversion
ROUNDED_TOTAL = 1 - 1e-13  # which the masses always reach, for all their rounding
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)  # k (log k! - its Stirling form), in 1 / k²


@inline
def _uniform(bits: Any) -> Any:
    """SplitMix64's hash of the bits, as a number strictly between 0 and 1."""
    bits = (bits ^ (bits >> 30)) * FIRST
    bits = (bits ^ (bits >> 27)) * SECOND
    bits = bits ^ (bits >> 31)
    return reinterpret((bits >> 12) | (1023 << 52), np.float64) - (1 - 2.0**-53)


@inline
def seed_of(a: Any, b: Any) -> Any:
    """A uniform from the bits of two random doubles."""
    other = reinterpret(b, np.uint64)
    return _uniform(reinterpret(a, np.uint64) ^ (other >> 32) ^ (other << 32))


@inline
def substream(u: Any, k: Any) -> Any:
    """For each k, another uniform that is independent of u."""
    label = reinterpret(k, np.uint64)
    return _uniform(reinterpret(u, np.uint64) + (label ^ (label >> 32)) * GOLDEN)


@inline
def companion(u: Any) -> Any:
    """A second uniform for a tenth of a hash's cost, by one exact step of Lehmer's generator.

    The pairs form a lattice of 2⁵² points, which gives every rectangle its area to within 1e-13.
    """
    multiplier = u * 0 + LEHMER
    rest = fma(multiplier, u, -floor(multiplier * u))
    return rest - floor(rest)


@inline
def _pair(u: Any, attempt: float) -> Any:
    return substream(u, u * 0 - attempt), substream(u, u * 0 - attempt - 0.5)


@inline
def exponential_draw(u: Any) -> Any:
    return -unchecked_log(u)


@inner
def gamma_draw(u: Any, shape: Any) -> Any:
    """Marsaglia and Tsang's (2000) method, for a shape of at least one."""
    is_valid = (shape >= 1) & (shape < math.inf)
    d = where(is_valid, shape, 1.0) - 1 / 3
    result, attempt = where(is_valid, -1.0 + 0 * d, math.nan), 1.0
    while not every((result >= 0) | (result != result)):
        radius, turn = _pair(u, attempt)
        z = sqrt(-2 * log(radius)) * cos(math.pi * turn)
        e = z / sqrt(9 * d)
        growth = e * (3 + e * (3 + e))  # (1 + e)³ - 1
        is_accepted = (e > -1) & (
            log(substream(radius, d * 0)) < z * z / 2 + d * (3 * log1p(where(e > -1, e, 0.0)) - growth)
        )
        result = where((result < 0) & is_accepted, d * (1 + e) * (1 + e) * (1 + e), result)
        attempt += 1
    return result


@inline
def _invert(u: Any, mass: Any, top: Any, fall: Any) -> Any:
    """Sequential search from zero, which has this mass. Count k has top / k - fall of the mass of k - 1."""
    u, count, k = u * ROUNDED_TOTAL - mass, 0 * u, 0.0
    while not every((u <= 0) | (mass <= 0)):
        for _ in range(4):  # as asking whether all have finished costs as much as a step
            count += where(u > 0, 1.0, 0.0)
            k += 1
            mass *= top * (1 / k) - fall
            u -= mass
    return count


@inner
def _log_poisson(k: Any, mean: Any) -> Any:
    """The log mass, in Loader's (2000) form, which keeps its digits however large the mean is."""
    large = where(k < 16, 16.0, k)
    deviance = large * log1p((large - mean) / mean) - (large - mean)
    result = -deviance - polynomial(1 / (large * large), STIRLING) / large - 0.5 * log(2 * math.pi * large)
    if every(k >= 16):
        return result
    return where(k < 16, k * log(mean) - mean - libm("lgamma", (k + 1,)), result)


@inline
def _transformed(u: Any, attempt: float, a: Any, b: Any, centre: Any) -> Any:
    """A candidate of Hörmann's (1993) transformed rejection, and a uniform height under its hat."""
    place, height = _pair(u, attempt)
    edge = 0.5 - abs(place - 0.5)
    whole = floor(centre)  # added last, so that a huge mean costs the rest no digits
    return whole + floor((2 * a / edge + b) * (place - 0.5) + (centre - whole)), height / (a / (edge * edge) + b)


@inner
def _large_poisson(u: Any, mean: Any, result: Any) -> Any:
    """Hörmann's PTRS, in the lanes where the result is still negative."""
    b = 0.931 + 2.53 * sqrt(mean)
    a, scale, attempt = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), 1.0
    while not every(result >= 0):
        k, height = _transformed(u, attempt, a, b, mean + 0.43)
        is_open = (result < 0) & (k >= 0)
        result = where(is_open & (log(height * scale) <= _log_poisson(where(is_open, k, mean), mean)), k, result)
        attempt += 1
    return result


@inline
def poisson_draw(u: Any, mean: Any) -> Any:
    is_valid = (mean >= 0) & (mean < math.inf)
    is_large = is_valid & (mean >= SMALL_MEAN)
    small = where(is_valid & (mean < SMALL_MEAN), mean, 0.0)
    result = where(is_large, -1.0, _invert(u, exp(-small), small, 0.0))
    if not every(result >= 0):
        result = _large_poisson(u, where(is_large, mean, SMALL_MEAN), result)
    return where(is_valid, result, math.nan)


@inner
def _large_binomial(u: Any, n: Any, p: Any, result: Any) -> Any:
    """Hörmann's BTRS, likewise. A binomial mass is in proportion to the product of two Poisson masses."""
    hits, misses = n * p, n * (1 - p)
    spread = sqrt(hits * (1 - p))
    b = 1.15 + 2.53 * spread
    a, scale, mode = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread, floor((n + 1) * p)
    peak, attempt = _log_poisson(mode, hits) + _log_poisson(n - mode, misses), 1.0
    while not every(result >= 0):
        k, height = _transformed(u, attempt, a, b, hits + 0.5)
        is_open = (result < 0) & (k >= 0) & (k <= n)
        k = where(is_open, k, mode)
        mass = _log_poisson(k, hits) + _log_poisson(n - k, misses)
        result = where(is_open & (log(height * scale) <= mass - peak), k, result)
        attempt += 1
    return result


@inline
def _small_binomial(u: Any, n: Any, p: Any, log_miss: Any) -> Any:
    odds = p / (1 - p)
    return _invert(u, exp(n * log_miss), (n + 1) * odds, odds)


@inner
def _any_binomial(u: Any, n: Any, p: Any, log_miss: Any) -> Any:
    """Counts whichever of hits and misses is the rarer."""
    is_valid = (n >= 0) & (n < math.inf) & (floor(n) == n) & (p >= 0) & (p <= 1)
    trials, rarer = where(is_valid, n, 0.0), where(is_valid, where(p > 0.5, 1 - p, p), 0.0)
    if not every(rarer == p):
        log_miss = where(rarer == p, log_miss, log1p(-rarer))
    is_large = trials * rarer >= SMALL_MEAN
    result = where(is_large, -1.0, _small_binomial(u, where(is_large, 0.0, trials), rarer, log_miss))
    if not every(result >= 0):
        result = _large_binomial(u, where(is_large, trials, 100.0), where(is_large, rarer, 0.5), result)
    return where(is_valid, where(p > 0.5, n - result, result), math.nan)


@inline
def binomial_draw(u: Any, n: Any, p: Any, log_miss: Any) -> Any:
    """`log_miss` is log(1 - p), which the caller often knows, or can work out once for all lanes."""
    if every((abs(floor(n)) == n) & (p >= 0) & (p <= 0.5) & (n * p < SMALL_MEAN)):
        return _small_binomial(u, n, p, log_miss)
    return _any_binomial(u, n, p, log_miss)
