"""Stand-ins for numbers and arrays, which record what Python and NumPy do with them.

Numbers in the record become data, so new values need no new code. Only Python's own 0, 1, -1 and whole exponents
change its shape; NumPy's numbers, which parameters are, never do.
"""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np

from statespeech.codegen.callees import Linear
from statespeech.codegen.graph import TIME, Callee, Node, Reads
from statespeech.codegen.networks import as_next_layer
from statespeech.codegen.operations import COMPOSITES, PRIMITIVES, compute
from statespeech.codegen.scalings import as_scaled_rows

LARGE_MATRIX = 20  # from this many entries, a call compiles faster than straight-line code and runs as fast
PARITIES = {"sin": -1, "cos": 1, "tanh": -1}  # f(-x) / f(x)
decide: ContextVar[Callable[["Symbol"], bool]] = ContextVar("decide")  # answers `if symbol:` while tracing


class Untraceable(TypeError):
    """The function does something that cannot be recorded."""


def _is(value: Any, literal: float) -> bool:
    return type(value) in (int, float) and value == literal


def _is_backward_difference(node: Node) -> bool:
    """Whether it is x[i] - x[j] with i > j."""
    states = [side.detail for side in node.operands if isinstance(side, Node) and side.name == "state"]
    return node.name == "subtract" and len(states) == 2 and states[0] > states[1]


def apply(name: str, *operands: Any) -> Any:
    """One scalar operation, on symbols, numbers or both."""
    is_plain = not any(isinstance(operand, Node) for operand in operands)
    if name in COMPOSITES:
        return compute(name, *operands) if is_plain else COMPOSITES[name](*operands)
    if name not in PRIMITIVES:
        raise Untraceable(f"it uses np.{name}")
    if name == "where" and not isinstance(operands[0], Node):
        return operands[1] if operands[0] else operands[2]
    a, b = operands[0], operands[-1]
    if (name in ("add", "subtract") and _is(b, 0)) or (name in ("multiply", "divide", "power") and _is(b, 1)):
        return a
    if (name == "add" and _is(a, 0)) or (name == "multiply" and _is(a, 1)):
        return b
    if name == "multiply" and (_is(a, 0) or _is(b, 0)):
        return 0.0
    if is_plain:
        return compute(name, *operands)
    if name == "divide" and not isinstance(b, Node):
        return Symbol("multiply", (a, 1 / np.float64(b)))
    if name in ("maximum", "minimum") and not isinstance(b, Node) and not np.isnan(b):  # this is one instruction
        return apply("where", apply("less" if name == "maximum" else "greater", a, b), b, a)
    if name == "power" and type(b) in (int, float) and abs(b) <= 8 and 2 * b == int(2 * b):
        factors = [a] * int(abs(b)) + [apply("sqrt", a)] * (b != int(b))
        product = reduce(partial(apply, "multiply"), factors, 1.0)
        return product if b >= 0 else apply("divide", 1.0, product)
    if name in PARITIES and _is_backward_difference(a):  # so that two states' pull on each other is worked out once
        return apply("multiply", PARITIES[name], Symbol(name, (Symbol("subtract", a.operands[::-1]),)))
    return Symbol(name, operands)


def lift(values: Any) -> np.ndarray:
    """A plain array of objects, in which NumPy's numbers stay NumPy's."""
    if isinstance(values, np.ndarray | np.generic) and values.dtype != object:
        return np.fromiter(np.asarray(values, float).flat, object, values.size).reshape(values.shape)
    return np.array(values, object, subok=False)


