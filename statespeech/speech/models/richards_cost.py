"""Eq. 1 of Richards et al. as the parts of a `Model`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import statespeech as ss

FLAT = 1e6  # a start this many times wider than one step's noise adds nothing to the cost


def richards_cost(
    size: int, k: float, a1: ArrayLike, a2: ArrayLike, drive: float = 1.0, start_std: float | None = None
) -> dict[str, Any]:
    """The g, v, w and x0 with which `AnalysisBySynthesis` minimises, over `size` parameters A,

        C = k Σ |h(A[t]) - y[t]|² + Σ |A[t] + a1 A[t-1] + a2 A[t-2]|².

    The state is (A[t], A[t-1]), and the result's `cost` is C / drive². `a1` and `a2` may differ between parameters.
    With a2 = 0 the second sum begins at the second frame instead of the third.

    `drive` is the deviation that the second sum's terms are expected to have. It sets the error bars but does not
    move the minimum. Eq. 1 puts no cost on the first shape; `start_std` adds one, which the filters need.
    """
    if not (isinstance(size, int | np.integer) and size > 0):
        raise ValueError(f"size must be the number of articulatory parameters, not {size!r}.")
    for name, value in {"k": k, "drive": drive, "start_std": 1 if start_std is None else start_std}.items():
        if np.ndim(value) or not 0 < value < np.inf:
            raise ValueError(f"{name} must be one positive number, not {value!r}.")
    flat = ss.Gaussian(np.zeros(2 * size), std=FLAT * drive)
    return {
        "g": ss.second_order(per_parameter("a1", a1, size), per_parameter("a2", a2, size)),
        "v": np.repeat([drive, 0.0], size),
        "w": ss.PerSample(drive / np.sqrt(k)),
        "x0": flat if start_std is None else steady_start(size, start_std),
    }


def steady_start(size: int, std: float) -> ss.Gaussian:
    """The law of (A[0], A[-1]) for a shape that is unknown but moves slowly."""
    return ss.Gaussian(np.zeros(2 * size), cov=std**2 * np.kron([[1, 0.99], [0.99, 1]], np.eye(size)))


def per_parameter(name: str, value: ArrayLike, size: int) -> np.ndarray:
    """One finite number for each parameter."""
    if np.shape(value) not in ((), (size,)) or not np.isfinite(value).all():
        raise ValueError(f"{name} must be a finite number, or one for each of the {size} parameters, not {value!r}.")
    return np.full(size, value, float)
