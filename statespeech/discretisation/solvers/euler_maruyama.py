"""Euler–Maruyama, x += g dt + v √dt z, and a discrete-time map, both as one generated program."""

import numpy as np

from statespeech.codegen.graph import STEP, TIME
from statespeech.codegen.program import Program, run
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Struct, rows_of, struct
from statespeech.kernels._numba.jit import keyed_by_source
from statespeech.model.traced.equations import Equations


@struct
class Euler(Struct):
    step: Program
    repeats: bool  # whether one call of the program can take all the sub-steps


def count_normals(equations: Equations) -> int:
    return equations.noises


def build(
    equations: Equations, mode: str, is_random: bool, lanes: int, known: np.ndarray, failures: list[BaseException]
) -> Euler:
    function = equations.euler_step
    return Euler(step=function.program(mode, lanes, known, failures), repeats=function.repeats(mode, lanes))


@keyed_by_source
def move(
    transition: Transition, euler: Euler, x: np.ndarray, z: np.ndarray, count: int, first: int, steps: int
) -> None:
    if euler.repeats:
        euler.step.repeats = steps
        run(euler.step, x, z, x, count)
        return
    for step in range(steps):
        transition.known[TIME] = transition.begin + (first + step) * transition.known[STEP]
        run(euler.step, x, rows_of(z, step * transition.noises, transition.noises), x, count)
