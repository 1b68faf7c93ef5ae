"""Run one kernel on several threads, which meet at barriers.

Threads start with each call and end with it, so a forked child or a second caller never shares any.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from statespeech.kernels import Integers, Struct, inner
from statespeech.kernels._numba.memory import atomic_add, yield_processor
from statespeech.kernels.interrupts import cancelled_by, raise_pending

_is_alone = ContextVar("is_alone", default=False)


@contextmanager
def alone() -> Iterator[None]:
    """Start no more threads from this one, as other jobs have the other cores."""
    with _is_alone.set(True):
        yield


def available_threads() -> int:
    if _is_alone.get():
        return 1
    if requested := os.environ.get("STATESPEECH_THREADS"):
        if not requested.isdecimal() or int(requested) < 1:
            raise ValueError(f"STATESPEECH_THREADS must be a positive whole number, not {requested!r}")
        return int(requested)
    return os.process_cpu_count() or 1


class Member(Struct):
    rank: int
    size: int
    arrivals: Integers  # one counter, shared by the team


def members(size: int) -> list[Member]:
    arrivals = np.zeros(1, np.int64)
    return [Member(rank=rank, size=size, arrivals=arrivals) for rank in range(size)]


@inner
def barrier(member: Member) -> None:
    """Wait for the whole team. It polls, because waking a sleeping thread takes longer than a filter's step."""
    if member.size > 1:
        goal = (atomic_add(member.arrivals, 1) // member.size + 1) * member.size
        while atomic_add(member.arrivals, 0) < goal:
            yield_processor()


@inner
def share(member: Member, count: int) -> tuple[int, int]:
    """The start and end of this member's part of `count` jobs."""
    if member.size == 1:  # as dividing is slow
        return 0, count
    return member.rank * count // member.size, (member.rank + 1) * count // member.size


def run_together(kernel: Callable[..., Any], workers: Sequence[Any], *arguments: Any) -> list[Any]:
    """kernel(worker, *arguments) for every worker at once."""
    if len(workers) == 1:
        return [kernel(workers[0], *arguments)]
    # Nobody enters a kernel until all can, so Ctrl-C or a refused thread cannot leave one waiting for ever.
    gate, cancelled = threading.Barrier(len(workers)), threading.Event()

    def work(worker: Any) -> Any:
        with cancelled_by(cancelled):
            gate.wait()
            result = kernel(worker, *arguments)
        raise_pending()
        return result

    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            return list(pool.map(work, workers))
        finally:
            cancelled.set()
            if gate.n_waiting:
                gate.abort()
