"""Workspaces that one short run leaves for the next, as building them takes longer than a hundred samples do."""

import ctypes
from collections.abc import Callable, Hashable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from statespeech.codegen.program import Program
from statespeech.kernels.structs import Struct
from statespeech.model.problem import Problem

MOST_BYTES = 2**19  # a larger workspace belongs to a run that is long anyway
MOST_KINDS = 16  # for each model
_shelves: WeakKeyDictionary[Any, dict[Hashable, list[Any]]] = WeakKeyDictionary()


def _memory(part: Any, is_inside: bool = False) -> Iterator[np.ndarray]:
    """Everything that a kernel may change in a struct, or in a list of them."""
    if isinstance(part, np.ndarray):
        yield part
    elif isinstance(part, list):
        for item in part:
            yield from _memory(item)
    elif isinstance(part, Struct) and not isinstance(part, Program):
        if not is_inside:
            yield np.asarray((ctypes.c_ubyte * ctypes.sizeof(part)).from_buffer(part))
        for name, stored, *_ in part._fields_:
            yield from _memory(getattr(part, name), is_inside=stored is not ctypes.py_object)


class Loan:
    """`tools` is what `build` returns, or an earlier copy put back as it was then. It is free again once this is gone.

    `kind` must name everything, besides the model and the run's options, that `build` depends on.
    """

    def __init__(self, problem: Problem, kind: Hashable, build: Callable[[], Any]) -> None:
        self.shelf: list[Any] | None = None
        kinds = _shelves.setdefault(problem.model, {})
        kind = kind, id(problem.equations), problem.step, problem.rate, problem.frame
        try:
            self.tools, self.originals = kinds[kind].pop()
        except (KeyError, IndexError):
            self.tools = build()
            if problem.calls_python:  # its callbacks report to the run that they were built for
                return
            arrays = {id(array): array for array in _memory(self.tools) if array.size}.values()
            if sum(array.nbytes for array in arrays) > MOST_BYTES:
                return
            self.originals = [(array, array.copy()) for array in arrays]
        else:
            for array, original in self.originals:
                array[...] = original
        if len(kinds) > MOST_KINDS:
            kinds.clear()
        self.shelf = kinds.setdefault(kind, [])

    def __del__(self) -> None:
        if self.shelf is not None and not self.shelf:
            self.shelf.append((self.tools, self.originals))
