"""A model for any values of its free parameters, without tracing it again for each.

The values travel as extra columns of the inputs, which compiled code reads as it runs.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
from statespeech.fitting.free import Free
from statespeech.model.model import Model, Parameters, parameters
from statespeech.model.series import Series


class _Opened(UserFunction):
    """A user's function that finds the free parameters after its own inputs."""

    def __init__(self, function: UserFunction, free: Free) -> None:
        vars(self).update(vars(function), wants=[*function.wants, "u"], free=free)
        self.free: Free

    def invoke(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        own, u = len(values["u"]) - len(self.free.labels), values["u"]
        p = Parameters(**vars(values["p"]) | self.free.named(u[own:]))
        return super().invoke(function, {**values, "u": u[:own], "p": p})


class Family:
    """`data` are the series to run `at(values)` on, until the next call."""

    def __init__(self, model: Model, free: Free, data: list[Series]) -> None:
        self.model, self.free, self.data = model, free, data
        self.opened = None if model.regimes else self._open()
        if self.opened:
            self.data = [
                Series(one.t, one.y, np.hstack([one.inputs, np.tile(free.start, (len(one.t), 1))])) for one in data
            ]

    def _open(self) -> Model | None:
        """None if symbols for the parameters would stop a function being traced, as when it hands them to SciPy."""
        time, inputs = self.data[0].example()
        routes = self.model.equations(time, inputs).routes
        parts = {
            name: _Opened(part, self.free) if isinstance(part, UserFunction) and "p" in part.wants else part
            for name, part in self.model._parts.items()
        }
        opened = self.model._copy(_parts=parts, _equations={})
        try:
            equations = opened.equations(time, np.concatenate([inputs, self.free.start]))
        except ModelError:
            return None
        if equations.periods.any() and reads_of(equations.h) & Reads.KNOWN:  # a parameter may scale an angle
            return None
        is_as_fast = all(
            routes[name].startswith("called") or not route.startswith("called")
            for name, route in equations.routes.items()
        )
        return opened if is_as_fast else None

    def plain(self, values: np.ndarray) -> Model:
        """The user's model with these values. It is traced when it first runs."""
        model, named = self.model, self.free.named(values)
        if model.regimes:
            return model.replace(params=named)
        params = parameters({**model.params, **named})
        return model._copy(params=params, start=model.start_at(params), _equations={})

    def at(self, values: np.ndarray) -> Model:
        if not self.opened:
            return self.plain(values)
        for series in self.data:
            series.inputs[:, -len(values) :] = values
        return self.opened._copy(start=self.plain(values).start) if callable(self.model.x0) else self.opened
