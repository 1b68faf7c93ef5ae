"""The cost of a whole path: Richards' eq. 1, for any model with additive noise.

C = Σ |y[k] - h(x[k])|² + Σ |x[k] - φ(x[k-1])|² + |x[0] - x0|², each term measured in its own noise's standard
deviations, where φ is the transition without noise. Up to a constant it is -2 log p(x, y).
"""

import math

import numpy as np

from statespeech.kernels.blocks import fill
from statespeech.kernels.gaussian import penalty, solve_lower
from statespeech.kernels.jit import kernel
from statespeech.kernels.memory import page, rows_of, view
from statespeech.kernels.structs import Matrices, Matrix
from statespeech.methods.kalman import Kalman, kalman, predict, unit_shift
from statespeech.model.observation import arrive, measure, whiten
from statespeech.model.problem import Problem
from statespeech.model.series import Chunk, Series
from statespeech.model.transition import demand, depart, move

NEGLIGIBLE = 1e-9  # of a row's length: a smaller pivot marks a direction that noise does not reach
FIRMNESS = 1e-3  # the slack, in posterior standard deviations, with which such directions must be followed


@kernel
def _fill_factors(kalman: Kalman, chunk: Chunk, path: Matrix, std: Matrix, factors: Matrices) -> None:
    """Write the lower factor of each interval's noise. factors[0] comes in as the start's."""
    size = kalman.size
    state = rows_of(kalman.law, len(kalman.innovation), size)
    for row in range(len(path)):
        if row:
            fill(state, 0.0, state.shape[1])
            for i in range(size):
                state[i, 0] = path[row - 1, i]
            depart(kalman.transition, chunk, row)
            predict(kalman)
        for i in range(size):
            length = 0.0
            for j in range(size):
                factors[row, i, j] = state[i, 1 + j] if row else factors[0, i, j]
                length = max(length, abs(factors[row, i, j]))
            if abs(factors[row, i, i]) <= NEGLIGIBLE * length:
                factors[row, i, i] = FIRMNESS * std[row, i]


@kernel
def _cost(kalman: Kalman, chunk: Chunk, start: np.ndarray, path: Matrix, factors: Matrices) -> float:
    transition, observation, point, miss = kalman.transition, kalman.observation, kalman.point, kalman.anchor
    residuals, cost = rows_of(kalman.law, 0, len(kalman.innovation)), 0.0
    for i in range(len(point)):
        point[i, 0] = start[i]
    for row in range(len(path)):
        depart(transition, chunk, row)
        no_noise = view(kalman.units, unit_shift(kalman, 1), transition.noises, kalman.units.shape[1])
        for substep in range(transition.substeps):
            move(transition, point, no_noise, 1, substep, 1)
        for i in range(len(point)):
            miss[i], point[i, 0] = path[row, i] - point[i, 0], path[row, i]
        solve_lower(page(factors, row), miss)
        for i in range(len(point)):
            cost += miss[i] ** 2
        arrive(observation, chunk, row)
        if observation.seen:
            measure(observation, point, residuals, 1)
            whiten(observation, residuals, 1)
            for i in range(len(residuals)):
                cost += 2 * penalty(residuals[i, 0] ** 2, observation.dof)
    demand(transition)  # clears what the adaptive scheme recorded
    return cost if cost < math.inf else math.inf


class PathCost:
    """The noise is held as it is along one path, so that nearby paths are compared on equal terms."""

    def __init__(self, problem: Problem, series: Series) -> None:
        self.problem, self.chunk, self.kalman = problem, series.chunk(0, len(series.t)), kalman(problem)
        self.kalman.transition.pace.steady = True
        self.start, self.factors = (
            problem.model.start.mean.copy(),
            np.empty((len(series.t), problem.size, problem.size)),
        )

    def hold_noise(self, path: np.ndarray, std: np.ndarray) -> None:
        self.factors[0] = self.problem.model.start.factor
        _fill_factors(self.kalman, self.chunk, path, std, self.factors)

    def __call__(self, path: np.ndarray) -> float:
        cost = _cost(self.kalman, self.chunk, self.start, path, self.factors)
        if self.problem.failures:
            raise self.problem.failures[0]
        return cost
