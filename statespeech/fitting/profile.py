"""The profile likelihood of one parameter φ, which is ℓ maximised over the others, and its confidence interval.

The interval is where the profile lies within χ²₁ / 2 of its top. A noisy profile is smoothed first, and that cutoff is
widened by the Monte Carlo error of the top's place: the Monte Carlo adjusted profile (Ionides, Bretó, Park, Smith and
King 2017).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from statespeech.errors import ModelError, NumericalError
from statespeech.fitting.free import Free, numbers_of
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID, Objective
from statespeech.fitting.particle_search import starting_at
from statespeech.fitting.restarts import climb
from statespeech.model.arrays import as_floats
from statespeech.runtime.pool import Pool

FEWEST_POINTS = 7
BEYOND = 1.6  # times the cutoff, by which the profile should have fallen at its ends
TRIES = 8  # to find each end
FARTHEST = 7.0  # from the estimate, in a logarithmic coordinate
INSIDE = 1e-9  # how far a value on a bound is moved in, as a share of the way to the user's start
SPAN = 0.75  # the share of the points in each local quadratic
REPLICATES = 3  # of a noisy likelihood at each point
CURVE_POINTS = 50  # from one point to the next


class Surface(NamedTuple):
    """What a fit keeps, so that it can search its likelihood again."""

    build: Callable[[], Likelihood]  # which can be pickled
    free: Free  # with the bounds that the search used
    iterations: int
    noise: float  # of the maximum's log-likelihood


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The log-likelihood with one parameter held at each of its `values`, and the others fitted."""

    label: str
    values: np.ndarray  # (n,), rising
    log_likelihoods: np.ndarray  # (n,); minus infinity where the model cannot run
    params: dict[str, np.ndarray]  # (n, ...): all the free ones, at each
    level: float  # of confidence
    interval: tuple[float, float]  # an end is the parameter's bound, or infinite, if the profile never falls enough
    estimate: float  # where the profile is highest
    cutoff: float  # how far below its top the curve is at the interval's ends
    mc_error: float  # of `estimate`; zero if the likelihood has no noise
    curve: np.ndarray  # (2, many): values, and the interpolated or smoothed profile there

    def plot(self, axes: Any = None) -> Any:
        """A Matplotlib figure of the points, the curve and the interval."""
        from statespeech.plots.profiles import draw_profile

        return draw_profile(self, axes)

    def __repr__(self) -> str:
        low, high = self.interval
        text = f"Profile of {self.label}: {self.estimate:.6g}, {100 * self.level:g}% interval {low:.6g} to {high:.6g}"
        return text + (f", allowing for a Monte Carlo error of {self.mc_error:.2g}" if self.mc_error else "")


class _Held:
    """A likelihood of the other parameters, with random numbers of its own."""

    def __init__(self, likelihood: Likelihood, job: _Job) -> None:
        self.whole, self.job, self.method = likelihood, job, likelihood.method

    def values(self, others: np.ndarray) -> np.ndarray:
        return np.insert(others, self.job.column, self.job.value)

    def terms(self, others: np.ndarray, draw: int = 0) -> np.ndarray:
        return self.whole.terms(self.values(others), (2 + REPLICATES) * self.job.number + draw)

    def settle_substeps(self, others: np.ndarray, capped: bool = False) -> bool:
        return self.whole.settle_substeps(self.values(others), capped)

    @property
    def rate(self) -> float:
        return self.whole.rate

    @rate.setter
    def rate(self, rate: float) -> None:
        self.whole.rate = rate


class _Job(NamedTuple):
    number: int
    column: int  # of the parameter that is held
    value: float
    guesses: np.ndarray  # rows of values for the others
    surface: Surface


class _Top(NamedTuple):
    log_likelihood: float
    values: np.ndarray
    noise: float


def _objective_at(held: Any, guess: np.ndarray) -> Objective | None:
    free = starting_at(held.job.surface.free, guess)
    vars(free).update(low=np.delete(free.low, held.job.column), high=np.delete(free.high, held.job.column))
    try:
        held.settle_substeps(guess, capped=True)
        return Objective(held, free, bounds_at_zero=False)
    except INVALID:
        return None


def _maximise_others(_: None, job: _Job) -> _Top:
    held = _Held(job.surface.build(), job)  # afresh, as a likelihood holds what its last search settled
    objectives = [one for guess in job.guesses if (one := _objective_at(held, guess))]
    if not objectives:
        return _Top(-math.inf, held.values(job.guesses[0]), 0.0)
    objective = max(objectives, key=lambda one: one.start.log_likelihood)
    point = objective.at(objective.start.theta)
    objective.measure_noise(point)
    if len(point.theta):
        iterate = climb(objective, point, job.surface.iterations, capped=False)[0]
        point = iterate.point
        if objective.noise:  # its search stops up to a standard error short, so take one more step of scoring
            trial = objective.at(point.theta + iterate.basis @ (iterate.gradient @ iterate.basis))
            point = point if objective.exceeds(point, trial, 0.0) else trial
    others, height = objective.free.values(point.theta), point.log_likelihood
    if objective.noise:  # fresh random numbers, as the search has favoured the luck of its own
        heights = [objective.terms(others, 2 + draw).sum() for draw in range(REPLICATES)]
        height = np.logaddexp.reduce(heights) - math.log(REPLICATES)
    return _Top(float(height), held.values(others), objective.noise)


