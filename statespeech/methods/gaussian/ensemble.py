"""The ensemble Kalman method's settings, and how the verbs run it. The algorithms are in the `ensemble_` files."""

import math
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.kernels import NO_CLOSURE, padded
from statespeech.kernels.gaussian import workspace
from statespeech.kernels.random import Normals, generator_for, key_for
from statespeech.methods.gaussian.ensemble_filter import Members, advance
from statespeech.methods.gaussian.ensemble_inflation import FIRST_FACTOR, Inflation
from statespeech.methods.gaussian.ensemble_localisation import NO_TAPER, Localisation, state_correlations, taper
from statespeech.methods.gaussian.ensemble_smoother import (
    EnsembleHistory,
    EnsembleLag,
    revise_by_members,
    smooth_backward,
)
from statespeech.methods.gaussian.filter import kalman_filter
from statespeech.model.arrays import frozen
from statespeech.model.distributions import Samples, require_gaussian
from statespeech.model.series import Chunk
from statespeech.model.traced.noise_structure import nonzero
from statespeech.runtime.driver import drive
from statespeech.runtime.faults import raise_fault, require_count, require_memory
from statespeech.runtime.points import PointMethod
from statespeech.runtime.record import Record, record

NO_HISTORY = EnsembleHistory(T=0, d=0, count=0)


def _first_members(problem: Problem, count: int) -> np.ndarray:
    start = problem.model.start
    if isinstance(start, Samples) and len(start.points) == count and np.ptp(start.weights) == 0:
        return start.points  # drawing from them would lose a third
    return start.sample(count, generator_for(problem.seed, "first members"))


class EnsembleRun:
    """If it is `smoothing`, each record gets a `past`: the arrays of an `EnsembleHistory`."""

    def __init__(self, problem: Problem, keep: Collection[str], method: Ensemble, smoothing: bool) -> None:
        size, equations, localisation = problem.size, problem.equations, method.localisation
        count = method.members or (40 if localisation else max(400, 10 * size))
        require_memory(count * (10.0 * size + 2 * problem.channels), f"filtering with {count:,} members", "use fewer")
        if smoothing and not localisation and problem.noises and count <= 2 * size:
            raise ModelError(
                f"the smoother regresses {count} members on {size} states, and would take their noise for signal: "
                "use several members for each state, or give the Ensemble a radius="
            )
        self.problem, self.count, self.smoothing = problem, count, smoothing
        # The members' own covariance is what localisation corrects, and is quadratic in the number of states.
        self.keep = [name for name in keep if not (localisation and name == "cov")]
        self.rho = equations.derived(state_correlations, localisation) if localisation and smoothing else None
        source = Normals(key=key_for(problem.seed, "members"), most=count * problem.noises)
        self.members = Members(
            problem.sizes,
            normals=source,
            count=count,
            inflation=method.initial_inflation(problem),
            taper=equations.derived(taper, localisation) if localisation else NO_TAPER,
            work=workspace(1, 1 + padded(count), 1),
        )
        self.members.x[:, :count] = _first_members(problem, count).T
        transition = problem.transition("float32", count, 1, is_random=True)
        transition.bridge.key = ~source.key
        observation = problem.observation("float32", count)
        self.kf = kalman_filter(problem, transition, observation, 1 + padded(count), False, NO_CLOSURE, NO_CLOSURE)

    def record(self, length: int) -> Record:
        size = self.problem.size
        result = record(self.problem, length, self.keep, self.count, self.smoothing * size * (2 * self.count + 1))
        if self.smoothing:
            self.past = EnsembleHistory(T=length, d=size, count=self.count).arrays()
        return result

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        # The update is a Gaussian one, but an ensemble that the user hands over is theirs to vouch for.
        if not isinstance(self.problem.model.start, Samples) and not np.isnan(chunk.y).all():
            require_gaussian(self.problem.model.start)
        past = EnsembleHistory(**self.past) if self.smoothing else NO_HISTORY
        raise_fault(advance(self.members, self.kf, chunk, record, offset, past), self.problem, chunk)


def _places(name: str, positions: Any) -> tuple[tuple[float, ...], ...]:
    points = frozen(f"an Ensemble's {name}", positions)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3 or not len(points):
        raise ModelError(
            f"{name} must have a number, or up to three coordinates, in each row, not shape {points.shape}"
        )
    return tuple(map(tuple, points.tolist()))


