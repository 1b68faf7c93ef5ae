"""The verb `fit`, and its result."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.fitting.family import Family
from statespeech.fitting.free import Free
from statespeech.fitting.landscape import Landscape
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.search import maximise
from statespeech.kernels.random import settle_seed
from statespeech.methods.ekf import EKF
from statespeech.methods.faults import require_count
from statespeech.methods.method import Method
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.model.model import Model, require_model
from statespeech.model.noise import Density
from statespeech.model.problem import Options
from statespeech.model.series import Series, check_series, require_observations
from statespeech.regimes.choice import method_for
from statespeech.verbs import check_method


class FitWarning(UserWarning):
    """A fit has not converged, or the data cannot determine one of its parameters."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """`model` holds the fitted `params`. Arrays count as their elements in `labels`, `cov` and the lists of labels."""

    model: Model
    params: dict[str, Any]  # only the free ones
    standard_errors: dict[str, Any]  # infinite if undetermined, and NaN at a bound
    labels: tuple[str, ...]
    cov: np.ndarray
    log_likelihood: float
    converged: bool
    undetermined: tuple[str, ...]
    at_bounds: tuple[str, ...]
    method: Method
    seed: int
    evaluations: int  # of the likelihood

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "NOT CONVERGED"
        lines = [f"Fit by {type(self.method).__name__}: {outcome}, log-likelihood {self.log_likelihood:.10g}"]
        values = np.concatenate([np.ravel(value) for value in self.params.values()])
        for label, value, variance in zip(self.labels, values, np.diag(self.cov)):
            note = "at its bound" if label in self.at_bounds else f"± {np.sqrt(variance):.3g}"
            lines.append(f"  {label} = {value:.6g} {'not determined by the data' if np.isinf(variance) else note}")
        return "\n".join(lines)


def _is_nested(values: Any) -> bool:
    if isinstance(values, list | tuple):
        first = next((row for row in values if row is not None), 0)
        return isinstance(first, list | tuple) or np.ndim(first) > 0
    return np.ndim(values) > 1


def _many_series(t: Any, y: Any, inputs: Any) -> list[Series]:
    """Several series have a t each, or share one and have tables (T, m) as their y."""
    require_observations(y)
    has_tables = _is_nested(y) and _is_nested(y[0] if isinstance(y, list | tuple) else np.asarray(y)[0])
    if not (_is_nested(t) or has_tables):
        return [check_series(t, y, inputs)]
    times = t if _is_nested(t) else [t] * len(y)
    shares_inputs = inputs is None or not (_is_nested(t) or (_is_nested(inputs) and _is_nested(inputs[0])))
    inputs = [inputs] * len(y) if shares_inputs else inputs
    if not len(times) == len(y) == len(inputs):
        raise ModelError(f"for {len(times)} series, y and any inputs must each hold {len(times)}, one for each")
    data = []
    for index, parts in enumerate(zip(times, y, inputs)):
        try:
            data.append(check_series(*parts))
        except ModelError as error:
            raise ModelError(f"in series {index}, {error}") from None
    return data


def _check_data(model: Model, data: list[Series]) -> None:
    equations = model.equations(*data[0].example())
    for series in data:
        if series.inputs.shape[1] != data[0].inputs.shape[1]:
            raise ModelError("the inputs of every series must have the same columns")
        equations.require_suitable(series)
    if all(np.isnan(series.y).all() for series in data):
        raise ModelError("every value of y is missing, so there is nothing to fit")


def fit(
    model: Model,
    t: Any,
    y: Any,
    method: Method | None = None,
    *,
    free: Sequence[str] | str,
    bounds: Mapping[str, Any] | None = None,
    iterations: int = 200,
    step: float | None = None,
    tolerance: float | None = None,
    frame: float | None = None,
    inputs: Any = None,
    seed: int | None = None,
) -> Fit:
    """The values of the `free` params that make the data most likely, starting from the model's own.

    t, y    One series, as for `filter`; or lists with an entry for each; or one t and y (series, T, m). So is `inputs`.
    method  Gives the likelihood. By default `EKF()`, or `KushnerStratonovich()` if w is a `Density`.
    bounds  For any free name, (low, high), with None for no limit.

    A `FitWarning` is given if the search has not converged, or if the data cannot determine a parameter.
    """
    require_model(model)
    if method is None:
        method = KushnerStratonovich() if isinstance(model.w, Density) else EKF()
    check_method(method, ())
    varied = Free(model.params, [free] if isinstance(free, str) else list(free), {} if bounds is None else bounds)
    data, seed = _many_series(t, y, inputs), settle_seed(seed)
    _check_data(model, data)
    with np.errstate(all="ignore"):  # the search may try values at which the user's functions are not finite
        likelihood = Likelihood(
            Family(model, varied, data), method_for(model, method), Options(step, tolerance, frame, seed)
        )
        likelihood.settle_substeps(varied.start)
        landscape = Landscape(likelihood, varied)
        summit = maximise(landscape, require_count("iterations", iterations))
        values, height, pinned = varied.values(summit.point.place), summit.point.height, ~np.isnan(summit.limits)
        slopes = varied.slopes(values)
        on_bounds = np.where(pinned, summit.limits, values)
        if pinned.any() and (there := float(landscape.terms(on_bounds).sum())) >= height - 3 * landscape.noise - 1e-6:
            values, height = on_bounds, there
        cov = summit.cov * slopes * slopes[:, None]

    cov[summit.loose | pinned] = cov[:, summit.loose | pinned] = np.nan
    cov[summit.loose, summit.loose] = np.inf
    labels = np.array(varied.labels)
    result = Fit(
        model=likelihood.family.plain(values),
        params=varied.named(values),
        standard_errors=varied.named(np.sqrt(np.diag(cov))),
        labels=tuple(varied.labels),
        cov=cov,
        log_likelihood=height,
        converged=summit.converged,
        undetermined=tuple(labels[summit.loose].tolist()),
        at_bounds=tuple(labels[pinned].tolist()),
        method=method,
        seed=seed,
        evaluations=likelihood.evaluations,
    )
    if not result.converged:
        remedy = "more particles" if landscape.noise else "more iterations"
        warnings.warn(f"the fit has not converged: try {remedy}, bounds, or another start", FitWarning, stacklevel=2)
    if result.undetermined:
        warnings.warn(f"the data cannot determine {', '.join(result.undetermined)}", FitWarning, stacklevel=2)
    return result
