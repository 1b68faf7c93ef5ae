"""The scalar operations that can be traced, under NumPy's names. Truth values are 0.0 and 1.0."""

import importlib
from collections.abc import Callable
from math import log, pi
from typing import Any, NamedTuple

import numpy as np


class Primitive(NamedTuple):
    source: str  # over vectors, with the names that generated code imports
    partials: Callable[..., tuple[Any, ...]] | None = None  # from the result and the operands; None for a step function
    strict: str = ""  # a slower source that rounds as NumPy does, for where a jump would magnify the last bit


def _library(name: str, operands: str = "{}") -> str:
    return f'libm("{name}", ({operands},))'


def _libm(name: str, partials: Callable[..., tuple[Any, ...]]) -> Primitive:
    return Primitive(_library(name), partials)


def _fast(name: str, source: str, partials: Callable[..., tuple[Any, ...]], operands: str = "{}") -> Primitive:
    """`name` is the C library's."""
    return Primitive(source, partials, strict=_library(name, operands))


def _test(symbol: str) -> Primitive:
    return Primitive(f"where({{}} {symbol} {{}}, 1.0, 0.0)")


def _digamma(a: Any) -> Any:
    """The C library has none, so this is a central difference, good to about 1e-9."""
    return ((a * (1 + 1e-5)).gammaln() - (a * (1 - 1e-5)).gammaln()) / (2e-5 * a)


def _gammaln(a: Any) -> Any:
    return importlib.import_module("scipy.special").gammaln(a)


def _decay(a: Any) -> Any:
    """exp(-|a|), with its slope at zero taken from below."""
    return np.exp(np.where(a > 0, -a, a))


def _crosses_zero(rest: Any, b: Any) -> Any:
    return np.where(b < 0, rest > 0, rest < 0)


def _remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    return np.where(_crosses_zero(rest, b), rest + b, np.where(rest == 0, np.where(b < 0, -0.0, 0.0), rest))


def _floor_divide(a: Any, b: Any) -> Any:
    """From the exact remainder, as a / b may round up to a whole number."""
    rest = np.fmod(a, b)
    return np.where(b == 0, a / b, np.floor((a - rest) / b + 0.5) - _crosses_zero(rest, b))


