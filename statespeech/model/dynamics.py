"""Dynamics other than drift and diffusion: steps in discrete time, jumps, and events at known times."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError
from statespeech.model.arrays import frozen


@dataclass(frozen=True, eq=False)
class Discrete:
    """As `g`: X[k+1] = f(X[k], t[k]) + v ξ[k], with standard normal ξ and one step for each sample.

    With `dt`, it takes the fewest equal steps no longer than that between samples, and f and v may name `dt`, the
    step's length. f may name `rng`, which has the methods of NumPy's `Generator` and obeys the run's seed.
    """

    f: Any
    dt: float | None = None

    def __post_init__(self) -> None:
        is_number = isinstance(self.dt, Real) and not isinstance(self.dt, np.timedelta64)
        if self.dt is not None and not (is_number and 0 < self.dt < math.inf):
            raise ModelError(f"a Discrete's dt must be a positive number, in the model's unit of time, not {self.dt!r}")


@dataclass(frozen=True, eq=False)
class Jump:
    """`rate(x, t)` times in unit time, at random, the state gains `size(x, t, rng)` (d,). Either may be a constant.

    A model with only jumps is a reaction network, and is simulated exactly unless a rate changes smoothly with t.
    """

    rate: Any
    size: Any


@dataclass(frozen=True, eq=False)
class Event:
    """At each of the `times`, the state x becomes `effect(x, t)`, which may also name `rng`.

    A sample at the same time sees the state before the event.
    """

    times: Any
    effect: Any

    def __post_init__(self) -> None:
        vars(self)["times"] = frozen("an Event's times", self.times).reshape(-1)
        if not callable(self.effect):
            raise ModelError("an Event's effect must be a function that gives the new state, as lambda x: x + dose")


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
