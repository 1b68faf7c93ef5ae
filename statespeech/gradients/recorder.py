"""Lay out a calculation on a tape. Everything that it holds is known by its place there; see `kernels.tape`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.codegen.adjoint import simplified
from statespeech.codegen.graph import Node, substitute, walk
from statespeech.codegen.routines import Function
from statespeech.codegen.symbols import leaves
from statespeech.kernels.tape import ARGUMENTS, CALL_WIDTH, FUNCTION, RESULTS, WIDTH, Tape, tape
from statespeech.runtime.faults import require_memory

FEWEST_COMPILED = 16  # calls of one function; fewer would not repay the wait


def symbols(count: int) -> np.ndarray:
    """Fresh leaves, for an argument."""
    return np.asarray(leaves("state", range(count)))


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of a table whose neighbours are mostly alike, and which of them each row is."""
    is_new = np.ones(len(table), bool)
    is_new[1:] = (table[1:] != table[:-1]).any(axis=1)
    rows, which = np.unique(table[is_new], axis=0, return_inverse=True)
    return rows, which[is_new.cumsum() - 1]


class Step:
    """A function of a state, the parameters, and any more arguments, of which the last is data.

    What depends on the parameters alone is worked out once, by `prepare`, and `function` takes that in their place.
    """

    def __init__(self, outputs: Iterable[Any], state: Iterable[Node], theta: np.ndarray, *more: Any) -> None:
        outputs, is_fixed = simplified(outputs), set(map(id, theta))
        nodes = walk(outputs)
        for node in nodes:
            if node.operands and all(id(one) in is_fixed for one in node.operands if isinstance(one, Node)):
                is_fixed.add(id(node))
        read = {id(one) for node in nodes if id(node) not in is_fixed for one in node.operands} | set(map(id, outputs))
        # The parameters that are read directly keep their order, which the interpreter's vectors gain by.
        needed = [
            one
            for one in (*theta, *(node for node in nodes if node.operands))
            if id(one) in read and id(one) in is_fixed
        ]
        prepared = symbols(len(needed))
        self.prepare = Function(needed, theta, ())
        self.function = Function(substitute(outputs, dict(zip(map(id, needed), prepared))), state, prepared, *more)


class Recorder:
    def __init__(self) -> None:
        self._size = 0
        self._given: list[tuple[int, np.ndarray]] = []
        self._calls: list[np.ndarray] = []
        self._functions: dict[Function, int] = {}
        self._prepared: dict[tuple[Step, int], int] = {}

    def _allocate(self, count: int) -> int:
        start = self._size
        self._size += int(count) + WIDTH
        require_memory(2.0 * self._size, "a gradient over this much data", "split it into several calls")
        return start

    def put(self, values: ArrayLike) -> int:
        values = np.ravel(values)
        self._given.append((self._allocate(len(values)), values))
        return self._given[-1][0]

    def put_rows(self, table: np.ndarray) -> np.ndarray:
        """The place of each row."""
        return self.put(table) + table.shape[1] * np.arange(len(table))

    def _number(self, function: Function) -> int:
        return self._functions.setdefault(function, len(self._functions))

    def _add(self, numbers: Any, results: Any, arguments: Sequence[Any]) -> None:
        calls = np.zeros((np.size(results), CALL_WIDTH), np.int64)
        calls[:, FUNCTION], calls[:, RESULTS] = numbers, results
        for entry, places in enumerate(arguments, ARGUMENTS):
            calls[:, entry] = places
        self._calls.append(calls)

    def call(self, function: Function, *arguments: Any) -> Any:
        """The place of its results. Arrays of places make as many separate calls."""
        shape, size = np.broadcast_shapes(*map(np.shape, arguments)), len(function.outputs)
        count = int(np.prod(shape))
        results = (self._allocate(size * count) + size * np.arange(count)).reshape(shape)[()]
        self._add(self._number(function), results, arguments)
        return results

    def prepared(self, step: Step, theta: int) -> int:
        if (step, theta) not in self._prepared:
            self._prepared[step, theta] = self.call(step.prepare, theta)
        return self._prepared[step, theta]

    def chain(self, steps: Sequence[Step], order: np.ndarray, state: int, theta: int, *more: np.ndarray) -> int:
        """Take the steps that `order` numbers, each from the state that the last has left. Returns the final state."""
        if not len(order):
            return state
        numbers = np.array([self._number(step.function) for step in steps])[order]
        prepared = np.array([self.prepared(step, theta) for step in steps])[order]
        sizes = np.array([len(step.function.outputs) for step in steps])[order]
        results = self._allocate(sizes.sum()) + np.cumsum(sizes) - sizes
        self._add(numbers, results, [np.r_[state, results[:-1]], prepared, *more])
        return int(results[-1])

    def total(self, places: Sequence[int]) -> int:
        total = places[0]
        for place in places[1:]:
            total = self.call(ADD, total, place)
        return total

    def tape(self, result: int, compiles: bool = True) -> Tape:
        """For one thread. Unless it `compiles` it is ready at once, but several times slower for a small model."""
        values, calls = np.zeros(self._size), np.concatenate(self._calls)
        for place, given in self._given:
            values[place : place + len(given)] = given
        uses = np.bincount(calls[:, FUNCTION], minlength=len(self._functions))
        routines = [
            routine.link(compiles and count >= FEWEST_COMPILED)
            for function, count in zip(self._functions, uses.tolist())
            for routine in (function.forward, function.backward)
        ]
        return tape(values, calls, routines, int(result))


_A, _B = symbols(2)
ADD = Function([_A + _B], [_A], [_B], ())