class _Axis:
    """The held parameter, as its coordinate, or as itself if its estimate lies on a bound."""

    def __init__(self, surface: Surface, index: int, values: np.ndarray, cov: np.ndarray) -> None:
        free = surface.free
        self.surface, self.free, self.index = surface, free, index
        self.bounds = float(free.low[index]), float(free.high[index])
        is_on_bound = (values <= free.low) | (values >= free.high)
        self.best = np.where(is_on_bound, values + INSIDE * (free.start - values), values)
        self.theta = free.coordinates(self.best)
        self.is_curved = bool(free.bounded[index] and not np.isnan(cov[index, index]))
        self.centre = self.place(values[index])
        self.limits = self.centre + np.array([-FARTHEST, FARTHEST]) if self.is_curved else np.array(self.bounds)

        slopes = free.slopes(self.best)
        self.error = math.sqrt(cov[index, index]) / slopes[index]
        # How the others' maximum moves with this coordinate, if the likelihood is Gaussian.
        self.drifts = np.nan_to_num(cov[index] / slopes / slopes[index] / self.error**2, posinf=0, neginf=0)
        if not math.isfinite(self.error):
            self.error = 1.0 if self.is_curved else 0.1 * (max(abs(free.start[index]), abs(values[index])) or 1.0)

    def place(self, value: float) -> float:
        if not self.is_curved:
            return value
        return self.free.coordinates(np.where(np.arange(len(self.best)) == self.index, value, self.best))[self.index]

    def value(self, place: float) -> float:
        if not self.is_curved:
            return place
        return self.free.values(np.where(np.arange(len(self.best)) == self.index, place, self.theta))[self.index]

    def job(self, number: int, place: float) -> _Job:
        """The others start from their estimates, or from where those should have moved.

        One that ended on a bound also starts from the user's value, as no search could leave the bound's plateau.
        """
        moved = self.free.values(self.theta + self.drifts * (place - self.centre))
        is_far_out = self.free.bounded & (np.abs(self.theta - self.free.coordinates(self.free.start)) > FARTHEST)
        guesses = np.where(is_far_out & (self.drifts == 0), self.free.start, [moved, self.best])
        return _Job(number, self.index, self.value(place), np.delete(guesses, self.index, axis=1), self.surface)


def _find_end(_: None, search: tuple[_Axis, int, float, float]) -> float:
    """The place on one side where the profile has fallen from `top` by about `fall`, or else the farthest tried."""
    axis, side, top, fall = search
    room = abs(axis.limits[side] - axis.centre)
    near, far, distance = 0.0, math.inf, min(math.sqrt(2 * fall) * axis.error, room)
    for attempt in range(TRIES if room else 0):
        job = axis.job(-1 - 2 * attempt - side, axis.centre + (2 * side - 1) * distance)
        share = (top - _maximise_others(None, job).log_likelihood) / fall
        if 0.8 <= share <= 2 or (share < 0.8 and distance == room):
            break
        near, far = (distance, far) if share < 1 else (near, distance)
        distance = min(distance * float(np.clip(1.1 / math.sqrt(max(share, 1e-9)), 0.25, 4)), room)
        if not near < distance < far:
            distance = (near + far) / 2
    return axis.centre + (2 * side - 1) * distance


def _local_quadratic(places: np.ndarray, heights: np.ndarray, at: float) -> tuple[np.ndarray, np.ndarray]:
    """Loess's fit c + b u + a u², with u = place - at: (c, b, a) and their covariance."""
    u = places - at
    reach = np.sort(np.abs(u))[max(int(SPAN * len(u)), 5)]
    weights = np.maximum(1 - np.abs(u / reach) ** 3, 0) ** 3
    regressors = np.vander(u / reach, 3, increasing=True)
    inverse = np.linalg.pinv(regressors.T * weights @ regressors)
    fitted = inverse @ (regressors.T * weights @ heights)
    variance = weights @ (heights - regressors @ fitted) ** 2 / max(np.count_nonzero(weights) - 3, 1)
    units = reach ** -np.arange(3.0)
    return fitted * units, variance * inverse * np.outer(units, units)


class Curve(NamedTuple):
    heights: np.ndarray  # on a grid
    top: float  # its place
    error: float = 0.0  # of that
    widening: float = 1.0  # of the cutoff


