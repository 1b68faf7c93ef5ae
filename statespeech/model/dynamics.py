"""Dynamics that are given in discrete time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError


@dataclass(frozen=True, eq=False)
class Discrete:
    """As `g`: X[k+1] = f(X[k], t[k]) + v ξ[k], with standard normal ξ and one step for each sample."""

    f: Any


def second_order(a1: ArrayLike, a2: ArrayLike) -> Discrete:
    """The dynamics in Richards' eq. 1, A[t] + a1 A[t-1] + a2 A[t-2] = noise, on the state (A[t], A[t-1]).

    a1 and a2 are numbers, or have one for each component of A. `speech.richards_cost` gives the rest of the equation.
    """
    first, second = np.array(a1, float)[()], np.array(a2, float)[()]

    def following(x: np.ndarray) -> np.ndarray:
        if len(x) % 2:
            raise ModelError("second_order needs the state (A[t], A[t-1]), which has an even number of components")
        current, previous = x[: len(x) // 2], x[len(x) // 2 :]
        return np.concatenate([-first * current - second * previous, current])

    return Discrete(following)
