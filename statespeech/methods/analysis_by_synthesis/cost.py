"""The cost of a whole path, and its derivatives: Richards' eq. 1, for any model with additive noise.

A path is made by standard normals ξ: x[k] = φ(x[k-1]) + L[k] ξ[k], where φ is the transition without noise and L the
factor of that noise; at the first sample they are the start's mean and factor. The cost is Σ |ξ[k]|² plus the misfit
Σ |y[k] - h(x[k])|², in the noise's standard deviations. Up to a constant it is -2 log p(x, y).
"""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, measure, set_observation, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import begin_interval, move
from statespeech.kernels import (
    Integers,
    Matrices,
    Matrix,
    Struct,
    Vector,
    block,
    inline,
    inner,
    kernel,
    rows_of,
    struct,
)
from statespeech.kernels.blocks import all_finite, fill
from statespeech.kernels.gaussian import cholesky, moments, penalty
from statespeech.methods.gaussian.kalman import Kalman, kalman, predict
from statespeech.model.series import Chunk, Series
from statespeech.runtime.faults import BAD_NOISE, BAD_OBSERVATION, BAD_STATE, FINE, STEP_UNDERFLOW, fault, raise_fault


@struct
class Path(Struct):
    states: Matrix  # (T, d)
    noises: Matrix  # (T, d): ξ, in the first columns
    residuals: Matrices  # (T, 1 + reach, m): h - y, whitened, then its derivative by each state that h reads
    effort: float  # Σ |ξ|²
    misfit: float

    @property
    def cost(self) -> float:
        return self.effort + self.misfit


def blank_path(length: int, size: int, reach: int, channels: int) -> Path:
    states, noises, residuals = np.empty((length, size)), np.zeros((length, size)), (length, 1 + reach, channels)
    return Path(states=states, noises=noises, residuals=np.zeros(residuals), effort=0.0, misfit=0.0)


@struct
class Dynamics(Struct):
    """The transition, linearised along a path. L is held as it is there, so nearby paths compare on equal terms."""

    kalman: Kalman
    chunk: Chunk
    start: Matrix  # [mean | factor]
    is_constant: bool  # whether intervals of one length have the same matrices
    is_final: bool  # whether the matrices already hold for every path
    ranks: Integers  # (T,): how many columns L has
    slopes: Matrices  # (T, 2d, d): the rows of Lᵀ, then those of ∂φ/∂xᵀ
    defects: Matrix  # (T, d): φ + L ξ - x, which is zero if the model can make the path
    scales: Vector  # of each state, for numerical derivatives
    no_noise: Matrix
    mean: Vector  # this and the next two: of the current interval's noise
    std: Vector
    cov: Matrix


def dynamics(problem: Problem, series: Series) -> Dynamics:
    length, size, start, engine = len(series.t), problem.size, problem.model.start, kalman(problem)
    engine.transition.controller.steady = True
    return Dynamics(
        kalman=engine,
        chunk=series.chunk(0, length),
        start=np.ascontiguousarray(np.column_stack([start.mean, start.factor])),
        is_constant=problem.equations.is_linear and not problem.equations.inputs,
        is_final=False,
        ranks=np.zeros(length, np.int64),
        slopes=np.zeros((length, 2 * size, size)),
        defects=np.zeros((length, size)),
        scales=np.zeros(size),
        no_noise=np.zeros((problem.noises, engine.point.shape[1])),
        mean=np.zeros(size),
        std=np.zeros(size),
        cov=np.zeros((size, size)),
    )


@inner
def _place(point: np.ndarray, state: np.ndarray, scales: np.ndarray, directions: int) -> None:
    """Load a state, with a direction along each of its first components."""
    fill(point, 0.0, 1 + directions)
    for i in range(len(point)):
        point[i, 0] = state[i]
    for i in range(directions):
        point[i, 1 + i] = scales[i]


@inner
def flow(dynamics: Dynamics, states: np.ndarray, row: int, directions: int) -> None:
    """Leave φ of the state before `row` in `kalman.point`, and its derivatives if `directions`."""
    transition, point = dynamics.kalman.transition, dynamics.kalman.point
    _place(point, states[max(row - 1, 0)], dynamics.scales, directions if row else 0)
    begin_interval(transition, dynamics.chunk, row)
    for substep in range(transition.substeps):
        move(transition, point, dynamics.no_noise, 1 + directions, substep, 1)
        if transition.survived >= 0:
            break
    for i in range(0 if row else len(point)):
        point[i, 0] = dynamics.start[i, 0]
    error_ratio(transition)  # clears what the solver recorded


