"""The verb `fit`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Options
from statespeech.fitting.cross_check import Dispute, cross_check
from statespeech.fitting.data import check_data
from statespeech.fitting.family import Family
from statespeech.fitting.free import Free
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID, Objective, Point
from statespeech.fitting.particle_search import (
    by_iterated_filtering,
    objective_from,
    take_enough_particles,
    too_few_particles,
)
from statespeech.fitting.profile import Surface
from statespeech.fitting.response_surface import Maximum
from statespeech.fitting.restarts import maximise
from statespeech.fitting.result import Fit, FitWarning, Start
from statespeech.fitting.starts import read_starts, search_from
from statespeech.kernels.random import settle_seed
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.gaussian.observability import hidden_in_noise
from statespeech.methods.gaussian.ukf import UKF
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.model.model import Model, require_model
from statespeech.model.series import Series
from statespeech.model.tables import Labels, read_many
from statespeech.protocols import Method, Solver
from statespeech.runtime.faults import require_count
from statespeech.verbs import check_method


def result_at(objective: Objective, maximum: Maximum, objections: list[str], method: Method) -> Fit:
    likelihood, free = objective.likelihood, objective.free
    values = free.values(maximum.point.theta)
    log_likelihood = maximum.point.log_likelihood
    pinned = ~np.isnan(maximum.limits)
    factor = free.slopes(values)[:, None] * maximum.factor  # the delta method
    on_bounds = np.where(pinned, maximum.limits, values)
    if pinned.any():
        there = float(objective.terms(on_bounds).sum())
        if there >= log_likelihood - 3 * objective.noise - 1e-6:
            values, log_likelihood = on_bounds, there
    cov = factor @ factor.T
    cov[maximum.undetermined | pinned] = cov[:, maximum.undetermined | pinned] = np.nan
    cov[maximum.undetermined, maximum.undetermined] = np.inf
    labels = np.array(free.labels)
    return Fit(
        model=likelihood.model_at(values),
        params=free.named(values),
        standard_errors=free.named(np.sqrt(np.diag(cov))),
        labels=tuple(free.labels),
        cov=cov,
        log_likelihood=log_likelihood,
        objections=tuple(objections),
        undetermined=tuple(labels[maximum.undetermined].tolist()),
        at_bounds=tuple(labels[pinned].tolist()),
        method=method,
        seed=likelihood.seeds[0],
        evaluations=likelihood.evaluations,
    )


def objections_to(objective: Objective, maximum: Maximum, against: list[str], disputed: Dispute | None) -> list[str]:
    objections = [f"the innovations reject this maximum, so it is false or the model wrong: {why}" for why in against]
    if not maximum.converged:
        remedy = "more particles" if objective.noise else "more iterations"
        objections.insert(0, f"the search found no clear maximum: try {remedy}, bounds, or another start")
    if disputed:
        objections.append(f"this method's likelihood is in doubt: {disputed.complaint}; try a more exact method")
    return objections


def _likelihood(method: Method, model: Model, free: Free, data: list[Series], options: Options) -> Likelihood:
    return Likelihood(Family(model, free, data), method, options)


def _near_maximum(objective: Objective, iterations: int, may_change: bool) -> Point | None:
    """For a particle filter, by way of iterated filtering. If its method `may_change`, it gets enough particles."""
    if not isinstance(objective.likelihood.given_method, ParticleFilter):
        return None
    point = by_iterated_filtering(objective, iterations)
    return take_enough_particles(objective, point, iterations) if may_change else point


def _fit_by(
    method: Method, model: Model, free: Free, data: list[Series], options: Options, iterations: int, may_change: bool
) -> tuple[Fit, Dispute | None]:
    objective = objective_from(_likelihood(method, model, free, data, options), free)
    near = _near_maximum(objective, iterations, may_change)
    maximum, against = maximise(objective, iterations, near)
    method = objective.likelihood.given_method
    disputed = cross_check(objective, maximum)
    objections = objections_to(objective, maximum, against, disputed)
    if near:
        objections += too_few_particles(objective, maximum.point)
    build = partial(_likelihood, method, model, objective.free, data, options)
    surface = Surface(build, objective.free, iterations, objective.noise)
    return replace(result_at(objective, maximum, objections, method), surface=surface), disputed


def _by_better_methods(fit_by: Callable[..., tuple[Fit, Dispute | None]], result: Fit, disputed: Dispute) -> Fit:
    """Fit again by the UKF, and if that is disputed too then by its disputer, from the maximum that this rates best."""
    evaluations = result.evaluations
    methods = list(dict.fromkeys([disputed.method] if result.model.regimes else [UKF(), disputed.method]))
    for method in methods:
        with suppress(*INVALID):  # the earlier result then stands, with its objection
            other, against = fit_by(method, result.model)
            evaluations += other.evaluations
            if not against:
                return replace(other, evaluations=evaluations)
            if against.log_likelihood > disputed.log_likelihood:
                result, disputed = other, against
                if methods == [UKF()]:  # particles could not follow the data at the first maximum, but can at this one
                    methods.append(against.method)
    return replace(result, evaluations=evaluations)


def _first_method(model: Model, series: Series) -> Method:
    equations = model.equations(*series.example())
    return KushnerStratonovich() if model.needs_particles or hidden_in_noise(model, equations).size else EKF()


def fit(
    model: Model,
    t: Any,
    y: Any,
    method: Method | None = None,
    *,
    free: Sequence[str] | str,
    bounds: Mapping[str, Any] | None = None,
    random: Mapping[str, Any] | Sequence[str] | str | None = None,
    known: Mapping[str, Any] | None = None,
    starts: int | Sequence[Mapping[str, Any]] | None = None,
    iterations: int = 200,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    unit: Any = None,
    origin: Any = None,
    seed: int | None = None,
    executor: Any = None,
) -> Fit:
    """The values of the `free` params that make the data most likely, starting from the model's own.

    t, y    One series or several, as for `filter`. Their log-likelihoods are added.
    method  Gives the likelihood. By default the first of `EKF`, `UKF` and `KushnerStratonovich` that can run the model
            and whose likelihood a more exact method confirms.
    bounds  For any free name, (low, high), with None for no limit.
    random  Params that differ between the series, or subjects, each with a start for its spread. Gives a `PanelFit`.
    known   For any other params, the value that each subject has.
    starts  How many to search from, scattered about the model's values; or a list of dicts of values. The best goes on.
    executor    A `concurrent.futures.Executor` or a Dask client, in place of this machine's cores.
    iterations  The most quasi-Newton steps from each start.

    A `FitWarning` is given if the fit has not converged, or if the data cannot determine a parameter.
    """
    require_model(model)
    may_change = method is None
    names = [free] if isinstance(free, str) else list(free)
    bounds = {} if bounds is None else bounds
    data = [series for series, _ in read_many(Labels.of(model, unit, origin), t, y, inputs)]
    check_data(model, data)
    method = _first_method(model, data[0]) if method is None else method
    check_method(method, ())
    options = Options(step, tolerance, frame, settle_seed(seed), solver)
    iterations = require_count("iterations", iterations)

    panel = None
    if random is not None or known is not None:
        from statespeech.panels.effects import Effects
        from statespeech.panels.fit import fit_panel
        from statespeech.panels.likelihood import Panel, PanelLikelihood

        panel = Panel(model, Effects(model.params, names, bounds, random, known, len(data)), data, options)

    def fit_by(method: Method, start: Model) -> tuple[Fit, Dispute | None]:
        if panel:
            return fit_panel(panel, method, start.params, iterations, may_change, executor)
        return _fit_by(method, start, Free(start.params, names, bounds), data, options, iterations, may_change)

    with np.errstate(all="ignore"):  # the search may try values at which the user's functions are not finite
        ends: list[Start] = []
        if starts is not None:
            build: Callable[[], Likelihood]
            if panel:
                own, limits = panel.effects.population, panel.effects.bounds
                build = partial(PanelLikelihood, panel, method)
            else:
                own, limits = Free(model.params, names, bounds), bounds
                build = partial(_likelihood, method, model, own, data, options)
            ends = search_from(build, read_starts(starts, own, limits), iterations, executor)
            model = model.replace(params=max(ends, key=lambda end: end.log_likelihood).params)
        result, disputed = fit_by(method, model)
        if may_change and disputed:
            result = _by_better_methods(fit_by, result, disputed)

    if ends:
        result = replace(
            result, starts=tuple(ends), evaluations=result.evaluations + sum(end.evaluations for end in ends)
        )
    if result.objections:
        warnings.warn(f"the fit has not converged: {'; '.join(result.objections)}", FitWarning, stacklevel=2)
    if result.undetermined:
        warnings.warn(f"the data cannot determine {', '.join(result.undetermined)}", FitWarning, stacklevel=2)
    return result
