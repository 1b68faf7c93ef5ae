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
from statespeech.codegen.dtypes import WHOLE, common_dtype, dtype_of, result_dtype, sketched
from statespeech.codegen.graph import REAL, TIME, Callee, Node, Reads, Untraceable
from statespeech.codegen.operations import ARRAY_FUNCTIONS, COMPOSITES, PRIMITIVES, compute
from statespeech.codegen.patterns import as_next_layer, as_scaled_rows

LARGE_MATRIX = 20  # from this many entries, a call compiles faster than straight-line code and runs as fast
PARITIES = {"sin": -1, "cos": 1, "tanh": -1}  # f(-x) / f(x)
decide: ContextVar[Callable[[Symbol], bool]] = ContextVar("decide")  # answers `if symbol:` while tracing


def _is(value: Any, literal: float) -> bool:
    return type(value) in (int, float) and value == literal


def _is_backward_difference(node: Node) -> bool:
    """Whether it is x[i] - x[j] with i > j."""
    states = [side.detail for side in node.operands if isinstance(side, Node) and side.name == "state"]
    return node.name == "subtract" and len(states) == 2 and states[0] > states[1]


def cast(value: Any, dtype: int) -> Any:
    """The same symbol or number as one of `dtypes`. Python's numbers stay Python's."""
    if dtype_of(value) == dtype:
        return value
    if isinstance(value, Node):
        value = Symbol("positive", (value,))
        value.kind = dtype
        return value
    kinds: Any = (np.bool_, np.int64, None, np.float64) if isinstance(value, np.generic) else (bool, int, None, float)
    return kinds[dtype](value)


def apply(name: str, *operands: Any) -> Any:
    """One scalar operation, on symbols, numbers or both, with NumPy's rules for their types."""
    if name not in PRIMITIVES and name not in COMPOSITES:
        raise Untraceable(f"it uses np.{name}")
    dtype = result_dtype(name, operands)
    # Composites calculate with their operands, so those must be real.
    reals = (cast(value, REAL) if name in COMPOSITES or not isinstance(value, Node) else value for value in operands)
    result = _record(name, *reals)
    if dtype == WHOLE and name in ("negative", "multiply") and isinstance(result, Node):
        result = Symbol("add", (result, 0.0))  # a whole number is never -0
    if isinstance(result, Node) and result.name == name and not any(result is operand for operand in operands):
        result.kind = dtype  # nothing else has seen it yet
    if isinstance(result, Node) and (made := sketched.get()) is not None:
        made.append(result)
    return cast(result, dtype)


def _record(name: str, *operands: Any) -> Any:
    is_plain = not any(isinstance(operand, Node) for operand in operands)
    if name in COMPOSITES:
        return compute(name, *operands) if is_plain else COMPOSITES[name](*operands)
    if name == "positive":
        return operands[0]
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
    if name == "subtract" and a is b and a.name == "state":  # as on the diagonal of a table of all pairs
        return np.float64(0)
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
        if values.dtype.kind not in "biuf":
            raise Untraceable(f"it calculates with {values.dtype}")
        return np.fromiter(np.asarray(values).flat, object, values.size).reshape(values.shape)
    return np.array(values, object, subok=False)


def is_symbolic(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype == object and any(isinstance(value, Node) for value in values.flat)
    return any(map(is_symbolic, values)) if isinstance(values, list | tuple) else isinstance(values, Node)


def cast_all(values: Any, dtype: int) -> np.ndarray:
    array = lift(values)
    return np.fromiter((cast(value, dtype) for value in array.flat), object, array.size).reshape(array.shape)


def symbolic(values: Any) -> Any:
    """Make an array of objects traceable, with one type throughout. Anything else is returned as it is."""
    if isinstance(values, np.ndarray) and values.dtype == object:
        if len(set(map(dtype_of, values.flat))) > 1:
            values = cast_all(values, common_dtype(values.flat))
        return values.view(SymbolArray) if values.ndim else values.item()
    return type(values)(map(symbolic, values)) if type(values) in (list, tuple) else values


def plain(values: Any) -> Any:
    """An array of symbols if any value is one, and otherwise of floats."""
    return symbolic(lift(values)) if is_symbolic(values) else np.array(values, float)[()]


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
    if method in ("reduce", "accumulate") and name == "add":
        operands = (operands[0] * 1,)  # a sum counts truth values
    elif method == "reduce" and name.startswith("logical"):
        operands = (operands[0] != 0,)  # even a single number gives a truth value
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
    if (dtype := common_dtype([*a.flat[:1], *b.flat[:1]])) != REAL:
        return symbolic(np.matmul(lift(a), lift(b)))
    a, b = (cast_all(side, dtype) if side.dtype == object else side.astype(float) for side in (a, b))
    for matrix, vector in ((a, b), (b.T, a)):
        fits = matrix.ndim == 2 and vector.shape == matrix.shape[1:] and matrix.size >= LARGE_MATRIX
        if fits and is_symbolic(vector) and (product := _large_product(matrix, vector)) is not None:
            return product
    if a.ndim == b.ndim == 2 and a.shape[1] == len(b) and is_symbolic([a, b]):
        # NumPy would turn a diagonal matrix's zeros into numbers like any other, and each would then be added.
        return _elementwise("add", "reduce", 2, _elementwise("multiply", "__call__", 2, a[:, :, None], b), axis=1)
    return symbolic(np.matmul(lift(a), lift(b)))


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    xp, fp = cast_all(xp, REAL), cast_all(fp, REAL)
    if len(xp) > 32:
        raise Untraceable("it interpolates in a long table; pass the values as `inputs` instead")
    if not is_symbolic(xp) and (np.diff(xp) < 0).any():
        raise Untraceable("it interpolates in a table that is not sorted")
    result = np.where(x < xp[0], fp[0], x)  # x itself is left only if it is NaN
    for left, right, low, high in zip(xp, xp[1:], fp, fp[1:]):
        result = np.where(x >= left, np.divide(high - low, right - left) * (x - left) + low, result)
    return np.where(x >= xp[-1], fp[-1], result)


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    x = np.where(x == np.inf, largest if posinf is None else posinf, x)
    x = np.where(x == -np.inf, -largest if neginf is None else neginf, x)
    return np.where(x != x, nan, x)


def _full_like(array: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Any:
    if (common_dtype(lift(array).flat) != REAL) if dtype is None else np.dtype(dtype) not in (float, object):
        raise Untraceable("it fills an array that is not of floats")
    return symbolic(np.full(np.shape(array) if shape is None else shape, cast_all(fill_value, REAL), object))


def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices))):
        default = np.where(condition, choice, default)
    return default


