"""Sums over the neighbours of each row."""

import numpy as np

from statespeech.kernels import kernel
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.audio.float32 import FLOATS, zeros


@kernel
def pool_rows(x: np.ndarray, counted: np.ndarray, spans: np.ndarray, stride: int) -> np.ndarray:
    """For each (least, most, divisor) in `spans`, side by side: Σ x[t - k·stride] / divisor for least ≤ k ≤ most.

    Only the rows that are `counted` are summed. They are float32, and a multiple of 16 long.
    """
    count, width = x.shape
    out = np.empty((count, len(spans) * width), np.float32)
    for t in range(count):
        for k in range(len(spans)):
            least, most = max(spans[k, 0], -((count - 1 - t) // stride)), min(spans[k, 1], t // stride)
            share = np.float32(1 / spans[k, 2])
            for column in range(0, width, FLOATS):
                summed = zeros()
                for back in range(least, most + 1):
                    if counted[np.uint64(t - back * stride)]:
                        summed += load(x, t - back * stride, column)
                store(out, t, k * width + column, summed * share)
    return out
