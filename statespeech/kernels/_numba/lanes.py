"""A Numba type for one SIMD vector, with Python's operators. A scalar beside a vector is spread over its lanes."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

BYTES = 64  # in a vector, which LLVM splits to fit any processor
INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, count: int = 0) -> None:
        self.dtype, self.count = dtype, count or 8 * BYTES // dtype.bitwidth
        super().__init__(f"{dtype}x{self.count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count))


def mix(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    """These lanes of a followed by b."""
    return builder.shuffle_vector(a, b, ir.VectorType(INDEX, len(lanes))(list(lanes)))


def pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return mix(builder, vector, vector, lanes)


def as_vector(context: Any, builder: Any, value: Any, kind: types.Type, wanted: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, wanted.dtype)
    vector = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), scalar, INDEX(0))
    return pick(builder, vector, [0] * wanted.count)


def vector_among(*kinds: types.Type) -> Lanes | None:
    vectors = {kind for kind in kinds if isinstance(kind, Lanes)}
    return vectors.pop() if len(vectors) == 1 else None


def _define(functions: list[Any], emit: Callable[..., Any], arity: int = 2, compares: bool = False) -> None:
    """Give Python operators a meaning for vectors. `emit` takes the builder, the lanes' type and the operands."""

    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            if kind := vector_among(*arguments):
                return signature(Lanes(types.boolean, kind.count) if compares else kind, *arguments)

    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        kind: Any = vector_among(*called.args)
        return emit(
            builder, kind.dtype, *(as_vector(context, builder, *pair, kind) for pair in zip(values, called.args))
        )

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
    def emit(builder: Any, dtype: types.Type, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Integer):
            return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)  # NaN != anything

    return emit


def llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: types.Type, *values: Any) -> Any:
        kind = values[0].type
        full_name = f"llvm.{name}.v{kind.count}f{dtype.bitwidth}"
        prototype = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, full_name), values)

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
_define([abs], llvm_function("fabs"), arity=1)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define([getattr(operator, _name)], _comparison(_symbol), compares=True)
