"""Elementary functions on vectors, which the C library offers only one number at a time.

Over their whole range, exp, expm1, log, log1p and tanh lie within 4 units in the last place, and so do sin and cos
(or within 1e-25, beside a zero). x**y is within 4 (1 + |y log x|) units. Infinities and NaN go as in NumPy.
"""

from math import factorial, inf, pi
from typing import Any

import numpy as np

from statespeech.kernels.jit import inline, inner
from statespeech.kernels.simd import every, libm, polynomial, reinterpret, where

ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which lands in the sum's low bits
# Each leading part ends in zero bits, so its product with a whole number of periods is exact.
LN2_HIGH, LN2_LOW = float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")
PI_HIGH, PI_MIDDLE = float.fromhex("0x1.921fb54400000p+1"), float.fromhex("0x1.0b4611a600000p-33")
PI_LOW = float.fromhex("0x1.3198a2e037073p-68")
SMALLEST, LARGEST = float(np.finfo(float).tiny), float(np.finfo(float).max)
SQRT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))

EXP_SERIES = tuple(1 / factorial(n) for n in range(2, 14))
SINE_SERIES = tuple((-1) ** n / factorial(2 * n + 1) for n in range(1, 11))
ATANH_SERIES = tuple(2 / (2 * n + 1) for n in range(1, 11))
# The rational function of this degree in x² with the least relative error against tanh(x) / x on [0, 9].
TANH_NUMERATOR = (1.0, 0.133839804, 0.0034989962, 2.06612647e-05, 1.34198249e-08)
TANH_DENOMINATOR = (1.0, 0.467173019, 0.0258902068, 0.000329103858, 7.80473059e-07)


@inline
def maximum(a: Any, b: Any) -> Any:
    return where((a > b) | (a != a), a, b)


@inline
def minimum(a: Any, b: Any) -> Any:
    return where((a < b) | (a != a), a, b)


@inner
def _slow_exp(x: Any) -> Any:
    return libm("exp", (x,))


@inline
def _split_exp(x: Any) -> Any:
    """Return 2ᵏ and eʳ - 1, where x = k log 2 + r. Needs |x| < 708."""
    shifted = x * (1 / (LN2_HIGH + LN2_LOW)) + ROUNDER
    k = shifted - ROUNDER
    r = x - k * LN2_HIGH - k * LN2_LOW
    return reinterpret((reinterpret(shifted, np.int64) + 1023) << 52, np.float64), r + r * r * polynomial(r, EXP_SERIES)


@inline
def exp(x: Any) -> Any:
    scale, rest = _split_exp(x)
    if every(abs(x) < 708):
        return scale * rest + scale
    if every((abs(x) < 708) | (x < -746)):  # far tails of a density are common, and must stay fast
        return where(x < -746, 0.0, scale * rest + scale)
    return _slow_exp(x)


@inline
def exp_of_negative(x: Any) -> Any:
    """exp(x) for x ≤ 0, and zero below 1e-130: a product of two such weights never becomes a slow subnormal."""
    scale, rest = _split_exp(x)
    return where(x < -300, 0.0, scale * rest + scale)


@inline
def expm1(x: Any) -> Any:
    scale, rest = _split_exp(x)
    return scale * rest + (scale - 1) if every(abs(x) < 708) else libm("expm1", (x,))


@inline
def tanh(x: Any) -> Any:
    scale, rest = _split_exp(2 * where(abs(x) > 20, 20.0, abs(x)))
    grown = scale * rest + (scale - 1)
    return where(x < 0, -grown, grown) / (grown + 2)


@inline
def rough_tanh(x: Any) -> Any:
    """tanh of float32 lanes, within 5e-7."""
    x = where(x > 9, 9.0, x)
    x = where(x < -9, -9.0, x)
    return x * polynomial(x * x, TANH_NUMERATOR) / polynomial(x * x, TANH_DENOMINATOR)


@inner
def _slow_log(x: Any) -> Any:
    return libm("log", (x,))


@inline
def log(x: Any) -> Any:
    if not every((x >= SMALLEST) & (x <= LARGEST)):
        return _slow_log(x)
    # x = 2ᵏ m with m in [√½, √2), and log m = 2 atanh(s).
    bits = reinterpret(x, np.uint64)
    biased = (bits + ((1023 << 52) - SQRT_HALF_BITS)) >> 52
    k = reinterpret(biased | (1075 << 52), np.float64) - (2.0**52 + 1023)
    excess = reinterpret(bits - ((biased - 1023) << 52), np.float64) - 1
    s = excess / (excess + 2)
    return k * LN2_HIGH + (excess - s * (excess - s * s * polynomial(s * s, ATANH_SERIES)) + k * LN2_LOW)


@inline
def log1p(x: Any) -> Any:
    rounded = 1 + x
    return log(rounded) + where((rounded > 0) & (rounded < inf), (x - (rounded - 1)) / rounded, 0.0)


@inner
def power(x: Any, y: Any) -> Any:
    return exp(y * log(x)) if every((x > 0) & (x < inf) & (abs(y) < inf)) else libm("pow", (x, y))


@inline
def _sine(x: Any, half_turns: float) -> Any:
    """sin(x + half_turns π), for |x| < 1e6."""
    shifted = (x * (1 / pi) + half_turns) + ROUNDER
    k = (shifted - ROUNDER) - half_turns
    r = x - k * PI_HIGH - k * PI_MIDDLE - k * PI_LOW
    sine = r + r * (r * r) * polynomial(r * r, SINE_SERIES)
    return reinterpret(reinterpret(sine, np.int64) ^ (reinterpret(shifted, np.int64) << 63), np.float64)


@inner
def _slow_sine(x: Any, half_turns: float) -> Any:
    return libm("cos", (x,)) if half_turns else libm("sin", (x,))


@inline
def sin(x: Any) -> Any:
    return _sine(x, 0.0) if every(abs(x) < 1e6) else _slow_sine(x, 0.0)


@inline
def cos(x: Any) -> Any:
    return _sine(x, 0.5) if every(abs(x) < 1e6) else _slow_sine(x, 0.5)
