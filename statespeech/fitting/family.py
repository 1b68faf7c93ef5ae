"""A model for any values of its free parameters, without tracing it again for each.

The values travel as extra columns of the inputs, which compiled code reads as it runs.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
from statespeech.fitting.free import Free
from statespeech.model.model import Model, Parameters, parameters
from statespeech.model.series import Series
from statespeech.model.traced.angles import traced_periods
from statespeech.model.traced.equations import Equations

MOST_OPENED = 64  # parameters. Code that reads more takes longer to compile than a model does to trace again


class _Opened(UserFunction):
    """A user's function that finds the free parameters after its own inputs."""

    def __init__(self, function: UserFunction, free: Free) -> None:
        vars(self).update(vars(function), wants=[*function.wants, "u"], free=free)
        self.free: Free

    def invoke(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        own, u = len(values["u"]) - len(self.free.labels), values["u"]
        p = Parameters(**vars(values["p"]) | self.free.named(u[own:]))
        return super().invoke(function, {**values, "u": u[:own], "p": p})


def opened(model: Model, free: Free, example: Series) -> Model | None:
    """None if symbols for the parameters would stop a function being traced, as when it hands them to SciPy."""
    time, inputs = example.example()
    routes = model.equations(time, inputs).routes
    parts = {
        name: _Opened(part, free) if isinstance(part, UserFunction) and "p" in part.wants else part
        for name, part in model._parts.items()
    }
    result = model._copy(_parts=parts, _equations={})
    try:
        with warnings.catch_warnings(action="ignore"):  # as SciPy warns of symbols
            equations = result.equations(time, np.concatenate([inputs, free.start]))
    except ModelError:
        return None
    is_as_fast = all(
        routes[name].startswith("called") or not route.startswith("called") for name, route in equations.routes.items()
    )
    return result if is_as_fast and not _scales_an_angle(equations) else None


def _scales_an_angle(equations: Equations) -> bool:
    """Whether a parameter or an input does."""
    if not (equations.periods.any() and reads_of(equations.h) & Reads.KNOWN):
        return False
    point = equations.points()[0]
    moved = {**point, "known": 1.37 * point["known"] + 0.01}
    is_called = equations.routes["h"].startswith("called")
    return is_called or not np.array_equal(traced_periods(equations.h, point), traced_periods(equations.h, moved))


def plain(model: Model, free: Free, values: np.ndarray) -> Model:
    """The user's model with these values. It is traced when it first runs."""
    named = free.named(values)
    if model.regimes:
        return model.replace(params=named)
    params = parameters({**model.params, **named})
    return model._copy(params=params, start=model.start_at(params), _equations={})


class Family:
    """`data` are the series to run `at(values)` on, until the next call."""

    def __init__(self, model: Model, free: Free, data: list[Series]) -> None:
        self.model, self.free = model, free
        self.given = self.data = data
        self.opened = None if model.regimes or len(free.start) > MOST_OPENED else opened(model, free, data[0])
        if self.opened:
            self.data = [
                Series(one.t, one.y, np.hstack([one.inputs, np.tile(free.start, (len(one.t), 1))])) for one in data
            ]

    def plain(self, values: np.ndarray) -> Model:
        return plain(self.model, self.free, values)

    def at(self, values: np.ndarray) -> Model:
        if not self.opened:
            return self.plain(values)
        for series in self.data:
            series.inputs[:, -len(values) :] = values
        return self.opened._copy(start=self.plain(values).start) if callable(self.model.x0) else self.opened
