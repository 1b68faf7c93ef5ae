"""Checked data, and the pieces of it that kernels work through."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT
from statespeech.errors import ModelError
from statespeech.kernels import Struct, Zeros, inline, inner
from statespeech.model.arrays import as_floats

ROUNDING = 4 * float(np.finfo(float).eps)  # of a time, relative to its size
DRIFT = 1e-10  # the share of the elapsed time that may be lost to rounding


class Chunk(Struct):
    """Consecutive samples, with all that a kernel needs to know of those before them."""

    t = Zeros("T")
    y = Zeros("T, m")
    inputs = Zeros("T, k")
    index: int = 0  # of t[0] in the whole run
    time_before: float = 0.0
    inputs_before = Zeros("k")
    origin: float = 0.0  # the run's first time
    first_span: float = 0.0  # and first interval; see `span_before`

    def part(self, start: int, end: int) -> Chunk:
        return Chunk(
            t=self.t[start:end],
            y=self.y[start:end],
            inputs=self.inputs[start:end],
            index=self.index + start,
            time_before=self.t[start - 1] if start else self.time_before,
            inputs_before=self.inputs[start - 1] if start else self.inputs_before,
            origin=self.origin,
            first_span=self.first_span,
        )


@inline
def load_inputs(chunk: Chunk, row: int, known: np.ndarray) -> None:
    """Row -1 is the sample before the chunk."""
    for i in range(len(chunk.inputs_before)):
        known[FIRST_INPUT + i] = chunk.inputs[row, i] if row >= 0 else chunk.inputs_before[i]


@inner
def copy_sample(chunk: Chunk, row: int, out: Chunk, place: int) -> None:
    """Make a row of one chunk a row of another. In the first place, it brings what came before it."""
    if place == 0:
        out.index, out.origin = chunk.index + row, chunk.origin
        out.time_before = chunk.t[row - 1] if row else chunk.time_before
        for i in range(chunk.inputs.shape[1]):
            out.inputs_before[i] = chunk.inputs[row - 1, i] if row else chunk.inputs_before[i]
    out.t[place], out.first_span = chunk.t[row], chunk.first_span
    for i in range(chunk.y.shape[1]):
        out.y[place, i] = chunk.y[row, i]
    for i in range(chunk.inputs.shape[1]):
        out.inputs[place, i] = chunk.inputs[row, i]


@inline
def _offset(chunk: Chunk, time: float, slack: float) -> float:
    """How far a time is from the even beat that the run began with, or NaN if that is more than rounding."""
    elapsed = time - chunk.origin
    offset = elapsed - np.rint(elapsed / chunk.first_span) * chunk.first_span
    return offset if abs(offset) <= slack + DRIFT * elapsed else math.nan


@inline
def span_before(chunk: Chunk, row: int) -> tuple[float, float]:
    """The interval that ends at this row, and by how much rounding may have changed it.

    One that differs from the run's first only by rounding is taken as equal to it, so that their matrices can be
    shared, but only while that does not add up to a drift.
    """
    begin, end = chunk.t[row - 1] if row else chunk.time_before, chunk.t[row]
    slack = ROUNDING * max(abs(begin), abs(end))
    if end == begin or abs(end - begin - chunk.first_span) > slack:
        return end - begin, slack
    if slack > DRIFT * chunk.first_span:
        before, after = _offset(chunk, begin, slack), _offset(chunk, end, slack)
        if math.isnan(before + after):  # a time that is on the beat counts as exactly so, in both of its intervals
            return end - begin + (0.0 if math.isnan(before) else before) - (0.0 if math.isnan(after) else after), slack
    return chunk.first_span, slack


def _round_span(begin: float, end: float) -> float:
    """Far from zero an interval has few digits, so this is the round period or rate that it stands for, if any."""
    span, slack = end - begin, ROUNDING * max(abs(begin), abs(end))
    if slack <= DRIFT * span:
        return span
    for digits in range(4):
        for rounded in float(f"{span:.{digits}e}"), 1 / float(f"{1 / span:.{digits}e}"):
            if abs(rounded - span) <= slack / 2:
                return rounded
    return span


def first_span_from(origin: float, t: np.ndarray) -> float:
    """The first interval that is not zero, if the times t have one after the run's first."""
    later = t.searchsorted(origin, "right")
    return _round_span(origin, t.item(later)) if later < len(t) else 0.0


