"""A copy of a function in which `np` and `math` accept symbols.

`np.zeros(3)` cannot hold a symbol and `math.exp` cannot take one, and neither offers a hook. The user's own
function and modules are never changed.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from statespeech.codegen.symbols import apply, is_symbolic, lift, symbolic

MATH_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
MATH_NAMES |= {"asinh": "arcsinh", "atanh": "arctanh", "radians": "deg2rad", "degrees": "rad2deg", "lgamma": "gammaln"}


def _collect(make: Callable[..., Any], values: Any, dtype: Any = None, **options: Any) -> Any:
    if is_symbolic(values) and dtype in (None, float, np.float64, object):
        return symbolic(make(values, dtype=object, **options))
    return make(values, dtype=dtype, **options)


def _allocate(make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    array = make(*arguments, **options)
    return symbolic(array.astype(object)) if array.dtype == float and array.ndim else array


def _math(function: Any, *arguments: Any) -> Any:
    if not is_symbolic(arguments):
        return function(*arguments)
    name = MATH_NAMES.get(function.__name__, function.__name__)
    if len(arguments) != (2 if name in ("power", "arctan2", "hypot") else 1) or name == "remainder":
        return function(*arguments)
    return apply(name, *arguments)


STAND_INS: dict[Any, Any] = {
    **{make: partial(_collect, make) for make in (np.array, np.asarray, np.asanyarray)},
    **{make: partial(_allocate, make) for make in (np.zeros, np.ones, np.eye, np.identity)},
    **{function: partial(_math, function) for function in vars(math).values() if type(function) is type(math.exp)},
    np.empty: partial(_allocate, np.zeros),
    np.full: lambda shape, value: symbolic(np.full(shape, lift(value), object)),
}


class _Module:
    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return traceable(getattr(self._module, name))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def traceable(value: Any, copies: dict[Any, Any] | None = None) -> Any:
    """The stand-in for a module or a function, including the functions that it calls by name."""
    if value is np or value is math:
        return _Module(value)
    if isinstance(value, type(math.exp) | FunctionType) and value in STAND_INS:
        return STAND_INS[value]
    if not isinstance(value, FunctionType) or (value.__module__ or "").partition(".")[0] in ("numpy", "scipy"):
        return value
    copies = {} if copies is None else copies
    if value not in copies:
        names: dict[str, Any] = {}
        cells = tuple(CellType() for _ in value.__closure__ or ())
        copies[value] = FunctionType(value.__code__, names, value.__name__, value.__defaults__, cells)
        copies[value].__kwdefaults__ = value.__kwdefaults__
        for name in value.__globals__.keys() & set(_global_names(value.__code__)):
            names[name] = traceable(value.__globals__[name], copies)
        for cell, original in zip(cells, value.__closure__ or ()):
            cell.cell_contents = traceable(original.cell_contents, copies)
    return copies[value]
