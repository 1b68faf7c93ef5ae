"""What the methods whose law is a set of weighted points share: particles, ensembles and grids."""

from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Matrices, Matrix, Struct, struct
from statespeech.model.series import Chunk, Series
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.record import Record, record

WINDOW = 500_000  # numbers that are held at a time for a watcher
Watcher = Callable[[slice, np.ndarray, np.ndarray], None]  # gets some rows, their points (n, count, d) and weights


@struct
class PointRecord(Struct):
    common: Record
    particles: Matrices  # (T, count, d), or empty
    weights: Matrix


def point_record(problem: Problem, length: int, keep: Collection[str], count: int) -> PointRecord:
    kept = count if "particles" in keep else 0
    return PointRecord(
        common=record(problem, length, keep, extra=kept * (problem.size + 1)),
        particles=np.empty((length, kept, problem.size)),
        weights=np.empty((length, kept)),
    )


def window_length(count: int, size: int) -> int:
    return max(1, WINDOW // (count * (size + 1)))


def _window(whole: Any, rows: slice, **replaced: np.ndarray) -> Any:
    """A record that shares some rows of another."""
    parts = {name: getattr(whole, name) for name, _ in whole._layout}
    parts = {name: _window(part, rows) if isinstance(part, Struct) else part[rows] for name, part in parts.items()}
    return type(whole)(**parts | replaced)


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
            run.advance(series.chunk(start, rows.stop), _window(record, rows, particles=points, weights=weights), 0)
            watcher(rows, points, weights)

    return drive(SimpleNamespace(record=run.record, advance=advance), series)


class PointMethod(Estimator):
    """Its runs have a `count` of points, and its records `particles` and `weights`."""

    def filter(
        self, problem: Problem, series: Series, keep: Collection[str], watcher: Watcher | None = None
    ) -> dict[str, Any]:
        return self.results(problem, watch(self.start(problem, keep), series, watcher))

    def results(self, problem: Problem, record: Any) -> dict[str, Any]:
        results = record.common.results()
        if problem.equations.has_density:
            results["whitened_innovations"] = None
        return results | ({"particles": record.particles, "weights": record.weights} if record.weights.size else {})
