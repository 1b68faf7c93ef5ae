"""Samples that follow those which a run has already taken."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.model.series import ROUNDING, Chunk, Series, first_span_from, require_single_steps


@dataclass(frozen=True)
class Sequel(Series):
    """`place` holds what a run must know of the earlier samples."""

    place: Chunk

    def whole(self) -> Chunk:
        chunk, place = super().whole(), self.place
        if place.index:
            chunk.index, chunk.origin = place.index, place.origin
            chunk.first_span = place.first_span or first_span_from(place.origin, self.t)
            chunk.time_before, chunk.inputs_before = place.time_before, place.inputs_before
        return chunk

    def with_every_step(self, intervals: int, longest: float) -> tuple[Sequel, np.ndarray]:
        """The same with the times that its own skip at the earlier spacing, and where its own are among them.

        The earlier samples had so many `intervals` between them that were not zero, and this `longest` one.
        """
        place = self.place
        spacing = (place.time_before - place.origin) / intervals if intervals else math.inf
        if intervals and abs(spacing - place.first_span) * intervals <= ROUNDING * abs(place.time_before):
            spacing = place.first_span  # far from zero, this has the digits that the times lack
        spans = np.diff(self.t, prepend=place.time_before)
        steps = spans / spacing
        if not (abs(longest / spacing - 1) < 0.01 and np.abs(steps - steps.round()).max() < 0.01):
            require_single_steps(self.t, spans, longest)
            return self, np.arange(len(self.t))
        steps = np.maximum(steps.round().astype(int), 1)
        ends = np.cumsum(steps)
        t = np.interp(np.arange(1, ends[-1] + 1), np.r_[0, ends], np.r_[place.time_before, self.t])
        inputs = np.repeat(np.vstack([place.inputs_before, self.inputs]), np.r_[steps[0] - 1, steps[1:], 1], axis=0)
        return Sequel(t, np.full((len(t), self.y.shape[1]), np.nan), inputs, place), ends - 1


def require_inputs(series: Series, place: Chunk) -> None:
    given, wanted = series.inputs.shape[1], len(place.inputs_before)
    if given != wanted:
        raise ModelError(f"inputs has {given} columns, but the earlier samples had {wanted}")


def sequel_to(place: Chunk, series: Series) -> Sequel:
    if series.t[0] < place.time_before:
        raise ModelError(f"t must not go back, but {series.t[0]} follows {place.time_before}")
    require_inputs(series, place)
    return Sequel(series.t, series.y, series.inputs, place)


def unseen(place: Chunk, t: Any, inputs: Any) -> tuple[np.ndarray, Any]:
    """The y and inputs of a forecast at one time or several: no samples, and by default the latest inputs."""
    if inputs is None:
        inputs = np.broadcast_to(place.inputs_before, (*np.shape(t), len(place.inputs_before)))
    return np.full((*np.shape(t), place.y.shape[1]), np.nan), inputs
