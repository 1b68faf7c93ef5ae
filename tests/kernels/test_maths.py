import numba
import numpy as np
import pytest

from statespeech.codegen.operations import PRIMITIVES
from statespeech.kernels import angles, maths
from statespeech.kernels._numba.simd import load, store

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, -5e-324, 2.2e-308, 1.797e308, -1.797e308, 1.0, -1.0]
SPECIAL += [708.0, 709.7, 709.8, -708.0, -745.1, -745.2, -746.1, 1e6, 999999.9, 20.0, 2.0, 0.5]


def compiled(name):
    """The function as generated code spells it."""
    source = PRIMITIVES[name].source
    return numba.njit(
        eval(f"lambda {', '.join('ab'[: source.count('{}')])}: {source.format('a', 'b')}", vars(maths) | vars(angles))
    )


def over_lanes(function, *operands):
    @numba.njit
    def loop(x, y, out):
        for lane in range(0, x.shape[1], 64 // x.itemsize):
            store(out, 0, lane, function(load(x, 0, lane), load(y, 0, lane)))

    out = np.empty_like(operands[0])
    loop(operands[0][None], operands[-1][None], out[None])
    return out


def unary(function, x):
    return over_lanes(numba.njit(lambda a, b: function(a)), x)


def whole_range(seed=0):
    """Every exponent and sign, the usual range densely, and the neighbours of zeros."""
    rng = np.random.default_rng(seed)
    near_zeros = np.pi / 2 * rng.integers(-600_000, 600_000, 20_000)
    parts = [
        np.frombuffer(rng.bytes(8 * 100_000)),
        rng.uniform(-760, 760, 100_000),
        rng.normal(size=100_000),
        near_zeros,
    ]
    return rng.permutation(np.concatenate([*parts, 1 + 1e-9 * rng.normal(size=1000), SPECIAL]))


def assert_within(found, exact, units, floor=0.0):
    rounded = exact.astype(float)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    allowed = np.broadcast_to(units, finite.shape)[finite] * np.spacing(np.abs(rounded[finite]) / 2) * 2 + floor
    assert (np.abs(found[finite] - exact[finite]) <= allowed).all()


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "arcsin", "arccos", "arctan"])
def test_functions_are_within_four_units_in_the_last_place_everywhere(name):
    x, function = whole_range(), compiled(name)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        assert_within(unary(function, x), exact, 4, floor=1e-25 if name in ("sin", "cos") else 0)


def test_the_angle_of_a_point_keeps_its_bound_and_its_special_cases():
    y, x = (
        np.r_[whole_range(0), np.repeat(SPECIAL, len(SPECIAL))],
        np.r_[whole_range(1), np.tile(SPECIAL, len(SPECIAL))],
    )
    with np.errstate(all="ignore"):
        assert_within(over_lanes(angles.arctan2, y, x), np.arctan2(y.astype(np.longdouble), x), 4)


def test_powers_keep_their_bound_and_their_special_cases():
    rng = np.random.default_rng(1)
    x = np.concatenate([whole_range(), np.repeat(SPECIAL, len(SPECIAL))])
    y = np.concatenate([np.round(rng.normal(size=len(whole_range())) * 3, 1), np.tile(SPECIAL, len(SPECIAL))])
    with np.errstate(all="ignore"):
        units = 4 * (1 + np.nan_to_num(np.abs(y * np.log(np.abs(x))), posinf=0).clip(0, 800))
        assert_within(over_lanes(compiled("power"), x, y), x.astype(np.longdouble) ** y, units)


def test_powers_and_logarithms_of_zeros_and_negative_numbers_alone():
    x, y = np.repeat([0.0, -0.0, -2.5, 1.5], 8)[np.arange(32) * 5 % 32], np.tile([3, 2, 0.5, 1, 7, 2.0**60, 1.5, 4], 4)
    with np.errstate(all="ignore"):
        found = over_lanes(compiled("power"), x, y)
        np.testing.assert_allclose(found, x**y, rtol=1e-14)
        np.testing.assert_array_equal(np.signbit(found[x == 0]), np.signbit(x**y)[x == 0])
        np.testing.assert_allclose(unary(maths.log, x), np.log(x), rtol=1e-15)
        np.testing.assert_allclose(unary(maths.log1p, x - 1), np.log(x), rtol=1e-15)


def test_the_float32_tanh_is_within_its_bound():
    @numba.njit
    def float32_tanh(x):
        above, below = maths.float32_tanh_fraction(maths.hold_for_tanh(x))
        return above / below * maths.TANH_SCALE

    with np.errstate(all="ignore"):
        x = whole_range().astype(np.float32)
        np.testing.assert_allclose(unary(float32_tanh, x), np.tanh(x.astype(float)), rtol=0, atol=3e-6)


def test_weights_are_within_their_bound():
    x = -np.abs(np.where(np.isnan(whole_range()), np.nan, whole_range()))
    found, exact, known = unary(maths.exp_of_negative, x), np.exp(x), ~np.isnan(x)
    assert np.isnan(found[~known]).all()
    assert (np.abs(found - exact) <= 2e-7 * (1 - x.clip(-100)) * exact + 2e-35)[known].all()


def test_a_lane_does_not_depend_on_its_neighbours():
    calm = np.random.default_rng(2).uniform(0.1, 9, 800)
    wild = np.where(np.arange(800) % 8 == 3, np.inf, calm)
    for function in map(compiled, ["exp", "log", "log1p", "sin"]):
        np.testing.assert_array_equal(unary(function, wild)[::2], unary(function, calm)[::2])
