"""The top and its curvature, from a quadratic that is fitted to points around it.

For a smooth likelihood the points are few and close, and this is Newton's method. A particle filter's likelihood jumps
a little whenever resampling picks another parent, so its points are many and lie a few standard errors out.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from statespeech.fitting.ascent import Ascent
from statespeech.fitting.landscape import Landscape, Point, whitener

ROUNDS = 8
FEWEST_NOISY_POINTS = 72


class Summit(NamedTuple):
    point: Point
    cov: np.ndarray  # of the coordinates
    loose: np.ndarray  # those that the data do not determine
    limits: np.ndarray  # the bound that each has run into, or NaN
    converged: bool
    is_plain: bool = False  # whether the curvature is about what the scores foretold, as it is for a model that fits


class Quadratic(NamedTuple):
    """In coordinates where the curvature is diagonal."""

    axes: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    slope_error: float
    curvature_error: float


class Design(NamedTuple):
    """The centre, and opposite pairs of points on or within the unit sphere, which together determine a quadratic."""

    points: np.ndarray
    products: tuple[np.ndarray, np.ndarray]  # the coordinates in each of its second-order terms
    features: np.ndarray
    inverse: np.ndarray  # of the normal equations


@lru_cache(maxsize=4)
def _design(size: int, noisy: bool) -> Design:
    axes = np.eye(size)
    pairs = [(a + sign * b) / math.sqrt(2) for a, b in combinations(axes, 2) for sign in ((1, -1) if noisy else (1,))]
    points = np.array([*axes, *pairs])
    if noisy:
        shells = -(-FEWEST_NOISY_POINTS // (2 * len(points)))
        points = np.concatenate([points * radius for radius in np.linspace(1, 0.8, shells)])
        points = np.concatenate([points, 0.05 * axes, 0.1 * axes])
    points, (rows, columns) = np.vstack([np.zeros(size), points, -points]), np.triu_indices(size)
    features = np.column_stack([np.ones(len(points)), points, points[:, rows] * points[:, columns]])
    return Design(points, (rows, columns), features, np.linalg.inv(features.T @ features))


def _quadratic(landscape: Landscape, point: Point, basis: np.ndarray) -> Quadratic | None:
    """Over the points `basis` away. None if the model cannot run at them all, or no quadratic holds so far out."""
    size = basis.shape[1]
    points, products, features, inverse = _design(size, bool(landscape.noise))
    heights = np.array(
        [0, *(landscape.at(place).height - point.height for place in point.place + points[1:] @ basis.T)]
    )
    if not np.isfinite(heights).all():
        return None
    weights = inverse @ (features.T @ heights)
    upper = np.zeros((size, size))
    upper[products] = weights[1 + size :]
    curvatures, axes = np.linalg.eigh(-upper - upper.T)
    scatter = 1e-14 * abs(point.height)
    if landscape.noise:
        scatter = math.sqrt(((heights - features @ weights) ** 2).sum() / (len(heights) - len(weights)))
        if scatter > 3 * landscape.noise + 0.3:
            return None
    errors = scatter * np.sqrt(np.diag(inverse))
    return Quadratic(basis @ axes, axes.T @ weights[1 : 1 + size], curvatures, errors[1], 2 * errors[1 + size])


def _within_reach(landscape: Landscape, basis: np.ndarray) -> np.ndarray:
    """Shorten the basis where a logarithmic coordinate would move too far for a quadratic to hold."""
    moves = basis[landscape.bounded] / (1.5 if landscape.noise else 0.05)
    if (moves * moves).sum() <= 1:
        return basis
    squares, axes = np.linalg.eigh(moves.T @ moves)
    return basis @ axes / np.sqrt(np.maximum(squares, 1))


def survey(landscape: Landscape, ascent: Ascent) -> Summit:
    point, information, noisy = ascent.point, np.diag(ascent.information), bool(landscape.noise)
    inside = np.isnan(ascent.limits)
    active = inside & (information > np.where(landscape.bounded, 1e-8, 0))
    basis, nulls = whitener(ascent.information, active)
    loose = inside & ((nulls**2).sum(axis=1) > 1e-6)
    if not basis.size:
        return Summit(point, np.zeros_like(ascent.information), loose, ascent.limits, True)

    radius = min(max(math.sqrt(4 * landscape.noise), 1.5), 4) if noisy else 0.03
    basis, summit = radius * basis, Summit(point, np.full_like(ascent.information, np.nan), loose, ascent.limits, False)
    for attempt in range(ROUNDS if ascent.arrived else 1):
        basis = _within_reach(landscape, basis)
        if not (fitted := _quadratic(landscape, point, basis)):
            basis = basis / 3
            continue
        axes, slopes, curvatures, slope_error, curvature_error = fitted
        firm = curvatures > 3 * curvature_error
        shift = slopes / np.where(firm, curvatures, np.abs(curvatures) + 3 * curvature_error)
        reach = (1.0 if noisy else 1 / radius) / max(math.hypot(*shift), 1e-300)
        trial = landscape.at(point.place + axes @ shift * min(reach, 1))
        if trial.height > point.height - 5 * landscape.noise:
            point = trial

        # The estimate is also uncertain by as much as noise in the slopes can move it.
        spread = axes[:, firm] * np.sqrt(1 / curvatures[firm] + (slope_error / curvatures[firm]) ** 2)
        flat = (axes[:, ~firm] ** 2).sum(axis=1) > (0.1 if noisy else 1e-3) * (axes**2).sum(axis=1)
        allowed = np.sqrt(np.abs(curvatures)) * (0.3 if noisy else 0.03) + 3 * slope_error
        is_top = bool((np.abs(slopes) <= allowed).all() and curvatures[0] > -4 * curvature_error)
        is_round = 1 / 3 < curvatures[0] / radius**2 < 3
        is_plain = bool(is_top and not attempt and active.all() and not loose.any() and is_round)
        summit = Summit(point, spread @ spread.T, loose | flat, ascent.limits, is_top and ascent.arrived, is_plain)
        if is_top and not noisy:
            break
        stretch = np.clip(radius / np.sqrt(np.maximum(curvatures, 1e-300)), 0.3, 2)
        basis = axes * stretch
        is_sized = np.abs(np.log(np.linalg.svd(np.linalg.pinv(axes) @ _within_reach(landscape, basis))[1])).max() < 0.5
        if is_top and attempt and is_sized:
            break
    return summit
