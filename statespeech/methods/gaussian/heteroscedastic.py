"""The one covariance R that a Kalman update uses, where the noise has a covariance R(x) that depends on the state.

The innovation's covariance is S = Cov h(x) + E R(x), under the prediction. With E R(x) as R, the update is therefore
the best that is linear in the sample. The EKF approximates it by R(m⁻), as it does every expectation. The UKF uses the
spherical cubature rule, which is exact for a quadratic R(x), and whose positive weights keep the mean a covariance.
"""

import math

import numpy as np

from statespeech.discretisation.observation import set_noise
from statespeech.discretisation.problem import Problem
from statespeech.kernels import Block, Closure, Integers, Struct, Zeros, closure, rows_of
from statespeech.kernels.blocks import fill
from statespeech.kernels.gaussian import cholesky
from statespeech.methods.gaussian.filter import KalmanFilter
from statespeech.model.traced.couplings import states_read


class Cubature(Struct):
    read: Integers  # the k components that w reads
    factor = Zeros("len(read), len(read)")  # of their covariance
    points = Block("d, 2 * len(read)")  # m⁻ ± √k times each of its columns


def _at_mean(_: Cubature, kf: KalmanFilter) -> None:
    set_noise(kf.observation, kf.state, 1)


def _by_cubature(rule: Cubature, kf: KalmanFilter) -> None:
    state, read, factor = kf.state, rule.read, rule.factor
    for a in range(len(read)):
        for b in range(a + 1):
            factor[a, b] = 0.0
            for column in range(1, 1 + len(state)):
                factor[a, b] += state[read[a], column] * state[read[b], column]
    cholesky(factor, factor)
    for i in range(len(state)):
        fill(rows_of(rule.points, i, 1), state[i, 0], 2 * len(read))
    radius = math.sqrt(len(read))
    for a in range(len(read)):
        for b in range(a + 1):
            rule.points[read[a], 2 * b] += radius * factor[a, b]
            rule.points[read[a], 2 * b + 1] -= radius * factor[a, b]
    set_noise(kf.observation, rule.points, 2 * len(read))


def noise_at_mean() -> Closure:
    return closure(_at_mean, Cubature(read=np.zeros(0, np.int64), d=0))


def expected_noise(problem: Problem) -> Closure:
    is_read = states_read(list(problem.equations.w.flat), problem.size).any(axis=0)
    if not is_read.any():
        return noise_at_mean()
    return closure(_by_cubature, Cubature(problem.sizes, read=np.flatnonzero(is_read)))
