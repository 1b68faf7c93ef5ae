"""The states and whitened residuals along a window, as a function of the standard normals that drive them.

An x0 that is not Gaussian has the Gaussian of the same moments stand in for it, and the ratio of the two densities
goes into the weights.
"""

import math

import numpy as np

from statespeech.codegen.callees import Untraced
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import call
from statespeech.discretisation.observation import Observation, measure, set_observation, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Matrix, Struct, Vector, block, inner, rows_of
from statespeech.kernels.blocks import add_product
from statespeech.kernels.elementwise import add_squares, fill_columns
from statespeech.kernels.program import Program, run
from statespeech.methods.particle.plans import PLAN, replay
from statespeech.methods.particle.window import Window


class ForwardModel(Struct):
    transition: Transition
    observation: Observation
    start_mean: Vector
    start_factor: Matrix  # with no rows if no normals make x0
    log_ratio: Program  # for a stand-in: the log of x0's density over the stand-in's at its mean
    log_weights: Matrix


class _OnBlocks(Untraced):
    def values(self, x: np.ndarray) -> np.ndarray:
        return self.evaluate(x.T)[None]


def stand_in_ratio(problem: Problem, lanes: int) -> Program:
    law = problem.model.start
    constant = np.log(math.sqrt(2 * math.pi) * np.abs(law.factor.diagonal())).sum()
    ratio = _OnBlocks(lambda x: law.log_density(x) + constant, problem.size, 1)
    return BlockFunction(call(ratio, problem.equations.x)).program("exact", lanes, np.zeros(0))


def forward_model(problem: Problem, mode: str, lanes: int, start_noises: int, log_ratio: Program) -> ForwardModel:
    return ForwardModel(
        transition=problem.transition(mode, lanes, 1, is_random=mode != "linearised"),
        observation=problem.observation(mode, lanes),
        start_mean=problem.model.start.mean.copy(),
        start_factor=np.array(problem.model.start.factor[:start_noises], order="C"),
        log_ratio=log_ratio,
        log_weights=block(1, lanes),
    )


@inner
def propagate_row(forward: ForwardModel, window: Window, row: int, x: np.ndarray, z: np.ndarray, count: int) -> None:
    """Take x through the interval that ends at this row, whose normals come first in z."""
    if window.samples.index + row:
        replay(forward.transition, window.samples, row, window.plans[PLAN * row :], x, z, count)
        return
    size = len(forward.start_factor)
    fill_columns(forward.start_mean, rows_of(x, 0, size), forward.transition.linearised, count)
    add_product(forward.start_factor, rows_of(z, 0, size), rows_of(x, 0, size), count)
    if forward.log_ratio.is_set and not forward.transition.linearised:
        run(forward.log_ratio, x, x, forward.log_weights, count)
        add_squares(rows_of(z, 0, size), 0.5, forward.log_weights, count)


@inner
def evaluate(
    forward: ForwardModel, window: Window, first: int, x: np.ndarray, z: np.ndarray, out: np.ndarray, count: int
) -> float:
    """Take x through the rows from `first` on, and write their whitened residuals. Returns the densities' constant."""
    constant = 0.0
    for row in range(first, window.rows):
        used = window.noises_before[row] - window.noises_before[first]
        propagate_row(forward, window, row, x, rows_of(z, used, len(z) - used), count)
        top, end = window.residuals_before[row], window.residuals_before[row + 1]
        if end > top:
            residuals = rows_of(out, top - window.residuals_before[first], end - top)
            set_observation(forward.observation, window.samples, row)
            measure(forward.observation, x, residuals, count)
            whiten(forward.observation, residuals, count)
            constant += forward.observation.constant
    return constant
