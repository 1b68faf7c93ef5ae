"""Bounds on the state, and the start that they leave."""

import math
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.model.arrays import as_floats
from statespeech.model.distributions import Law

TRIALS, LEAST_SHARE = 20_000, 0.01  # draws of a start, and how many of them must lie within the bounds
REACH = 7.0  # standard deviations, which no normal draw exceeds


def bounds_of(lower: Any, upper: Any, size: int) -> np.ndarray:
    """(2, d), infinite where there is no bound."""
    bounds = np.outer([-math.inf, math.inf], np.ones(size))
    for row, name, given in zip(bounds, ("lower", "upper"), (lower, upper)):
        values = as_floats(name, math.nan if given is None else given)
        if values.shape not in ((), (size,)):
            raise ModelError(f"{name} must be one number, or {size} with None for no bound, not shape {values.shape}")
        row[:] = np.where(np.isnan(values), row, values)
    if not (bounds[0] < bounds[1]).all():
        raise ModelError(f"lower must lie below upper, but they are {bounds[0]} and {bounds[1]}")
    return bounds


class Truncated(Law):
    """Another law, given that it lies within the bounds. Its moments are estimates."""

    has_density = False

    def __init__(self, law: Law, bounds: np.ndarray) -> None:
        self.law, self.bounds = law, bounds
        kept = self._keep(law.sample(TRIALS, np.random.default_rng(0)))
        if len(kept) < LEAST_SHARE * TRIALS:
            raise ModelError(f"x0 must lie within the bounds {bounds[0]} and {bounds[1]}, but is {law}")
        self.share = len(kept) / TRIALS
        deviations = kept - kept[0]  # a component that is known then stays exact
        self._set_moments(kept[0] + deviations.mean(axis=0), np.atleast_2d(np.cov(deviations.T)))

    def _keep(self, x: np.ndarray) -> np.ndarray:
        return x[((self.bounds[0] <= x) & (x <= self.bounds[1])).all(axis=1)]

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        kept = np.empty((0, len(self.mean)))
        while len(kept) < count:
            kept = np.vstack([kept, self._keep(self.law.sample(math.ceil((count - len(kept)) / self.share), rng))])
        return kept[:count]

    def support(self) -> np.ndarray:
        return np.clip(self.law.support(), *self.bounds)


def confined(start: Law, bounds: np.ndarray) -> Law:
    if not np.isfinite(bounds).any():
        return start
    low, high = start.mean + np.outer([-REACH, REACH], start.std) if start.is_gaussian else start.support()
    return start if ((bounds[0] <= low) & (high <= bounds[1])).all() else Truncated(start, bounds)
