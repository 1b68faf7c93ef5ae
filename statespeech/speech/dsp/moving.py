"""Statistics of a track (T,) over each frame, with some frames before it and after. The end frames repeat."""

import numpy as np

from statespeech.kernels import inline, kernel


@kernel
def moving_mean(x: np.ndarray, before: int, after: int) -> np.ndarray:
    """In float64."""
    out = np.zeros(len(x))
    for t in range(len(x)):
        for near in range(t - before, t + after + 1):
            out[t] += x[min(max(near, 0), len(x) - 1)]
        out[t] /= before + 1 + after
    return out


@kernel
def moving_max(x: np.ndarray, before: int, after: int) -> np.ndarray:
    """In float64."""
    out = np.empty(len(x))
    best = 0  # where the last window's maximum lies, so that most windows need no search
    for t in range(len(x)):
        first, last = max(t - before, 0), min(t + after, len(x) - 1)
        start = last
        if t == 0 or best < first:
            best = start = first
        for near in range(start, last + 1):
            if x[near] >= x[best]:
                best = near
        out[t] = x[best]
    return out


@inline
def ramp(x: float, ends: tuple[float, float], values: tuple[float, float]) -> float:
    """`np.interp` between two points, for kernels."""
    return values[0] + (values[1] - values[0]) * min(max((x - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)
