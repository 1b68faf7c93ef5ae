"""A copy of a function in which `np` and `math` accept symbols.

`np.zeros(3)` cannot hold a symbol and `math.exp` cannot take one, and neither offers a hook. The user's own
function and modules are never changed.
"""

import math
import random
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from statespeech.codegen.densities import traceable_distribution
from statespeech.codegen.dtypes import WHOLE, common_dtype
from statespeech.codegen.freezing import rebuilt
from statespeech.codegen.graph import REAL, Node, Untraceable
from statespeech.codegen.symbols import SymbolArray, apply, array_function, cast, cast_all, is_symbolic, lift, symbolic

MODULES = ("numpy", "numpy.linalg", "numpy.random", "math", "random", "scipy", "scipy.stats")
UNCHANGED = ("numpy.", "scipy.", "statespeech.discretisation.")  # the last know about symbols
MATH_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
MATH_NAMES |= {"asinh": "arcsinh", "atanh": "arctanh", "lgamma": "gammaln"}


class RandomDraw(Exception):
    """The function starts a generator with no seed."""


def _collect(make: Callable[..., Any], values: Any, dtype: Any = None, **options: Any) -> Any:
    if not is_symbolic(values):
        return make(values, dtype=dtype, **options)
    if dtype not in (None, float, np.float64, object):
        raise Untraceable(f"it converts to {np.dtype(dtype)}")
    array = symbolic(make(values, dtype=object, **options))
    is_converted = dtype in (float, np.float64) and common_dtype(lift(array).flat) != REAL
    return symbolic(cast_all(array, REAL)) if is_converted else array


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if is_symbolic(fill_value):
        return _collect(np.array, np.full(shape, lift(fill_value), object), dtype)
    return _allocate(np.full, shape, fill_value, dtype)


def _dispatch(function: Any, *arguments: Any, **options: Any) -> Any:
    """NumPy does not look inside a list, or an array of objects, for a symbol to hand the call to."""
    if is_symbolic([*arguments, *options.values()]):
        return array_function(function, arguments, options)
    return function(*arguments, **options)


def _seeded(make: Callable[..., Any], seed: Any = None) -> Any:
    if seed is None:
        raise RandomDraw
    return make(seed)


def _allocate(make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    array = make(*arguments, **options)
    return symbolic(array.astype(object)) if array.dtype == float and array.ndim else array


def _math(function: Any, *arguments: Any) -> Any:
    if not is_symbolic(arguments):
        return function(*arguments)
    name = MATH_NAMES.get(function.__name__, function.__name__)
    if len(arguments) != (2 if name in ("power", "arctan2", "hypot", "fmod") else 1) or name == "remainder":
        return function(*arguments)
    result = apply(name, *(cast(argument, REAL) for argument in arguments))
    return cast(result, WHOLE) if name in ("floor", "ceil", "trunc") else result


def _as_number(function: Any, value: Any, *arguments: Any) -> Any:
    """Ask of a symbol's type what would be asked of the number that it stands for."""
    if isinstance(value, Node):
        value = cast(np.float64(0), value.kind)
    return function(np.asarray(value) if type(value) is SymbolArray else value, *arguments)


ALLOCATORS: dict[Any, Any] = {
    **{make: partial(_allocate, make) for make in (np.zeros, np.ones, np.eye, np.identity)},
    np.empty: partial(_allocate, np.zeros),
    np.full: _full,
}
STAND_INS: dict[Any, Any] = {
    **{make: partial(_collect, make) for make in (np.array, np.asarray, np.asanyarray)},
    **{function: partial(_math, function) for function in vars(math).values() if type(function) is type(math.exp)},
    **{question: partial(_as_number, question) for question in (isinstance, np.isscalar)},
    **{make: partial(_seeded, make) for make in (np.random.default_rng, random.Random)},
}


class _Module:
    def __init__(self, module: Any, translate: Callable[[Any], Any]) -> None:
        self._module, self._translate = module, translate

    def __getattr__(self, name: str) -> Any:
        return self._translate(getattr(self._module, name))


def traceable(function: Any, more: Mapping[Any, Any]) -> Any:
    """The stand-in for a function, and for those that it calls by name. `more` adds to `STAND_INS`."""
    stand_ins = {id(key): value for key, value in {**STAND_INS, **more}.items()}

    def translate(value: Any) -> Any:
        if id(value) in stand_ins:
            return stand_ins[id(value)]
        if isinstance(value, ModuleType) and value.__name__ in MODULES:
            return _Module(value, translate)
        if type(value).__module__.startswith("scipy.stats"):
            return traceable_distribution(value)
        if type(value) is type(np.where):
            return partial(_dispatch, value)
        if isinstance(value, MethodType) and type(value.__self__).__module__.startswith("scipy.stats"):
            return getattr(translate(value.__self__), value.__name__)
        if isinstance(value, MethodType):
            return MethodType(translate(value.__func__), value.__self__)
        if isinstance(value, partial):
            return partial(translate(value.func), *value.args, **value.keywords)
        if isinstance(value, FunctionType) and not f"{value.__module__}.".startswith(UNCHANGED):
            result = rebuilt(value, translate, stand_ins)
            result.__globals__.setdefault("isinstance", translate(isinstance))
            return result
        return value

    return translate(function)
