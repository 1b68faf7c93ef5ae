"""The Kalman update for a sample with no noise in some channel, so that R is singular.

The usual formulas hold as long as S = H P⁻ Hᵀ + R is not singular too. Where it is, the channel was certain before it
was seen, and as with a pseudo-inverse of S it adds nothing to the state or the likelihood. In floating point such an S
is not zero but rounding, so this finds how large that can be: H times the rounding of the state, which is in
proportion to its mean and to the largest spread that it has had.
"""

import math

import numpy as np

from statespeech.discretisation.observation import measure
from statespeech.discretisation.problem import Problem
from statespeech.kernels import Block, Struct, Zeros, closure, inline, invoke, rows_of
from statespeech.kernels.blocks import fill
from statespeech.kernels.gram import VANISHED
from statespeech.methods.gaussian.filter import KalmanFilter
from statespeech.model.traced.noise_structure import nonzero

RESOLUTION = 1e-13  # of a number: its rounding, after many steps


class ExactSamples(Struct):
    is_linearised: bool  # whether `measure` takes directions, or else points
    magnification: float  # of a mean's rounding, by the method's differences
    index: int = -1  # of the latest sample
    peaks = Zeros("d")  # each component's largest standard deviation so far
    roundings = Zeros("d")
    probe = Block("d, 1 + d")  # the mean, and a step of one rounding along each component
    hx = Block("m, 1 + d")


@inline
def _spread(law: np.ndarray, row: int) -> float:
    variance = 0.0
    for column in range(1, law.shape[1]):
        variance += law[row, column] ** 2
    return math.sqrt(variance)


@inline
def _round_state(exact: ExactSamples, kf: KalmanFilter) -> None:
    is_new_run = kf.index < exact.index or exact.index < 0
    exact.index = kf.index
    for j in range(len(kf.state)):
        mean = kf.state[j, 0]
        exact.peaks[j] = max(_spread(kf.start, j) if is_new_run else exact.peaks[j], _spread(kf.state, j))
        exact.roundings[j] = RESOLUTION * (exact.peaks[j] + exact.magnification * abs(mean))
        fill(rows_of(exact.probe, j, 1), 0.0 if exact.is_linearised else mean, 1 + len(kf.state))
        exact.probe[j, 0] = mean
        exact.probe[j, 1 + j] += exact.roundings[j]


@inline
def _round_channels(exact: ExactSamples, kf: KalmanFilter) -> None:
    """Carry the state's rounding through h and through the whitening, into the workspace of `condition`."""
    observation, roundings, hx = kf.observation, kf.work.roundings, exact.hx
    measure(observation, exact.probe, hx, 1 + observation.reach)
    for i in range(len(hx)):
        if math.isnan(observation.y[i]):
            continue
        rounding = VANISHED + RESOLUTION * exact.magnification * abs(observation.y[i])
        for j in range(observation.reach):
            rounding += abs(hx[i, 1 + j] - (0.0 if exact.is_linearised else hx[i, 0]))
        for j in range(i):
            rounding += abs(observation.factor[i, j]) * roundings[j]
        roundings[i] = rounding * observation.scales[i]
    for i in range(len(hx)):
        if observation.factor[i, i] != 0:
            roundings[i] = 0.0


def _update(exact: ExactSamples, kf: KalmanFilter) -> None:
    _round_state(exact, kf)
    _round_channels(exact, kf)
    invoke(kf.update, (kf,))
    kf.work.roundings[:] = 0.0
    kf.log_likelihood -= kf.work.certain * kf.observation.unit_constant
    for j in range(len(kf.state)):
        if _spread(kf.state, j) <= RESOLUTION * exact.peaks[j]:
            kf.state[j, 1:] = 0.0


def _is_nearly_singular(cov: np.ndarray) -> bool:
    try:
        return bool((np.linalg.cholesky(cov).diagonal() ** 2 < 1e-8 * cov.diagonal()).any())
    except np.linalg.LinAlgError:
        return True


def allow_exact_samples(problem: Problem, kf: KalmanFilter, is_linearised: bool, magnification: float = 1.0) -> None:
    """Give the filter its `exact_update`, if w could call for one."""
    equations = problem.equations
    w = equations.w
    if w.dtype != object:
        may_be_exact = not w.all() if w.ndim == 1 else _is_nearly_singular(w)
    elif equations.is_heteroscedastic and is_linearised:  # that R(x) vanishes at the mean says little of R nearby
        may_be_exact = not nonzero(w if w.ndim == 1 else w.diagonal()).all()
    else:
        may_be_exact = True
    if may_be_exact and equations.dof == math.inf:
        kf.observation.takes_exact = True
        exact = ExactSamples(problem.sizes, is_linearised=is_linearised, magnification=magnification)
        kf.exact_update = closure(_update, exact)
