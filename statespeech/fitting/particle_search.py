"""What a particle filter's search does before it fits a quadratic: get near the maximum, and take enough particles."""

import copy
import math
from dataclasses import replace

import numpy as np

from statespeech.errors import NumericalError
from statespeech.fitting.free import Free
from statespeech.fitting.iterated_filtering import can_iterate, iterated_filtering
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID, Objective, Point
from statespeech.fitting.restarts import FAR, climb
from statespeech.posterior.diagnostics import FEWEST_EFFECTIVE

MOST_PARTICLES, MOST_CHILDREN = 16_000, 512
MOST_NOISE = 2.0  # of the log-likelihood
HOPELESS = MOST_PARTICLES * MOST_CHILDREN / (1000 * 32)  # times the default's draws
NEARLY = 2.0  # enough, as a shortfall
SPARE = 1.3  # effective particles beyond the fewest, as the maximum will move a little


def starting_at(free: Free, values: np.ndarray) -> Free:
    """A copy with bounds of its own, which an `Objective` may narrow."""
    other = copy.copy(free)
    vars(other).update(start=values.copy(), low=free.low.copy(), high=free.high.copy())
    return other


def objective_from(likelihood: Likelihood, free: Free) -> Objective:
    """If some sample is impossible at the start, iterated filtering looks for another, with the same signs."""
    try:
        likelihood.settle_substeps(free.start, capped=True)
        return Objective(likelihood, free)
    except NumericalError as error:
        if not can_iterate(likelihood):
            raise
        signed = starting_at(free, free.start)
        signed.low[(free.start > 0) & (free.low < 0)] = 0.0
        signed.high[(free.start < 0) & (free.high > 0)] = 0.0
        try:
            return Objective(likelihood, starting_at(free, iterated_filtering(likelihood, signed)))
        except INVALID:
            raise error from None


def with_first_signs(objective: Objective, point: Point) -> Point:
    """A noisy search can cross zero where the sign means nothing, as that of a noise's size does not."""
    for i in np.flatnonzero((point.theta * objective.start.theta < 0) & ~objective.bounded):
        image = objective.at(np.where(np.arange(len(point.theta)) == i, -point.theta, point.theta))
        if objective.exceeds(image, point, -FAR):
            point = image
    return point


def by_iterated_filtering(objective: Objective, iterations: int, draw: int = 0) -> Point:
    """Where that leads from the start, unless the start is better, as it may be if the bootstrap filter degenerates."""
    if not can_iterate(objective.likelihood):
        return objective.start
    values = iterated_filtering(objective.likelihood, objective.free, iterations, draw)
    point = with_first_signs(objective, objective.at(objective.free.coordinates(values)))
    return point if point.log_likelihood > objective.start.log_likelihood else objective.start


def too_few_particles(objective: Objective, point: Point) -> list[str]:
    """The objection that the filter itself would make there. Its log-likelihood is then biased, by more at some θ."""
    likelihood = objective.likelihood
    sizes = likelihood.results(objective.free.values(point.theta))["ess"]
    if sizes.min() >= FEWEST_EFFECTIVE:
        return []
    series, time = [(n, t) for n, one in enumerate(likelihood.data) for t in one.t][sizes.argmin()]
    place = f"t = {time:g}" + f" of series {series}" * (len(likelihood.data) > 1)
    return [f"only {sizes.min():.1f} particles counted at {place}: check the model there, or try more particles"]


def _change_method(objective: Objective, **changes: int) -> None:
    old = objective.likelihood
    objective.likelihood = Likelihood(old.family, replace(old.given_method, **changes), old.options)
    objective.likelihood.rate = old.rate
    objective.likelihood.evaluations = old.evaluations


def _shortfall(objective: Objective, theta: np.ndarray) -> float:
    """About how many times as many particles the filter needs there."""
    point = objective.at(theta)
    if point.log_likelihood == -math.inf:
        return math.inf
    objective.measure_noise(point)
    effective = objective.likelihood.results(objective.free.values(theta))["ess"].min()
    return max(SPARE * FEWEST_EFFECTIVE / effective, (objective.noise / MOST_NOISE) ** 2)


def take_enough_particles(objective: Objective, point: Point, iterations: int) -> Point:
    """Give the objective a filter that can follow the data near the maximum. If none can, it keeps its particles.

    A few hard samples are met far more cheaply by more children there than by more particles, so those come first.
    """
    if (shortfall := _shortfall(objective, point.theta)) <= 1:
        return point
    if shortfall < HOPELESS:
        _change_method(objective, children=MOST_CHILDREN)
        shortfall = _shortfall(objective, point.theta)
    if shortfall > NEARLY:  # the fault may lie with the point, which is cheaper to mend with few particles
        point = climb(objective, objective.at(point.theta), iterations)[0].point

    first = count = objective.likelihood.given_method.particles
    while (shortfall := _shortfall(objective, point.theta)) > 1:
        if shortfall >= HOPELESS or count >= MOST_PARTICLES:
            _change_method(objective, particles=first)
            break
        count = min(500 * math.ceil(count * min(SPARE * shortfall, 4) / 500), MOST_PARTICLES)
        _change_method(objective, particles=count, children=MOST_CHILDREN)
    return objective.at(point.theta)
