"""The states and whitened residuals along a window, as a function of the standard normals that drive them.

An x0 that is not Gaussian has the Gaussian of the same moments stand in for it, and the ratio of the two densities
goes into the weights.

Noise that depends on the state is linearised with its size held fixed, as in iteratively reweighted least squares.
Each particle is weighted with its own, so that approximation shapes only the proposal.
"""

import math

import numpy as np

from statespeech.codegen.callees import Untraced
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import call
from statespeech.discretisation.observation import (
    Observation,
    measure,
    set_noise,
    set_observation,
    whiten,
    whiten_by_lane,
)
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Matrix, Struct, Vector, block, inner, rows_of
from statespeech.kernels.blocks import add_product, add_scaled, copy, fill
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
    log_scales: Matrix  # for noise that depends on the state: each lane's sum of -log det L(x)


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
        log_scales=block(1, lanes),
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
    observation = forward.observation
    constant = 0.0
    if observation.by_lane.is_set:
        fill(forward.log_scales, 0.0, count)
    for row in range(first, window.rows):
        used = window.noises_before[row] - window.noises_before[first]
        propagate_row(forward, window, row, x, rows_of(z, used, len(z) - used), count)
        top, end = window.residuals_before[row], window.residuals_before[row + 1]
        if end > top:
            residuals = rows_of(out, top - window.residuals_before[first], end - top)
            set_observation(observation, window.samples, row)
            measure(observation, x, residuals, count)
            if observation.by_lane.is_set:
                whiten_by_lane(observation, x, residuals, count)
                copy(observation.lanewise, residuals, count)
                add_scaled(rows_of(observation.lanewise, len(residuals), 1), 1.0, forward.log_scales, count)
            else:
                if not set_noise(observation, x, 1):
                    fill(residuals, math.nan, count)
                whiten(observation, residuals, count)
            constant += observation.constant
    return constant
