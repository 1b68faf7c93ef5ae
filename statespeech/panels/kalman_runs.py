"""One subject's Kalman filter at many values of the parameters, in one call.

A subject's series is short, so a call from Python for each would cost several times as much as the filtering.
"""

import numpy as np

from statespeech.kernels import kernel
from statespeech.methods.gaussian.filter import KalmanFilter, advance
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.model.series import Chunk
from statespeech.runtime.faults import FINE
from statespeech.runtime.record import Record


@kernel
def run_each(
    kf: KalmanFilter,
    chunk: Chunk,
    record: Record,
    past: History,
    values: np.ndarray,
    starts: np.ndarray,
    terms: np.ndarray,
) -> int:
    """Fill `terms` (runs, T), given `values` (runs, k) for a `Family`'s inputs and [m | L] for each run or for all.

    Returns how many runs came before the first fault.
    """
    own = chunk.inputs.shape[1] - values.shape[1]
    for run in range(len(values)):
        for row in range(len(chunk.t)):
            for j in range(values.shape[1]):
                chunk.inputs[row, own + j] = values[run, j]
        for i in range(starts.shape[1]):
            for j in range(starts.shape[2]):
                kf.start[i, j] = starts[min(run, len(starts) - 1), i, j]
        if advance(kf, chunk, record, 0, past) != FINE:
            return run
        for row in range(len(chunk.t)):
            terms[run, row] = record.log_likelihoods[row]
    return len(values)
