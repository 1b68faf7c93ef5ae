"""The parameters that a fit may change, as one vector, and coordinates in which their bounds cannot be crossed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.model.arrays import as_floats, frozen
from statespeech.model.mlp import MLP

NUDGE = 1e-3  # how far a start that lies on a bound is moved in, relative to the bounds' size


def numbers_of(value: Any) -> Any:
    return value.parameters if isinstance(value, MLP) else value


class Free:
    """A coordinate is the log of the distance from a value's bound, the logit between two, or the value itself."""

    def __init__(self, params: Mapping[str, Any], names: Sequence[str], bounds: Mapping[str, Any]) -> None:
        if not names or len(set(names)) < len(names) or not set(names) <= params.keys():
            raise ModelError(f"free must name some of the model's params {list(params)}, once each, not {list(names)}")
        if not isinstance(bounds, Mapping) or not bounds.keys() <= set(names):
            raise ModelError(f"bounds must be a dict from free names {list(names)} to (low, high), not {bounds!r}")
        self.places: dict[str, tuple[slice, tuple[int, ...]]] = {}
        self.labels: list[str] = []
        self.networks = {name: params[name] for name in names if isinstance(params[name], MLP)}
        columns = []
        for name in names:
            start = frozen(f"the free parameter {name}", numbers_of(params[name]))
            self.places[name] = slice(len(self.labels), len(self.labels) + start.size), start.shape
            self.labels += [name + (str(list(index)) if index else "") for index in np.ndindex(start.shape)]
            columns.append(_with_bounds(name, start, bounds.get(name, (None, None))))
        self.start, self.low, self.high = np.concatenate(columns, axis=1)
        for i in np.flatnonzero((self.start == self.low) | (self.start == self.high)):
            size = self.high[i] - self.low[i] if self.high[i] - self.low[i] < np.inf else abs(self.start[i]) or 1.0
            self.start[i] += NUDGE * size * (1 if self.start[i] == self.low[i] else -1)

    def named(self, values: np.ndarray) -> dict[str, Any]:
        named = {name: values[place].reshape(shape)[()] for name, (place, shape) in self.places.items()}
        return named | {name: network.with_parameters(named[name]) for name, network in self.networks.items()}

    @property
    def bounded(self) -> np.ndarray:
        return (self.low > -np.inf) | (self.high < np.inf)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        return np.array(list(map(coordinate_of, values.tolist(), self.low.tolist(), self.high.tolist())))

    def values(self, coordinates: np.ndarray) -> np.ndarray:
        return np.array(list(map(within, coordinates.tolist(), self.low.tolist(), self.high.tolist())))

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """Of each value against its coordinate."""
        with np.errstate(divide="ignore"):
            return np.where(self.bounded, 1 / (1 / (values - self.low) + 1 / (self.high - values)), 1.0)


def within(coordinate: Any, low: float, high: float) -> Any:
    """The value at a coordinate, which may be an array of them or a symbol."""
    if high == np.inf:
        return coordinate if low == -np.inf else low + np.exp(coordinate)
    if low == -np.inf:
        return high - np.exp(-coordinate)
    gap = (high - low) / (1 + np.exp(np.where(coordinate < 0, -coordinate, coordinate)))  # to the nearer bound
    return np.where(coordinate < 0, low + gap, high - gap)


def coordinate_of(value: Any, low: float, high: float) -> Any:
    """The inverse of `within`."""
    if low == -np.inf:
        return value if high == np.inf else -np.log(high - value)
    return np.log(value - low) if high == np.inf else np.log(value - low) - np.log(high - value)


def _with_bounds(name: str, start: np.ndarray, pair: Any) -> np.ndarray:
    """Rows for the start, the lower bounds and the upper."""
    try:
        low, high = pair
        low, high = (
            np.broadcast_to(as_floats("a bound", side), start.shape)
            for side in (-np.inf if low is None else low, np.inf if high is None else high)
        )
    except TypeError, ValueError:
        raise ModelError(f"the bounds of {name} must be (low, high), each None or numbers, not {pair!r}") from None
    if not ((low <= start) & (start <= high) & (low < high)).all():
        raise ModelError(f"{name} starts at {start}, which must lie within its bounds {pair}, low below high")
    return np.array([start, low, high]).reshape(3, -1)
