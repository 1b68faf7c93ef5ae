"""Fixed-lag smoothers: each holds a filter's results back, and revises them by the samples that follow."""

from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem

Rows = dict[str, Any]  # the fields of a Posterior that have a row for each time


def join(earlier: Rows, later: Rows) -> Rows:
    return {name: np.concatenate([earlier[name], rows]) for name, rows in later.items()} if earlier else later


def part(rows: Rows, start: int, end: int | None = None) -> Rows:
    return {name: values[start:end].copy() for name, values in rows.items()}


def revise(rows: Rows, where: int | slice, revised: Rows) -> None:
    for name in rows.keys() & revised.keys():
        rows[name][where] = revised[name]


class FixedLag:
    most_samples: int  # that it can take in at once

    def __init__(self, method: Any, keep: Collection[str], lag: int) -> None:
        self.method, self.keep, self.lag = method, keep, lag
        self.held: Rows = {}

    def start(self, problem: Problem) -> Any:
        """A filter that leaves what this smoother needs."""
        raise NotImplementedError

    def prepare(self, run: Any, samples: int) -> None:
        """Make room for what the run, which has taken so many samples, will leave of the next."""

    def take(self, run: Any, rows: Rows) -> Rows:
        """Given the results that the run has just made, return those that now have `lag` samples after them."""
        rows = join(self.held, rows)
        ready = max(len(rows["t"]) - self.lag, 0)
        finished, self.held = part(rows, 0, ready), part(rows, ready)
        self._smooth(run, rows, finished)
        return finished

    def _smooth(self, run: Any, rows: Rows, finished: Rows) -> None:
        raise NotImplementedError

    def pending(self, run: Any) -> Rows:
        """The results that are held back, given the samples so far."""
        raise NotImplementedError
