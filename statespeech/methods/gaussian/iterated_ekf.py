"""The iterated EKF's update: h is linearised at the posterior mode, which Gauss–Newton steps with halving find.

With x = m⁻ + L⁻ z, the mode minimises |z|² / 2 + |R^-½ (h(x) - y)|² / 2, or the same with Student's loss. An exact
channel is a constraint, for which that cost cannot judge a step, so then full steps are taken.
"""

import math

import numpy as np

from statespeech.discretisation.observation import measure, whiten
from statespeech.discretisation.problem import Problem
from statespeech.kernels import Block, Closure, Struct, Zeros, closure, inline, inner, rows_of
from statespeech.kernels.blocks import copy
from statespeech.kernels.columns import read_column
from statespeech.kernels.gaussian import condition, make_standard, penalty
from statespeech.methods.gaussian.filter import KalmanFilter, form_residuals, kalman_update
from statespeech.methods.gaussian.linearisation import extrapolate, measure_about

CONVERGED = 1e-12  # a relative change of the cost


class Iterated(Struct):
    iterations: int
    z = Zeros("reach")  # as many components as h reads
    best_z = Zeros("reach")
    point = Zeros("d")  # the linearisation point
    joint = Block("m + reach, columns")  # rows: the whitened residuals, and z


@inline
def _misfit(kf: KalmanFilter) -> float:
    misfit = 0.0
    for i in range(len(kf.residuals)):
        misfit += penalty(kf.residuals[i, 0] ** 2, kf.observation.dof)
    return misfit


@inner
def _relinearise(iekf: Iterated, kf: KalmanFilter, z: np.ndarray) -> float:
    """Linearise h at m⁻ + L⁻ z, and return the cost there."""
    columns = 1 + len(z)
    read_column(kf.state, 0, iekf.point)
    cost = 0.0
    for j in range(len(z)):
        cost += z[j] ** 2 / 2
        for i in range(len(iekf.point)):
            iekf.point[i] += kf.state[i, 1 + j] * z[j]
    measure_about(kf, iekf.point, columns)
    whiten(kf.observation, kf.residuals, columns + 1)
    cost += _misfit(kf)
    extrapolate(kf.residuals, columns)
    return cost


@inline
def _gauss_newton_step(iekf: Iterated, kf: KalmanFilter) -> None:
    """Set z to its posterior mean under the current linearisation."""
    channels = len(kf.residuals)
    law_of_z = rows_of(iekf.joint, channels, len(iekf.z))
    copy(kf.residuals, rows_of(iekf.joint, 0, channels), kf.residuals.shape[1])
    make_standard(law_of_z)
    condition(iekf.joint, channels, 1 + len(iekf.z), kf.observation.dof, kf.work)
    read_column(law_of_z, 0, iekf.z)


def _update(iekf: Iterated, kf: KalmanFilter) -> None:
    z, best_z, columns = iekf.z, iekf.best_z, 1 + len(iekf.z)
    measure(kf.observation, kf.state, kf.residuals, columns)
    form_residuals(kf, columns)
    z[:] = 0.0
    best = _misfit(kf)
    improved = True
    for _ in range(iekf.iterations - 1):
        for j in range(len(z)):
            if improved:
                best_z[j] = z[j]
            else:
                z[j] = (z[j] + best_z[j]) / 2
        if improved:
            _gauss_newton_step(iekf, kf)
        cost = _relinearise(iekf, kf, z)
        converged = abs(cost - best) <= CONVERGED * (1 + best)
        improved = converged or cost < (math.inf if kf.observation.exact else best)
        if converged:
            break
        if improved:
            best = cost
    if not improved:
        _relinearise(iekf, kf, best_z)
    kalman_update(kf, columns, kf.observation.dof)


def iterated_update(problem: Problem, columns: int, iterations: int) -> Closure:
    return closure(
        _update, Iterated(problem.sizes, iterations=iterations, reach=problem.equations.reach, columns=columns)
    )
