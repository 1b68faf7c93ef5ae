"""Trigonometric functions and their inverses on vectors.

Over their whole range they lie within 4 units in the last place, or for sin and cos within 1e-25 beside a zero.
Infinities, NaN and the signs of zeros in an angle's sides go as in NumPy.
"""

from math import factorial, pi, tan
from typing import Any

import numpy as np

from statespeech.kernels import inline, inner
from statespeech.kernels._numba.memory import seldom_called
from statespeech.kernels._numba.simd import every, libm, polynomial, reinterpret, sqrt, where
from statespeech.kernels.maths import ROUNDER, economised

# Each leading part ends in zero bits, so its product with a whole number of periods is exact.
PI_HIGH, PI_MIDDLE = float.fromhex("0x1.921fb54400000p+1"), float.fromhex("0x1.0b4611a600000p-33")
PI_LOW = float.fromhex("0x1.3198a2e037073p-68")
LARGE = 1e6
SIGN_BIT = -(2**63)
HALF_OCTANT = tan(pi / 8)
SINE_SERIES = economised(lambda n: (-1) ** (n + 1) / factorial(2 * n + 3), 0, (pi / 2) ** 2, 8)
ARCTAN_SERIES = economised(lambda n: (-1) ** (n + 1) / (2 * n + 3), 0, HALF_OCTANT**2, 11)


@inline
def _usual_sine(x: Any, half_turns: float) -> Any:
    """sin(x + half_turns π), for |x| < `LARGE`."""
    shifted = (x * (1 / pi) + half_turns) + ROUNDER
    k = (shifted - ROUNDER) - half_turns
    r = x - k * PI_HIGH - k * PI_MIDDLE - k * PI_LOW
    r = reinterpret(reinterpret(r, np.int64) ^ (reinterpret(shifted, np.int64) << 63), np.float64)
    return r + r * (r * r) * polynomial(r * r, SINE_SERIES)


@inner
def _slow_sine(x: Any, half_turns: float) -> Any:
    seldom_called()
    return where(abs(x) < LARGE, _usual_sine(x, half_turns), libm("cos", (x,)) if half_turns else libm("sin", (x,)))


@inline
def sin(x: Any) -> Any:
    return _usual_sine(x, 0.0) if every(abs(x) < LARGE) else _slow_sine(x, 0.0)


@inline
def cos(x: Any) -> Any:
    return _usual_sine(x, 0.5) if every(abs(x) < LARGE) else _slow_sine(x, 0.5)


@inline
def _flip(x: Any, by: Any) -> Any:
    """x, negated where `by` has a minus sign, even as a zero."""
    return reinterpret(reinterpret(x, np.int64) ^ (reinterpret(by, np.int64) & SIGN_BIT), np.float64)


@inline
def _acute_angle(up: Any, across: Any) -> Any:
    """arctan(up / across), for sides that are not negative, and not both zero or both huge."""
    # The sides are turned to lie within half an octant of an axis, which needs no division of its own.
    is_low, is_high = up <= HALF_OCTANT * across, across < HALF_OCTANT * up
    rise = where(is_low, up, where(is_high, -across, up - across))
    slope = rise / where(is_low, across, where(is_high, up, up + across))
    turn = where(is_low, 0.0, where(is_high, pi / 2, pi / 4))
    return turn + (slope + slope * (slope * slope) * polynomial(slope * slope, ARCTAN_SERIES))


@inline
def arctan(x: Any) -> Any:
    return _flip(_acute_angle(abs(x), 1.0), x)


@inner
def _slow_arctan2(y: Any, x: Any) -> Any:
    seldom_called()
    return libm("atan2", (y, x))


@inline
def arctan2(y: Any, x: Any) -> Any:
    acute, size = _acute_angle(abs(y), abs(x)), abs(x) + abs(y)
    usual, result = (size > 1e-300) & (size < 1e300), _flip(where(x < 0, pi - acute, acute), y)
    return result if every(usual) else where(usual, result, _slow_arctan2(y, x))


@inline
def arcsin(x: Any) -> Any:
    return _flip(_acute_angle(abs(x), sqrt((1 - x) * (1 + x))), x)


@inline
def arccos(x: Any) -> Any:
    acute = _acute_angle(sqrt((1 - x) * (1 + x)), abs(x))
    return where(x < 0, pi - acute, acute)
