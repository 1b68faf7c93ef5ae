"""The whole search: climb, survey the top, and try again from elsewhere if it looks like a false one."""

import copy
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.errors import NumericalError
from statespeech.fitting.ascent import ascend, leap
from statespeech.fitting.landscape import Landscape, Point
from statespeech.fitting.summit import Summit, survey
from statespeech.posterior.diagnostics import rejections

REFINEMENTS = 6  # times that a climb may go on with more sub-steps
RESTARTS = 6
NEARLY = 5.0  # in log-likelihood
HORIZONS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)  # shares of each series
SAMPLES_PER_PARAMETER, EARLY_ITERATIONS = 8, 20
SCATTERED, SCATTER, MORE_STARTS = 128, 3.0, 3  # points, the log of the largest factor, and how many are climbed from


def _climb(landscape: Landscape, point: Point, iterations: int) -> tuple[Summit, bool]:
    """The top above this point, and whether the climb ended by itself."""
    likelihood = landscape.likelihood
    for _ in range(REFINEMENTS):
        landscape.measure_noise(point)
        ascent = ascend(landscape, point, iterations)
        try:
            if not likelihood.settle_substeps(landscape.free.values(ascent.point.place)):
                return survey(landscape, ascent), ascent.arrived
            point = landscape.at(ascent.point.place)
        except NumericalError:  # only the held sub-steps made these values look possible
            likelihood.rate *= 4
            point = landscape.at(point.place)
    unknown = np.full_like(ascent.information, np.nan)
    return Summit(point, unknown, np.zeros(len(unknown), bool), unknown[0], False), False


def _mirror(landscape: Landscape, top: Point) -> Point:
    """An image of the top that is worth climbing from, or else the top itself.

    That has the signs that the search began with and is nearly as high, or has one other sign and is far higher.
    """
    is_signed = ~landscape.bounded
    has_crossed = (top.place * landscape.start.place < 0) & is_signed
    flips = [(has_crossed, -NEARLY)] * bool(has_crossed.any()) + [
        (one, NEARLY) for one in np.diag(is_signed)[is_signed]
    ]
    for flip, least_gain in flips:
        if (image := landscape.at(np.where(flip, -top.place, top.place))).height > top.height + least_gain:
            return image
    return top


def _search_from(landscape: Landscape, start: Point, iterations: int) -> tuple[Summit, bool]:
    """The best top that climbs and leaps reach, and whether the first climb ended by itself."""
    best, has_arrived = _climb(landscape, start, iterations)
    arrived = has_arrived
    for _ in range(RESTARTS):
        # A filter that has lost track of a nonlinear model has a rough likelihood, whose false tops can look plain.
        if (best.is_plain and landscape.likelihood.is_linear) or not arrived:
            return best, has_arrived
        stuck = best.loose | ~np.isnan(best.limits)
        point = leap(landscape, best.point, stuck)
        if point is best.point and not stuck.any():
            point = _mirror(landscape, point)
        if point is best.point:  # the others' errors may have driven some onto a plateau, so those start again
            point = landscape.at(np.where(stuck, landscape.start.place, point.place))
            if not stuck.any() or point.height == -np.inf:
                return best, has_arrived
        other, arrived = _climb(landscape, point, iterations)
        if other.point.height < best.point.height + 0.01 + 4 * landscape.noise:
            return best, has_arrived
        best = other
    return best._replace(converged=best.converged and best.is_plain), has_arrived


def _by_horizons(landscape: Landscape, place: np.ndarray, iterations: int) -> Point:
    """Climb on ever more of the data. A short stretch has broad tops, as a wrong frequency has little time to drift."""
    early = copy.copy(landscape)
    for share in HORIZONS:
        early.likelihood = landscape.likelihood.of_first(share)
        early.steps = landscape.steps.copy()
        is_enough = share * len(landscape.start.terms) >= SAMPLES_PER_PARAMETER * len(place)
        if is_enough and (point := early.at(place)).height > -np.inf:
            early.measure_noise(point)
            place = ascend(early, point, min(iterations, EARLY_ITERATIONS)).point.place
        landscape.likelihood.evaluations += early.likelihood.evaluations
    return landscape.at(place)


def _other_starts(landscape: Landscape, iterations: int) -> Iterator[Point]:
    """By way of growing horizons, from the user's start and then from the best of a scatter about it."""
    from scipy.stats import qmc

    start = landscape.start.place
    yield _by_horizons(landscape, start, iterations)
    logs = SCATTER * (2 * qmc.Sobol(len(start), seed=0).random(SCATTERED) - 1)
    scales = np.where(start == 0, np.sinh(logs), start * np.exp(logs))
    points = sorted(map(landscape.at, np.where(landscape.bounded, start + logs, scales)), key=lambda one: -one.height)
    for point in points[:MORE_STARTS]:
        yield point
        yield _by_horizons(landscape, point.place, iterations)


def _rejections(landscape: Landscape, summit: Summit) -> list[str]:
    """What the innovations have against a top. A linear model's noises alone have no false tops to fear."""
    likelihood = landscape.likelihood
    equations = likelihood.equations[0]
    if likelihood.is_linear and likelihood.family.opened and not reads_of([*equations.g, *equations.h]) & Reads.KNOWN:
        return []
    whitened = likelihood.results(landscape.free.values(summit.point.place)).get("whitened_innovations")
    return rejections(whitened, equations.dof)


def _roam(landscape: Landscape, iterations: int) -> tuple[Summit, list[str]]:
    best, has_arrived = _search_from(landscape, landscape.start, iterations)
    against = _rejections(landscape, best)
    if (not against and best.converged) or (not has_arrived and iterations < EARLY_ITERATIONS):
        return best, against
    if landscape.noise and not against:  # more particles are the remedy
        return best, against
    for start in _other_starts(landscape, iterations):
        if start.height == -np.inf:
            continue
        other = _search_from(landscape, start, iterations)[0]
        if other.point.height > best.point.height + 0.01 + 4 * landscape.noise:
            best, against = other, _rejections(landscape, other)
            if best.converged and not against:
                break
    return best, against


def maximise(landscape: Landscape, iterations: int) -> tuple[Summit, list[str]]:
    """The highest top that was found, and what its innovations have against it."""
    likelihood = landscape.likelihood
    best, against = _roam(landscape, iterations)
    likelihood.is_roaming = False
    # The sub-steps that are now held may be too few, or another top's.
    if likelihood.was_limited or (likelihood.rate and landscape.at(best.point.place).height != best.point.height):
        with suppress(NumericalError):
            likelihood.settle_substeps(landscape.free.values(best.point.place))
            best = _climb(landscape, landscape.at(best.point.place), iterations)[0]
            return best, _rejections(landscape, best)
        best = best._replace(converged=False)
    return best, against
