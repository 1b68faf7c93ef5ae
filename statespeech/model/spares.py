"""Workspaces that one short run leaves for the next, as building them takes longer than a hundred samples do."""

import ctypes
from collections.abc import Callable, Hashable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from statespeech.codegen.program import Program
from statespeech.discretisation.problem import Problem
from statespeech.kernels import Struct

MOST_BYTES = 2**20  # a larger workspace belongs to a run that is long anyway
MOST_KINDS = 16  # for each model
_shelves: WeakKeyDictionary[Any, dict[Hashable, list[Any]]] = WeakKeyDictionary()


def _memory(part: Any, is_inside: bool = False) -> Iterator[Any]:
    """The arrays and structs that a kernel may change, in one of these or in a list of them."""
    if isinstance(part, np.ndarray):
        yield part
    elif isinstance(part, list):
        for item in part:
            yield from _memory(item)
    elif isinstance(part, Struct) and not isinstance(part, Program):
        if not is_inside:
            yield part
        for name, stored in part._layout:
            if name != "tools":  # which hold nothing from one sample to the next
                yield from _memory(getattr(part, name), is_inside=stored is not ctypes.py_object)


def _originals(tools: Any) -> list[tuple[memoryview, bytes]] | None:
    """Each piece of the tools' memory with a copy of what it holds, unless there is too much."""
    pieces, size = {}, 0
    for part in _memory(tools):
        if id(part) not in pieces and (piece := memoryview(part)).nbytes:
            pieces[id(part)], size = piece, size + piece.nbytes
        if size > MOST_BYTES:
            return None
    return [(piece.cast("B"), piece.tobytes()) for piece in pieces.values()]


class Loan:
    """`tools` is what `build` returns, or an earlier copy put back as it was then. It is free again once this is gone.

    `kind` must name everything, besides the model and the run's options, that `build` depends on.
    """

    def __init__(self, problem: Problem, kind: Hashable, build: Callable[[], Any], calls_python: bool = False) -> None:
        self.shelf: list[Any] | None = None
        kinds = _shelves.setdefault(problem.model, {})
        kind = (
            kind,
            id(problem.equations),
            problem.step,
            problem.tolerance,
            problem.rate,
            problem.most_substeps,
            problem.frame,
        )
        try:
            self.tools, self.originals = kinds[kind].pop()
        except KeyError, IndexError:
            self.tools = build()
            # An untraced callable reports to the run that it was built for.
            self.originals = None if calls_python or problem.calls_python else _originals(self.tools)
            if self.originals is None:
                return
        else:
            for piece, original in self.originals:
                piece[:] = original
        if len(kinds) > MOST_KINDS:
            kinds.clear()
        self.shelf = kinds.setdefault(kind, [])

    def __del__(self) -> None:
        if self.shelf is not None and not self.shelf:
            self.shelf.append((self.tools, self.originals))
