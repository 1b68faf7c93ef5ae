"""A Numba type for one SIMD vector, with arithmetic.

Numba's own vectoriser gives up on loops that touch many rows, and is slow on short ones. Kernels therefore
work on `Lanes` explicitly: 64 bytes, so 8 doubles or 16 floats, which LLVM splits to fit any processor.
A scalar beside a vector is spread over its lanes. Loads and stores are unchecked, so rows are padded.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 8  # doubles in a vector
BYTES = 8 * LANES
INDEX = ir.IntType(32)


def padded(count: int) -> int:
    """The row length that holds `count` numbers in whole vectors, of floats too."""
    return (count + 2 * LANES - 1) & -(2 * LANES) or 2 * LANES


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, count: int = 0) -> None:
        self.dtype, self.count = dtype, count or 8 * BYTES // dtype.bitwidth
        super().__init__(f"{dtype}x{self.count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count))


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, len(lanes))(list(lanes)))


def _spread(context: Any, builder: Any, value: Any, kind: types.Type, wanted: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, wanted.dtype)
    vector = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), scalar, INDEX(0))
    return _pick(builder, vector, [0] * wanted.count)


def _vector_among(*kinds: types.Type) -> Lanes | None:
    vectors = {kind for kind in kinds if isinstance(kind, Lanes)}
    return vectors.pop() if len(vectors) == 1 else None


def _define(functions: list[Any], emit: Callable[..., Any], arity: int = 2, compares: bool = False) -> None:
    """Give Python operators a meaning for vectors. `emit` takes the builder, the lanes' type and the operands."""

    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            if kind := _vector_among(*arguments):
                return signature(Lanes(types.boolean, kind.count) if compares else kind, *arguments)

    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        kind: Any = _vector_among(*called.args)
        return emit(builder, kind.dtype, *(_spread(context, builder, *pair, kind) for pair in zip(values, called.args)))

    for function in functions:
        infer_global(function)(type("Typing", (Typing,), {"key": function}))
        for operands in [(Lanes,)] if arity == 1 else [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
            lower_builtin(function, *operands)(lower)


def _instruction(integer: str, real: str = "") -> Callable[..., Any]:
    def emit(builder: Any, dtype: types.Type, *operands: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, real)(*operands, flags=("contract",))
        return getattr(builder, integer)(*operands)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    order = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"  # only != holds for NaN
    return lambda builder, dtype, a, b: getattr(builder, order)(symbol, a, b)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: types.Type, value: Any) -> Any:
        full_name = f"llvm.{name}.v{value.type.count}f{dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), full_name)
        return builder.call(function, [value])

    return emit


def _shift_right(builder: Any, dtype: types.Integer, value: Any, bits: Any) -> Any:
    return builder.ashr(value, bits) if dtype.signed else builder.lshr(value, bits)


_define([operator.add, operator.iadd], _instruction("add", "fadd"))
_define([operator.sub, operator.isub], _instruction("sub", "fsub"))
_define([operator.mul, operator.imul], _instruction("mul", "fmul"))
_define([operator.truediv], _instruction("", "fdiv"))
_define([operator.neg], _instruction("neg", "fneg"), arity=1)
_define([operator.and_], _instruction("and_"))
_define([operator.or_], _instruction("or_"))
_define([operator.xor], _instruction("xor"))
_define([operator.lshift], _instruction("shl"))
_define([operator.rshift], _shift_right)
_define([abs], _llvm("fabs"), arity=1)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define([getattr(operator, _name)], _comparison(_symbol), compares=True)


def _lanewise(name: str) -> Any:
    def typed(typer: Any, x: Lanes) -> Any:
        return x(x), lambda context, builder, _, values: _llvm(name)(builder, x.dtype, *values)

    return intrinsic(typed)


sqrt, floor = _lanewise("sqrt"), _lanewise("floor")


def _splatter(size: int) -> Any:
    def typed(typer: Any, value: Any) -> Any:
        kind = Lanes(value, 8 * size // value.bitwidth)
        return kind(value), lambda context, builder, _, values: _spread(context, builder, values[0], value, kind)

    return intrinsic(typed)


splat, splat_half = _splatter(BYTES), _splatter(BYTES // 2)  # a vector with this value in every lane


@intrinsic
def double_zeros(typer: Any) -> Any:
    """Sixteen zeros. A sum over vectors this long keeps more additions under way at once."""
    kind = Lanes(types.float64, 2 * LANES)
    return kind(), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def lane_numbers(typer: Any) -> Any:
    """The doubles 0, 1, ... 7."""
    kind = Lanes(types.float64)
    return kind(), lambda context, *_: context.get_value_type(kind)([float(lane) for lane in range(LANES)])


def _address(context: Any, builder: Any, called: Any, values: Any, kind: Lanes) -> Any:
    matrix = context.make_array(called.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], called.args[i], types.intp) for i in (1, 2))
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    return builder.bitcast(builder.gep(matrix.data, [offset]), context.get_value_type(kind).as_pointer())


def _loader(size: int) -> Any:
    def typed(typer: Any, matrix: Any, row: Any, column: Any) -> Any:
        kind = Lanes(matrix.dtype, 8 * size // matrix.dtype.bitwidth)

        def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, called, values, kind), align=1)

        return kind(matrix, row, column), emit

    return intrinsic(typed)


