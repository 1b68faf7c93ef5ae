"""Exponentials and logarithms on vectors, which the C library offers only one number at a time.

Over their whole range, exp, expm1, log, log1p and tanh lie within 4 units in the last place, and x**y within
4 (1 + |y log x|). Infinities and NaN go as in NumPy.

Unusual lanes take the C library's answer, and only they, so that no lane's bits depend on its neighbours.
"""

import math
from collections.abc import Callable
from math import factorial, inf, pi
from typing import Any

import numpy as np

from statespeech.kernels import inline, inner
from statespeech.kernels._numba.memory import seldom_called
from statespeech.kernels._numba.simd import convert, every, floor, fma, libm, polynomial, reinterpret, where

ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which lands in the sum's low bits
FLOAT32_ROUNDER = 1.5 * 2.0**23  # the same for float32
# The leading part ends in zero bits, so its product with an exponent is exact.
LN2_HIGH, LN2_LOW = float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")
TINY = 1e-20  # too small to change a finite result, and unlike zero it keeps an infinite one
SQRT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
LOG_OFFSET = ((2048 + 1020) << 52) - SQRT_HALF_BITS  # makes usual operands the lowest signed integers
FLOAT32_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))


def economised(taylor: Callable[[int], float], low: float, high: float, terms: int) -> tuple[float, ...]:
    """A polynomial with this many terms that is nearly the best on an interval, from the Taylor coefficients.

    The series' tail is interpolated at Chebyshev's nodes and added to the kept terms, which saves two or three.
    """
    nodes = (low + high) / 2 + (high - low) / 2 * np.cos(pi * (np.arange(terms) + 0.5) / terms)
    tail = sum(taylor(n) * nodes**n for n in range(terms, terms + 16))
    folded = np.linalg.solve(np.vander(nodes / high, increasing=True), tail) / high ** np.arange(terms)
    return tuple(taylor(n) + float(folded[n]) for n in range(terms))


# In r², a fraction that meets 2 tanh(r / 2) / r at Chebyshev's nodes for |r| ≤ log √2, and is within 2e-17 of it.
EXP_NUMERATOR = (15132.261472707902, 420.29190010215063, 1.0)
EXP_DENOMINATOR = (15132.261472707902, 3362.6273789888664 / 2, 30.014590375843735 / 2)
EXP2_SERIES = (1.0, *economised(lambda n: math.log(2) ** (n + 1) / factorial(n + 1), -0.5, 0.5, 5))
ATANH_SERIES = economised(lambda n: 0.25 ** (n + 1) / (2 * n + 3), 0, 0.11776, 7)  # of 2 atanh(s / 2)
TANH_SCALE = 0.027811523  # a network folds it into its weights, which saves a product
# The rational function of this degree in x² with the least relative error against tanh(x) / x on [0, 7].
TANH_NUMERATOR = (6912.84856 / TANH_SCALE, 852.363163 / TANH_SCALE, 15.8974417 / TANH_SCALE, 1.0)
TANH_DENOMINATOR = (6912.84856, 3156.6098, 146.442076, 1.0)


@inline
def maximum(a: Any, b: Any) -> Any:
    return where((a > b) | (a != a), a, b)


@inline
def minimum(a: Any, b: Any) -> Any:
    return where((a < b) | (a != a), a, b)


@inline
def fmod(a: Any, b: Any) -> Any:
    """The exact remainder, with the sign of a."""
    size, unit = abs(a), abs(b)
    quotient = floor(size / unit)
    if not every((quotient < 2.0**50) & (unit < inf)):
        return libm("fmod", (a, b))
    rest = fma(-quotient, unit, size)
    rest = where(rest < 0, rest + unit, rest)  # the quotient may have been rounded up
    return where(a < 0, -rest, rest)


@inner
def _slow_exp(x: Any) -> Any:
    seldom_called()
    if every((x < -746) | (abs(x) < 708)):  # the far tails of a density are common, and must stay fast
        return where(x < 0, 0.0, x)
    return libm("exp", (x,))


@inline
def _split_exp(x: Any) -> Any:
    """2ᵏ and r, where x = k log 2 + r. Needs |x| < 708."""
    shifted = x * (1 / (LN2_HIGH + LN2_LOW)) + (ROUNDER + 1023)  # with the exponent's bias
    k = shifted - (ROUNDER + 1023)
    return reinterpret(reinterpret(shifted, np.int64) << 52, np.float64), x - k * LN2_HIGH - k * LN2_LOW


@inline
def _growth(r: Any) -> Any:
    """eʳ - 1, as a fraction."""
    above = r * polynomial(r * r, EXP_NUMERATOR)
    return above, polynomial(r * r, EXP_DENOMINATOR) - 0.5 * above


@inline
def _reduce_exp(x: Any) -> Any:
    """`_split_exp` of any x."""
    usual, (scale, r) = abs(x) < 708, _split_exp(x)
    return (scale, r) if every(usual) else (where(usual, scale, _slow_exp(x)), where(usual, r, TINY))


@inline
def _scaled_exp(scale: Any, r: Any) -> Any:
    above, below = _growth(r)
    return scale * (above / below) + scale


@inline
def exp(x: Any) -> Any:
    return _scaled_exp(*_reduce_exp(x))


