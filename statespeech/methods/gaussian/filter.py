"""The extended Kalman filter's pass over the samples."""

import math

from statespeech.discretisation.transition import begin_interval
from statespeech.kernels import Matrix, inline, kernel, rows_of
from statespeech.kernels.gaussian import condition
from statespeech.methods.gaussian.kalman import Kalman, find_mode, predict
from statespeech.methods.gaussian.rts_smoother import History, remember
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_OBSERVATION, BAD_STATE, FINE, fault, fault_on_arrival
from statespeech.runtime.record import Record, write_estimate


@inline
def take_sample(kalman: Kalman, chunk: Chunk, row: int, record: Record, out: int, anchors: Matrix) -> int:
    """Predict and condition, and write row `out` of the record. Returns a fault's code, or `FINE`."""
    observation, size, channels = kalman.observation, kalman.size, len(kalman.innovation)
    begin_interval(kalman.transition, chunk, row)
    has_moved = predict(kalman)
    code = fault_on_arrival(has_moved, rows_of(kalman.law, channels, size), 1 + size, observation, chunk, row)
    if code != FINE:
        return code
    for i in range(size if kalman.anchored else 0):
        kalman.anchor[i] = anchors[out, i]
    record.log_likelihoods[out] = 0.0
    if observation.seen:
        # The factor is triangular, so what h reads depends on only the first few components of z.
        if not find_mode(kalman, observation.reach):
            return fault(BAD_OBSERVATION, row)
        dof = math.inf if kalman.anchored else observation.dof
        gain = condition(kalman.law, channels, 1 + observation.reach, dof, kalman.work)
        record.log_likelihoods[out] = observation.constant + gain
    is_finite = write_estimate(record, out, observation.y, kalman.innovation, kalman.law, 1 + size, kalman.work)
    return FINE if is_finite else fault(BAD_STATE, row)


@kernel
def advance(kalman: Kalman, chunk: Chunk, record: Record, offset: int, past: History, anchors: Matrix) -> int:
    kalman.anchored = len(anchors) > 0
    for row in range(len(chunk.t)):
        code = take_sample(kalman, chunk, row, record, offset + row, anchors)
        if code != FINE:
            return code
        if len(past.laws):
            remember(past, offset + row, rows_of(kalman.law, len(kalman.innovation), 2 * kalman.size))
    return FINE