@dataclass(frozen=True)
class Series:
    """Samples that share a time are separate observations of one state."""

    t: np.ndarray  # (T,)
    y: np.ndarray  # (T, m), or (T, 0) in a simulation
    inputs: np.ndarray  # (T, k)

    def whole(self) -> Chunk:
        t, span = self.t, first_span_from(self.t.item(0), self.t)
        before = {"time_before": t[0], "inputs_before": self.inputs[0].copy()}
        return Chunk(t=t, y=self.y, inputs=self.inputs, origin=t[0], first_span=span, **before)

    def at(self, rows: np.ndarray) -> Series:
        return Series(self.t[rows], self.y[rows], self.inputs[rows])

    def followed_by(self, later: Series) -> Series:
        return Series(np.r_[self.t, later.t], np.r_[self.y, later.y], np.r_[self.inputs, later.inputs])

    def example(self) -> tuple[float, np.ndarray]:
        """A time and a row of inputs at which a model's functions can be tried."""
        row = int(np.isnan(self.inputs).any(axis=1).argmin()) if math.isnan(sum(self.inputs[0])) else 0
        return self.t[row], self.inputs[row]

    def require_no_skipped_steps(self) -> None:
        """For a model that counts samples: rows of NaN that follow the data must follow them step by step."""
        if np.isnan(self.y[-1]).all() and (last := np.flatnonzero(~np.isnan(self.y).all(axis=1)).max(initial=0)):
            spans = np.diff(self.t)
            require_single_steps(self.t[last + 1 :], spans[last:], spans[:last].max())

    def spacing(self) -> float | None:
        """The interval between the samples' different times, if they are evenly spaced."""
        spans = self.t[1:] - self.t[:-1]
        spans = spans if spans.all() else spans[spans > 0]
        if not len(spans):
            return None
        spacing = (self.t[-1] - self.t[0]) / len(spans)
        # Times that went through float32 or a text file are even only to a few digits.
        return float(spacing) if np.abs(spans - spacing).max() <= 0.01 * spacing else None


def _table(name: str, values: Any, t: np.ndarray) -> np.ndarray:
    if values is None:
        return np.empty((len(t), 0))
    table = as_floats(name, values)
    if table.ndim not in (1, 2) or len(table) != len(t):
        raise ModelError(f"{name} has shape {table.shape}, but needs one row for each of the {len(t)} times")
    return table.reshape(len(t), -1)


def refuse_cells(name: str, table: np.ndarray, is_bad: np.ndarray, t: np.ndarray, remedy: str) -> None:
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        raise ModelError(f"{name}[{row}, {column}] is {table[row, column]}, at t = {t[row]:g}: {remedy}")


def require_single_steps(t: np.ndarray, spans: np.ndarray, longest: float) -> None:
    """Refuse times to forecast that lie so far after the one before that steps must be missing."""
    if longest and (is_far := spans > 1.5 * longest).any():
        raise ModelError(
            f"this model takes one step for each time, but t = {t[is_far.argmax()]} lies {spans[is_far][0]:g} after "
            "the time before it, more than any sample did: give the time of every step, evenly spaced"
        )


def require_observations(y: Any) -> None:
    if y is None:
        raise ModelError(
            "y is None; a simulation has none without h, with observe=False, or if w is a Density with no `sample`"
        )


def check_series(t: Any, y: Any = None, inputs: Any = None) -> Series:
    t = as_floats("t", t)
    if t.ndim != 1 or len(t) == 0:
        raise ModelError(f"t must be a vector of one or more times, not of shape {t.shape}")
    if not ((t[1:] >= t[:-1]).all() and math.isfinite(t[0] + t[-1])):
        if not np.isfinite(t).all():
            raise ModelError(f"t must be finite, but t[{np.argmin(np.isfinite(t))}] is not")
        k = np.argmin(t[1:] >= t[:-1])
        raise ModelError(f"t must be sorted from early to late, but t[{k + 1}] = {t[k + 1]} follows t[{k}] = {t[k]}")
    y, inputs = _table("y", y, t), _table("inputs", inputs, t)
    refuse_cells("y", y, np.isinf(y), t, "an infinite observation has no meaning; use NaN for a missing one")
    if inputs.size and not np.isfinite(inputs).all():
        # What goes with a missing sample, such as its accuracy, may be missing too; `Equations` says what does.
        is_excused = np.isnan(inputs) & np.isnan(y).any(axis=1, keepdims=True)
        refuse_cells("inputs", inputs, ~np.isfinite(inputs) & ~is_excused, t, "it must be finite")
    return Series(t, y, inputs)
