"""A tape: a long list of calls to a few small functions, which runs forward for a value and backward for its gradient.

Every call has its own places in `values`, for its results and for each of its arguments. A function's backward routine
reads those and its results' adjoints, and adds to its arguments' adjoints, which have the same places in `adjoints`.

A routine is either generated code or a table for `_interpret`, which needs no compiling however large it is.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from statespeech.kernels import (
    Closure,
    Closures,
    Integers,
    Matrix,
    Struct,
    Vector,
    closure,
    closures,
    for_python,
    inline,
    invoke_nth,
    view,
)
from statespeech.kernels._numba.jit import address_of, fully_optimised
from statespeech.kernels._numba.memory import call
from statespeech.kernels._numba.simd import load_at, load_half, splat_half, store, total
from statespeech.kernels.program import Program, run

FUNCTION, RESULTS, ARGUMENTS, CALL_WIDTH = 0, 1, 2, 6  # a call's entries: which function, and up to five places
GATHER, SUMS, TOTALS, PROGRAM = range(4)  # the interpreter's instructions
WIDTH = 4  # lanes in its vectors. It stores whole ones, so the places after a call's results must be free


class Tape(Struct):
    values: Matrix  # one row
    adjoints: Matrix
    calls: Integers
    links: Integers  # for each function, the addresses of its forward routine and struct, and of its backward ones
    routines: object
    result: int  # the place of the value that is differentiated


class Constants(Struct):
    data: Vector


def generated(function: Callable[..., None], data: np.ndarray) -> Closure:
    """The routine of generated code, `function(constants, tape, at)`. The call's entries start at calls[at]."""
    address = address_of(function, Constants._numba_type_, Tape._numba_type_, types.int64)
    return Closure(is_set=True, address=address, context=Constants(data=data))


class Table(Struct):
    """A routine that is interpreted; see `codegen.vectoriser`."""

    is_backward: bool
    registers: Matrix  # one row: the inputs, the constants, and then what the instructions work out
    sizes: Integers  # of the results' adjoints if it is backward, else 0; and of each argument
    code: Integers
    outputs: Integers  # for each vector of them: its register, its entry of the call, and its offset from that place
    programs: Closures


def _run_program(program: Program, x: np.ndarray, out: np.ndarray, count: int) -> None:
    run(program, x, x, out, count)


@inline
def _add_products(registers: np.ndarray, code: np.ndarray, at: int, added: int, subtracted: int) -> Any:
    """Σ ± a b, over the pairs of vectors whose registers are listed from code[at] on."""
    running, middle = splat_half(0.0), at + 2 * added
    for i in range(at, middle, 2):
        running += load_half(registers, 0, code[np.uint64(i)]) * load_half(registers, 0, code[np.uint64(i + 1)])
    for i in range(middle, middle + 2 * subtracted, 2):
        running -= load_half(registers, 0, code[np.uint64(i)]) * load_half(registers, 0, code[np.uint64(i + 1)])
    return running


@inline
def _execute(table: Table, at: int) -> int:
    """One instruction: its kind, its first output register, a count and two more numbers. Returns where it ends."""
    registers, code = table.registers, table.code
    kind, out, count, first, second = code[at], code[at + 1], code[at + 2], code[at + 3], code[at + 4]
    at += 5
    if kind == PROGRAM:  # number `first`, on the `second` rows that end where its outputs start
        row = (count + 2 * WIDTH - 1) & -2 * WIDTH
        x = view(registers, out - second * row, second, row)
        invoke_nth(table.programs, first, (x, view(registers, out, code[at], row), count))
        return at + 1
    if kind == GATHER:
        for n in range(count):
            i = np.uint64(at + WIDTH * n)
            sources = code[i], code[i + np.uint64(1)], code[i + np.uint64(2)], code[i + np.uint64(3)]
            store(registers, 0, out + WIDTH * n, load_at(registers, 0, sources))
        return at + WIDTH * count
    for n in range(count):
        sums = _add_products(registers, code, at, first, second)
        if kind == SUMS:
            store(registers, 0, out + WIDTH * n, sums)
        else:
            registers[0, np.uint64(out + n)] = total(sums)
        at += 2 * (first + second)
    return at


@fully_optimised
def _interpret(table: Table, tape: Tape, at: int) -> None:
    registers, outputs, filled = table.registers, table.outputs, 0
    for entry in range(len(table.sizes)):
        source, place = tape.values if entry else tape.adjoints, tape.calls[at + RESULTS + entry]
        for i in range(0, table.sizes[entry], WIDTH):
            store(registers, 0, filled + i, load_half(source, 0, place + i))
        filled += table.sizes[entry]
    position = 0
    while position < len(table.code):
        position = _execute(table, position)
    for i in range(0, len(outputs), 3):
        vector = load_half(registers, 0, outputs[np.uint64(i)])
        to = tape.calls[np.uint64(at + outputs[np.uint64(i + 1)])] + outputs[np.uint64(i + 2)]
        if table.is_backward:
            store(tape.adjoints, 0, to, load_half(tape.adjoints, 0, to) + vector)
        else:
            store(tape.values, 0, to, vector)


def interpreted(programs: list[Program], **fields: object) -> Closure:
    """The routine of a `Table`."""
    return closure(_interpret, Table(programs=closures(_run_program, programs), **fields))


def tape(values: np.ndarray, calls: np.ndarray, routines: Sequence[Closure], result: int) -> Tape:
    """`routines` has each function's forward one and then its backward one."""
    links = np.array([(one.address, ctypes.addressof(one.context)) for one in routines], np.int64).ravel()
    values = values[None]
    return Tape(
        values=values,
        adjoints=np.zeros_like(values),
        calls=calls.ravel(),
        links=links,
        routines=routines,
        result=result,
    )


@inline
def _call(tape: Tape, at: int, is_backward: bool) -> None:
    link = np.uint64(4 * tape.calls[np.uint64(at + FUNCTION)] + 2 * is_backward)
    call(tape.links[link], (tape.links[link + np.uint64(1)], tape, at))


@inline
def forward(tape: Tape) -> float:
    for at in range(0, len(tape.calls), CALL_WIDTH):
        _call(tape, at, False)
    return tape.values[0, tape.result]


@inline
def forward_and_backward(tape: Tape) -> float:
    """The result. Its derivative by each value is left in `adjoints`."""
    result = forward(tape)
    for place in range(0, tape.adjoints.shape[1] - WIDTH, WIDTH):
        store(tape.adjoints, 0, place, splat_half(0.0))
    tape.adjoints[0, tape.result] = 1.0
    for at in range(len(tape.calls) - CALL_WIDTH, -1, -CALL_WIDTH):
        _call(tape, at, True)
    return result


evaluate, differentiate = for_python(forward), for_python(forward_and_backward)