@inline
def float32_exp(x: Any) -> Any:
    """exp(min(x, 0)) of float32 lanes, within a relative 2e-7 (1 + |x|), and zero below 1e-35. Weights need no more."""
    power_of_two = where(x > 0, 0.0, x) * (1 / math.log(2))
    shifted = power_of_two + (FLOAT32_ROUNDER + 127)
    scale = reinterpret(reinterpret(shifted, np.int32) << 23, np.float32)
    result = scale * polynomial(power_of_two - (shifted - (FLOAT32_ROUNDER + 127)), EXP2_SERIES)
    return where(power_of_two < -116, 0.0, result)


@inline
def exp_of_negative(x: Any) -> Any:
    """`float32_exp` of doubles."""
    return convert(float32_exp(convert(x, np.float32)), np.float64)


@inline
def expm1(x: Any) -> Any:
    scale, r = _reduce_exp(x)
    above, below = _growth(r)
    return scale * (above / below) + (scale - 1)


@inline
def _clip(x: Any, limit: float) -> Any:
    capped = where(x > limit, limit, x)
    return where(capped < -limit, -limit, capped)


@inline
def tanh(x: Any) -> Any:
    scale, r = _split_exp(2 * _clip(x, 20.0))
    above, below = _growth(r)
    grown = scale * above + (scale - 1) * below
    return grown / (grown + 2 * below)


@inline
def hold_for_tanh(x: Any) -> Any:
    return _clip(x, 7.0)


@inline
def float32_tanh_fraction(held: Any) -> Any:
    """For float32 lanes from `hold_for_tanh`, a fraction which times `TANH_SCALE` is their tanh, within 3e-6."""
    return held * polynomial(held * held, TANH_NUMERATOR), polynomial(held * held, TANH_DENOMINATOR)


@inner
def _slow_log(x: Any) -> Any:
    seldom_called()
    if every((x <= 0) | ((x > 1e-300) & (x < 1e300))):  # as in the branch that an np.where discards
        return where(x < 0, math.nan, -inf)
    return libm("log", (x,))


@inline
def _split_log(x: Any) -> Any:
    """k and m, where x = 2ᵏ m with m in [√½, √2), and whether x is positive with |k| ≤ 1020."""
    bits = reinterpret(x, np.uint64) + LOG_OFFSET
    k = reinterpret((bits >> 52) | (1075 << 52), np.float64) - (2.0**52 + 2048 + 1020)
    mantissa = reinterpret((bits & (2**52 - 1)) + SQRT_HALF_BITS, np.float64)
    return k, mantissa, reinterpret(bits, np.int64) < (2041 - 2048) << 52


@inline
def _scaled_log(k: Any, excess: Any) -> Any:
    """log(2ᵏ (1 + excess))"""
    s = excess / (0.5 * excess + 1)
    return (k * math.log(2) + s) + s * (s * s) * polynomial(s * s, ATANH_SERIES)


@inline
def log(x: Any) -> Any:
    k, mantissa, usual = _split_log(x)
    result = _scaled_log(k, mantissa - 1)
    return result if every(usual) else where(usual, result, _slow_log(x))


@inline
def unchecked_log(x: Any) -> Any:
    """`log` of numbers between 1e-300 and 1e300, with no branch."""
    k, mantissa, _ = _split_log(x)
    return _scaled_log(k, mantissa - 1)


@inline
def log1p(x: Any) -> Any:
    k, mantissa, usual = _split_log(1 + x)
    scale = reinterpret(reinterpret(mantissa, np.int64) - reinterpret(1 + x, np.int64) + (1023 << 52), np.float64)
    result = _scaled_log(k, x * scale + (scale - 1))
    return result if every(usual) else where(usual, result, _slow_log(1 + x))


@inline
def split_float32_log(x: Any) -> Any:
    """k and s with log x = k log 2 + 2 atanh(s) and s² < 0.02944, for positive normal float32 lanes."""
    bits = reinterpret(x, np.int32)
    k = (bits - FLOAT32_SQRT_HALF_BITS) >> 23
    mantissa = reinterpret(bits - (k << 23), np.float32)
    return k, (mantissa - 1) / (mantissa + 1)


@inline
def log_add(a: Any, b: Any) -> Any:
    """log(exp(a) + exp(b)) for log weights, within 1e-6."""
    return maximum(a, b) + log1p(exp_of_negative(where(a == b, 0.0, -abs(a - b))))


@inner
def _mend_power(x: Any, y: Any, scale: Any) -> Any:
    """Whole powers of negative numbers, and powers of what was clipped at zero, are common and must stay fast.

    `scale` is that of |x|**y, or zero where that is unusual.
    """
    is_odd, vanishes = y - 2 * floor(0.5 * y) == 1, (x == 0) & (y > 0)
    signed = where(x < 0, where(is_odd, -scale, where(floor(y) == y, scale, math.nan)), scale)
    signed, is_known = where(vanishes, where(is_odd, x, 0.0), signed), vanishes | (scale > 0)
    return signed if every(is_known) else where(is_known, signed, libm("pow", (x, y)))


@inline
def power(x: Any, y: Any) -> Any:
    k, mantissa, is_normal = _split_log(abs(x))
    exponent = y * _scaled_log(k, mantissa - 1)
    usual, (scale, r) = is_normal & (abs(exponent) < 708), _split_exp(exponent)
    if every(usual & (x > 0)):
        return _scaled_exp(scale, r)
    return _scaled_exp(_mend_power(x, y, where(usual, scale, 0.0)), where(usual, r, TINY))
