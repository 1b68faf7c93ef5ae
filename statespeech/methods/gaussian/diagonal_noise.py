"""The EKF's prediction for many states with a diagonal Q, whose G then fits in one column. It saves up to 30%."""

from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import move
from statespeech.kernels import Closure, closure
from statespeech.kernels.gaussian import MANY_ROWS, fold_noises
from statespeech.methods.gaussian.filter import KalmanFilter
from statespeech.methods.gaussian.linearisation import UnitNoises, noise_directions


def has_diagonal_noise(problem: Problem, rows: int) -> bool:
    is_one_step = problem.is_fixed_step or (problem.is_separate and not problem.equations.events)
    is_suited = rows >= MANY_ROWS and is_one_step and problem.is_affine_in_noise
    return is_suited and problem.equations.noise_structure.has_own_noises


def _predict(noises: UnitNoises, kf: KalmanFilter, first: int, steps: int) -> None:
    q = noise_directions(noises, first, kf.transition.noises)
    move(kf.transition, kf.state, q, kf.columns + 1, first, steps)  # [f(m) | F L | √diag Q]
    fold_noises(kf.carried, len(kf.state), kf.columns + 1, kf.work)


def diagonal_predict(noises: UnitNoises) -> Closure:
    noises.blocks[:, 1:] = noises.blocks[:, :1]  # every noise shares the first one's column
    return closure(_predict, noises)
