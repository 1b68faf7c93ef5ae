"""What the search knows of the likelihood: its terms at a point, and their slopes by finite differences.

Steps are measured in standard errors, which the terms' own scatter gives, so that nothing depends on units.
"""

import math
from typing import NamedTuple

import numpy as np

from statespeech.fitting.free import Free
from statespeech.fitting.likelihood import Likelihood
from statespeech.methods.gaussian.ekf import GaussianFilter

DIFFERENCE = 1e-5  # standard errors, for a smooth likelihood
LONGEST_STEP = 3.0  # in a logarithmic coordinate
SINGULAR = 1e-9  # an eigenvalue of the scores' correlations
INVALID = (ValueError, ArithmeticError)  # `ModelError` is one, and the user's x0 may raise either


class Point(NamedTuple):
    place: np.ndarray  # in `Free`'s coordinates
    terms: np.ndarray
    height: float  # their sum; minus infinity where the model cannot run


class Slopes(NamedTuple):
    gradient: np.ndarray
    information: np.ndarray  # the scores' outer product, which near the top stands for minus the Hessian


def whitener(information: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns that are each one standard error long, over the active coordinates. Also the directions with none."""
    scale = np.where(active, information.diagonal(), np.inf) ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    nulls = values.searchsorted(SINGULAR)
    return scale[:, None] * vectors[:, nulls:] / np.sqrt(values[nulls:]), vectors[:, :nulls]


class Landscape:
    def __init__(self, likelihood: Likelihood, free: Free) -> None:
        self.likelihood, self.free = likelihood, free
        self.noise = 0.0  # the standard deviation of a Monte Carlo likelihood
        terms = likelihood.terms(free.start)
        self._keep_signs(terms)
        self.start = Point(free.coordinates(free.start), terms, float(terms.sum()))
        self.bounded = free.bounded
        self.steps = 1e-6 * np.where(self.bounded | (free.start == 0), 1.0, np.abs(free.start))
        self.least_steps = 1e-6 * self.steps  # to start from, as wild slopes elsewhere can leave one too short to feel

    def terms(self, values: np.ndarray, draw: int = 0) -> np.ndarray:
        try:
            return self.likelihood.terms(values, draw)
        except INVALID:
            return np.full(1, -np.inf)

    def at(self, place: np.ndarray) -> Point:
        terms = self.terms(self.free.values(place))
        height = float(terms.sum())
        return Point(place, terms, height if math.isfinite(height) else -math.inf)

    def _keep_signs(self, here: np.ndarray) -> None:
        """Bound at zero whatever cannot cross it, like a variance, or is the same beyond it, like a deviation."""
        free, start = self.free, self.free.start
        for i in np.flatnonzero((free.low < 0) & (free.high > 0) & (start != 0)):
            chosen = np.arange(len(start)) == i
            beyond = self.terms(np.where(chosen, -1e-3 * start, start))
            if np.isfinite(beyond.sum()) and (
                np.array_equal(beyond, here)
                or not np.allclose(self.terms(np.where(chosen, -start, start)), here, rtol=1e-13, atol=0)
            ):
                continue
            (free.low if start[i] > 0 else free.high)[i] = 0.0

    def measure_noise(self, point: Point) -> None:
        if isinstance(self.likelihood.method, GaussianFilter):  # which draws no random numbers
            return
        other = self.terms(self.free.values(point.place), draw=1)
        if np.isfinite(other.sum()):
            noise = float(np.linalg.norm(other - point.terms)) / math.sqrt(2)
            self.noise = noise if noise > 1e-9 else 0.0

    def slopes(self, point: Point) -> Slopes:
        scores = np.array([self._scores(point, i) for i in range(len(point.place))])
        return Slopes(scores.sum(axis=1), scores @ scores.T)

    def _scores(self, point: Point, i: int) -> np.ndarray:
        """The terms' slopes along one coordinate; zero if they do not respond."""
        floor = 2 * self.noise + 1e-14 * abs(point.height)  # of a change that means something
        wanted = max(1.0, 5 * self.noise) if self.noise else max(DIFFERENCE, 1e4 * floor)
        self.steps[i] = max(self.steps[i], self.least_steps[i])
        longest = (LONGEST_STEP if self.noise else 0.1) if self.bounded[i] else 1e12 * self.steps[i]
        slack, scores, step = 2 if self.noise else 30, np.zeros(len(point.terms)), self.steps[i]
        for _ in range(12):
            change = self._change(point, i, step)
            size = math.sqrt(change @ change)
            if not math.isfinite(size):
                longest = step = step / 8
                continue
            if size > floor:
                scores, self.steps[i] = change / step, min(step * wanted / size, longest)
            if wanted / slack < size < wanted * slack or (size < wanted and step >= longest):
                break
            step = self.steps[i] if size > floor else min(step * (10 if self.noise else 1e4), longest)
        return scores

    def _change(self, point: Point, i: int, step: float) -> np.ndarray:
        shift = np.zeros(len(point.place))
        shift[i] = step
        above = self.at(point.place + shift)
        if not self.noise and above.height > -math.inf:
            return above.terms - point.terms
        below = self.at(point.place - shift)
        return (above.terms - below.terms) / 2 if above.height > -math.inf else point.terms - below.terms
