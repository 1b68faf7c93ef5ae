"""The start as the guide sees it: a Gaussian law, whose normals it can steer.

Any other start with a density has the Gaussian of the same moments stand in for it, and the ratio of the two densities
goes into the weights.
"""

import math

import numpy as np

from statespeech.codegen.callees import Untraced
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import call
from statespeech.discretisation.problem import Problem
from statespeech.kernels import LANES, Matrix, Struct, Vector, block, inner, rows_of, struct
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.blocks import add_product, fill
from statespeech.kernels.program import NO_PROGRAM, Program, run


@struct
class Start(Struct):
    mean: Vector
    factor: Matrix  # with no rows if it cannot be steered
    log_density: Program  # if it is a stand-in
    constant: float  # minus the stand-in's log density at its mean
    log_weights: Matrix


class _OnBlocks(Untraced):
    def values(self, x: np.ndarray) -> np.ndarray:
        return self.evaluate(x.T)[None]


def stand_in(problem: Problem, lanes: int, is_steerable: bool) -> Start:
    law, size = problem.model.start, problem.size
    log_density, constant = NO_PROGRAM, 0.0
    if is_steerable and not law.is_gaussian:
        function = BlockFunction(call(_OnBlocks(law.log_density, size, 1), problem.equations.x))
        log_density = function.program("exact", lanes, np.zeros(0), problem.failures)
        constant = np.log(math.sqrt(2 * math.pi) * np.abs(law.factor.diagonal())).sum()
    factor = np.array(law.factor[: size * is_steerable], order="C")
    return Start(
        mean=law.mean.copy(), factor=factor, log_density=log_density, constant=constant, log_weights=block(1, lanes)
    )


@inner
def place(start: Start, x: np.ndarray, controls: np.ndarray, is_linearised: bool, count: int) -> None:
    """Put x at the start with these normals, and for a stand-in write its `log_weights`."""
    size = len(start.factor)
    for i in range(size):
        fill(rows_of(x, i, 1), 0.0 if is_linearised else start.mean[i], count)
        x[i, 0] = start.mean[i]
    add_product(start.factor, rows_of(controls, 0, size), rows_of(x, 0, size), count)
    if start.log_density.is_set and not is_linearised:
        run(start.log_density, x, x, start.log_weights, count)
        for lane in range(0, count, LANES):
            weight = load(start.log_weights, 0, lane) + start.constant
            for i in range(size):
                weight += 0.5 * load(controls, i, lane) * load(controls, i, lane)
            store(start.log_weights, 0, lane, weight)
