"""How the noise reaches each component of the state: directly, through the drift, or never."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from statespeech.codegen.graph import Node, evaluate
from statespeech.codegen.symbols import is_symbolic
from statespeech.codegen.trace import Point
from statespeech.codegen.user_function import CallFailed
from statespeech.model.distributions import Law


def is_zero(value: Any) -> bool:
    return not isinstance(value, Node) and value == 0


def nonzero(values: np.ndarray) -> np.ndarray:
    return ~np.vectorize(is_zero, otypes=[bool])(values)


@dataclass
class NoiseStructure:
    g: np.ndarray
    v: np.ndarray  # (d, r)
    is_drawn: np.ndarray  # (d,): whether jumps or draws from `rng` move each component
    is_untraced: bool  # whether v is called in Python
    start: Law
    points: list[Point]  # three, at which the functions can be tried

    @cached_property
    def is_singular(self) -> bool:
        """Whether noise reaches some direction of the state only through the drift."""
        return self.v.shape[1] < len(self.v) or not self.rates.all()

    @cached_property
    def has_own_noises(self) -> bool:
        """Whether no noise moves two components, and no component has two noises."""
        moves = nonzero(self.v)
        return bool((moves.sum(axis=0) <= 1).all() and (moves.sum(axis=1) <= 1).all())

    @cached_property
    def rates(self) -> np.ndarray:
        """The variance that each component's own noise adds in unit time or in a discrete step; inf if it varies."""
        return np.where(self.is_drawn, math.inf, self._diffusion_rates())

    def _diffusion_rates(self) -> np.ndarray:
        if self.is_untraced:  # with no trace to read, v is tried at a few points
            with np.errstate(all="ignore"), suppress(CallFailed):
                tried = np.square([evaluate(self.v.flat, point) for point in self.points]).reshape(-1, *self.v.shape)
                return np.where((tried == tried[0]).all(axis=(0, 2)), tried[0].sum(axis=1), math.inf)
        return np.array([math.inf if is_symbolic(row) else np.square(row.astype(float)).sum() for row in self.v])

    @cached_property
    def depths(self) -> np.ndarray:
        """How often noise must pass through the drift to reach each component; inf if it never does."""
        depths, (origin, point, _) = np.where(self.rates == 0, math.inf, 0), self.points
        # The drift is tried on numbers, as the zeros in a matrix are data and do not show in its trace.
        with np.errstate(all="ignore"), suppress(CallFailed):
            for depth in range(1, len(self.v)):
                is_quiet = depths == math.inf
                if not (is_quiet.any() and (depths == depth - 1).any()):
                    break
                shaken = {**point, "state": np.where(is_quiet, point["state"], origin["state"])}
                depths[is_quiet & (evaluate(self.g, shaken) != evaluate(self.g, point))] = depth
        return depths

    @cached_property
    def frozen(self) -> np.ndarray:
        """The components that start uncertain and that no noise ever reaches, such as constants to be estimated."""
        is_doubted = (self.start.std > 0) & (self.rates == 0)
        return np.flatnonzero(is_doubted & (self.depths == math.inf) if is_doubted.any() else is_doubted)
