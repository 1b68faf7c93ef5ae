"""The one signature by which kernels call any function of a model, so that they are compiled only once.

A program maps a block of states x and a block of standard normals z to a block of outputs, which may be x itself.
In the mode "exact" each column is a separate point. "float32" is the same, with networks in float32. In "linearised",
column 0 is a point and the others are directions, which map to the derivatives along them.
"""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import types

from statespeech.codegen.cache import load_function
from statespeech.codegen.emit import Source, emit
from statespeech.codegen.graph import Reads, reads_of, walk
from statespeech.codegen.writer import Form
from statespeech.kernels import LANES, Integers, Matrix, Struct, Vector, block, inline, struct
from statespeech.kernels._numba.jit import address_of
from statespeech.kernels._numba.memory import call
from statespeech.kernels._numba.structs import BLOCK_TYPE

MODES = ("exact", "float32", "linearised")


@struct
class Program(Struct):
    """A compiled function with its numbers and scratch space. Only one thread may use it."""

    address: int
    repeats: int  # steps in an interval
    intervals: int  # whose ends go side by side in the output; more than one needs at most a vector of lanes
    known: Vector  # the time, the step, the inputs and the observation
    data: Vector
    links: Integers  # for each call, the addresses of its function and of its struct
    scratch: Matrix
    linked: object


NO_VECTOR, NO_MATRIX, NO_LINKS = np.zeros(0), np.zeros((0, 0)), np.zeros(0, np.int64)
NO_PROGRAM = Program(
    address=0, repeats=1, intervals=1, known=NO_VECTOR, data=NO_VECTOR, links=NO_LINKS, scratch=NO_MATRIX, linked=()
)


@inline
def run(program: Program, x: np.ndarray, z: np.ndarray, out: np.ndarray, count: int) -> None:
    call(program.address, (program, x, z, out, count))


class BlockFunction:
    """Traced outputs, compiled when a mode is first asked for.

    `noises_per_step` says that they are the next state, so that one call may be able to take many steps.
    """

    def __init__(self, outputs: Iterable[Any], noises_per_step: int | None = None) -> None:
        self.outputs, self.noises_per_step = list(outputs), noises_per_step
        self.reads = reads_of(self.outputs)
        callees = [node.detail for node in walk(self.outputs) if node.name == "call"]
        self.has_calls = bool(callees)
        self.weights = sum(weight.size for callee in callees for weight in getattr(callee, "weights", ()))
        self._compiled: dict[Form, tuple[int, np.ndarray, Source]] = {}

    def repeats(self, mode: str, lanes: int) -> bool:
        """Whether one call takes many steps. With more lanes, it is faster to overlap theirs within each step."""
        is_closed = self.noises_per_step is not None and not (self.has_calls or self.reads & Reads.TIME)
        return is_closed and mode != "linearised" and lanes <= 4 * LANES

    def program(self, mode: str, lanes: int, known: np.ndarray, failures: list[BaseException]) -> Program:
        """A program for blocks of up to `lanes` columns. What Python callables raise goes to `failures`."""
        # With few paths the steps wait for each other, and idle lanes would only get in their way.
        width = LANES if mode == "linearised" or lanes > LANES // 2 else LANES // 2 if lanes > 1 else 1
        form = Form(mode == "linearised", width, self.noises_per_step if self.repeats(mode, lanes) else None)
        if form not in self._compiled:
            with np.errstate(all="ignore"):
                source = emit(self.outputs, form)
            address = address_of(load_function(source.text), Program._numba_type_, *[BLOCK_TYPE] * 3, types.int64)
            self._compiled[form] = address, np.array(source.data, float), source
        address, data, source = self._compiled[form]
        linked = [callee.link(mode, failures) for callee in source.callees]
        links = np.array([(function, ctypes.addressof(argument)) for function, argument in linked], np.int64).ravel()
        scratch = block(source.scratch_rows, lanes + LANES) if source.scratch_rows else NO_MATRIX
        return Program(
            address=address, repeats=1, intervals=1, known=known, data=data, links=links, scratch=scratch, linked=linked
        )