PRIMITIVES = {
    "add": Primitive("{} + {}", lambda y, a, b: (1, 1)),
    "subtract": Primitive("{} - {}", lambda y, a, b: (1, -1)),
    "multiply": Primitive("{} * {}", lambda y, a, b: (b, a), strict="rounded_product({}, {})"),
    "divide": Primitive("{} / {}", lambda y, a, b: (1 / b, -y / b)),
    "fmod": Primitive("fmod({}, {})", lambda y, a, b: (1, (y - a) / b)),
    "positive": Primitive("{}", lambda y, a: (1,)),
    "negative": Primitive("-{}", lambda y, a: (-1,)),
    "absolute": Primitive("abs({})", lambda y, a: (np.sign(a),)),
    "maximum": Primitive("maximum({}, {})", lambda y, a, b: (a >= b, a < b)),
    "minimum": Primitive("minimum({}, {})", lambda y, a, b: (a <= b, a > b)),
    "sqrt": Primitive("sqrt({})", lambda y, a: (0.5 / y,)),
    "power": _fast(
        "pow", "power({}, {})", lambda y, a, b: (b * a ** (b - 1), np.where(y, y * np.log(a), 0.0)), "{}, {}"
    ),
    "exp": _fast("exp", "exp({})", lambda y, a: (y,)),
    "expm1": _fast("expm1", "expm1({})", lambda y, a: (y + 1,)),
    "log": _fast("log", "log({})", lambda y, a: (1 / a,)),
    "log1p": _fast("log1p", "log1p({})", lambda y, a: (1 / (1 + a),)),
    "log2": _fast("log2", f"log({{}}) * {1 / log(2)}", lambda y, a: (1 / (a * log(2)),)),
    "log10": _fast("log10", f"log({{}}) * {1 / log(10)}", lambda y, a: (1 / (a * log(10)),)),
    "sin": _fast("sin", "sin({})", lambda y, a: (np.cos(a),)),
    "cos": _fast("cos", "cos({})", lambda y, a: (-np.sin(a),)),
    "tanh": _fast("tanh", "tanh({})", lambda y, a: (1 - y * y,)),
    "arcsin": _fast("asin", "arcsin({})", lambda y, a: (1 / np.sqrt(1 - a * a),)),
    "arccos": _fast("acos", "arccos({})", lambda y, a: (-1 / np.sqrt(1 - a * a),)),
    "arctan": _fast("atan", "arctan({})", lambda y, a: (1 / (1 + a * a),)),
    "arctan2": _fast("atan2", "arctan2({}, {})", lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b)), "{}, {}"),
    "arcsinh": _libm("asinh", lambda y, a: (1 / np.sqrt(1 + a * a),)),
    "cbrt": _libm("cbrt", lambda y, a: (1 / (3 * y * y),)),
    "erf": _libm("erf", lambda y, a: (2 / pi**0.5 * np.exp(-a * a),)),
    "erfc": _libm("erfc", lambda y, a: (-2 / pi**0.5 * np.exp(-a * a),)),
    "gammaln": _libm("lgamma", lambda y, a: (_digamma(a),)),
    # Draws are step functions of a uniform: see `kernels.draws`.
    "seed_of": Primitive("seed_of({}, {})"),
    "substream": Primitive("substream({}, {})"),
    "companion": Primitive("companion({})"),
    "exponential_draw": Primitive("exponential_draw({})"),
    "gamma_draw": Primitive("gamma_draw({}, {})"),
    "poisson_draw": Primitive("poisson_draw({}, {})"),
    "binomial_draw": Primitive("binomial_draw({}, {}, {}, {})"),
    "floor": Primitive("floor({})"),
    "less": _test("<"),
    "less_equal": _test("<="),
    "greater": _test(">"),
    "greater_equal": _test(">="),
    "equal": _test("=="),
    "not_equal": _test("!="),
    "where": Primitive("where({} != 0, {}, {})"),  # differentiated by choosing, as the other side may be NaN
}
# These have one operand, and take far longer than moving it does.
COSTLY = {"exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "arcsin", "arccos", "arctan"}
COMPARISONS = {"less", "less_equal", "greater", "greater_equal"}
STEPS = {"floor", "fmod", "equal", "not_equal"}  # which, unlike comparisons, are often meant to hit a value exactly
STEEP = {"sqrt", "power", "cbrt", "arcsin", "arccos"}  # their slope can be infinite where their value is not

COMPOSITES: dict[str, Callable[..., Any]] = {
    "conjugate": lambda a: a,
    "fabs": abs,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "float_power": lambda a, b: a**b,
    "sign": lambda a: np.where(a > 0, 1.0, np.where(a < 0, -1.0, abs(a))),
    "ceil": lambda a: -np.floor(-a),
    "trunc": lambda a: np.where(a < 0, np.ceil(a), np.floor(a)),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "heaviside": lambda a, at_zero: np.where(a == 0, at_zero, np.where(a < 0, 0.0, np.sign(a))),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "deg2rad": lambda a: a * (pi / 180),
    "rad2deg": lambda a: a * (180 / pi),
    "radians": lambda a: np.deg2rad(a),
    "degrees": lambda a: np.rad2deg(a),
    "tan": lambda a: np.sin(a) / np.cos(a),
    "sinh": lambda a: (np.expm1(a) - np.expm1(-a)) / 2,
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) / 2,
    "arctanh": lambda a: np.log1p(2 * a / (1 - a)) / 2,
    "exp2": lambda a: np.float64(2) ** a,
    "logaddexp": lambda a, b: np.where(a > b, a, b) + np.log1p(_decay(a - b)),
    "expit": lambda a: np.where(a > 0, 1.0, _decay(a)) / (1 + _decay(a)),
    "logit": lambda a: np.log(a / (1 - a)),
    "ndtr": lambda a: (a * -(0.5**0.5)).erfc() / 2,
    "xlog1py": lambda a, b: np.where(a == 0, 0.0, a * np.log1p(b)),
    "betaln": lambda a, b: _gammaln(a) + _gammaln(b) - _gammaln(a + b),
    "xlogy": lambda a, b: np.where(a == 0, 0.0, a * np.log(b)),
    "isnan": lambda a: a != a,
    "isfinite": lambda a: abs(a) < np.inf,
    "isinf": lambda a: abs(a) == np.inf,
    "logical_not": lambda a: a == 0,
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
    "logical_and": lambda a, b: np.where(a, b != 0, 0.0),
    "logical_or": lambda a, b: np.where(a, 1.0, b != 0),
}
ALIASES = {"invert": "logical_not", **{f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor")}}
COMPOSITES |= {alias: COMPOSITES[name] for alias, name in ALIASES.items()}

# NumPy's functions that only arrange or combine elements, so that their own code does the same with symbols.
ARRAY_FUNCTIONS = """
    all amax amin any append argmax argmin array_split atleast_1d atleast_2d atleast_3d average block broadcast_arrays
    broadcast_to clip column_stack concatenate convolve copy cross cumprod cumsum delete diag diagflat diagonal diff
    dstack ediff1d einsum expand_dims fill_diagonal flip fliplr flipud hsplit hstack inner insert kron linspace
    matrix_power max mean meshgrid min moveaxis multi_dot ndim outer pad polyval prod ptp ravel real repeat reshape
    resize result_type roll shape size sort split squeeze stack std sum swapaxes take tensordot tile trace transpose
    trapezoid trapz tril triu var vdot vsplit vstack
""".split()  # noqa: SIM905


def generator_from(*numbers: float) -> np.random.Generator:
    return np.random.default_rng(np.array(numbers, float).view(np.uint64))


# On plain numbers these have the compiled draws' laws, though not their values. They serve to check a trace.
DRAWS: dict[str, Callable[..., Any]] = {
    "seed_of": lambda a, b: generator_from(a, b).random(),
    "substream": lambda u, k: generator_from(u, k).random(),
    "companion": lambda u: generator_from(u).random(),
    "exponential_draw": lambda u: -np.log(u),
    "gamma_draw": lambda u, shape: generator_from(u).gamma(shape) if shape >= 1 else np.nan,
    "poisson_draw": lambda u, mean: generator_from(u).poisson(mean) if 0 <= mean < 1e18 else np.nan,
    "binomial_draw": lambda u, n, p, _: (
        generator_from(u).binomial(int(n), p) if 0 <= n < 1e18 and 0 <= p <= 1 else np.nan
    ),
}


def compute(name: str, *operands: Any) -> Any:
    """What NumPy gives for an operation on plain numbers."""
    name = ALIASES.get(name, name)
    function = DRAWS.get(name) or getattr(np, name, None) or getattr(importlib.import_module("scipy.special"), name)
    return np.float64(function(*(np.asarray(operand, float) for operand in operands)))
