"""`simulate`, `forward`, `filter` and `smooth`: each checks its input, runs a method, and returns a named result.

All take these options:

step       Use Euler–Maruyama, with the fewest equal sub-steps no longer than this. By default the transition is exact
           for a linear model, and otherwise takes as many higher-order sub-steps as the model needs.
solver     A `Solver` to take those fixed sub-steps in place of Euler–Maruyama.
tolerance  The relative error that the default sub-steps may have, 0.01 by default.
frame      The time over which each sample is averaged, for a plain w. By default, the spacing of an even t.
inputs     Known data (T, k), which callables get as `u`. Each row holds from its time until the next.
unit       What dates or durations in t are counted in, such as "s", "h" or "D"; or "M", "Q" or "Y" for whole months.
origin     The date at which the model's time is zero. By default, the first.
seed       One seed gives one result, whatever the threads. Without it a fresh one is drawn, and kept in the result.

Those that give a law also take:

keep       The large results to store: "cov" and "particles".
expect     Functions φ(x, t) by name, whose means at each time go in `expectations`.
quantiles  Levels between 0 and 1, whose quantiles at each time go in `quantiles`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.discretisation.problem import Options, Problem
from statespeech.errors import ModelError
from statespeech.kernels.random import key_for, settle_seed
from statespeech.methods.choice import estimator_for
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.model.tables import Labels, in_series, is_many, read_many
from statespeech.posterior.expectations import Expectation
from statespeech.posterior.marginals import Quantiles
from statespeech.posterior.predictive import predictive
from statespeech.posterior.specification import RunSpecification, can_filter
from statespeech.protocols import Method, Solver
from statespeech.results import NOT_GIVEN, Posterior, Prior, Trajectories
from statespeech.runtime.driver import drive
from statespeech.runtime.faults import require_count
from statespeech.simulation.switching import simulation

KEEPABLE = ("cov", "particles")
Functions = Mapping[str, Callable[..., Any]] | None


def simulate(
    model: Model,
    t: Any,
    paths: int | None = None,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    unit: Any = None,
    origin: Any = None,
    seed: int | None = None,
    observe: bool = True,
) -> Trajectories:
    """Draw one path of the state and its observations at the times t (T,), or this many independent `paths`.

    With `observe=False` the states are the same, and y is None, which saves its time and memory. A model
    with no h has no y either, and one with no w has y = h.
    """
    series, labels = Labels.of(model, unit, origin).read(t, inputs=inputs)
    problem = Problem(model, series, Options(step, tolerance, frame, seed, solver))
    run = simulation(problem, 1 if paths is None else require_count("paths", paths), observe)
    return trajectories(run, drive(run, series), series.t, labels, 0 if paths is None else slice(None))


def trajectories(
    run: Any, record: Any, t: Any, labels: Labels, paths: int | slice, rows: int | slice = slice(None)
) -> Trajectories:
    """Some of a simulation's record."""
    arrays = record.x, run.observations(record), getattr(record, "regimes", None)
    x, y, regimes = (None if array is None else array[paths, rows] for array in arrays)
    x, noise = x[..., : labels.size], run.problem.noise_per_sample()  # type: ignore[index]
    return Trajectories(t.copy()[rows], x, y, run.problem.seed, noise, regimes, labels)  # type: ignore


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
    fields = NOT_GIVEN | specification.run(keep, [*means.values(), *quantiles, *more])
    return fields | {
        "t": series.t.copy(),
        "seed": problem.seed,
        "noise_per_sample": problem.noise_per_sample(),
        "expectations": {name: reader.values for name, reader in means.items()},
        "quantiles": quantiles[0].values if quantiles else None,
        "specification": specification,
        "dof": problem.equations.dof,
    }


def problem_for(model: Model, series: Series, options: Options) -> Problem:
    """That of samples, which must suit the model."""
    problem = Problem(model, series, options)
    problem.equations.require_suitable(series)
    if problem.counts_samples:
        series.require_no_skipped_steps()
    return problem


def _estimate(
    verb: str, model: Model, labels: Labels, data: Any, method: Any, options: Options, keep: Any, *asked: Any
) -> Posterior | list[Posterior]:
    """`data` are the t, y and inputs of one series or of several."""
    keep = check_method(method, keep)

    def posterior(series: Series, labels: Labels, options: Options) -> Posterior:
        problem = problem_for(model, _own(series), options)
        specification = RunSpecification(verb, estimator_for(model, method), problem)
        return Posterior(method=method, labels=labels, **_run(specification, keep, *asked))

    every_series = read_many(labels, *data)
    if not is_many(*data[:2]):
        return posterior(*every_series[0], options)
    results = []
    for number, (one, seed) in enumerate(zip(every_series, series_seeds(options.seed, len(every_series)))):
        with in_series(number):
            results.append(posterior(*one, options._replace(seed=seed)))
    return results


def series_seeds(seed: int | None, count: int) -> list[int]:
    """Independent ones, of which the first is the seed itself."""
    seed = settle_seed(seed)
    return [seed, *(key_for(seed, f"series {number}") for number in range(1, count))]


def forward(
    model: Model,
    t: Any,
    method: Method,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    unit: Any = None,
    origin: Any = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
    expect: Functions = None,
    quantiles: ArrayLike | None = None,
) -> Prior:
    """The law of the state (Ramsay's eq. 7) and of the samples at the times t (T,), before any are seen."""
    keep = check_method(method, keep)
    series, labels = Labels.of(model, unit, origin).read(t, inputs=inputs)
    problem = Problem(model, series, Options(step, tolerance, frame, seed, solver))
    problem.series = series = replace(_own(series), y=np.full((len(series.t), problem.channels), np.nan))
    estimator = estimator_for(model, method)
    verb = "filter" if can_filter(estimator) else "smooth"  # with no samples the two agree
    specification = RunSpecification(verb, estimator, problem)
    samples = predictive(problem, series) if method.is_gaussian and not model.regimes else None
    if samples is None:
        return Prior(method=method, labels=labels, **_run(specification, keep, expect, quantiles))
    fields = _run(specification, keep, expect, quantiles, samples)
    return Prior(method=method, labels=labels, **fields, **samples.fields())


def filter(
    model: Model,
    t: Any,
    y: Any,
    method: Method,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    unit: Any = None,
    origin: Any = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
    expect: Functions = None,
    quantiles: ArrayLike | None = None,
) -> Any:
    """The law of the state at each time, given the samples y (T, m) up to that time, as a `Posterior`.

    NaN marks a missing value, and a time may repeat. Several series give a list: pass lists of t, y and any inputs,
    with an entry for each; or one t, with y (series, T, m) and inputs that are shared or (series, T, k).
    """
    options = Options(step, tolerance, frame, seed, solver)
    return _estimate(
        "filter", model, Labels.of(model, unit, origin), (t, y, inputs), method, options, keep, expect, quantiles
    )


def smooth(
    model: Model,
    t: Any,
    y: Any,
    method: Method,
    *,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    unit: Any = None,
    origin: Any = None,
    seed: int | None = None,
    keep: Collection[str] = ("cov",),
    expect: Functions = None,
    quantiles: ArrayLike | None = None,
) -> Any:
    """The law of the state at each time, given all the samples. The arguments are those of `filter`."""
    options = Options(step, tolerance, frame, seed, solver)
    return _estimate(
        "smooth", model, Labels.of(model, unit, origin), (t, y, inputs), method, options, keep, expect, quantiles
    )
