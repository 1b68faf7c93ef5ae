"""What kernels need from the machine and Numba does not offer: calls by address, unchecked views, atomics."""

import ctypes
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from statespeech.kernels._numba.simd import padded

WORD = ir.IntType(64)
yield_processor = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def aligned(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, as a vector that straddles two takes twice as long to load."""
    raw: Any = np.zeros(math.prod(shape) + 16, dtype)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % 64)


def block(*shape: int) -> np.ndarray:
    """Zeros whose last axis is padded to whole vectors."""
    return aligned((*shape[:-1], padded(shape[-1])))


@intrinsic
def call(typer: Any, address: Any, arguments: Any) -> Any:
    """Call the function that `jit.address_of` compiled for exactly the types in the tuple `arguments`."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> None:
        prototype = context.call_conv.get_function_type(types.none, arguments.types)
        function, operands = (
            builder.inttoptr(values[0], prototype.as_pointer()),
            cgutils.unpack_tuple(builder, values[1]),
        )
        context.call_conv.call_function(builder, function, types.none, arguments.types, operands)

    return types.void(address, arguments), emit


@intrinsic
def ask_c(typer: Any, address: Any) -> Any:
    """Call a C function of no arguments that returns an integer."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], ir.FunctionType(WORD, []).as_pointer()), [])

    return types.int64(address), emit


def _matrix_over(array: Any, arguments: int, locate: Callable[..., Any]) -> Any:
    """Type a view that owns nothing. `locate` turns the array's shape and the arguments into (start, rows, columns)."""
    kind = types.Array(array.dtype, 2, "C")

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        source, result = (
            context.make_array(array)(context, builder, values[0]),
            context.make_array(kind)(context, builder),
        )
        start, *shape = locate(builder.mul, cgutils.unpack_tuple(builder, source.shape), *values[1:])
        item = WORD(array.dtype.bitwidth // 8)
        populate_array(
            result, builder.gep(source.data, [start]), shape, [builder.mul(shape[1], item), item], item, None
        )
        return result._getvalue()

    return kind(array, *[types.intp] * arguments), emit


@intrinsic
def view(typer: Any, array: Any, start: Any, rows: Any, columns: Any) -> Any:
    """A (rows, columns) matrix over a contiguous array's memory, from its flat index `start`."""
    return _matrix_over(array, 3, lambda times, shape, *place: place)


@intrinsic
def rows_of(typer: Any, matrix: Any, start: Any, count: Any) -> Any:
    """matrix[start : start + count]"""
    return _matrix_over(matrix, 2, lambda times, shape, start, count: (times(start, shape[1]), count, shape[1]))


@intrinsic
def page(typer: Any, stack: Any, index: Any) -> Any:
    """stack[index] of a 3-D array."""
    return _matrix_over(stack, 1, lambda times, shape, index: (times(times(index, shape[1]), shape[2]), *shape[1:]))


@intrinsic
def seldom_called(typer: Any) -> Any:
    """Mark the function that this stands in, so that its callers give up no registers to it until they call it."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> None:
        builder.function.attributes.add("cold")
        builder.function.attributes.add("noinline")

    return types.void(), emit


@intrinsic
def atomic_add(typer: Any, counter: Any, amount: Any) -> Any:
    """Add to counter[0] as one step that all threads see in the same order, and return its old value."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return builder.atomic_rmw(
            "add", context.make_array(counter)(context, builder, values[0]).data, values[1], "seq_cst"
        )

    return types.int64(counter, types.int64), emit
