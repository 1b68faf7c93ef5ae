"""The exact transition of separate components, each with dX = (a X + b) dt + v dV, over an interval Δ:

    x' = e^(aΔ) x + b (e^(aΔ) - 1) / a + |v| √((e^(2aΔ) - 1) / 2a) z.

It is `exact_linear` for diagonal matrices, and far cheaper where the inputs change them at every sample.
"""

import math

import numpy as np

from statespeech.codegen.graph import STEP, Reads, walk
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Block, Closure, Struct, closure, rows_of
from statespeech.kernels.elementwise import combine
from statespeech.kernels.program import Program, run
from statespeech.model.traced.equations import Equations


class Separate(Struct):
    slope: Program
    directions = Block("d + r, 3")  # the origin, then all the states at once, then all the noises
    derivatives = Block("d, 3")  # [b | a | v]


def suits(equations: Equations) -> bool:
    """Whether a linear model reads its inputs, and no component's drift or noise involves another."""
    if not (equations.noises and equations.slope.reads & Reads.KNOWN and equations.noise_structure.has_own_noises):
        return False
    return all(node.detail == i for i, g in enumerate(equations.g) for node in walk([g]) if node.name == "state")


def build(equations: Equations, known: np.ndarray) -> Closure:
    d = equations.size
    solver = Separate(slope=equations.slope.program("linearised", 3, known), d=d, r=equations.noises)
    solver.directions[:d, 1] = solver.directions[d:, 2] = 1
    return closure(move, solver)


def move(
    each: Separate, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, first: int, steps: int
) -> None:
    size, span = len(x), transition.known[STEP]
    run(each.slope, each.directions, rows_of(each.directions, size, len(each.directions) - size), each.derivatives, 3)
    for i in range(size):
        b, a, v = each.derivatives[i, 0], each.derivatives[i, 1], each.derivatives[i, 2]
        growth = math.expm1(a * span)
        integral = growth / a if a * span else span
        row = rows_of(x, i, 1)
        combine(1 + growth, row, abs(v) * math.sqrt(integral * (1 + growth / 2)), rows_of(z, i, 1), row, count)
        for lane in range(1 if transition.linearised else count):
            x[i, lane] += b * integral
