"""The Laplace approximation to each subject's posterior over its effects z, by Newton's method on all at once.

The log-posterior is f(z) = log p(y | z) - ½ zᵀ z. Its derivatives are central differences, whose lengths are measured
in the standard deviations of the latest approximation.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

MOST_STEPS, MOST_BACKTRACKS = 40, 10
LEAST_CURVATURE = 0.25  # the prior's is 1
RESIZING = 3.0  # the factor by which the curvature may differ from that which sized the differences

type LogPosterior = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from subjects (n,) and z (n, k, q), to (n, k)


class Laplace(NamedTuple):
    """N(mode, precision⁻¹) for each subject."""

    mode: np.ndarray  # (n, q)
    precision: np.ndarray  # (n, q, q)

    def factor(self) -> np.ndarray:
        """B, with B Bᵀ = precision⁻¹."""
        return np.linalg.inv(np.linalg.cholesky(self.precision)).mT

    def distance(self, z: np.ndarray) -> np.ndarray:
        """Mahalanobis's, of a point for each subject."""
        return np.sqrt(np.vecdot(z - self.mode, np.matvec(self.precision, z - self.mode)))

    def of(self, subjects: np.ndarray | slice) -> Laplace:
        return Laplace(self.mode[subjects], self.precision[subjects])

    def unless(self, is_replaced: np.ndarray, other: Laplace) -> Laplace:
        mode = np.where(is_replaced[:, None], other.mode, self.mode)
        return Laplace(mode, np.where(is_replaced[:, None, None], other.precision, self.precision))

    def under_other_prior(self, offset: np.ndarray, ratio: np.ndarray) -> Laplace:
        """For standard normal effects z' with z = offset + ratio z', keeping the Gaussian that stands for p(y | z)."""
        identity = np.eye(len(ratio))
        curvatures, axes = np.linalg.eigh(self.precision)
        information = axes * np.maximum(curvatures - 1, 0)[:, None] @ axes.mT
        precision = identity + ratio[:, None] * information * ratio
        slope = ratio * (self.mode + np.matvec(information, self.mode - offset))
        return Laplace(np.linalg.solve(precision, slope[..., None])[..., 0], precision)


def prior(subjects: int, effects: int) -> Laplace:
    return Laplace(np.zeros((subjects, effects)), np.tile(np.eye(effects), (subjects, 1, 1)))


@cache
def _design(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in opposite pairs, and the maps from f(point) - f(0) to the gradient and the Hessian."""
    axes = np.eye(size)
    half = np.array([*axes, *((a + b) / np.sqrt(2) for a, b in combinations(axes, 2))])
    points = np.concatenate([half, -half])
    squares = (points[:, :, None] * points[:, None, :]).reshape(len(points), -1) / 2
    return points, np.linalg.pinv(points).T, np.linalg.pinv(squares).T


def _derivatives(changes: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient, and minus the Hessian made positive definite, from the design under these linear maps."""
    _, to_gradient, to_hessian = _design(stretch.shape[1])
    inverse = np.linalg.inv(stretch)
    hessian = inverse.mT @ np.vecmat(changes, to_hessian).reshape(stretch.shape) @ inverse
    curvatures, axes = np.linalg.eigh(hessian)
    curvatures = np.abs(curvatures)
    curvatures = np.maximum(curvatures, np.maximum(1e-14 * curvatures.max(axis=1, keepdims=True), LEAST_CURVATURE))
    return np.vecmat(np.vecmat(changes, to_gradient), inverse), axes * curvatures[:, None] @ axes.mT


def _backtrack(
    f: LogPosterior, subjects: np.ndarray, steps: np.ndarray, mode: np.ndarray, heights: np.ndarray, tries: int
) -> np.ndarray:
    """Move these subjects' `mode` and `heights`, by steps that shrink until they gain. Returns those that never do."""
    for _ in range(tries):
        if not len(subjects):
            break
        trials = mode[subjects] + steps
        found = f(subjects, trials[:, None])[:, 0]
        gains = found > heights[subjects]
        mode[subjects[gains]] = trials[gains]
        heights[subjects[gains]] = found[gains]
        subjects = subjects[~gains]
        steps = steps[~gains] / 3
    return subjects


def find_modes(
    f: LogPosterior, start: Laplace, heights: np.ndarray, width: float, tolerance: float
) -> tuple[Laplace, np.ndarray, np.ndarray]:
    """The approximations, f at their modes, and whether each search converged. `heights` are f at the start.

    The differences are `width` standard deviations long, and the last step is shorter than `tolerance` of them.
    """
    laplace, heights = Laplace(start.mode.copy(), start.precision.copy()), heights.copy()
    size, has_converged = start.mode.shape[1], np.zeros(len(heights), bool)
    is_active = np.isfinite(heights)
    for _ in range(MOST_STEPS):
        if not (subjects := np.flatnonzero(is_active)).size:
            break
        before = laplace.of(subjects)
        stretch = width * before.factor()
        changes = f(subjects, before.mode[:, None] + _design(size)[0] @ stretch.mT) - heights[subjects, None]

        is_valid = (np.abs(changes) < 1e100).all(axis=1)
        laplace.precision[subjects[~is_valid]] *= 16  # which shortens the differences
        subjects, before = subjects[is_valid], before.of(is_valid)
        gradient, precision = _derivatives(changes[is_valid], stretch[is_valid])
        laplace.precision[subjects] = precision
        steps = np.linalg.solve(precision, gradient[..., None])[..., 0]
        squares = np.vecdot(steps, gradient)

        ratios = np.linalg.solve(before.precision, precision), np.linalg.solve(precision, before.precision)
        is_sized = np.maximum(*map(np.linalg.trace, ratios)) < size - 1 + RESIZING
        is_last = is_sized & (squares < tolerance**2)
        laplace.mode[subjects[is_last]] += steps[is_last]
        heights[subjects[is_last]] += squares[is_last] / 2
        has_converged[subjects[is_last]] = True
        is_active[subjects[is_last]] = False

        is_far = squares >= tolerance**2
        tries = MOST_BACKTRACKS if width < 1 else 3  # wide differences are for noise, which hides a small gain
        stuck = _backtrack(f, subjects[is_far], steps[is_far], laplace.mode, heights, tries)
        is_active[np.intersect1d(stuck, subjects[is_sized], assume_unique=True)] = False
    return laplace, heights, has_converged
