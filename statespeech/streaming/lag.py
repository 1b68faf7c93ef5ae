"""Fixed-lag smoothers: each holds a filter's results back, and revises them by the samples that follow."""

from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.methods.ekf import GaussianFilter
from statespeech.methods.lineage import Lineage
from statespeech.methods.method import Method
from statespeech.methods.particle_filters import ParticleFilter
from statespeech.methods.record import record
from statespeech.methods.smoother import History, smooth_backward
from statespeech.model.problem import Problem
from statespeech.regimes.gaussian_sum import GaussianSum
from statespeech.regimes.particles import Clouds

Rows = dict[str, Any]  # the fields of a Posterior that have a row for each time


def join(earlier: Rows, later: Rows) -> Rows:
    return {name: np.concatenate([earlier[name], rows]) for name, rows in later.items()} if earlier else later


def part(rows: Rows, start: int, end: int | None = None) -> Rows:
    return {name: values[start:end].copy() for name, values in rows.items()}


def _revise(rows: Rows, where: int | slice, revised: Rows) -> None:
    for name in rows.keys() & revised.keys():
        rows[name][where] = revised[name]


class Lag:
    most_samples: int  # that it can take in at once

    def __init__(self, method: Any, keep: Collection[str], lag: int) -> None:
        self.method, self.keep, self.lag = method, keep, lag
        self.held: Rows = {}

    def start(self, problem: Problem) -> Any:
        """A filter that leaves what this smoother needs."""
        raise NotImplementedError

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


class GaussianLag(Lag):
    """The Rauch–Tung–Striebel pass over each window."""

    most_samples = 1000
    past: Rows = {}  # noqa: RUF012 (it is replaced, never changed)

    def start(self, problem: Problem) -> Any:
        return self.method.start(problem, self.keep, smoothing=True)

    def _smooth(self, run: Any, rows: Rows, finished: Rows) -> None:
        past = join(self.past, {name: getattr(run.past, name) for name in History._arrays})
        ready = len(finished["t"])
        window = record(run.problem, self.lag + 1 if ready else 0, self.keep)
        for row in range(ready):
            smooth_backward(
                run.problem, History(**{name: past[name][row : row + self.lag + 1] for name in past}), window
            )
            _revise(finished, row, {"mean": window.mean[0], "std": window.std[0], "cov": window.cov[0]})
        self.past = part(past, ready)

    def pending(self, run: Any) -> Rows:
        rows = part(self.held, 0)
        window = record(run.problem, len(rows["t"]), self.keep)
        smooth_backward(run.problem, History(**self.past), window)
        _revise(rows, slice(None), {"mean": window.mean, "std": window.std, "cov": window.cov})
        return rows


class ParticleLag(Lag):
    """Weighs each old particle by its descendants. The longer the lag, the fewer have any."""

    most_samples = 1

    def __init__(self, method: Any, keep: Collection[str], lag: int) -> None:
        super().__init__(method, keep, lag)
        self.lineage = Lineage(lag + 1)
        self.parents: np.ndarray | None = None

    def start(self, problem: Problem) -> Any:
        return self.method.start(problem, (*self.keep, "particles"))

    def take(self, run: Any, rows: Rows) -> Rows:
        cloud = run.engines[0].cloud
        self.lineage.add(rows["particles"][0], rows["weights"][0], self.parents)
        block, lane = np.divmod(cloud.ancestors, cloud.x[0].size)  # they are places in memory
        self.parents = block * cloud.lanes + lane if cloud.resampled else None
        unwanted = () if "particles" in self.keep else ("particles", "weights")
        return super().take(run, {name: rows[name] for name in rows if name not in unwanted})

    def _smooth(self, run: Any, rows: Rows, finished: Rows) -> None:
        if len(finished["t"]):
            _revise(finished, 0, self.lineage.recall(self.lag))

    def pending(self, run: Any) -> Rows:
        rows = part(self.held, 0)
        for age in range(len(rows["t"])):
            _revise(rows, -1 - age, self.lineage.recall(age))
        return rows


def lag_for(method: Method, keep: Collection[str], lag: int) -> Lag:
    if isinstance(method, ParticleFilter):
        return ParticleLag(method, keep, lag)
    if isinstance(method, GaussianFilter):
        return GaussianLag(method, keep, lag)
    if isinstance(method, GaussianSum | Clouds):
        raise ModelError("a model with regimes cannot be smoothed with a fixed lag: use lag=0, or smooth")
    raise ModelError(f"{type(method).__name__} cannot smooth with a fixed lag: use EKF, UKF or a particle filter")
