"""The things to do with a model. Each checks its input, drives a method, and names the result.

All take these options:

step    Use Euler–Maruyama, with the fewest equal sub-steps no longer than this. By default the transition is exact
        for a linear model, and otherwise takes as many higher-order sub-steps as the model needs.
frame   The time over which each sample is averaged, for a plain w. By default, the spacing of an even t.
inputs  Known data (T, k), which callables get as `u`. Each row holds from its time until the next.
seed    One seed gives one result, whatever the threads. Without it a fresh one is drawn, and kept in the result.
"""

from collections.abc import Callable, Collection
from typing import Any

from numpy.typing import ArrayLike

from statespeech.errors import ModelError
from statespeech.methods.driver import drive
from statespeech.methods.faults import require_count
from statespeech.methods.method import Method
from statespeech.model.model import Model
from statespeech.model.problem import Problem
from statespeech.model.series import check_series
from statespeech.regimes.choice import method_for
from statespeech.regimes.simulation import simulation
from statespeech.results import Posterior, Trajectories

KEEPABLE = ("cov", "particles")


def simulate(
    model: Model,
    t: ArrayLike,
    paths: int | None = None,
    *,
    step: float | None = None,
    frame: float | None = None,
    inputs: ArrayLike | None = None,
    seed: int | None = None,
) -> Trajectories:
    """Draw one path of the state and its observations at the times t (T,), or this many independent `paths`."""
    series = check_series(t, inputs=inputs)
    problem = Problem(model, series, step, frame, seed)
    run = simulation(problem, 1 if paths is None else require_count("paths", paths))
    return trajectories(run, drive(run, series), series.t, 0 if paths is None else slice(None))


def trajectories(run: Any, record: Any, t: Any, paths: int | slice, rows: int | slice = slice(None)) -> Trajectories:
    """Some of a simulation's record."""
    arrays = record.x, run.observations(record), getattr(record, "regimes", None)
    x, y, regimes = (None if array is None else array[paths, rows] for array in arrays)
    return Trajectories(t.copy()[rows], x, y, run.problem.seed, run.problem.noise_per_sample(), regimes)  # type: ignore


def check_method(method: Any, keep: Any) -> tuple[str, ...]:
    """Returns the names in `keep`."""
    if not isinstance(method, Method):
        raise TypeError(f"method must be a method's settings, such as EKF() or KushnerStratonovich(), not {method!r}")
    keep = (keep,) if isinstance(keep, str) else tuple(keep)
    if not all(name in KEEPABLE for name in keep):
        raise ModelError(f"keep may hold only {KEEPABLE}, not {keep}")
    return keep


def _estimate(verb: str, model: Model, t: Any, y: Any, method: Any, keep: Any, inputs: Any, *options: Any) -> Posterior:
    keep = check_method(method, keep)
    if y is None:
        raise ModelError("y is None; a model whose w is a Density simulates observations only if it has `sample`")
    series = check_series(t, y, inputs)
    problem = Problem(model, series, *options)
    if series.y.shape[1] != problem.channels:
        raise ModelError(f"y has {series.y.shape[1]} columns, but the model observes {problem.channels} channels")
    estimate: Callable[..., dict[str, Any]] = getattr(method_for(model, method), verb)
    return Posterior(
        series.t.copy(), method, problem.seed, problem.noise_per_sample(), **estimate(problem, series, keep)
    )


def filter(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    method: Method,
    *,
    step: float | None = None,
    frame: float | None = None,
    inputs: ArrayLike | None = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
) -> Posterior:
    """The law of the state at each time, given the samples y (T, m) up to that time. NaN marks a missing value.

    `keep` names the large results to store: "cov" and "particles".
    """
    return _estimate("filter", model, t, y, method, keep, inputs, step, frame, seed)


def smooth(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    method: Method,
    *,
    step: float | None = None,
    frame: float | None = None,
    inputs: ArrayLike | None = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
) -> Posterior:
    """The law of the state at each time, given all the samples. The arguments are those of `filter`."""
    return _estimate("smooth", model, t, y, method, keep, inputs, step, frame, seed)
