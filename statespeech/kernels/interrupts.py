"""Let an exception stop a kernel: one that a Python callback raised, or Ctrl-C deep inside one long interval.

Python runs its signal handlers only between its own instructions, so such a kernel now and then calls back into it.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import methodcaller

from statespeech.kernels import Struct, inline
from statespeech.kernels._numba.memory import ask_c


def _answers(raised: list[BaseException], cancelled: list[threading.Event]) -> Iterator[bool]:
    """Whether to stop. Unlike a function, a generator is entered inside its `try`, so no exception can slip out."""
    while True:
        try:
            while True:
                yield bool(raised) or any(event.is_set() for event in cancelled)
        except GeneratorExit:
            raise
        except BaseException as error:
            raised.append(error)


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.raised: list[BaseException] = []
        self.cancelled: list[threading.Event] = []
        self.ask = _answers(self.raised, self.cancelled).__next__
        self.ask()


this_thread = _ThisThread()
_should_stop = ctypes.CFUNCTYPE(ctypes.c_int64)(partial(methodcaller("ask"), this_thread))


class Interrupt(Struct):
    address: int


INTERRUPT = Interrupt(address=ctypes.cast(_should_stop, ctypes.c_void_p).value or 0)


@inline
def is_requested(interrupt: Interrupt) -> bool:
    return ask_c(interrupt.address) != 0


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """A helper thread gets no signals, so this event stands for Ctrl-C there."""
    this_thread.cancelled.append(event)
    try:
        yield
    finally:
        this_thread.cancelled.remove(event)


def raise_pending() -> None:
    """Raise what stopped this thread's last kernel, if anything did."""
    if this_thread.cancelled and any(event.is_set() for event in this_thread.cancelled):
        raise KeyboardInterrupt
    if raised := this_thread.raised:
        error = raised[0]
        raised.clear()
        raise error
