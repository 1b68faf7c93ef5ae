"""Functions that a kernel calls by address, so that it compiles once whichever of them it is given."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

import numpy as np
from numba import types

from statespeech.kernels._numba.jit import address_of, inline, keyed_by_source
from statespeech.kernels._numba.memory import call
from statespeech.kernels._numba.structs import BLOCK_TYPE, NUMBERS, Integers, Struct


class Closure(Struct):
    """A compiled function, with its first argument."""

    is_set: bool
    address: int
    context: Struct


NO_CLOSURE = Closure(is_set=False, address=0, context=None)


class Closures(Struct):
    """One function with a list of first arguments, among which a kernel chooses by number."""

    address: int
    context_addresses: Integers
    contexts: object


def _numba_type(annotation: Any) -> types.Type:
    if annotation in NUMBERS:
        return NUMBERS[annotation][1]
    if annotation is np.ndarray:
        return BLOCK_TYPE
    return get_args(annotation)[1] if get_args(annotation) else annotation._numba_type_


@cache
def _address(function: Callable[..., None]) -> int:
    kinds = [_numba_type(annotation) for name, annotation in function.__annotations__.items() if name != "return"]
    return address_of(keyed_by_source(function), *kinds)


def closure(function: Callable[..., None], context: Struct) -> Closure:
    """Compile a plain function for the types in its annotations, where `np.ndarray` is a block."""
    return Closure(is_set=True, address=_address(function), context=context)


def closures(function: Callable[..., None], contexts: list[Any]) -> Closures:
    addresses = np.array([ctypes.addressof(context) for context in contexts], np.int64)
    return Closures(address=_address(function), context_addresses=addresses, contexts=contexts)


@inline
def invoke_nth(closures: Closures, index: int, arguments: tuple[Any, ...]) -> None:
    call(closures.address, (closures.context_addresses[index],) + arguments)  # noqa: RUF005


@inline
def invoke(closure: Closure, arguments: tuple[Any, ...]) -> None:
    """function(context, *arguments). Nothing checks that they have the annotated types."""
    call(closure.address, (closure.context,) + arguments)  # noqa: RUF005 (Numba unpacks only tuples of one type)
