"""Laplace's approximation about a path a: the `ekf` with F and H taken along a, instead of at its own means.

m⁻ = f(a) + F (m - a), and ŷ = h(a) + H (m⁻ - a). Its smoother's covariances invert the Gauss–Newton Hessian.
"""

import math

import numpy as np

from statespeech.discretisation.observation import set_noise, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import move
from statespeech.kernels import Matrix, Struct, Vector, closure
from statespeech.kernels.columns import read_column, write_column
from statespeech.kernels.gaussian import student_weight, triangularise
from statespeech.methods.gaussian.ekf import extended_filter
from statespeech.methods.gaussian.filter import KalmanFilter, kalman_update
from statespeech.methods.gaussian.linearisation import (
    UnitNoises,
    expand_about,
    extrapolate,
    measure_about,
    noise_directions,
    unit_noises,
)


class Nominal(Struct):
    noises: UnitNoises
    path: Matrix
    point: Vector  # the linearisation point, which follows the noiseless model between samples


def _predict(nominal: Nominal, kf: KalmanFilter, first: int, steps: int) -> None:
    q = noise_directions(nominal.noises, first, steps * kf.transition.noises)
    columns = kf.columns + len(q)
    expand_about(kf.state, nominal.point if first else nominal.path[kf.index - 1], columns)
    move(kf.transition, kf.state, q, columns + 1, first, steps)
    read_column(kf.state, 0, nominal.point)
    extrapolate(kf.state, columns)
    triangularise(kf.carried, len(kf.carried), columns, kf.work)


def _noise_on_path(nominal: Nominal, kf: KalmanFilter) -> None:
    write_column(nominal.path[kf.index], kf.backup, 0)
    set_noise(kf.observation, kf.backup, 1)


def _update(nominal: Nominal, kf: KalmanFilter) -> None:
    columns = 1 + kf.observation.reach
    measure_about(kf, nominal.path[kf.index], columns)
    for i in range(len(kf.residuals)):
        kf.innovation[i] = kf.observation.y[i] - kf.residuals[i, 0] - kf.residuals[i, columns]
    whiten(kf.observation, kf.residuals, columns + 1)
    for i in range(len(kf.residuals)):  # Student's noise becomes Gaussian, with its weights on the path
        weight = math.sqrt(student_weight(kf.residuals[i, 0] ** 2, kf.observation.dof))
        for j in range(columns + 1):
            kf.residuals[i, j] *= weight
    extrapolate(kf.residuals, columns)
    kalman_update(kf, columns, math.inf)


def laplace_filter(problem: Problem, path: np.ndarray) -> KalmanFilter:
    kf = extended_filter(problem, smoothing=True)
    noises = unit_noises(kf.transition.steps_per_call * problem.noises, problem.size, *kf.carried.shape)
    nominal = Nominal(noises=noises, path=np.ascontiguousarray(path), point=np.zeros(problem.size))
    kf.predict = closure(_predict, nominal)
    kf.update = closure(_update, nominal)
    if problem.equations.is_heteroscedastic:
        kf.set_noise = closure(_noise_on_path, nominal)
    return kf
