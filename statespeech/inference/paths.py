"""Paths of the state, past and future, each under its own draw of the parameters."""

from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.forecasting import Forecast
from statespeech.inference.target import Target
from statespeech.kernels.random import generator_for
from statespeech.kernels.resampling import systematic
from statespeech.methods.choice import estimator_for
from statespeech.model.distributions import Gaussian
from statespeech.model.sequel import sequel_to
from statespeech.model.series import Series
from statespeech.posterior.specification import RunSpecification
from statespeech.protocols import Method
from statespeech.runtime.driver import drive
from statespeech.simulation.switching import simulation

FEWEST_PARTICLES = 500  # as one path from a particle smoother has a bias of the order of one over their count


def _filter(target: Target, method: Any, position: np.ndarray, subject: int, seed: int) -> RunSpecification:
    model = target.model_at(target.subjects(position)[subject])
    method = method.with_at_least(FEWEST_PARTICLES) if hasattr(method, "with_at_least") else method
    problem = Problem(model, target.data[subject], target.options._replace(seed=seed))
    return RunSpecification("filter", estimator_for(model, method), problem)


def _path(run: RunSpecification) -> np.ndarray:
    problem = run.problem
    mean = run.run((), ())["mean"] if run.method.on_lattice else np.zeros((len(problem.series.t), problem.size))
    return run.paths(1, problem.seed, mean)[0]


def _last_state(run: RunSpecification) -> np.ndarray:
    """A draw from the filter's last law."""
    fields, rng = run.run(("cov", "particles"), ()), generator_for(run.problem.seed, "last state")
    if fields.get("particles") is not None:
        return fields["particles"][-1, systematic(np.array(fields["weights"][-1]), 1, rng)[0]]
    return Gaussian(fields["mean"][-1], cov=fields["cov"][-1]).sample(1, rng)[0]


def past_path(target: Target, item: tuple[Method, np.ndarray, int, int]) -> np.ndarray:
    """(T, d), given all of one subject's samples."""
    return _path(_filter(target, *item))[:, : len(target.model.start.mean)]


def future_path(target: Target, item: tuple[Method, np.ndarray, int, int, Series]) -> tuple[np.ndarray, Any]:
    """x and y at later times: a simulation from a draw of the last state. With regimes there is no y."""
    past = _filter(target, *item[:-1])
    problem, size = past.problem, len(target.model.start.mean)
    last = len(problem.series.t) - 1
    forecast = Forecast.after(past, sequel_to(problem.series.whole().part(last + 1, last + 1), item[-1]))
    if problem.model.regimes:
        return _path(forecast.whole)[forecast.rows], None
    whole = forecast.whole.problem.series
    series, start = whole.at(np.arange(last, len(whole.t))), Gaussian(_last_state(past)[:size])
    series = Series(series.t, series.y[:, :0], series.inputs)
    model = target.model_at(target.subjects(item[1])[item[2]])._copy(start=start)
    run = simulation(Problem(model, series, problem.options), 1, True)
    record = drive(run, series)
    y, rows = run.observations(record), forecast.rows - last
    return record.x[0, rows, :size], None if y is None else y[0, rows]
