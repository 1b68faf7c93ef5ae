"""Vectors of 16-bit integers, held two to a 32-bit lane."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _vector(bits: int, count: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), count)


@intrinsic
def low_halves(typer: Any, x: Any) -> Any:
    """The low 16 bits of each lane, two to an integer."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        halves = builder.trunc(builder.bitcast(values[0], _vector(32, x.count)), _vector(16, x.count))
        return builder.bitcast(halves, _vector(32, x.count // 2))

    return type(x)(types.int32, x.count // 2)(x), emit


@intrinsic
def pair_products(typer: Any, a: Any, b: Any) -> Any:
    """Each lane holds two 16-bit integers: multiply a's by b's, and add the two. x86 has this as one instruction."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        count = 2 * a.count
        factors = (builder.sext(builder.bitcast(v, _vector(16, count)), _vector(32, count)) for v in values)
        products = builder.mul(*factors)
        lanes = (_vector(32, a.count)(list(range(first, count, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, picked) for picked in lanes))

    return a(a, b), emit
