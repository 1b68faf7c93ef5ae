"""What kernels do with SIMD vectors besides arithmetic: load, store, choose, convert and reduce.

Numba's own vectoriser gives up on loops that touch many rows, and is slow on short ones. Kernels therefore work on
vectors explicitly, of 8 doubles or 16 floats. Rows are padded to whole vectors. Loads and stores are
checked only under NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from statespeech.kernels._numba.lanes import BYTES, INDEX, Lanes, as_vector, llvm_function, mix, pick, vector_among

LANES = BYTES // 8  # doubles in a vector


def padded(count: int) -> int:
    """The row length that holds `count` numbers in whole vectors, of floats too."""
    return (count + 2 * LANES - 1) & -(2 * LANES) or 2 * LANES


def _lanewise(name: str) -> Any:
    def typed(typer: Any, x: Lanes) -> Any:
        return x(x), lambda context, builder, _, values: llvm_function(name)(builder, x.dtype, *values)

    return intrinsic(typed)


sqrt, floor = _lanewise("sqrt"), _lanewise("floor")


@intrinsic
def rounded_product(typer: Any, a: Any, b: Any) -> Any:
    """a * b, which the compiler may not fuse with a sum."""
    return a(a, b), lambda context, builder, _, values: builder.fmul(*values)


@intrinsic
def fma(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return a(a, b, c), lambda context, builder, _, values: llvm_function("fma")(builder, a.dtype, *values)


def _splatter(size: int) -> Any:
    def typed(typer: Any, value: Any) -> Any:
        kind = Lanes(value, 8 * size // value.bitwidth)
        return kind(value), lambda context, builder, _, values: as_vector(context, builder, values[0], value, kind)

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


def _check_bounds(context: Any, builder: Any, matrix: Any, offset: Any, lanes: int) -> None:
    """A vector must lie within an array that Python made. In a view, which may leave out padding, it must start."""
    size = builder.mul(*cgutils.unpack_tuple(builder, matrix.shape))
    rest = builder.select(cgutils.is_null(builder, matrix.meminfo), offset.type(0), offset.type(lanes - 1))
    for end in offset, builder.add(offset, rest):
        cgutils.do_boundscheck(context, builder, end, size)


def _address(context: Any, builder: Any, called: Any, values: Any, kind: Lanes, must_exist: bool = True) -> Any:
    matrix = context.make_array(called.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], called.args[i], types.intp) for i in (1, 2))
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    if must_exist and context.enable_boundscheck:
        _check_bounds(context, builder, matrix, offset, getattr(kind, "count", 1))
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


@intrinsic
def prefetch(typer: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to fetch the cache line of matrix[row, column], which need not exist, for a later store."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> None:
        operands = [_address(context, builder, called, values, types.uint8, False), INDEX(1), INDEX(2), INDEX(1)]
        prototype = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0"), operands)

    return types.void(matrix, row, column), emit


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
    kind = vector_among(yes, no) or Lanes(types.float64, mask.count)

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return builder.select(
            values[0], *(as_vector(context, builder, values[i], called.args[i], kind) for i in (1, 2))
        )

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
        result = pick(builder, sources[0], [0] * vectors.dtype.count)
        for lane, source in enumerate(sources):
            result = builder.insert_element(result, builder.extract_element(source, INDEX(0)), INDEX(lane))
        return result

    return vectors.dtype(vectors), emit


@intrinsic
def spread(typer: Any, vector: Any, lane: Any) -> Any:
    """A vector with this one's `lane` in every lane."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        return as_vector(context, builder, builder.extract_element(*values), vector.dtype, vector)

    return vector(vector, lane), emit


@intrinsic
def alternate(typer: Any, vector: Any) -> Any:
    """A vector's even lanes, and its odd ones."""
    half = Lanes(vector.dtype, vector.count // 2)

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        halves = [pick(builder, values[0], range(start, vector.count, 2)) for start in (0, 1)]
        return context.make_tuple(builder, called.return_type, halves)

    return types.UniTuple(half, 2)(vector), emit


@intrinsic
def transposed(typer: Any, rows: Any) -> Any:
    """The columns of four vectors of four lanes."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        a, b, c, d = cgutils.unpack_tuple(builder, values[0])
        halves = [(mix(builder, a, c, lanes), mix(builder, b, d, lanes)) for lanes in ([0, 1, 4, 5], [2, 3, 6, 7])]
        columns = [mix(builder, p, q, lanes) for p, q in halves for lanes in ([0, 4, 2, 6], [1, 5, 3, 7])]
        return context.make_tuple(builder, rows, columns)

    return rows(rows), emit


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) >= 1:
            vector = combine(builder, pick(builder, vector, range(half)), pick(builder, vector, range(half, 2 * half)))
        return builder.extract_element(vector, INDEX(0))

    return intrinsic(lambda typer, vector: (vector.dtype(vector), emit))


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def totals(typer: Any, vectors: Any) -> Any:
    """The `total` of each of four vectors, in one."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        def add(a: Any, b: Any, left: list[int], right: list[int]) -> Any:
            return builder.fadd(mix(builder, a, b, left), mix(builder, a, b, right))

        a, b, c, d = (add(v, v, [0, 1, 2, 3], [4, 5, 6, 7]) for v in cgutils.unpack_tuple(builder, values[0]))
        halves = [add(*pair, [0, 4, 2, 6], [1, 5, 3, 7]) for pair in ((a, b), (c, d))]
        return add(halves[0], halves[1], [0, 1, 6, 7], [2, 3, 4, 5])

    return Lanes(vectors.dtype.dtype, 4)(vectors), emit


@intrinsic
def polynomial(typer: Any, x: Any, coefficients: Any) -> Any:
    """Σ coefficients[n] xⁿ. A long one pairs its terms off (Estrin), so that few steps wait for each other."""

    def emit(context: Any, builder: Any, called: Any, values: Any) -> Any:
        def horner(terms: list[Any], at: Any) -> Any:
            flags = ("contract",)
            return reduce(lambda a, b: builder.fadd(builder.fmul(a, at, flags=flags), b, flags=flags), terms[::-1])

        terms = [
            as_vector(context, builder, c, coefficients.dtype, x) for c in cgutils.unpack_tuple(builder, values[1])
        ]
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


@intrinsic
def each(typer: Any, function: Any, items: Any, shared: Any) -> Any:
    """function(a[i], b[i], ..., *shared) for every i, where `items` is (a, b, ...). Numba has no loop over tuples."""
    called = function.get_call_type(typer, (*(kind.dtype for kind in items), *shared), {})
    kind = types.UniTuple(called.return_type, len(items[0]))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        apply, rest = context.get_function(function, called), cgutils.unpack_tuple(builder, values[2])
        columns = [cgutils.unpack_tuple(builder, item) for item in cgutils.unpack_tuple(builder, values[1])]
        return context.make_tuple(builder, kind, [apply(builder, [*row, *rest]) for row in zip(*columns)])

    return kind(function, items, shared), emit
