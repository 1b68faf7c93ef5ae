"""Compiled building blocks that know only arrays: random numbers, vector maths and linear algebra.

Vector loops, calls by address and Numba's private parts stay in this folder. Code above it is written with the names
below, and with the functions of the modules beside this one.
"""

from statespeech.kernels._numba.closures import NO_CLOSURE, Closure, Closures, closure, closures, invoke, invoke_nth
from statespeech.kernels._numba.disk_cache import write_atomically
from statespeech.kernels._numba.events import on_first_compilation
from statespeech.kernels._numba.jit import for_python, inline, inline_view, inner, kernel, source_digest
from statespeech.kernels._numba.memory import aligned, block, page, rows_of, view
from statespeech.kernels._numba.simd import LANES, padded
from statespeech.kernels._numba.structs import Block, Empty, Integers, Matrices, Matrix, Struct, Vector, Zeros
