"""SciPy distributions as priors, and their density in `Free`'s coordinates, where no bound can be crossed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statespeech.codegen.callees import Untraced
from statespeech.codegen.densities import traceable_distribution
from statespeech.codegen.routines import Function
from statespeech.codegen.symbols import apply, call, lift, symbolic
from statespeech.errors import ModelError
from statespeech.fitting.family import plain
from statespeech.fitting.free import Free, numbers_of, within
from statespeech.fitting.objective import INVALID
from statespeech.gradients.recorder import symbols
from statespeech.model.model import Model
from statespeech.model.series import Series


def _is_histogram(prior: Any) -> bool:
    """Which has no parameters to fill in."""
    return type(prior).__name__ == "rv_histogram"


def support(name: str, prior: Any) -> tuple[Any, Any]:
    """A multivariate prior has none of its own."""
    if (
        not hasattr(prior, "logpdf")
        or (hasattr(prior, "freeze") and not _is_histogram(prior))
        or isinstance(prior, type)
    ):
        raise ModelError(
            f"the prior of {name} must be a continuous distribution from scipy.stats with its parameters filled in, "
            f"such as stats.norm(0, 1), not {prior!r}"
        )
    low, high = prior.support() if hasattr(prior, "support") else (-np.inf, np.inf)
    if not np.all(low < high):
        raise ModelError(f"the prior of {name} has parameters that are out of range")
    return low, high


def quantile(prior: Any, level: float) -> Any:
    """NaN for a multivariate prior."""
    inverse = getattr(prior, "ppf", None) or getattr(prior, "icdf", None)
    return inverse(level) if inverse else np.nan


def first_value(name: str, prior: Any, given: Any) -> Any:
    """The model's own if the prior allows it, and otherwise the prior's median."""
    numbers, (low, high) = numbers_of(given), support(name, prior)
    try:
        with np.errstate(all="ignore"):
            is_allowed = (low < numbers) & (numbers < high) & np.isfinite(prior.logpdf(numbers))
        is_allowed = np.broadcast_to(is_allowed, np.shape(numbers))
    except (TypeError, ValueError) as error:
        raise ModelError(f"the prior of {name} does not suit a value of shape {np.shape(numbers)}: {error}") from None
    if is_allowed.all():
        return given
    numbers = np.where(is_allowed, numbers, quantile(prior, 0.5))
    return given.with_parameters(numbers) if hasattr(given, "with_parameters") else numbers


def _can_trace(model: Model, free: Free, values: np.ndarray, example: Series) -> bool:
    try:
        plain(model, free, values).equations(*example.example())
    except INVALID:
        return False
    return True


@np.errstate(all="ignore")
def allowed_bounds(model: Model, name: str, low: Any, high: Any, example: Series) -> tuple[np.ndarray, np.ndarray]:
    """A prior's support, cut off at zero where the model is invalid beyond, as for the deviation of a noise."""
    free = Free(model.params, [name], {name: (low, high)})
    may_cross = (free.low < 0) & (free.high > 0) & (free.start != 0)
    beyond = -1e-3 * free.start
    if may_cross.any() and not _can_trace(model, free, np.where(may_cross, beyond, free.start), example):
        for i in np.flatnonzero(may_cross):
            if not _can_trace(model, free, np.where(np.arange(len(beyond)) == i, beyond, free.start), example):
                (free.low if free.start[i] > 0 else free.high)[i] = 0.0
    shape = free.places[name][1]
    return free.low.reshape(shape), free.high.reshape(shape)


def _log_density(prior: Any, values: np.ndarray) -> Any:
    if (stand_in := traceable_distribution(prior)) is not prior:
        return np.sum(stand_in.logpdf(symbolic(values)))
    if hasattr(prior, "cov_object"):  # a multivariate normal
        whitening = np.linalg.inv(np.linalg.cholesky(prior.cov))
        return prior.logpdf(prior.mean) - np.sum((lift(whitening) @ (values.ravel() - prior.mean)) ** 2) / 2
    total = Untraced(lambda x: np.array([np.sum(prior.logpdf(x.reshape(values.shape)))]), values.size, 1)
    return call(total, values.ravel())[0]


def _log_slope(coordinate: Any, low: float, high: float) -> Any:
    """Of a value against its coordinate."""
    if low == -np.inf:
        return 0.0 if high == np.inf else -coordinate
    return coordinate if high == np.inf else np.log(high - low) + coordinate - 2 * apply("logaddexp", coordinate, 0.0)


@np.errstate(all="ignore")
def prior_function(priors: Mapping[str, Any], free: Free) -> Function:
    """From the coordinates to their log density, and then the values."""
    q = symbols(len(free.labels))
    values = lift(list(map(within, q, free.low, free.high)))
    total = sum(map(_log_slope, q, free.low, free.high))
    for name, (place, shape) in free.places.items():
        total += _log_density(priors[name], values[place].reshape(shape))
    return Function([total, *values], q, ())


def first_scales(priors: Mapping[str, Any], free: Free) -> np.ndarray:
    """How far each coordinate may stray at first: about the prior's spread, or the value's size if that is less."""
    quartiles = (
        np.concatenate(
            [np.broadcast_to(quantile(priors[name], level), shape) for name, (_, shape) in free.places.items()],
            axis=None,
        )
        for level in (0.75, 0.25)
    )
    with np.errstate(all="ignore"):
        spreads = np.subtract(*map(free.coordinates, quartiles)) / 2
    return np.fmin(spreads, np.where(free.bounded | (free.start == 0), 1.0, np.abs(free.start) / 2))
