"""The one signature by which kernels call any function of a model, so that they are compiled only once.

A program maps a block of states x and a block of standard normals z to a block of outputs, which may be x itself.
In the mode "exact" each column is a separate point. "float32" is the same, with networks in single precision. In
"linearised", column 0 is a point and the others are directions, which map to the derivatives along them.
"""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np
from numba import types

from statespeech.kernels import Closure, Integers, Matrix, Struct, Vector, inline
from statespeech.kernels._numba.jit import address_of
from statespeech.kernels._numba.memory import call
from statespeech.kernels._numba.structs import BLOCK_TYPE


class Program(Struct):
    """A compiled function with its numbers and scratch space. Only one thread may use it."""

    is_set: bool = True
    address: int
    repeats: int = 1  # steps in an interval
    intervals: int = 1  # whose ends go side by side in the output; more than one needs at most a vector of lanes
    known: Vector  # the time, the step, the inputs and the observation
    data: Vector
    links: Integers  # for each call, the addresses of its function and of its struct
    scratch: Matrix
    callees: object


NO_VECTOR, NO_MATRIX, NO_LINKS = np.zeros(0), np.zeros((0, 0)), np.zeros(0, np.int64)
NO_PROGRAM = Program(
    is_set=False, address=0, known=NO_VECTOR, data=NO_VECTOR, links=NO_LINKS, scratch=NO_MATRIX, callees=()
)


def link(
    function: Callable[..., None], callees: Sequence[Closure], known: Vector, data: Vector, scratch: Matrix
) -> Program:
    """The program of a generated function, which is compiled on first use."""
    address = address_of(function, Program._numba_type_, BLOCK_TYPE, BLOCK_TYPE, BLOCK_TYPE, types.int64)
    links = np.array(
        [word for callee in callees for word in (callee.address, ctypes.addressof(callee.context))], np.int64
    )
    return Program(address=address, known=known, data=data, links=links, scratch=scratch, callees=callees)


@inline
def run(program: Program, x: np.ndarray, z: np.ndarray, out: np.ndarray, count: int) -> None:
    call(program.address, (program, x, z, out, count))