REWRITTEN: dict[Any, Callable[..., Any]] = {
    np.where: partial(_elementwise, "where", "__call__", 3),
    np.select: _select,
    np.dot: lambda a, b: matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b,
    np.linalg.norm: lambda a, axis=None: np.sqrt(np.sum(np.square(symbolic(cast_all(a, REAL))), axis=axis)),
    np.linalg.solve: lambda a, b: matmul(np.linalg.inv(np.array(a, float)), b),
    np.interp: lambda x, xp, fp: _interp(symbolic(cast_all(x, REAL)), xp, fp),
    np.nan_to_num: lambda x, **options: _nan_to_num(symbolic(lift(x)), **options),
    np.sinc: lambda x: np.where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x)),
    np.full_like: _full_like,
    np.zeros_like: partial(_full_like, fill_value=0.0),
    np.empty_like: partial(_full_like, fill_value=0.0),
    np.ones_like: partial(_full_like, fill_value=1.0),
}


def array_function(function: Any, arguments: Any, options: Any) -> Any:
    """One of NumPy's functions, on arguments that hold symbols."""
    if function in REWRITTEN:
        return REWRITTEN[function](*arguments, **options)
    if function.__name__ not in ARRAY_FUNCTIONS:  # it may treat an array of objects in some other way
        raise Untraceable(f"it uses np.{function.__name__}")
    if arguments and isinstance(arguments[0], Symbol):
        arguments = (lift(arguments[0]).view(SymbolArray), *arguments[1:])
    return symbolic(function._implementation(*arguments, **options))


class _Traceable:
    """NumPy's hooks, for scalars and arrays alike."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if ufunc is np.matmul:
            result = matmul(*operands)
        else:
            if options.get("where", True) is not True:
                raise Untraceable("it passes `where` to a ufunc")
            if options.get("dtype") not in (None, float, np.float64, object) and "logical" not in ufunc.__name__:
                raise Untraceable(f"it calculates in {options['dtype']}")
            options = {name: options[name] for name in ("axis", "keepdims", "initial") if name in options}
            result = _elementwise(ufunc.__name__, method, ufunc.nin, *operands, **options)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        return array_function(function, arguments, options)


class SymbolArray(_Traceable, np.ndarray):
    def __setitem__(self, index: Any, values: Any) -> None:
        dtype = dtype_of(self.flat[0]) if self.size else REAL
        if dtype < REAL and common_dtype(lift(values).flat) > dtype:
            raise Untraceable("it writes to an array of truth values or whole numbers")
        super().__setitem__(index, cast_all(values, dtype)[()])

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def astype(self, dtype: Any, **options: Any) -> Any:  # type: ignore[override]
        if np.dtype(dtype) not in (float, object):
            raise Untraceable(f"it converts to {np.dtype(dtype)}")
        return symbolic(cast_all(self, REAL))


class Symbol(_Traceable, Node):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        return decide.get()(self)

    def __int__(self) -> int:
        """A sketch notes where it changes, as a table that it indexes switches there."""
        if sketched.get() is None:
            raise Untraceable("it needs a whole number, as int() and indices do")
        apply("floor", self)
        return 0

    __index__ = __int__

    def __float__(self) -> float:
        raise Untraceable("it needs a plain number, as float() and most of SciPy do")


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, *other: Any) -> Any:
        operands = (*other, self) if reflected else (self, *other)
        if other and not isinstance(other[0], Node | int | float | np.integer | np.floating | np.bool_):
            return _elementwise(name, "__call__", 2, *operands)
        return apply(name, *operands)

    return method


_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power", "mod": "remainder"}
_BINARY |= {"floordiv": "floor_divide", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_OTHER = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert", "eq": "equal"}
_OTHER |= {"ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
for _python, _numpy in (_BINARY | _OTHER).items():
    setattr(Symbol, f"__{_python}__", _operator(_numpy))
for _python, _numpy in _BINARY.items():
    setattr(Symbol, f"__r{_python}__", _operator(_numpy, reflected=True))
for _numpy in (PRIMITIVES | COMPOSITES).keys() - {"clip"}:  # np.sin of a plain array of objects calls their .sin()
    setattr(Symbol, _numpy, _operator(_numpy))