# The vector that starts at matrix[row, column], or one half or twice as long.
load, load_half, load_double = _loader(BYTES), _loader(BYTES // 2), _loader(2 * BYTES)


@intrinsic
def load_like(typer: Any, other: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The vector from matrix[row, column] on that has as many lanes as the other."""
    kind = Lanes(matrix.dtype, other.count)

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, kind(matrix, row, column), values[1:], kind), align=1)

    return kind(other, matrix, row, column), emit


@intrinsic
def load_at(typer: Any, matrix: Any, row: Any, columns: Any) -> Any:
    """The vector of matrix[row, column] for each in a tuple of columns."""
    kind = Lanes(matrix.dtype, len(columns))

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        vector, place = context.get_value_type(kind)(ir.Undefined), kind(matrix, row, columns.dtype)
        for lane, column in enumerate(cgutils.unpack_tuple(builder, values[2])):
            address = _address(context, builder, place, (*values[:2], column), matrix.dtype)
            vector = builder.insert_element(vector, builder.load(address), INDEX(lane))
        return vector

    return kind(matrix, row, columns), emit


@intrinsic
def store(typer: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector from matrix[row, column] on, converting it to the matrix's precision."""
    kind = Lanes(matrix.dtype, vector.count)

    def emit(context: Any, builder: Any, called: Any, values: Any) -> None:
        converted = _convert(context, builder, values[3], vector, kind)
        builder.store(converted, _address(context, builder, called, values, kind), align=1)

    return types.void(matrix, row, column, vector), emit


def _convert(context: Any, builder: Any, value: Any, given: Lanes, wanted: Lanes) -> Any:
    target = context.get_value_type(wanted)
    if given == wanted:
        return value
    if isinstance(given.dtype, types.Integer):
        return builder.sitofp(value, target)
    return (builder.fpext if wanted.dtype.bitwidth > given.dtype.bitwidth else builder.fptrunc)(value, target)


@intrinsic
def convert(typer: Any, vector: Any, dtype: Any) -> Any:
    """The same numbers as floats or doubles."""
    kind = Lanes(dtype.instance_type, vector.count)
    return kind(vector, dtype), lambda context, builder, _, values: _convert(context, builder, values[0], vector, kind)


@intrinsic
def reinterpret(typer: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another type."""
    kind = Lanes(dtype.instance_type, vector.count * vector.dtype.bitwidth // dtype.instance_type.bitwidth)
    return kind(vector, dtype), lambda context, builder, _, v: builder.bitcast(v[0], context.get_value_type(kind))


@intrinsic
def where(typer: Any, mask: Any, yes: Any, no: Any) -> Any:
    kind = _vector_among(yes, no) or Lanes(types.float64, mask.count)

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return builder.select(values[0], *(_spread(context, builder, values[i], called.args[i], kind) for i in (1, 2)))

    return kind(mask, yes, no), emit


@intrinsic
def every(typer: Any, mask: Any) -> Any:
    bits = ir.IntType(mask.count)
    return types.boolean(mask), lambda _, builder, __, v: builder.icmp_signed(
        "==", builder.bitcast(v[0], bits), bits(-1)
    )


@intrinsic
def first(typer: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, values: builder.extract_element(values[0], INDEX(0))


@intrinsic
def firsts(typer: Any, vectors: Any) -> Any:
    """One vector of the first lanes of a tuple of them. Any lanes to spare repeat the first."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        sources = cgutils.unpack_tuple(builder, values[0])
        result = _pick(builder, sources[0], [0] * vectors.dtype.count)
        for lane, source in enumerate(sources):
            result = builder.insert_element(result, builder.extract_element(source, INDEX(0)), INDEX(lane))
        return result

    return vectors.dtype(vectors), emit


@intrinsic
def spread(typer: Any, vector: Any, lane: Any) -> Any:
    """A vector with this one's `lane` in every lane."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return _spread(context, builder, builder.extract_element(*values), vector.dtype, vector)

    return vector(vector, lane), emit


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) >= 1:
            vector = combine(
                builder, _pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half))
            )
        return builder.extract_element(vector, INDEX(0))

    return intrinsic(lambda typer, vector: (vector.dtype(vector), emit))


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def polynomial(typer: Any, x: Any, coefficients: Any) -> Any:
    """Σ coefficients[n] xⁿ. A long one pairs its terms off (Estrin), so that few steps wait for each other."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        def horner(terms: list[Any], at: Any) -> Any:
            flags = ("contract",)
            return reduce(lambda a, b: builder.fadd(builder.fmul(a, at, flags=flags), b, flags=flags), terms[::-1])

        terms = [_spread(context, builder, c, coefficients.dtype, x) for c in cgutils.unpack_tuple(builder, values[1])]
        at, is_long = values[0], len(terms) > 6
        while is_long and len(terms) > 2:
            terms, at = [horner(terms[n : n + 2], at) for n in range(0, len(terms), 2)], builder.fmul(at, at)
        return horner(terms, at)

    return x(x, coefficients), emit


@intrinsic(prefer_literal=True)
def libm(typer: Any, name: Any, operands: Any) -> Any:
    """Apply the C library's function of this name to a tuple of vectors of doubles, one lane at a time."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, values[1])
        prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(vectors))
        function, result = cgutils.get_or_insert_function(builder.module, prototype, name.literal_value), vectors[0]
        for lane in map(INDEX, range(result.type.count)):
            value = builder.call(function, [builder.extract_element(vector, lane) for vector in vectors])
            result = builder.insert_element(result, value, lane)
        return result

    return operands.dtype(name, operands), emit
