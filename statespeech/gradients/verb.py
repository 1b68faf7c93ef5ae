"""The verb `log_likelihood`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from statespeech import verbs
from statespeech.discretisation.problem import Options, Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.fitting.free import Free, numbers_of
from statespeech.gradients.likelihood import Gradient
from statespeech.gradients.steps import NoGradient
from statespeech.methods.choice import estimator_for
from statespeech.methods.particle.bootstrap_likelihood import BootstrapLikelihood
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.model.arrays import frozen
from statespeech.model.mlp import MLP
from statespeech.model.model import Model, parameters, require_model
from statespeech.model.series import Series
from statespeech.model.tables import Labels, in_series, read_many
from statespeech.protocols import Method, Solver
from statespeech.runtime.driver import drive


class _Prepared(NamedTuple):
    settings: tuple[Any, ...]
    fixed: dict[str, Any]  # the params that are not differentiated
    gradient: Gradient


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray | np.generic) and isinstance(b, np.ndarray | np.generic):
        return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
    if isinstance(a, Series):
        return all(map(_is_same, vars(a).values(), vars(b).values()))
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return a is b or (isinstance(a, str) and a == b)


def _value_and_gradient(
    model: Model, params: Mapping[str, Any], names: list[str], data: list[Series], method: Method, options: Options
) -> tuple[float, dict[str, Any]]:
    """Tracing takes far longer than running, so the last call's work serves again if only the free values differ."""
    given = [np.asarray(numbers_of(params.get(name))) for name in names]
    fixed = {name: value for name, value in params.items() if name not in names}
    networks = [(repr(one), one.states) for one in map(params.get, names) if isinstance(one, MLP)]
    settings = method, options._replace(seed=None), names, [one.shape for one in given], networks
    last = model._memo.pop("gradient", None)  # which keeps it from other threads
    if not (last and last.settings == settings and _is_same([*last.fixed.items()], [*fixed.items()])):
        own = model if params is model.params else model.replace(params=params)
        last = _Prepared(settings, fixed, Gradient(own, Free(params, names, {}), data, method, options, compiles=True))
    free = last.gradient.filter.free
    if not _is_same(last.gradient.data, data):
        last.gradient.use(data)
    try:
        value, slopes = last.gradient(frozen("params", np.concatenate(given, axis=None)))
    finally:
        model._memo["gradient"] = last
    if not np.isfinite(slopes).all():
        label = free.labels[np.isfinite(slopes).argmin()]
        raise NumericalError(f"the log-likelihood has no finite derivative by {label} here, as a root has none at zero")
    return value, free.named(slopes)


def _terms(problem: Problem, method: Method) -> np.ndarray:
    estimator = estimator_for(problem.model, method)
    if not (isinstance(estimator, KushnerStratonovich) and estimator.proposal == "prior"):
        return estimator.filter(problem, ())["log_likelihoods"]
    run = BootstrapLikelihood(problem, estimator.particles)
    run.restart(problem.model.start, problem.seed)
    return drive(run, problem.series)


def log_likelihood(
    model: Model,
    t: Any,
    y: Any,
    method: Method,
    *,
    gradient: Sequence[str] | str | None = None,
    params: Mapping[str, Any] | None = None,
    step: float | None = None,
    solver: Solver | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    unit: Any = None,
    origin: Any = None,
    seed: int | None = None,
) -> Any:
    """log p(y) by a filter. Several series' are added. The other arguments are those of `filter`.

    gradient  Names in the model's `params`. The result is then the value and a dict of the exact derivatives, each
              shaped like its parameter. This needs `EKF()` or `UKF`.
    params    Values that take the place of the model's own, which in a loop is quicker than `model.replace`.
    """
    require_model(model)
    verbs.check_method(method, ())
    if params is not None and not params.keys() <= model.params.keys():
        raise ModelError(f"params must name some of the model's {list(model.params)}, not {list(params)}")
    options = Options(step, tolerance, frame, seed, solver)
    data = [series for series, _ in read_many(Labels.of(model, unit, origin), t, y, inputs)]
    if gradient is None:
        model, total = model if params is None else model.replace(params=params), 0.0
        for number, (series, own) in enumerate(zip(data, verbs.series_seeds(seed, len(data)))):
            with in_series(number) if len(data) > 1 else nullcontext():
                total += _terms(verbs.problem_for(model, series, options._replace(seed=own)), method).sum()
        return float(total)
    values = model.params if params is None else {**model.params, **parameters(params)}
    names: list[Any] = (
        list(gradient) if isinstance(gradient, Iterable) and not isinstance(gradient, str) else [gradient]
    )
    if not names or not all(isinstance(name, str) and name in values and names.count(name) == 1 for name in names):
        raise ModelError(f"gradient must name some of the model's params {list(values)}, once each, not {gradient!r}")
    try:
        with np.errstate(all="ignore"):
            return _value_and_gradient(model, values, names, data, method, options)
    except NoGradient as reason:
        raise ModelError(f"this log-likelihood has no exact gradient: {reason}") from None
