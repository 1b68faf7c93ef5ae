"""Checked data, and the pieces of it that kernels work through."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT
from statespeech.errors import ModelError
from statespeech.kernels.jit import inline
from statespeech.kernels.structs import Matrix, Struct, Vector, struct
from statespeech.model.arrays import as_floats

ROUNDING = 4 * float(np.finfo(float).eps)  # of a time, relative to its size


@struct
class Chunk(Struct):
    """Consecutive samples, with all that a kernel needs to know of those before them."""

    t: Vector
    y: Matrix
    inputs: Matrix
    index: int  # of t[0] in the whole run
    time_before: float
    inputs_before: Vector
    first_span: float  # the run's first interval; others that differ from it only by rounding are taken as equal


@inline
def load_inputs(chunk: Chunk, row: int, known: np.ndarray) -> None:
    """Row -1 is the sample before the chunk."""
    for i in range(len(chunk.inputs_before)):
        known[FIRST_INPUT + i] = chunk.inputs[row, i] if row >= 0 else chunk.inputs_before[i]


@dataclass(frozen=True)
class Series:
    t: np.ndarray  # (T,)
    y: np.ndarray  # (T, m), or (T, 0) in a simulation
    inputs: np.ndarray  # (T, k)

    def chunk(self, start: int, end: int) -> Chunk:
        t, before = self.t, max(start - 1, 0)
        return Chunk(
            t=t[start:end],
            y=self.y[start:end],
            inputs=self.inputs[start:end],
            index=start,
            time_before=t[before],
            inputs_before=self.inputs[before],
            first_span=t[1] - t[0] if len(t) > 1 else 0.0,
        )

    def require_channels(self, channels: int) -> None:
        if self.y.shape[1] != channels:
            raise ModelError(f"y has {self.y.shape[1]} columns, but the model observes {channels} channels")

    def spacing(self) -> float | None:
        """The interval between samples, if they are evenly spaced."""
        t = self.t
        if len(t) < 2:
            return None
        spans, spacing = t[1:] - t[:-1], (t[-1] - t[0]) / (len(t) - 1)
        # Times that went through float32 or a text file are even only to a few digits.
        return float(spacing) if np.abs(spans - spacing).max() <= 0.01 * spacing else None


def _table(name: str, values: Any, t: np.ndarray, allow_nan: bool) -> np.ndarray:
    if values is None:
        return np.empty((len(t), 0))
    table = as_floats(name, values)
    if table.ndim not in (1, 2) or len(table) != len(t):
        raise ModelError(f"{name} has shape {table.shape}, but needs one row for each of the {len(t)} times")
    table = table.reshape(len(t), -1)
    bad = np.isinf(table) if allow_nan else ~np.isfinite(table)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        remedy = (
            "an infinite observation has no meaning; use NaN for a missing one" if allow_nan else "it must be finite"
        )
        raise ModelError(f"{name}[{row}, {column}] is {table[row, column]}, at t = {t[row]:g}: {remedy}")
    return table


def require_observations(y: Any) -> None:
    if y is None:
        raise ModelError("y is None; a simulation has none with observe=False, or if w is a Density with no `sample`")


def check_series(t: Any, y: Any = None, inputs: Any = None) -> Series:
    t = as_floats("t", t)
    if t.ndim != 1 or len(t) == 0:
        raise ModelError(f"t must be a vector of one or more times, not of shape {t.shape}")
    if not ((t[1:] > t[:-1]).all() and np.isfinite(t[0] + t[-1])):
        if not np.isfinite(t).all():
            raise ModelError(f"t must be finite, but t[{np.argmin(np.isfinite(t))}] is not")
        k = np.argmin(t[1:] > t[:-1])
        raise ModelError(
            f"t must be sorted and strictly increasing, but t[{k + 1}] = {t[k + 1]} follows t[{k}] = {t[k]}"
        )
    return Series(t, _table("y", y, t, allow_nan=True), _table("inputs", inputs, t, allow_nan=False))