@dataclass(frozen=True)
class Ensemble(PointMethod):
    """An ensemble Kalman filter and smoother, for many states whose distribution has one mode.

    members     By default 400, or ten for each state if that is more. With a `radius`, 40.
    inflation   Widens the ensemble by this factor before each sample. A few per cent make up for having few members.
                "adaptive" estimates a factor for each state as it goes. That is the default with a `radius`; else 1.
    radius      Localises: a channel moves the states less the farther they are, and not at all from this distance on.
                Results then have no `cov`.
    positions   Where each state is: (d,), or (d, k) with up to three coordinates. By default 0, 1, ... d - 1.
    period      The length after which positions wrap round, as on a ring. Or one for each axis, with inf for none.
    channel_positions   Where each channel is. By default, amid the states that its entry of h reads.
    """

    members: int | None = None
    inflation: float | Literal["adaptive"] | None = None
    _: KW_ONLY
    radius: float | None = None
    positions: ArrayLike | None = field(default=None, repr=False)
    period: ArrayLike | None = None
    channel_positions: ArrayLike | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.members is not None:
            vars(self)["members"] = require_count("members", self.members)
        if self.inflation is None:
            vars(self)["inflation"] = 1.0 if self.radius is None else "adaptive"
        is_factor = isinstance(self.inflation, Real) and 1 <= self.inflation < math.inf
        if self.members == 1 or not (is_factor or self.inflation == "adaptive"):
            raise ModelError(
                f'an Ensemble needs two or more members, and an inflation of at least 1 or "adaptive", not {self}'
            )
        if self.radius is not None:
            self._settle_localisation()
        elif not (self.positions is self.period is self.channel_positions is None):
            raise ModelError("an Ensemble's positions and period have no meaning without radius=")

    def _settle_localisation(self) -> None:
        """Check its settings, and make them tuples, which can be compared and hashed."""
        if not (isinstance(self.radius, Real) and 0 < self.radius < math.inf):
            raise ModelError(f"an Ensemble's radius must be a positive number, not {self.radius!r}")
        for name in "positions", "channel_positions":
            if getattr(self, name) is not None:
                vars(self)[name] = _places(name, getattr(self, name))
        axes = 1 if self.positions is None else np.shape(self.positions)[1]
        if self.channel_positions is not None and np.shape(self.channel_positions)[1] != axes:
            raise ModelError(f"channel_positions must have as many coordinates as the states' positions, {axes}")
        if self.period is not None:
            period = np.array(self.period, float)
            if period.shape not in ((), (axes,)) or not (period >= self.radius).all():
                raise ModelError(
                    f"period must be a number, or one for each of the {axes} axes, and at least the radius, "
                    f"not {self.period!r}"
                )
            vars(self)["period"] = tuple(period.tolist()) if period.ndim else period.item()

    @property
    def localisation(self) -> Localisation | None:
        if self.radius is None:
            return None
        period = np.ravel(math.inf if self.period is None else self.period)
        return Localisation(self.radius, tuple(period), self.positions, self.channel_positions)

    def initial_inflation(self, problem: Problem) -> Inflation:
        factor = self.inflation if isinstance(self.inflation, Real) else FIRST_FACTOR
        return Inflation(
            problem.sizes,
            is_set=self.inflation != 1,
            is_adaptive=self.inflation == "adaptive",
            alpha=np.full(problem.size, float(factor) ** 2),
            factors=np.ones(problem.size),
        )

    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> EnsembleRun:
        self.require_additive_noise(problem)
        w = problem.equations.w
        if self.radius and w.ndim == 2 and np.triu(nonzero(w), 1).any():
            raise ModelError(
                "a localised Ensemble needs noise that is independent between channels, as whitening it would mix "
                "their places: use Ensemble without radius=, or EKF"
            )
        return EnsembleRun(problem, keep, self, smoothing)

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        run = self.start(problem, keep, smoothing=True)
        results = self.results(problem, drive(run, problem.series))
        for row, x in smooth_backward(run.past, run.rho):
            revise_by_members(results, row, x)
        return results

    def fixed_lag(self, keep: Collection[str], lag: int) -> EnsembleLag:
        return EnsembleLag(self, keep, lag)

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        """The smoothed members, of as many independent ensembles as it takes."""
        require_memory(float(count) * mean.size, f"drawing {count:,} paths", "ask for fewer")
        paths, done = np.empty((count, *mean.shape)), 0
        while done < count:
            options = problem.options._replace(seed=key_for(problem.seed, f"paths from {done}"))
            members = self.smooth(Problem(problem.model, problem.series, options), ["particles"])["particles"]
            paths[done : done + members.shape[1]] = members.swapaxes(0, 1)[: count - done]
            done += members.shape[1]
        return paths
