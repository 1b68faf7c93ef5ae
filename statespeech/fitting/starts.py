"""Local searches from several starts, side by side."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from statespeech.errors import ModelError
from statespeech.fitting.free import Free
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID
from statespeech.fitting.particle_search import by_iterated_filtering, objective_from, starting_at
from statespeech.fitting.restarts import climb, scattered
from statespeech.fitting.result import FitWarning, Start
from statespeech.runtime.faults import require_count
from statespeech.runtime.pool import Pool, finished, progress


class _Job(NamedTuple):
    number: int
    free: Free
    iterations: int


def read_starts(starts: Any, free: Free, bounds: Mapping[str, Any]) -> list[Free]:
    """From a count, which includes the model's own values, or from a list of dicts that replace some of those."""
    if not isinstance(starts, list | tuple):
        if isinstance(starts, Mapping):
            raise ModelError("starts must be a count or a list of dicts, not one dict")
        others = scattered(free, free.coordinates(free.start), require_count("starts", starts) - 1)
        return [starting_at(free, values) for values in [free.start, *map(free.values, others)]]
    own, names = free.named(free.start), list(free.places)
    if not starts or not all(isinstance(one, Mapping) and one.keys() <= own.keys() for one in starts):
        raise ModelError(f"starts must be a count, or a list of dicts from free names {names} to values")
    read = [Free(own | dict(one), names, bounds) for one in starts]
    if any(one.labels != free.labels for one in read):
        raise ModelError("each of the starts must give a parameter the shape that it has in the model")
    return read


def _search(likelihood: Likelihood, job: _Job) -> Start:
    free = job.free
    likelihood.forget()
    try:
        objective = objective_from(likelihood, starting_at(free, free.start))
        point = by_iterated_filtering(objective, job.iterations, job.number)
        point = climb(objective, point, job.iterations)[0].point
    except INVALID:
        return Start(free.named(free.start), free.named(free.start), -math.inf, likelihood.evaluations)
    end = free.named(objective.free.values(point.theta))
    return Start(free.named(free.start), end, point.log_likelihood, likelihood.evaluations)


def search_from(build: Callable[[], Likelihood], starts: list[Free], iterations: int, executor: Any) -> list[Start]:
    """Where each ended, in order. After Ctrl-C, those that had finished."""
    futures = []
    with Pool(executor, build) as pool, progress(len(starts), "starts") as bar:
        try:
            for number, free in enumerate(starts):
                futures.append(pool.submit(_search, _Job(number, free, iterations)))
                futures[-1].add_done_callback(lambda _: bar.update())
            waiting = set(futures)
            while waiting:
                waiting -= finished(waiting)
        except KeyboardInterrupt:
            if not (futures := [future for future in futures if future.done()]):
                raise
            message = f"interrupted, so going on from the best of the {len(futures)} starts that had finished"
            warnings.warn(message, FitWarning, stacklevel=3)
        return [future.result() for future in futures]
