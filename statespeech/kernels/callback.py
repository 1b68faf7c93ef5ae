"""Let a kernel call a Python function of a block."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from statespeech.kernels import Closure, Integers, Struct, closure, inline, invoke
from statespeech.kernels._numba.memory import ask_c, call
from statespeech.kernels.blocks import fill
from statespeech.kernels.interrupts import this_thread

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64)


class Callback(Struct):
    address: int
    request: Integers  # the address and width of x and of out, and the count
    owner: object


def _call_back(callback: Callback, x: np.ndarray, out: np.ndarray, count: int) -> None:
    request = callback.request
    request[0], request[1], request[4] = x.ctypes.data, x.shape[1], count
    request[2], request[3] = out.ctypes.data, out.shape[1]
    if not ask_c(callback.address):  # an exception cannot pass through a kernel, but NaN stops it; the driver raises
        fill(out, np.nan, count)


def _borrow(address: int, rows: int, width: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_double * (rows * width)).from_address(address)).reshape(rows, width)


def python_closure(function: Callable[[np.ndarray], np.ndarray], inputs: int, outputs: int) -> Closure:
    """Invoked with (x, out, count), it sets out (outputs, count) to the function of x (inputs, count).

    What the function raises waits for `raise_pending`.
    """
    request = np.zeros(5, np.int64)

    def answer() -> Iterator[bool]:
        """Whether each request was met. Unlike a function, a generator is entered inside its `try`, as Ctrl-C needs."""
        while True:
            try:
                yield False
                while not this_thread.raised:
                    x_address, x_width, out_address, out_width, count = request.tolist()
                    with np.errstate(all="ignore"):
                        values = function(_borrow(x_address, inputs, x_width)[:, :count].copy())
                    _borrow(out_address, outputs, out_width)[:, :count] = values
                    yield True
            except GeneratorExit:
                raise
            except BaseException as failure:
                this_thread.raised.append(failure)

    answers = answer()
    next(answers)
    owner: Any = CALLBACK(answers.__next__)
    address = ctypes.cast(owner, ctypes.c_void_p).value or 0
    return closure(_call_back, Callback(address=address, request=request, owner=owner))


class Deferred(Struct):
    """A closure that is built and compiled only if a kernel invokes it."""

    tools: Closure  # which does that
    context_addresses: Integers  # those of its function and of its first argument


def deferred(build: Callable[[], Closure]) -> Deferred:
    addresses, built = np.zeros(2, np.int64), []

    def link(nothing: np.ndarray) -> np.ndarray:
        built.append(build())
        addresses[:] = built[0].address, ctypes.addressof(built[0].context)
        return nothing

    return Deferred(tools=python_closure(link, 1, 1), context_addresses=addresses)


@inline
def invoke_deferred(deferred: Deferred, x: np.ndarray, arguments: tuple[Any, ...]) -> None:
    """As `invoke`. If building raises, the block x becomes NaN."""
    addresses = deferred.context_addresses
    if not addresses[0]:
        invoke(deferred.tools, (x, x, 1))
    if addresses[0]:
        call(addresses[0], (addresses[1],) + arguments)  # noqa: RUF005
