"""The maximum and its Hessian, from a quadratic that is fitted by least squares to the objective about a point.

For a smooth likelihood the design's points are few and close, and this is Newton's method with a finite-difference
Hessian. A particle filter's likelihood jumps a little whenever resampling picks another parent, so its points are many
and lie a few standard errors out: a second-order response surface (Box and Wilson 1951).
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from statespeech.fitting.objective import ROUNDING, Objective, Point, whitening_basis
from statespeech.fitting.quasi_newton import Iterate

ROUNDS = 8
GRADIENT_STEP = 0.1  # of a smooth design's radius
# A noisy design. Its radius is such that the noise is at most this share of the quadratic's fall there, and it then has
# the most points. With less noise fewer points are as precise.
NOISE_SHARE, LEAST_RADIUS, MOST_RADIUS = 0.25, 1.5, 4.0
FEWEST_POINTS, MOST_POINTS = 32, 72


class Maximum(NamedTuple):
    point: Point
    factor: np.ndarray  # of θ's covariance: columns that are each one standard error long
    undetermined: np.ndarray  # whether each coordinate is
    limits: np.ndarray  # the bound that each has run into, or NaN
    has_stopped: bool  # within its iterations
    converged: bool = False
    is_regular: bool = False  # whether minus the Hessian is about the BHHH information, as it is for a model that fits


class Quadratic(NamedTuple):
    """ℓ(θ + axes z) - ℓ(θ) = Σ slopesᵢ zᵢ - ½ curvaturesᵢ zᵢ², with the curvatures in rising order."""

    axes: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    slope_error: float
    curvature_error: float


@lru_cache(maxsize=4)
def _design(size: int, noisy_points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre and opposite pairs of points in the unit ball, a quadratic's regressors X there, and (XᵀX)⁻¹."""
    axes, noisy = np.eye(size), noisy_points > 0
    pairs = [(a + sign * b) / math.sqrt(2) for a, b in combinations(axes, 2) for sign in ((1, -1) if noisy else (1,))]
    points = np.array([*axes, *pairs])
    if noisy:
        shells = math.ceil(noisy_points / (2 * len(points)))
        points = np.concatenate([*(points * radius for radius in np.linspace(1, 0.8, shells)), 0.05 * axes, 0.1 * axes])
    points = np.vstack([np.zeros(size), points, -points])
    rows, columns = np.nonzero(np.tri(size))
    regressors = np.column_stack([np.ones(len(points)), points, points[:, rows] * points[:, columns]])
    return points, regressors, np.linalg.inv(regressors.T @ regressors)


def _from_gradients(objective: Objective, centre: Point, basis: np.ndarray) -> Quadratic | None:
    """By central differences of the exact gradient, which need only two points for each parameter."""
    shifts = np.vstack([np.zeros(len(basis)), GRADIENT_STEP * basis.T, -GRADIENT_STEP * basis.T])
    gradients = [objective.gradient(theta) for theta in centre.theta + shifts]
    if any(gradient is None for gradient in gradients):
        return None
    slopes = np.array(gradients) @ basis
    above, below = np.split(slopes[1:], 2)
    hessian = (above - below) / (2 * GRADIENT_STEP)
    curvatures, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
    error = ROUNDING * abs(centre.log_likelihood)
    return Quadratic(basis @ axes, slopes[0] @ axes, curvatures, error, 4 * error)


def _fit_quadratic(objective: Objective, centre: Point, basis: np.ndarray) -> Quadratic | None:
    """Over the design, stretched by `basis`. None if the model cannot run there, or no quadratic holds so far out."""
    if objective.has_gradient and (exact := _from_gradients(objective, centre, basis)):
        return exact
    size = basis.shape[1]
    wanted = MOST_POINTS * (objective.noise / (NOISE_SHARE * LEAST_RADIUS**2 / 2)) ** 2
    points, regressors, inverse = _design(size, int(np.clip(wanted, FEWEST_POINTS, MOST_POINTS)) if wanted else 0)
    others = [objective.at(theta) for theta in centre.theta + points[1:] @ basis.T]
    responses = np.array([point.log_likelihood for point in [centre, *others]]) - centre.log_likelihood
    if not np.isfinite(responses).all():
        return None
    weights = inverse @ (regressors.T @ responses)
    scatter = ROUNDING * abs(centre.log_likelihood)
    if objective.noise:
        scatter = math.sqrt(((responses - regressors @ weights) ** 2).sum() / (len(responses) - len(weights)))
        if scatter > 3 * objective.noise + 0.3:
            return None
    lower = np.tri(size)
    lower[lower > 0] = weights[1 + size :]
    curvatures, axes = np.linalg.eigh(-lower - lower.T)
    errors = scatter * np.sqrt(inverse.diagonal())
    return Quadratic(basis @ axes, axes.T @ weights[1 : 1 + size], curvatures, errors[1], 2 * errors[1 + size])