def is_symbolic(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype == object and any(isinstance(value, Node) for value in values.flat)
    return any(map(is_symbolic, values)) if isinstance(values, list | tuple) else isinstance(values, Node)


def symbolic(values: Any) -> Any:
    """Make an array of objects traceable. Anything else is returned as it is."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        return values.view(SymbolArray) if values.ndim else values.item()
    return type(values)(map(symbolic, values)) if type(values) in (list, tuple) else values


def leaves(name: str, indices: range) -> Any:
    """Symbols for components of the "state", the "noise", or what is "known"."""
    kind = {"state": Reads.STATE, "noise": Reads.NOISE, "known": Reads.KNOWN}[name]
    symbols = (Symbol(name, (), i, int(Reads.TIME if (name, i) == ("known", TIME) else kind)) for i in indices)
    return np.fromiter(symbols, object, len(indices)).view(SymbolArray)


def call(callee: Callee, inputs: Iterable[Any]) -> Any:
    node = Symbol("call", tuple(inputs), callee)
    return symbolic(np.fromiter((Symbol("result", (node,), i) for i in range(callee.outputs)), object))


def _elementwise(name: str, method: str, arity: int, *operands: Any, **options: Any) -> Any:
    function = np.frompyfunc(partial(apply, name), arity, 1, identity=None)
    return symbolic(getattr(function, method)(*map(lift, operands), **options))


def _large_product(matrix: np.ndarray, vector: np.ndarray) -> Any:
    """matrix @ vector by way of a call, or None if the matrix is not made of numbers."""
    if not is_symbolic(matrix):
        weights = matrix.astype(float)
        return call(*as_next_layer(weights, vector) or (Linear(weights), vector))
    if rows := as_scaled_rows(matrix):
        return call(Linear(rows[1]), vector) * lift(rows[0])
    if columns := as_scaled_rows(matrix.T):
        return call(Linear(columns[1].T), symbolic(vector) * lift(columns[0]))
    return None


def matmul(a: Any, b: Any) -> Any:
    a, b = (np.asarray(side) if isinstance(side, np.ndarray) else lift(side) for side in (a, b))
    for matrix, vector in ((a, b), (b.T, a)):
        fits = matrix.ndim == 2 and vector.shape == matrix.shape[1:] and matrix.size >= LARGE_MATRIX
        if fits and is_symbolic(vector) and (product := _large_product(matrix, vector)) is not None:
            return product
    if a.ndim == b.ndim == 2 and a.shape[1] == len(b) and is_symbolic([a, b]):
        # NumPy would turn a diagonal matrix's zeros into numbers like any other, and each would then be added.
        return _elementwise("add", "reduce", 2, _elementwise("multiply", "__call__", 2, a[:, :, None], b), axis=1)
    return symbolic(np.matmul(lift(a), lift(b)))


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    if len(xp) > 32:
        raise Untraceable("it interpolates in a long table; pass the values as `inputs` instead")
    slopes = np.diff(fp) / np.diff(xp)
    return fp[0] + sum(slope * (np.clip(x, low, high) - low) for slope, low, high in zip(slopes, xp, xp[1:]))


ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: partial(_elementwise, "where", "__call__", 3),
    np.dot: lambda a, b: matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b,
    np.linalg.norm: lambda a, axis=None: np.sqrt(np.sum(a * a, axis=axis)),
    np.linalg.solve: lambda a, b: matmul(np.linalg.inv(np.array(a, float)), b),
    np.interp: _interp,
}


class _Traceable:
    """NumPy's hooks, for scalars and arrays alike."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if ufunc is np.matmul:
            result = matmul(*operands)
        else:
            options = {name: options[name] for name in ("axis", "keepdims", "initial", "where") if name in options}
            result = _elementwise(ufunc.__name__, method, ufunc.nin, *operands, **options)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if function in ARRAY_FUNCTIONS:
            return ARRAY_FUNCTIONS[function](*arguments, **options)
        if arguments and isinstance(arguments[0], Symbol):
            arguments = (lift(arguments[0]).view(SymbolArray), *arguments[1:])
        return symbolic(function._implementation(*arguments, **options))


class SymbolArray(_Traceable, np.ndarray):
    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def astype(self, dtype: Any, **options: Any) -> Any:  # type: ignore[override]
        if np.dtype(dtype) not in (float, object):
            raise Untraceable(f"it converts to {np.dtype(dtype)}")
        return self.copy()


class Symbol(_Traceable, Node):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        return decide.get()(self)

    def __float__(self) -> float:
        raise Untraceable("it needs a plain number, as float() and most of SciPy do")


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, *other: Any) -> Any:
        operands = (*other, self) if reflected else (self, *other)
        if other and not isinstance(other[0], Node | int | float | np.integer):
            return _elementwise(name, "__call__", 2, *operands)
        return apply(name, *operands)

    return method


_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power", "mod": "remainder"}
_BINARY |= {"floordiv": "floor_divide", "and": "logical_and", "or": "logical_or"}
_OTHER = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "logical_not", "eq": "equal"}
_OTHER |= {"ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
for _python, _numpy in (_BINARY | _OTHER).items():
    setattr(Symbol, f"__{_python}__", _operator(_numpy))
for _python, _numpy in _BINARY.items():
    setattr(Symbol, f"__r{_python}__", _operator(_numpy, reflected=True))
for _numpy in (PRIMITIVES | COMPOSITES).keys() - {"clip"}:  # np.sin of a plain array of objects calls their .sin()
    setattr(Symbol, _numpy, _operator(_numpy))
