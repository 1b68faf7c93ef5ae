"""The objective ℓ(θ) = Σₜ ℓₜ(θ), with ℓₜ = log p(yₜ | earlier samples, θ), and its scores by finite differences.

θ is in `Free`'s coordinates. The scores sₜ = ∂ℓₜ/∂θ give the gradient Σ sₜ, and at no further cost the information
Σ sₜ sₜᵀ, which estimates minus the Hessian (Berndt, Hall, Hall and Hausman 1974, BHHH). Lengths are measured in the
standard errors that it implies, so nothing depends on the parameters' units. With many parameters the scores are dear,
and an exact gradient serves wherever the information need not be new.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from statespeech.fitting.free import Free
from statespeech.fitting.likelihood import Likelihood
from statespeech.methods.gaussian.run import GaussianFilter

DIFFERENCE = 1e-5  # standard errors in a finite difference of a smooth likelihood
LONGEST_STEP = 3.0  # in a logarithmic coordinate
ROUNDING = 1e-14  # the relative error of a log-likelihood
SINGULAR = 1e-9  # an eigenvalue of the scores' correlations
INVALID = (ValueError, ArithmeticError)  # `ModelError` is one, and the user's x0 may raise either


class Point(NamedTuple):
    theta: np.ndarray
    terms: np.ndarray  # ℓₜ
    log_likelihood: float  # minus infinity where the model cannot run


def whitening_basis(information: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """B with Bᵀ information B = I, over the active coordinates, and the null space that it leaves out."""
    scale = np.where(active, information.diagonal(), np.inf) ** -0.5
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    nulls = values.searchsorted(SINGULAR)
    return scale[:, None] * vectors[:, nulls:] / np.sqrt(values[nulls:]), vectors[:, :nulls]


class Objective:
    def __init__(self, likelihood: Likelihood, free: Free, bounds_at_zero: bool = True) -> None:
        self.likelihood, self.free = likelihood, free
        self.noise = 0.0  # the standard deviation of a Monte Carlo log-likelihood
        terms = likelihood.terms(free.start)
        if bounds_at_zero:
            self._bound_at_zero(terms)
        self.start = Point(free.coordinates(free.start), terms, float(terms.sum()))
        self.bounded = free.bounded
        self.steps = 1e-6 * np.where(self.bounded | (free.start == 0), 1.0, np.abs(free.start))  # of the differences
        self.least_steps = 1e-6 * self.steps  # to start from, as wild scores elsewhere can leave one too short

    def terms(self, values: np.ndarray, draw: int = 0) -> np.ndarray:
        try:
            return self.likelihood.terms(values, draw)
        except INVALID:
            return np.full(1, -np.inf)

    def at(self, theta: np.ndarray) -> Point:
        terms = self.terms(self.free.values(theta))
        total = float(terms.sum())
        return Point(theta, terms, total if math.isfinite(total) else -math.inf)

    def exceeds(self, point: Point, other: Point, margin: float) -> bool:
        """Whether ℓ is higher at the point than at the other, by this margin beyond any Monte Carlo error."""
        return point.log_likelihood > other.log_likelihood + margin + 4 * self.noise

    def _bound_at_zero(self, terms: np.ndarray) -> None:
        """Bound whatever cannot cross zero, like a variance, or has the same terms beyond it, like a deviation."""
        free, start = self.free, self.free.start
        for i in np.flatnonzero((free.low < 0) & (free.high > 0) & (start != 0)):
            chosen = np.arange(len(start)) == i
            beyond = self.terms(np.where(chosen, -1e-3 * start, start))
            if np.isfinite(beyond.sum()) and (
                np.array_equal(beyond, terms)
                or not np.allclose(self.terms(np.where(chosen, -start, start)), terms, rtol=1e-13, atol=0)
            ):
                continue
            (free.low if start[i] > 0 else free.high)[i] = 0.0

    def measure_noise(self, point: Point) -> None:
        """From a second run with other random numbers, so a method need not state its own error."""
        if isinstance(self.likelihood.method, GaussianFilter):  # which draws none
            return
        other = self.terms(self.free.values(point.theta), draw=1)
        if np.isfinite(other.sum()):
            noise = float(np.linalg.norm(other - point.terms)) / math.sqrt(2)
            self.noise = noise if noise > 1e-9 else 0.0

    @property
    def has_gradient(self) -> bool:
        return getattr(self.likelihood, "has_gradient", False)

    def gradient(self, theta: np.ndarray) -> np.ndarray | None:
        """The exact one, where there is one."""
        values = self.free.values(theta)
        with suppress(*INVALID):
            if self.has_gradient and (slopes := self.likelihood.gradient(values)) is not None:
                return slopes * self.free.slopes(values)
        return None

    def scores(self, point: Point) -> np.ndarray:
        """(parameters, samples)."""
        return np.array([self._scores(point, i) for i in range(len(point.theta))])

    def _scores(self, point: Point, i: int) -> np.ndarray:
        """∂ℓₜ/∂θᵢ, or zero if the terms do not respond.

        SciPy's differences take a step as given. This one is resized until the terms change by about the wanted
        amount, which must stand well clear of their rounding or Monte Carlo error.
        """
        error = 2 * self.noise + ROUNDING * abs(point.log_likelihood)
        wanted = max(1.0, 5 * self.noise) if self.noise else max(DIFFERENCE, 1e4 * error)
        slack = 2 if self.noise else 30
        step = self.steps[i] = max(self.steps[i], self.least_steps[i])
        longest = (LONGEST_STEP if self.noise else 0.1) if self.bounded[i] else 1e12 * step
        scores = np.zeros(len(point.terms))
        for _ in range(12):
            change = self._difference(point, i, step)
            size = math.sqrt(change @ change)
            if not math.isfinite(size):
                longest = step = step / 8
                continue
            if size > error:
                scores = change / step
                self.steps[i] = min(step * wanted / size, longest)
            if wanted / slack < size < wanted * slack or (size < wanted and step >= longest):
                break
            step = self.steps[i] if size > error else min(step * (10 if self.noise else 1e4), longest)
        return scores

    def _difference(self, point: Point, i: int, step: float) -> np.ndarray:
        """Forward for a smooth likelihood, central for a noisy one, and backward if the model cannot run ahead."""
        shift = np.zeros(len(point.theta))
        shift[i] = step
        above = self.at(point.theta + shift)
        can_run = above.log_likelihood > -math.inf
        if can_run and not self.noise:
            return above.terms - point.terms
        below = self.at(point.theta - shift)
        return (above.terms - below.terms) / 2 if can_run else point.terms - below.terms