def adjusted_curve(places: np.ndarray, heights: np.ndarray, grid: np.ndarray) -> Curve:
    """The smoothed profile. The local quadratic at its top widens the cutoff by 1 + (error / standard error)²."""
    smoothed = np.array([_local_quadratic(places, heights, at)[0][0] for at in grid])
    highest = grid[smoothed.argmax()]
    if highest in grid[[0, -1]]:  # the top is on a bound, which noise does not move
        return Curve(smoothed, highest)
    (_, b, a), cov = _local_quadratic(places, heights, highest)
    slopes = np.array([0, -1 / (2 * a), b / (2 * a**2)])  # of the top's place, -b / 2a
    variance = slopes @ cov @ slopes
    top = np.clip(highest - b / (2 * a), grid[0], grid[-1]) if a < 0 else highest
    return Curve(smoothed, top, math.sqrt(variance), 1 + 2 * abs(a) * variance)


def _smooth_curve(places: np.ndarray, heights: np.ndarray, grid: np.ndarray) -> Curve:
    """Interpolates the signed root of the fall from the top, which for a quadratic is a straight line."""
    from scipy.interpolate import PchipInterpolator

    top = heights.argmax()
    roots = np.sign(places - places[top]) * np.sqrt(heights[top] - heights)
    return Curve(heights[top] - PchipInterpolator(places, roots)(grid) ** 2, places[top])


def _interval(axis: _Axis, grid: np.ndarray, excess: np.ndarray) -> tuple[float, float]:
    """The outermost values at which the curve's excess over the cutoff is zero."""
    first, last = np.flatnonzero(excess >= 0)[[0, -1]]

    def crossing(outside: int, inside: int) -> float:
        return float(axis.value(np.interp(0, excess[[outside, inside]], grid[[outside, inside]])))

    low = crossing(first - 1, first) if first else axis.bounds[0]
    return low, crossing(last + 1, last) if last + 1 < len(grid) else axis.bounds[1]


def _given_places(axis: _Axis, values: Any) -> np.ndarray:
    """With the fit's own, as the interval is measured from the top."""
    values = np.unique(as_floats("values", values))
    if len(values) < FEWEST_POINTS or not ((axis.bounds[0] < values) & (values < axis.bounds[1])).all():
        raise ModelError(f"values must be {FEWEST_POINTS} or more different numbers, strictly within {axis.bounds}")
    places = np.array(list(map(axis.place, values)))
    return np.sort(np.r_[places[np.abs(places - axis.centre) > 1e-3 * axis.error], axis.centre])


@np.errstate(all="ignore")
def profile(fit: Any, label: str, values: Any, level: float, points: int, executor: Any) -> Profile:
    from scipy.interpolate import PchipInterpolator  # which is slow to import

    axis = _Axis(fit.surface, fit.labels.index(label), fit.values, fit.cov)
    cutoff = NormalDist().inv_cdf((1 + level) / 2) ** 2 / 2
    with Pool(executor, type(None)) as pool:
        if values is None:
            low, high = pool.map(
                _find_end, [(axis, side, fit.log_likelihood, BEYOND * cutoff + 0.5) for side in (0, 1)]
            )
            counts = [points // 2 + 1, points - points // 2] if low < axis.centre < high else [points] * 2
            places = np.unique(
                np.r_[np.linspace(axis.centre, low, counts[0]), np.linspace(axis.centre, high, counts[1])]
            )
        else:
            places = _given_places(axis, values)
        tops = pool.map(_maximise_others, [axis.job(1 + n, place) for n, place in enumerate(places)], "points")

    heights = np.array([top.log_likelihood for top in tops])
    is_valid = np.isfinite(heights)
    if is_valid.sum() < FEWEST_POINTS - 1:
        raise NumericalError(f"the model can run at only {is_valid.sum()} values of {label}: give other values=")
    # The curve runs over the points' ranks, which spreads out a side on which the profile falls steeply.
    ranks = np.arange(float(is_valid.sum()))
    fine = np.linspace(0, ranks[-1], 1 + CURVE_POINTS * (len(ranks) - 1))
    place_at = PchipInterpolator(ranks, places[is_valid])
    grid = place_at(fine)
    if any(top.noise for top in tops):
        curve, rank, error, widening = adjusted_curve(ranks, heights[is_valid], fine)
        best, error = float(place_at(rank)), error * float(place_at(rank, 1))
    else:
        curve, best, error, widening = _smooth_curve(places[is_valid], heights[is_valid], grid)
    named = [axis.free.named(top.values) for top in tops]
    return Profile(
        label=label,
        values=np.array(list(map(axis.value, places))),
        log_likelihoods=heights,
        params={name: np.array([numbers_of(one[name]) for one in named]) for name in named[0]},
        level=level,
        interval=_interval(axis, grid, curve - curve.max() + widening * cutoff),
        estimate=float(axis.value(best)),
        cutoff=widening * cutoff,
        mc_error=float(axis.value(best + error / 2) - axis.value(best - error / 2)),
        curve=np.array([list(map(axis.value, grid)), curve]),
    )
