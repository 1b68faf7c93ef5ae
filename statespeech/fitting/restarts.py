"""The search for the global maximum: a local search, restarted for as long as its maximum may be a false one.

Restarts near the last maximum make an iterated local search. If the innovations still reject what that finds, or it
has not converged, a multistart follows from Sobol points about the user's start.
"""

import copy
from collections.abc import Iterator

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.errors import NumericalError
from statespeech.fitting.free import Free
from statespeech.fitting.objective import Objective, Point
from statespeech.fitting.quasi_newton import Iterate, quasi_newton
from statespeech.fitting.response_surface import Maximum, refine
from statespeech.posterior.diagnostics import rejections

REFINEMENTS = 6  # times that a local search may go on with other sub-steps
RESTARTS, SWEEPS = 6, 10
PATIENCE = 15  # iterations between coordinate searches
NEAR_FACTORS, FAR_FACTORS = np.exp(np.arange(-3.5, 4)), np.exp(np.arange(-25.0, 26, 2))  # of a coordinate search
MOST_SEARCHED = 64  # parameters
HORIZONS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)  # shares of each series
SAMPLES_PER_PARAMETER, EARLY_ITERATIONS = 8, 20  # on each horizon
SOBOL_POINTS, SOBOL_STARTS, SOBOL_RANGE = 128, 3, 3.0  # the last is the log of the largest factor
BETTER, CLEARLY, FAR = 0.01, 1.0, 5.0  # margins of log-likelihood


def _is_large(objective: Objective) -> bool:
    """Whether there are too many parameters to search along each, or at random."""
    return objective.has_gradient and (len(objective.start.theta) > MOST_SEARCHED or bool(objective.free.networks))


def _coordinate_search(objective: Objective, point: Point, stuck: np.ndarray) -> Point:
    """A clearly better point, by scaling one parameter at a time, or else the same one.

    A Kalman filter that has lost track of the state has a likelihood so rough that its gradient means nothing. And a
    coordinate that is `stuck` may be on a plateau, as when a noise is far too small to matter.
    """
    for _ in range(SWEEPS):
        before = point
        for i, chosen in enumerate(np.eye(len(point.theta), dtype=bool)):
            factors = FAR_FACTORS if stuck[i] else NEAR_FACTORS
            tried = point.theta[i] + np.log(factors) if objective.bounded[i] else point.theta[i] * factors
            trials = [objective.at(np.where(chosen, value, point.theta)) for value in tried]
            best = max(trials, key=lambda trial: trial.log_likelihood)
            point = best if objective.exceeds(best, point, CLEARLY) else point
        if point is before:
            break
    return point


def _optimise(objective: Objective, point: Point, iterations: int) -> Iterate:
    """Quasi-Newton steps, with a coordinate search whenever they are slow to stop, as on a rough likelihood."""
    objective.measure_noise(point)
    if _is_large(objective):
        return quasi_newton(objective, point, iterations)
    for left in range(iterations, 0, -PATIENCE):
        iterate = quasi_newton(objective, point, min(left, PATIENCE))
        if iterate.has_stopped or left <= PATIENCE:
            break
        point = _coordinate_search(objective, iterate.point, np.zeros(len(point.theta), bool))
    return iterate


def climb(objective: Objective, point: Point, iterations: int, capped: bool = True) -> tuple[Iterate, bool]:
    """Near a local maximum, and whether the held sub-steps suit the model there."""
    for _ in range(REFINEMENTS):
        iterate = _optimise(objective, point, iterations)
        try:
            if not objective.likelihood.settle_substeps(objective.free.values(iterate.point.theta), capped):
                return iterate, True
            point = objective.at(iterate.point.theta)
        except NumericalError:  # only the held sub-steps made these values look possible
            objective.likelihood.rate *= 4
            point = objective.at(point.theta)
    return iterate._replace(point=point), False


def _local_search(objective: Objective, point: Point, iterations: int, capped: bool = True) -> Maximum:
    iterate, is_settled = climb(objective, point, iterations, capped)
    if is_settled:
        return refine(objective, iterate)
    unknown = np.full_like(iterate.information, np.nan)
    return Maximum(iterate.point, unknown, np.zeros(len(unknown), bool), unknown[0], False)


def _restart_near(objective: Objective, maximum: Maximum) -> Point | None:
    point, start = maximum.point, objective.start.theta
    stuck = maximum.undetermined | ~np.isnan(maximum.limits)
    if (better := _coordinate_search(objective, point, stuck)) is not point:
        return better
    if stuck.any():  # the others' errors may have driven these onto a plateau
        restart = objective.at(np.where(stuck, start, point.theta))
        return restart if restart.log_likelihood > -np.inf else None
    # A mirror image is worth trying if it has the user's signs and is not far lower, or one other and is far higher.
    crossed = (point.theta * start < 0) & ~objective.bounded
    for flip in filter(np.any, [crossed, *np.diag(~objective.bounded)]):
        image = objective.at(np.where(flip, -point.theta, point.theta))
        if objective.exceeds(image, point, -FAR if flip is crossed else FAR):
            return image
    return None


