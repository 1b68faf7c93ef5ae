"""Named groups of arrays and numbers that Python builds and kernels share by pointer.

Numba copies a named tuple field by field at every call, and counts references at every use of a `StructRef`.
A `Struct` costs neither, and kernels can change its numbers, which is what makes a run resumable.
"""

import ast
import ctypes
import sys
import zlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)
from numba.np.arrayobj import populate_array

from statespeech.kernels._numba.memory import block
from statespeech.kernels._numba.simd import LANES

BLOCK_TYPE = types.float64[:, ::1]
Vector = Annotated[np.ndarray, types.float64[::1]]
Matrix = Annotated[np.ndarray, BLOCK_TYPE]
Matrices = Annotated[np.ndarray, types.float64[:, :, ::1]]
Integers = Annotated[np.ndarray, types.int64[::1]]

NUMBERS = {
    int: (ctypes.c_int64, types.int64),
    float: (ctypes.c_double, types.float64),
    bool: (ctypes.c_bool, types.boolean),
}
BYTE, WORD = ir.IntType(8), ir.IntType(64)
# A NumPy array and a ctypes object both hold the pointer to their data straight after Python's header.
DATA_OFFSET = object.__basicsize__
SHAPE_OFFSET = DATA_OFFSET + 16


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, types.Type]]) -> None:
        self.fields = fields  # name: (offset, type)
        super().__init__(f"{name}_{zlib.crc32(repr(fields).encode()):x}")  # the disk cache knows a type by its name


class _Allocation(NamedTuple):
    make: Callable[[Any, np.dtype], np.ndarray]
    shape: Any  # a compiled expression
    kind: types.Array


def _allocator(make: Callable[[Any, np.dtype], np.ndarray]) -> Callable[..., np.ndarray]:
    def declare(shape: str, dtype: type = float) -> Any:
        axes: Any = ast.parse(f"{shape},", mode="eval")
        return _Allocation(make, compile(axes, shape, "eval"), types.Array(NUMBERS[dtype][1], len(axes.body.elts), "C"))

    return declare


Zeros, Empty, Block = _allocator(np.zeros), _allocator(np.empty), _allocator(lambda shape, _: block(*shape))

_Union: Any = ctypes.Union  # whose metaclass mypy cannot extend


class _LaidOut(type(_Union)):  # type: ignore[misc]
    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        if name != "Struct":
            _lay_out(cls)


class Struct(_Union, metaclass=_LaidOut):
    """A subclass annotates its fields: int, float, bool, another struct or one of the array kinds.

    `Struct` itself marks a struct of any kind, which kernels can only pass to a closure, and `object` something that is
    only kept alive. A struct inside another is copied into it. Arrays are shared, never copied.

    Its own arrays are declared as `Zeros`, `Empty` or a padded `Block`, of a shape such as "d, 1 + d".
    That can read the `sizes` and keywords that the struct is made with, and its module's constants.
    """

    _numba_type_: ClassVar[StructType]
    _layout: ClassVar[dict[str, Any]]  # each field's C type
    _arrays: ClassVar[dict[str, tuple[np.dtype, int]]]
    _defaults: ClassVar[dict[str, Any]]
    _constants: ClassVar[dict[str, Any]]
    _boxed: ClassVar[list[str]]

    def __init__(self, sizes: Mapping[str, int] = {}, /, **given: Any) -> None:
        fields = self._defaults | given
        names = {**sizes, **fields}
        for name, (dtype, ndim) in self._arrays.items():
            if type(array := fields[name]) is _Allocation:
                fields[name] = array.make(eval(array.shape, self._constants, names), dtype)
            elif array.dtype != dtype or array.ndim != ndim or not array.flags.c_contiguous:
                # Kernels trust these layouts without looking, so a wrong one must stop here.
                raise TypeError(f"{type(self).__name__}.{name} must be a contiguous {ndim}-D array of {dtype}")
        for name in self._boxed:  # ctypes would try to copy one of its own objects instead of referring to it
            fields[name] = ctypes.py_object(fields[name])
        super().__init__(**{name: fields[name] for name in self._layout})

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self._arrays}


