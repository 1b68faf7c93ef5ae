"""NumPy's types, as far as they change values. A trace holds only doubles, so it refuses whatever depends on more."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from statespeech.codegen.graph import REAL, Node, Untraceable

TRUTH, WHOLE, NARROW = range(REAL)  # in the order of promotion; a narrow type, such as uint8, overflows or rounds
TESTS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isnan", "isfinite", "isinf"}
TESTS |= {"logical_and", "logical_or", "logical_xor", "logical_not"}
BITWISE = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert"}
KEEP_TRUTH = {"multiply", "maximum", "minimum", "absolute", "where", "clip", *BITWISE}
DIVISIONS = {"floor_divide", "remainder", "fmod", "power", "reciprocal"}  # whole numbers have rules of their own
KEEP_WHOLE = {"add", "subtract", "negative", "positive", "sign", "square", "floor", "ceil", *KEEP_TRUTH, *DIVISIONS}
# While a function is only sketched, the symbols that it has made. Their types then do not matter.
sketched: ContextVar[list[Node] | None] = ContextVar("sketched", default=None)


def dtype_of(value: Any) -> int:
    if isinstance(value, Node):
        return value.kind
    if isinstance(value, bool | np.bool_):
        return TRUTH
    if isinstance(value, int | np.int64):
        return WHOLE
    return NARROW if isinstance(value, np.integer | np.float32 | np.float16) else REAL


def common_dtype(values: Any) -> int:
    dtype = max(map(dtype_of, values), default=REAL)
    if dtype == NARROW and sketched.get() is None:
        raise Untraceable("it calculates in a narrow type, such as uint8 or float32")
    return dtype


def result_dtype(name: str, operands: Sequence[Any]) -> int:
    """The type that NumPy gives an operation's result."""
    if name in TESTS:
        return TRUTH
    dtype, last = common_dtype(operands[name == "where" :]), operands[-1]
    if name in BITWISE and dtype != TRUTH:
        raise Untraceable("it applies &, |, ^ or ~ to numbers")
    if sketched.get() is not None and not (dtype == TRUTH and name in KEEP_TRUTH):
        return REAL
    if dtype == TRUTH and name not in KEEP_TRUTH and name != "divide":
        raise Untraceable(f"it applies np.{name} to truth values, which NumPy does not count; multiply one by 1.0")
    if dtype == WHOLE and name in DIVISIONS and (isinstance(last, Node) or not last > 0):
        raise Untraceable(f"it applies np.{name} to whole numbers; multiply one by 1.0")
    return dtype if name in KEEP_WHOLE else REAL