def _shortened(objective: Objective, basis: np.ndarray) -> np.ndarray:
    """The basis, shortened where a logarithmic coordinate would move too far for a quadratic to hold."""
    moves = basis[objective.bounded] / (1.5 if objective.noise else 0.05)
    if (moves * moves).sum() <= 1:
        return basis
    squares, axes = np.linalg.eigh(moves.T @ moves)
    return basis @ axes / np.sqrt(np.maximum(squares, 1))


def _newton_step(objective: Objective, point: Point, quadratic: Quadratic, longest: float) -> Point:
    """Toward the quadratic's maximum, by at most `longest` in z. The point stays if the objective falls there."""
    axes, slopes, curvatures, _, error = quadratic
    z = slopes / np.where(curvatures > 3 * error, curvatures, np.abs(curvatures) + 3 * error)
    trial = objective.at(point.theta + axes @ z * longest / max(math.hypot(*z), longest))
    return trial if trial.log_likelihood > point.log_likelihood - 5 * objective.noise else point


def refine(objective: Objective, iterate: Iterate) -> Maximum:
    """Fit a quadratic and step to its maximum, until the design is centred on that and has the right size."""
    point, _, information, limits, *_, has_stopped = iterate
    noisy = bool(objective.noise)
    active = np.isnan(limits) & (information.diagonal() > np.where(objective.bounded, 1e-8, 0))
    basis, nulls = whitening_basis(information, active)
    singular = np.isnan(limits) & ((nulls**2).sum(axis=1) > 1e-6)
    if not basis.size:
        return Maximum(point, basis, singular, limits, True, True)

    radius = 0.03  # in standard errors
    if noisy:
        radius = min(max(math.sqrt(2 * objective.noise / NOISE_SHARE), LEAST_RADIUS), MOST_RADIUS)
    basis = radius * basis
    maximum = Maximum(point, np.full_like(basis, np.nan), singular, limits, has_stopped)
    for attempt in range(ROUNDS if has_stopped else 1):
        basis = _shortened(objective, basis)
        if not (quadratic := _fit_quadratic(objective, point, basis)):
            basis = basis / 3
            continue
        point = _newton_step(objective, point, quadratic, 1.0 if noisy else 1 / radius)

        axes, slopes, curvatures, slope_error, curvature_error = quadratic
        curved = curvatures > 3 * curvature_error
        # The estimate is also uncertain by as much as noise in the slopes can move it.
        factor = axes[:, curved] * np.sqrt(1 / curvatures[curved] + (slope_error / curvatures[curved]) ** 2)
        flat = (axes[:, ~curved] ** 2).sum(axis=1) > (0.1 if noisy else 1e-3) * (axes**2).sum(axis=1)
        allowed = np.sqrt(np.abs(curvatures)) * (0.3 if noisy else 0.03) + 3 * slope_error
        is_centred = bool((np.abs(slopes) <= allowed).all() and curvatures[0] > -4 * curvature_error)
        is_regular = is_centred and not attempt and len(slopes) == len(axes) and 1 / 3 < curvatures[0] / radius**2 < 3
        maximum = Maximum(point, factor, singular | flat, limits, has_stopped, is_centred and has_stopped, is_regular)
        if is_centred and not noisy and curvatures[-1] < 10 * radius**2:
            break
        basis = axes * np.clip(radius / np.sqrt(np.maximum(curvatures, 1e-300)), 0.3, 2)
        resizing = np.linalg.svdvals(np.linalg.pinv(axes) @ _shortened(objective, basis))
        is_precise = noisy and curvatures[0] > 5 * curvature_error
        if is_centred and (attempt or is_precise) and np.abs(np.log(resizing)).max() < 0.5:
            break
    return maximum
