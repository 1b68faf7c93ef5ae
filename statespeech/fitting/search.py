"""The whole search: climb, survey the top, and try again from elsewhere if it looks like a false one."""

import numpy as np

from statespeech.codegen.graph import is_affine
from statespeech.errors import NumericalError
from statespeech.fitting.ascent import ascend, leap
from statespeech.fitting.landscape import Landscape, Point
from statespeech.fitting.summit import Summit, survey

REFINEMENTS = 6  # times that a climb may go on with more sub-steps
RESTARTS = 6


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


def maximise(landscape: Landscape, iterations: int) -> Summit:
    best, arrived = _climb(landscape, landscape.start, iterations)
    # A filter that has lost track of a nonlinear model has a rough likelihood, whose false tops can look plain.
    equations = landscape.likelihood.problems[0].equations
    can_lose_track = not (equations.is_linear and is_affine(equations.h))
    for _ in range(RESTARTS):
        if (best.is_plain and not can_lose_track) or not arrived:
            return best
        stuck = best.loose | ~np.isnan(best.limits)
        point = leap(landscape, best.point, stuck)
        if point is best.point:  # the others' errors may have driven some onto a plateau, so those start again
            point = landscape.at(np.where(stuck, landscape.start.place, point.place))
            if not stuck.any() or point.height == -np.inf:
                return best
        other, arrived = _climb(landscape, point, iterations)
        if other.point.height < best.point.height + 0.01 + 4 * landscape.noise:
            return best
        best = other
    return best._replace(converged=best.converged and best.is_plain)