@inline
def _factor_noise(dynamics: Dynamics, states: np.ndarray, row: int, repeat: bool) -> int:
    """Write an interval's Lᵀ, with no zero rows, each beginning later than the last. Returns a kind of fault."""
    engine, factor, size = dynamics.kalman, dynamics.cov, len(dynamics.cov)
    if not repeat:
        law = rows_of(engine.law, len(engine.innovation), size)
        fill(law, 0.0, law.shape[1])
        for i in range(size):
            for j in range(1 if row else dynamics.start.shape[1]):
                law[i, j] = states[row - 1, i] if row else dynamics.start[i, j]
        if not predict(engine):
            return STEP_UNDERFLOW
        if not moments(law, 1 + size, dynamics.mean, dynamics.std, factor, engine.work):
            return BAD_STATE
        cholesky(factor, factor)
    rank = 0
    for j in range(size):
        dynamics.scales[j] = dynamics.std[j] or dynamics.scales[j]
        for i in range(size):
            dynamics.slopes[row, rank, i] = factor[i, j]
        rank += factor[j, j] != 0
    dynamics.ranks[row] = rank
    return FINE


@kernel
def _linearise(dynamics: Dynamics, states: Matrix) -> int:
    transition, point, size = dynamics.kalman.transition, dynamics.kalman.point, states.shape[1]
    for row in range(len(states)):
        span = transition.span
        begin_interval(transition, dynamics.chunk, row)
        kind = _factor_noise(dynamics, states, row, dynamics.is_constant and row > 0 and transition.span == span)
        if kind:
            return fault(kind, row)
    for i in range(size):
        dynamics.scales[i] = dynamics.scales[i] or abs(states[len(states) // 2, i]) or 1.0
    # Only now is the number of sub-steps settled, as it must be for φ to be one function.
    for row in range(len(states)):
        flow(dynamics, states, row, size if row else 0)
        if not all_finite(point, 1 + size if row else 1):
            return fault(BAD_STATE, row)
        for j in range(size):
            scale = 1 / dynamics.scales[j]
            for i in range(size):
                dynamics.slopes[row, dynamics.ranks[row] + j, i] = point[i, 1 + j] * scale if row else 0.0
    return FINE


@kernel
def _explain(dynamics: Dynamics, path: Path) -> None:
    point, path.effort = dynamics.kalman.point, 0.0
    for row in range(len(path.states)):
        flow(dynamics, path.states, row, 0)
        defect, pivot = dynamics.defects[row], 0
        for i in range(len(defect)):
            defect[i] = point[i, 0] - path.states[row, i]
        for j in range(dynamics.ranks[row]):
            while dynamics.slopes[row, j, pivot] == 0:
                pivot += 1
            noise = path.noises[row, j] = -defect[pivot] / dynamics.slopes[row, j, pivot]
            path.effort += noise**2
            for i in range(len(defect)):
                defect[i] += noise * dynamics.slopes[row, j, i]


@kernel
def _compare(observation: Observation, chunk: Chunk, scales: Vector, point: Matrix, hx: Matrix, path: Path) -> int:
    reach, misfit = observation.reach, 0.0
    for row in range(len(path.states)):
        if not set_observation(observation, chunk, row):
            return fault(BAD_NOISE, row)
        if observation.seen:
            _place(point, path.states[row], scales, reach)
            measure(observation, point, hx, 1 + reach)
            whiten(observation, hx, 1 + reach)
            if not all_finite(hx, 1 + reach):
                return fault(BAD_OBSERVATION, row)
            for j in range(1 + reach):
                scale = 1 / scales[j - 1] if j else 1.0
                for i in range(len(hx)):
                    path.residuals[row, j, i] = hx[i, j] * scale
            for i in range(len(hx)):
                misfit += 2 * penalty(hx[i, 0] ** 2, observation.dof)
    path.misfit = misfit if misfit < math.inf else math.inf
    return FINE


def explain(problem: Problem, dynamics: Dynamics, path: Path) -> None:
    """Linearise along a path, and find the noises that come nearest to making it."""
    if not dynamics.is_final:
        raise_fault(_linearise(dynamics, path.states), problem, dynamics.chunk)
        dynamics.is_final = problem.equations.is_linear
    _explain(dynamics, path)


class Misfit:
    """Fills in a path's residuals and misfit under one h."""

    def __init__(self, problem: Problem, dynamics: Dynamics) -> None:
        self.problem, self.chunk, self.scales = problem, dynamics.chunk, dynamics.scales
        self.reach, self.channels, self.dof = problem.equations.reach, problem.channels, problem.equations.dof
        self.observation = problem.observation("linearised", 1 + self.reach)
        self.blocks = block(problem.size, 1 + self.reach), block(self.channels, 1 + self.reach)

    def __call__(self, path: Path) -> None:
        raise_fault(_compare(self.observation, self.chunk, self.scales, *self.blocks, path), self.problem, self.chunk)
