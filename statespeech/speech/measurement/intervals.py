"""Sets of time intervals, as arrays (n, 2) of starts and ends."""

from collections.abc import Iterable, Sequence

import numpy as np


def merged(spans: Iterable[Sequence[float]]) -> np.ndarray:
    """The stretches (n, 2) that some spans cover, in order and apart."""
    stretches: list[list[float]] = []
    for start, end in sorted(map(tuple, spans)):
        if end > start:
            if stretches and start <= stretches[-1][1]:
                stretches[-1][1] = max(stretches[-1][1], end)
            else:
                stretches.append([start, end])
    return np.array(stretches).reshape(-1, 2)


def time_within(stretches: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The seconds of each span (k, 2) that lie in stretches like those from `merged`."""
    if not len(stretches):
        return np.zeros(len(spans))
    covered = np.cumsum(np.diff(stretches) * [0, 1])
    return np.diff(np.interp(spans, stretches.ravel(), covered))[:, 0]
