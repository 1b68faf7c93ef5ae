"""What the methods whose law is a set of weighted points share: particles, ensembles and grids."""

from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.model.series import Chunk, Series
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.record import Record

WINDOW = 500_000  # numbers that are held at a time for a watcher
Watcher = Callable[[slice, np.ndarray, np.ndarray], None]  # gets some rows, their points (n, count, d) and weights


def window_length(count: int, size: int) -> int:
    return max(1, WINDOW // (count * (size + 1)))


def watch(run: Any, series: Series, watcher: Watcher | None) -> Any:
    """Drive a run, and return its record. A watcher sees its points, a few samples at a time, which are not kept."""
    if not watcher:
        return drive(run, series)
    length = min(len(series.t), window_length(run.count, run.problem.size))
    room = np.empty((length, run.count, run.problem.size)), np.empty((length, run.count))

    def advance(chunk: Chunk, record: Any, offset: int) -> None:
        for start in range(offset, offset + len(chunk.t), length):
            rows = slice(start, min(start + length, offset + len(chunk.t)))
            points, weights = (part[: rows.stop - start] for part in room)
            shared = {name: array[rows] for name, array in record.arrays().items()}
            run.advance(
                chunk.part(start - offset, rows.stop - offset),
                Record(**shared | {"particles": points, "weights": weights}),
                0,
            )
            watcher(rows, points, weights)

    return drive(SimpleNamespace(record=run.record, advance=advance), series)


class PointMethod(Estimator):
    """Its runs have a `count` of points, and its records `particles` and `weights`."""

    def filter(self, problem: Problem, keep: Collection[str], watcher: Watcher | None = None) -> dict[str, Any]:
        return self.results(problem, watch(self.start(problem, keep), problem.series, watcher))

    def results(self, problem: Problem, record: Any) -> dict[str, Any]:
        is_unwhitened = problem.equations.has_density or problem.equations.is_heteroscedastic
        return record.results() | ({"whitened_innovations": None} if is_unwhitened else {})
