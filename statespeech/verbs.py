"""`simulate`, `forward`, `filter` and `smooth`: each checks its input, runs a method, and returns a named result.

All take these options:

step       Use Euler–Maruyama, with the fewest equal sub-steps no longer than this. By default the transition is exact
           for a linear model, and otherwise takes as many higher-order sub-steps as the model needs.
solver     A `Solver` to take those fixed sub-steps in place of Euler–Maruyama.
tolerance  The relative error that the default sub-steps may have, 0.01 by default.
frame      The time over which each sample is averaged, for a plain w. By default, the spacing of an even t.
inputs     Known data (T, k), which callables get as `u`. Each row holds from its time until the next.
seed       One seed gives one result, whatever the threads. Without it a fresh one is drawn, and kept in the result.

Those that give a law also take:

keep       The large results to store: "cov" and "particles".
expect     Functions φ(x, t) by name, whose means at each time go in `expectations`.
quantiles  Levels between 0 and 1, whose quantiles at each time go in `quantiles`.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.discretisation.problem import Options, Problem
from statespeech.errors import ModelError
from statespeech.methods.choice import estimator_for
from statespeech.model.model import Model
from statespeech.model.series import Series, check_series, require_observations
from statespeech.posterior.expectations import Expectation, Spread
from statespeech.posterior.marginals import Quantiles
from statespeech.posterior.specification import RunSpecification
from statespeech.protocols import Method, Solver
from statespeech.results import Posterior, Prior, Trajectories
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import require_count
from statespeech.simulation.switching import simulation

KEEPABLE = ("cov", "particles")
Functions = Mapping[str, Callable[..., Any]] | None


def simulate(
    model: Model,
    t: ArrayLike,
    paths: int | None = None,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: ArrayLike | None = None,
    seed: int | None = None,
    observe: bool = True,
) -> Trajectories:
    """Draw one path of the state and its observations at the times t (T,), or this many independent `paths`.

    With `observe=False` the states are the same, and y is None, which saves its time and memory.
    """
    series = check_series(t, inputs=inputs)
    problem = Problem(model, series, Options(step, tolerance, frame, seed, solver))
    run = simulation(problem, 1 if paths is None else require_count("paths", paths), observe)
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


def _own(series: Series) -> Series:
    """A copy, which a result can keep whatever the caller then does to the arrays."""
    return Series(series.t.copy(), series.y.copy(), series.inputs.copy())


def _run(specification: RunSpecification, keep: Any, expect: Functions, levels: Any, *more: Any) -> dict[str, Any]:
    """The fields of a result, with what was asked of its law. `more` are other readers of that law."""
    if expect is not None and not isinstance(expect, Mapping):
        raise TypeError('expect must map names to functions, such as {"energy": lambda x: x @ x / 2}')
    problem, series = specification.problem, specification.problem.series
    means = {name: Expectation.of(problem, function, name) for name, function in (expect or {}).items()}
    quantiles = (
        [] if levels is None else [Quantiles(len(series.t), problem.size, levels, specification.method.on_lattice)]
    )
    return specification.run(keep, [*means.values(), *quantiles, *more]) | {
        "t": series.t.copy(),
        "seed": problem.seed,
        "noise_per_sample": problem.noise_per_sample(),
        "expectations": {name: reader.values for name, reader in means.items()},
        "quantiles": quantiles[0].values if quantiles else None,
        "specification": specification,
        "dof": problem.equations.dof,
    }


def _estimate(
    verb: str, model: Model, t: Any, y: Any, method: Any, inputs: Any, options: Options, keep: Any, *asked: Any
) -> Posterior:
    keep = check_method(method, keep)
    require_observations(y)
    series = _own(check_series(t, y, inputs))
    problem = Problem(model, series, options)
    problem.equations.require_suitable(series)
    if problem.counts_samples:
        series.require_no_skipped_steps()
    return Posterior(method=method, **_run(RunSpecification(verb, estimator_for(model, method), problem), keep, *asked))


def forward(
    model: Model,
    t: ArrayLike,
    method: Method,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: ArrayLike | None = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
    expect: Functions = None,
    quantiles: ArrayLike | None = None,
) -> Prior:
    """The law of the state (Ramsay's eq. 7) and of the samples at the times t (T,), before any are seen."""
    keep, series = check_method(method, keep), _own(check_series(t, inputs=inputs))
    problem = Problem(model, series, Options(step, tolerance, frame, seed, solver))
    problem.series = series = replace(series, y=np.full((len(series.t), problem.channels), np.nan))
    equations = problem.equations
    estimator = estimator_for(model, method)
    verb = "smooth" if type(estimator).start is Estimator.start else "filter"  # with no samples the two agree
    specification = RunSpecification(verb, estimator, problem)
    if equations.has_density or model.regimes or not method.is_gaussian:
        return Prior(method=method, **_run(specification, keep, expect, quantiles))
    signal = Spread(series, equations)
    fields = _run(specification, keep, expect, quantiles, signal)
    return Prior(method=method, **fields, **sample_moments(problem, series, signal, fields["mean"]))


def sample_moments(problem: Problem, series: Series, signal: Spread, mean: np.ndarray) -> dict[str, Any]:
    """The moments of the samples, from those of h and the additive noise."""
    equations = problem.equations
    noise = Expectation(series, equations.w, "w")
    noise(slice(None), mean[:, None], np.ones((len(series.t), 1)))  # w does not read the state
    if equations.w.ndim == 2:
        signal.cov += noise.values / problem.frame
    else:
        dof, channels = equations.dof, np.arange(problem.channels)
        signal.cov[:, channels, channels] += (
            noise.values**2 / problem.frame * (1 / (1 - 2 / dof) if dof > 2 else math.inf)
        )
    y_std = np.sqrt(np.diagonal(signal.cov, axis1=1, axis2=2))
    return {"y_mean": signal.values, "y_std": y_std, "y_cov": signal.cov}


def filter(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    method: Method,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: ArrayLike | None = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
    expect: Functions = None,
    quantiles: ArrayLike | None = None,
) -> Posterior:
    """The law of the state at each time, given the samples y (T, m) up to that time. NaN marks a missing value."""
    options = Options(step, tolerance, frame, seed, solver)
    return _estimate("filter", model, t, y, method, inputs, options, keep, expect, quantiles)


def smooth(
    model: Model,
    t: ArrayLike,
    y: ArrayLike,
    method: Method,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: ArrayLike | None = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
    expect: Functions = None,
    quantiles: ArrayLike | None = None,
) -> Posterior:
    """The law of the state at each time, given all the samples. The arguments are those of `filter`."""
    options = Options(step, tolerance, frame, seed, solver)
    return _estimate("smooth", model, t, y, method, inputs, options, keep, expect, quantiles)