def _iterated_search(objective: Objective, start: Point, iterations: int) -> Maximum:
    best = _local_search(objective, start, iterations)
    for _ in range(RESTARTS):
        # A filter that has lost track of a nonlinear model has false maxima that can look regular.
        is_final = not best.has_stopped or (best.is_regular and objective.likelihood.is_linear)
        if is_final or not (restart := _restart_near(objective, best)):
            return best
        other = _local_search(objective, restart, iterations)
        if not objective.exceeds(other.point, best.point, BETTER):
            return best
        best = other
    return best._replace(converged=best.converged and best.is_regular)


def _by_growing_horizons(objective: Objective, theta: np.ndarray, iterations: int) -> Point:
    """Fit ever more of the data. A short stretch has broad maxima, as a wrong frequency has little time to drift."""
    early = copy.copy(objective)
    for share in HORIZONS:
        early.likelihood = objective.likelihood.of_first(share)
        early.steps = objective.steps.copy()
        is_enough = share * len(objective.start.terms) >= SAMPLES_PER_PARAMETER * len(theta)
        if is_enough and (point := early.at(theta)).log_likelihood > -np.inf:
            theta = _optimise(early, point, min(iterations, EARLY_ITERATIONS)).point.theta
        objective.likelihood.evaluations += early.likelihood.evaluations
    return objective.at(theta)


def scattered(free: Free, theta: np.ndarray, count: int) -> np.ndarray:
    """Sobol points about θ, which keep its signs."""
    from scipy.stats import qmc  # which is slow to import

    logs = SOBOL_RANGE * (2 * qmc.Sobol(len(theta), seed=0).random_base2(max(count - 1, 0).bit_length())[:count] - 1)
    return np.where(free.bounded, theta + logs, np.where(theta == 0, np.sinh(logs), theta * np.exp(logs)))


def _multistart(objective: Objective, iterations: int) -> Iterator[Point]:
    """The user's start by way of growing horizons, and then the best Sobol points, both without them and with."""
    yield _by_growing_horizons(objective, objective.start.theta, iterations)
    points = map(objective.at, scattered(objective.free, objective.start.theta, SOBOL_POINTS))
    for point in sorted(points, key=lambda one: -one.log_likelihood)[:SOBOL_STARTS]:
        yield point
        yield _by_growing_horizons(objective, point.theta, iterations)


def _rejections(objective: Objective, maximum: Maximum) -> list[str]:
    """What any innovations have against a maximum. A linear model's noises alone have no false ones to fear."""
    likelihood = objective.likelihood
    equations = likelihood.equations[0]
    if likelihood.is_linear and likelihood.family.opened and not reads_of([*equations.g, *equations.h]) & Reads.KNOWN:
        return []
    whitened = likelihood.results(objective.free.values(maximum.point.theta)).get("whitened_innovations")
    return rejections(whitened, equations.dof)


def _global_search(objective: Objective, iterations: int, near: Point | None) -> tuple[Maximum, list[str]]:
    if near or _is_large(objective):
        best = _local_search(objective, near or objective.start, iterations)
    else:
        best = _iterated_search(objective, objective.start, iterations)
    against = _rejections(objective, best)
    was_cut_short = not best.has_stopped and iterations < EARLY_ITERATIONS
    if (
        was_cut_short or _is_large(objective) or (not against and (best.converged or objective.noise))
    ):  # for noise, more particles are the cure
        return best, against
    for start in _multistart(objective, iterations):
        if start.log_likelihood == -np.inf:
            continue
        other = _iterated_search(objective, start, iterations)
        if objective.exceeds(other.point, best.point, BETTER):
            best = other
            against = _rejections(objective, best)
            if best.converged and not against:
                break
    return best, against


def maximise(objective: Objective, iterations: int, near: Point | None = None) -> tuple[Maximum, list[str]]:
    """The highest maximum that was found, and what its innovations have against it.

    `near` is a point that a wide search has already led to, so that there is no need to look around it.
    """
    best, against = _global_search(objective, iterations, near)
    if not objective.likelihood.rate:
        return best, against
    try:  # the sub-steps that are now held may be too few, or another maximum's
        objective.likelihood.settle_substeps(objective.free.values(best.point.theta))
    except NumericalError:
        return best._replace(converged=False), against
    if (point := objective.at(best.point.theta)).log_likelihood == best.point.log_likelihood:
        return best, against
    best = _local_search(objective, point, iterations, capped=False)
    return best, _rejections(objective, best)