def _lay_out(cls: Any) -> None:
    kinds: dict[str, Any] = {}
    cls._constants = {"LANES": LANES} | vars(sys.modules[cls.__module__])
    own = {name: Annotated[np.ndarray, one.kind] for name, one in vars(cls).items() if type(one) is _Allocation}
    annotations = cls.__annotations__ | own
    cls._defaults = {name: getattr(cls, name) for name in annotations if name in vars(cls)}
    for name, annotation in annotations.items():
        if name in cls._defaults:
            delattr(cls, name)
        if annotation in NUMBERS:
            kinds[name] = NUMBERS[annotation]
        elif annotation in (Struct, object):
            kinds[name] = ctypes.py_object, types.voidptr if annotation is Struct else types.none
        elif get_args(annotation):
            kinds[name] = ctypes.py_object, get_args(annotation)[1]
        else:
            kinds[name] = annotation, annotation._numba_type_
    cls._layout = {name: stored for name, (stored, _) in kinds.items()}
    # At every call Numba hashes an argument's buffer format. A structure's names all its fields, and a union's none.
    cls._anonymous_ = ["_all"]
    cls._fields_ = [("_all", type("Layout", (ctypes.Structure,), {"_fields_": list(cls._layout.items())}))]
    fields = {name: (getattr(cls, name).offset, kind) for name, (_, kind) in kinds.items()}
    cls._numba_type_ = StructType(f"{cls.__module__}.{cls.__name__}", fields)
    cls._arrays = {
        name: (np.dtype(kind.dtype.name), kind.ndim)
        for name, (_, kind) in kinds.items()
        if isinstance(kind, types.Array)
    }
    cls._boxed = [name for name, annotation in cls.__annotations__.items() if annotation in (Struct, object)]


register_model(StructType)(models.OpaqueModel)
typeof_impl.register(Struct)(lambda instance, _: instance._numba_type_)


def _at(builder: Any, base: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(base, [WORD(offset)]), kind.as_pointer())


def _read_fixed(builder: Any, base: Any, offset: int, kind: Any) -> Any:
    """Load what no kernel changes, and say so, which lets the compiler move the load out of loops."""
    value = builder.load(_at(builder, base, offset, kind))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@unbox(StructType)
def _unbox(kind: StructType, instance: Any, unboxer: Any) -> NativeValue:
    return NativeValue(unboxer.builder.load(_at(unboxer.builder, instance, DATA_OFFSET, BYTE.as_pointer())))


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> types.Type | None:
        return owner.fields[name][1] if name in owner.fields else None


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, owner: StructType, base: Any, name: str) -> Any:
    offset, kind = owner.fields[name]
    if isinstance(kind, StructType):
        return _at(builder, base, offset, BYTE)
    if kind == types.voidptr:
        return _read_fixed(builder, _read_fixed(builder, base, offset, base.type), DATA_OFFSET, base.type)
    if not isinstance(kind, types.Array):
        return context.unpack_value(builder, kind, _at(builder, base, offset, context.get_data_type(kind)))
    item = context.get_data_type(kind.dtype)
    instance = _read_fixed(builder, base, offset, BYTE.as_pointer())
    sizes = _read_fixed(builder, instance, SHAPE_OFFSET, BYTE.as_pointer())
    shape = [_read_fixed(builder, sizes, 8 * axis, WORD) for axis in range(kind.ndim)]
    strides = [WORD(context.get_abi_sizeof(item))]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(size, strides[0]))
    array = context.make_array(kind)(context, builder)
    data = _read_fixed(builder, instance, DATA_OFFSET, item.as_pointer())
    populate_array(array, data, cgutils.pack_array(builder, shape), strides, strides[-1], meminfo=None)
    return array._getvalue()


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    if not isinstance(kind, types.Number | types.Boolean):
        raise TypeError(f"a kernel can change only a struct's numbers, not {name}")
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    context.pack_value(builder, kind, value, _at(builder, arguments[0], offset, context.get_data_type(kind)))
