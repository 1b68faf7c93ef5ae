"""The Kalman filter of a linear model that does not change with time, whose covariance comes to rest.

From then on a sample moves only the mean, by the gains of the last full step. A gap or another interval wakes it.
"""

import math

import numpy as np

from statespeech.discretisation.observation import measure, set_observation, whiten
from statespeech.discretisation.transition import begin_interval, move
from statespeech.kernels import Matrix, Struct, Vector, block, inline, inner, kernel, rows_of, struct, view
from statespeech.kernels.blocks import copy, write_columns
from statespeech.kernels.gaussian import gain_of, moments
from statespeech.methods.gaussian.filter import take_sample
from statespeech.methods.gaussian.kalman import Kalman
from statespeech.model.series import Chunk, span_before
from statespeech.runtime.faults import BAD_STATE, FINE, fault
from statespeech.runtime.record import Record, write_innovations

AT_REST = 1e-14  # the most that a step may change a row of the factor, in that row's standard deviation
LOOK_EVERY = 8  # samples


@struct
class Rest(Struct):
    kalman: Kalman
    span: float  # the interval for which the covariance is at rest; NaN if it is not
    before: Matrix  # the law before the latest step that was looked at
    no_noise: Matrix
    std: Vector
    cov: Matrix
    constant: float  # a sample's log-likelihood, but for its misfit


def rest(kalman: Kalman) -> Rest:
    size, width = kalman.backup.shape
    return Rest(
        kalman=kalman,
        span=math.nan,
        before=block(size, width),
        no_noise=block(kalman.transition.noises, 1),
        std=np.zeros(size),
        cov=np.zeros((size, size)),
        constant=0.0,
    )


@inner
def _is_unchanged(law: np.ndarray, before: np.ndarray, std: np.ndarray) -> bool:
    for j in range(1, 1 + len(law)):
        overlap = 0.0  # a column may have changed its sign, which is the same law
        for i in range(len(law)):
            overlap += law[i, j] / (std[i] or 1.0) * before[i, j] / (std[i] or 1.0)
        for i in range(len(law)):
            if not abs(law[i, j] - math.copysign(1.0, overlap) * before[i, j]) <= AT_REST * std[i]:
                return False
    return True


@inner
def _try_to_rest(rest: Rest, state: np.ndarray, std: np.ndarray) -> None:
    kalman, observation = rest.kalman, rest.kalman.observation
    if observation.seen == len(observation.y) and _is_unchanged(state, rest.before, std):
        moments(state, 1 + len(state), kalman.anchor, rest.std, rest.cov, kalman.work)
        rest.span, rest.constant = kalman.transition.span, observation.constant
        for spread in kalman.work.spreads:
            rest.constant -= math.log(spread)


@inline
def _is_undisturbed(rest: Rest, chunk: Chunk, row: int) -> bool:
    is_same = span_before(chunk, row)[0] == rest.span
    for channel in range(chunk.y.shape[1]):
        is_same &= not math.isnan(chunk.y[row, channel])
    return is_same


@inner
def _coast(rest: Rest, chunk: Chunk, row: int, record: Record, out: int) -> bool:
    """Take a sample with the mean alone. Returns whether that stays finite."""
    kalman, work, channels = rest.kalman, rest.kalman.work, len(rest.kalman.innovation)
    transition, observation, point, joint = kalman.transition, kalman.observation, kalman.point, kalman.trial
    for i in range(len(point)):
        point[i, 0] = kalman.law[channels + i, 0]
    begin_interval(transition, chunk, row)
    for substep in range(transition.substeps):
        move(transition, point, rest.no_noise, 1, substep, 1)
    set_observation(observation, chunk, row)
    measure(observation, point, rows_of(joint, 0, channels), 1)
    for i in range(channels):
        kalman.innovation[i] = observation.y[i] - joint[i, 0]
    whiten(observation, rows_of(joint, 0, channels), 1)
    for i in range(len(point)):
        joint[channels + i, 0] = point[i, 0]
    misfit = 0.0
    for channel in range(channels):
        residual = joint[channel, 0]
        misfit += residual**2 * work.precisions[channel]
        for later in range(np.uint64(channel + 1), np.uint64(channels + len(point))):
            joint[later, 0] -= gain_of(work, channel, later) * residual
    write_innovations(record, out, observation.y, kalman.innovation, joint, work)
    record.log_likelihoods[out], is_finite = rest.constant - misfit / 2, True
    for i in range(len(point)):
        record.mean[out, i] = kalman.law[channels + i, 0] = joint[channels + i, 0]
        record.std[out, i] = rest.std[i]
        is_finite &= math.isfinite(joint[channels + i, 0])
    entries = record.cov.shape[1] ** 2
    write_columns(view(rest.cov, 0, 1, entries), 1.0, view(record.cov, out * entries, entries, 1))
    return is_finite


@kernel
def advance_to_rest(rest: Rest, chunk: Chunk, record: Record, offset: int) -> int:
    kalman = rest.kalman
    state = rows_of(kalman.law, len(kalman.innovation), kalman.size)
    for row in range(len(chunk.t)):
        if _is_undisturbed(rest, chunk, row):
            if not _coast(rest, chunk, row, record, offset + row):
                return fault(BAD_STATE, row)
            continue
        rest.span, looks = math.nan, (chunk.index + row + 1) % LOOK_EVERY == 0
        if looks:
            copy(state, rest.before, 1 + len(state))
        code = take_sample(kalman, chunk, row, record, offset + row, rows_of(state, 0, 0))
        if code != FINE:
            return code
        if looks:
            _try_to_rest(rest, state, record.std[offset + row])
    return FINE
