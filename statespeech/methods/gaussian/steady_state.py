"""The steady-state Kalman filter, for a linear model that does not change with time.

Once P has converged, so have S and K, and a sample needs only the fixed-gain update m = m⁻ + K (y - h(m⁻)). That is two
to five times as fast. A missing value or another interval brings the full step back.
"""

import math
from collections.abc import Collection

import numpy as np

from statespeech.discretisation.observation import measure, set_observation, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import begin_interval, move
from statespeech.kernels import Block, Struct, Zeros, inline, inner, kernel, rows_of, view
from statespeech.kernels.blocks import copy, write_columns
from statespeech.kernels.columns import copy_columns
from statespeech.kernels.gaussian import gain_of, moments
from statespeech.methods.gaussian.filter import KalmanFilter, filter_step
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.methods.gaussian.run import GaussianRun
from statespeech.model.series import Chunk, span_before
from statespeech.runtime.faults import BAD_STATE, FINE, fault, raise_fault
from statespeech.runtime.record import Record, write_innovations

CONVERGED = 1e-14  # the most that a step may change a row of the factor, in that row's standard deviation
CHECK_EVERY = 8  # samples


class SteadyState(Struct):
    span: float = math.nan  # the interval for which P has converged, if it has
    before = Block("d, 1 + d")  # the law before the latest step that was checked
    means = Block("m + d, 1")  # the whitened residuals, and the state
    no_noise = Block("r, 1")
    std = Zeros("d")
    cov = Zeros("d, d")
    constant: float = 0.0  # a sample's log-likelihood at zero innovation


@inner
def _has_converged(law: np.ndarray, before: np.ndarray, std: np.ndarray) -> bool:
    for j in range(1, 1 + len(law)):
        overlap = 0.0  # a column may have changed its sign, which is the same law
        for i in range(len(law)):
            overlap += law[i, j] / (std[i] or 1.0) * before[i, j] / (std[i] or 1.0)
        for i in range(len(law)):
            if not abs(law[i, j] - math.copysign(1.0, overlap) * before[i, j]) <= CONVERGED * std[i]:
                return False
    return True


@inline
def _fix_gain(steady: SteadyState, kf: KalmanFilter, mean: np.ndarray) -> None:
    """K itself stays in `kf.work`, where the last full update left it."""
    moments(kf.state, 1 + len(kf.state), mean, steady.std, steady.cov, kf.work)
    steady.span = kf.transition.span
    steady.constant = kf.observation.constant
    for spread in kf.work.spreads:
        steady.constant -= math.log(spread)


@inline
def _is_steady(steady: SteadyState, chunk: Chunk, row: int) -> bool:
    is_same = span_before(chunk, row)[0] == steady.span
    for channel in range(chunk.y.shape[1]):
        is_same &= not math.isnan(chunk.y[row, channel])
    return is_same


@inner
def _fixed_gain_step(steady: SteadyState, kf: KalmanFilter, chunk: Chunk, row: int, record: Record, out: int) -> bool:
    """Returns whether the mean stays finite."""
    means = steady.means
    channels = len(kf.residuals)
    residuals, m = rows_of(means, 0, channels), rows_of(means, channels, len(kf.state))
    copy_columns(kf.state, m, 1)
    begin_interval(kf.transition, chunk, row)
    for substep in range(kf.transition.substeps):
        move(kf.transition, m, steady.no_noise, 1, substep, 1)  # m⁻ = f(m)

    set_observation(kf.observation, chunk, row)
    measure(kf.observation, m, residuals, 1)
    for i in range(channels):
        kf.innovation[i] = kf.observation.y[i] - residuals[i, 0]
    whiten(kf.observation, residuals, 1)
    misfit = 0.0
    for channel in range(channels):  # m = m⁻ + K (y - h(m⁻)), a channel at a time
        residual = means[channel, 0]
        misfit += residual**2 * kf.work.precisions[channel]
        for later in range(np.uint64(channel + 1), np.uint64(len(means))):
            means[later, 0] -= gain_of(kf.work, channel, later) * residual

    write_innovations(record, out, kf.observation.y, kf.innovation, residuals, kf.work)
    record.log_likelihoods[out] = steady.constant - misfit / 2
    entries = record.cov.shape[1] ** 2
    write_columns(view(steady.cov, 0, 1, entries), 1.0, view(record.cov, out * entries, entries, 1))
    is_finite = True
    for i in range(len(m)):
        record.mean[out, i] = kf.state[i, 0] = m[i, 0]
        record.std[out, i] = steady.std[i]
        is_finite &= math.isfinite(m[i, 0])
    return is_finite


@kernel
def _advance(steady: SteadyState, kf: KalmanFilter, chunk: Chunk, record: Record, offset: int, past: History) -> int:
    for row in range(len(chunk.t)):
        out = offset + row
        if _is_steady(steady, chunk, row):
            if not _fixed_gain_step(steady, kf, chunk, row, record, out):
                return fault(BAD_STATE, row)
            continue
        steady.span = math.nan
        is_checked = (chunk.index + row + 1) % CHECK_EVERY == 0
        if is_checked:
            copy(kf.state, steady.before, 1 + len(kf.state))
        code = filter_step(kf, chunk, row, record, out, past)
        if code != FINE:
            return code
        is_complete = kf.observation.seen == len(kf.residuals) and not kf.work.certain
        if is_checked and is_complete and _has_converged(kf.state, steady.before, record.std[out]):
            _fix_gain(steady, kf, record.mean[out])
    return FINE


class SteadyStateRun(GaussianRun):
    def __init__(self, problem: Problem, keep: Collection[str], kf: KalmanFilter) -> None:
        super().__init__(problem, keep, kf)
        self.steady = SteadyState(problem.sizes)

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(_advance(self.steady, self.kf, chunk, record, offset, self.past), self.problem, chunk)
