"""One function over a list of contexts, among which a kernel chooses by number."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from statespeech.kernels import Closure, Integers, Struct, closure, inline, struct
from statespeech.kernels._numba.memory import call


@struct
class Closures(Struct):
    first: Closure
    contexts: Integers  # their addresses; the caller keeps them alive


def closures(function: Callable[..., None], contexts: Sequence[Struct]) -> Closures:
    addresses = np.array([ctypes.addressof(context) for context in contexts], np.int64)
    return Closures(first=closure(function, contexts[0]), contexts=addresses)


@inline
def invoke_nth(closures: Closures, index: int, arguments: tuple[Any, ...]) -> None:
    """function(contexts[index], *arguments), as in `invoke`."""
    call(closures.first.address, (closures.contexts[index],) + arguments)  # noqa: RUF005
