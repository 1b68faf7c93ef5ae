"""The transition x[t] = φ(x[t-1]) + L[t] ξ[t], linearised along a path."""

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import begin_interval, move
from statespeech.kernels import Block, Matrix, Struct, Zeros, inline, inner, kernel
from statespeech.kernels.blocks import all_finite, fill
from statespeech.kernels.columns import copy_columns, read_column, write_column
from statespeech.kernels.gaussian import cholesky, moments
from statespeech.methods.analysis_by_synthesis.cost import Path, load_point
from statespeech.methods.gaussian.ekf import extended_filter
from statespeech.methods.gaussian.filter import KalmanFilter, predict_interval, set_law
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_STATE, FINE, STEP_UNDERFLOW, fault, raise_fault


class Dynamics(Struct):
    """L is held as it is on that path, so that nearby paths compare on equal terms."""

    kf: KalmanFilter  # whose prediction from a known state gives Q = L Lᵀ
    chunk: Chunk
    is_constant: bool  # whether intervals of one length have the same matrices
    is_final: bool = False  # whether the matrices already hold for every path
    ranks = Zeros("T", int)  # how many columns L has
    jacobians = Zeros("T, 2 * d, d")  # the rows of Lᵀ, then those of Fᵀ, where F = ∂φ/∂x
    defects = Zeros("T, d")  # φ + L ξ - x, which is zero if the model can make the path
    scales = Zeros("d")  # of each state, for numerical derivatives
    point = Block("d, 1 + d")  # what `flow` leaves
    no_noise = Block("r, 1 + d")
    mean = Zeros("d")  # this and the next two: of the current interval's prediction
    std = Zeros("d")
    cov = Zeros("d, d")


def dynamics_of(problem: Problem) -> Dynamics:
    kf, chunk = extended_filter(problem), problem.series.whole()
    kf.transition.controller.steady = True
    is_constant = problem.equations.is_linear and not (problem.equations.inputs or problem.equations.events)
    return Dynamics(problem.sizes, kf=kf, chunk=chunk, is_constant=is_constant, T=len(chunk.t))


@inner
def flow(dynamics: Dynamics, states: np.ndarray, row: int, directions: int) -> None:
    """Leave φ of the state before `row` in `point`, followed by so many columns of F diag(scales)."""
    transition, point = dynamics.kf.transition, dynamics.point
    begin_interval(transition, dynamics.chunk, row)
    if row == 0:
        fill(point, 0.0, 1 + directions)
        copy_columns(dynamics.kf.start, point, 1)
    else:
        load_point(point, states[row - 1], dynamics.scales, directions)
    for substep in range(transition.substeps):
        move(transition, point, dynamics.no_noise, 1 + directions, substep, 1)
        if transition.survived >= 0:
            break
    error_ratio(transition)  # clears what the solver recorded


@inline
def _factor_noise(dynamics: Dynamics, states: np.ndarray, row: int) -> int:
    """Leave the planned interval's L in `cov`. Returns a kind of fault."""
    kf, columns = dynamics.kf, dynamics.kf.start.shape[1]
    if row == 0:
        set_law(kf, kf.start)
    else:
        fill(kf.state, 0.0, kf.state.shape[1])
        write_column(states[row - 1], kf.state, 0)
    if not predict_interval(kf):
        return STEP_UNDERFLOW
    if not moments(kf.state, columns, dynamics.mean, dynamics.std, dynamics.cov, kf.work):
        return BAD_STATE
    cholesky(dynamics.cov, dynamics.cov)
    return FINE


@kernel
def _find_jacobians(dynamics: Dynamics, states: Matrix) -> int:
    transition, scales, size = dynamics.kf.transition, dynamics.scales, states.shape[1]
    for row in range(len(states)):
        span = transition.span
        begin_interval(transition, dynamics.chunk, row)
        is_repeat = dynamics.is_constant and row > 1 and transition.span == span  # row 0 has the start's L
        kind = FINE if is_repeat else _factor_noise(dynamics, states, row)
        if kind != FINE:
            return fault(kind, row)
        rank = 0
        for j in range(size):  # the columns of L that are not zero, each of which begins lower than the last
            scales[j] = dynamics.std[j] or scales[j]
            read_column(dynamics.cov, j, dynamics.jacobians[row, rank])
            rank += dynamics.cov[j, j] != 0
        dynamics.ranks[row] = rank
    for i in range(size):
        scales[i] = scales[i] or abs(states[len(states) // 2, i]) or 1.0
    # Only now is the number of sub-steps settled, as it must be for φ to be one function.
    for row in range(len(states)):
        flow(dynamics, states, row, size)
        if not all_finite(dynamics.point, 1 + size):
            return fault(BAD_STATE, row)
        for j in range(size):
            scale = 1 / scales[j]
            for i in range(size):
                dynamics.jacobians[row, dynamics.ranks[row] + j, i] = dynamics.point[i, 1 + j] * scale
    return FINE


@kernel
def _find_noises(dynamics: Dynamics, path: Path) -> None:
    """Solve L ξ = x - φ by forward substitution. What L cannot reach is the defect."""
    path.prior_cost = 0.0
    for row in range(len(path.states)):
        flow(dynamics, path.states, row, 0)
        defect = dynamics.defects[row]
        for i in range(len(defect)):
            defect[i] = dynamics.point[i, 0] - path.states[row, i]
        pivot = 0
        for j in range(dynamics.ranks[row]):
            while dynamics.jacobians[row, j, pivot] == 0:
                pivot += 1
            noise = path.noises[row, j] = -defect[pivot] / dynamics.jacobians[row, j, pivot]
            path.prior_cost += noise**2
            for i in range(len(defect)):
                defect[i] += noise * dynamics.jacobians[row, j, i]


def linearise(problem: Problem, dynamics: Dynamics, path: Path) -> None:
    """Find F and L along a path's states, and from them its noises, prior cost and defects."""
    if not dynamics.is_final:
        raise_fault(_find_jacobians(dynamics, path.states), problem, dynamics.chunk)
        dynamics.is_final = problem.equations.is_linear
    _find_noises(dynamics, path)
