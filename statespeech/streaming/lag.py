"""Fixed-lag smoothers: each holds a filter's results back, and revises them by the samples that follow."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.kernels import block
from statespeech.methods.gaussian.ekf import GaussianFilter
from statespeech.methods.gaussian.rts_smoother import History, smooth_backward
from statespeech.methods.particle.genealogy import Genealogy, genealogy
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.particle.path_law import path_law, write_row
from statespeech.methods.particle.run import ParticleRun, particle_record
from statespeech.methods.switching.gaussian_sum import GaussianSum
from statespeech.methods.switching.particles import Clouds
from statespeech.protocols import Method
from statespeech.runtime.record import record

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
    """Each particle speaks for its ancestors (Kitagawa and Sato 2001). The longer the lag, the fewer those are."""

    most_samples = 1
    past: Rows = {}  # noqa: RUF012 (it is replaced, never changed)

    def start(self, problem: Problem) -> Any:
        return ParticleRun(problem, self.keep, self.method.settings(problem)._replace(remembers=True))

    def prepare(self, run: Any, samples: int) -> None:
        if not self.past:
            past = genealogy(self.lag + 1, run.problem.size, 0, run.count)
            self.past = {name: getattr(past, name) for name in Genealogy._arrays}
        for array in self.past.values() if samples > self.lag else ():
            each = len(array) // (self.lag + 1)
            array[:-each] = array[each:]
        run.past, self.newest = Genealogy(**self.past), min(samples, self.lag)

    def _recall(self, run: Any, ages: range) -> Iterator[Rows]:
        """The law at each of these many samples ago, given all those since."""
        count, size, states = run.count, run.problem.size, self.past["states"]
        law, record = path_law(count, size), particle_record(run.problem, 1, self.keep, 0, False)
        x, weights, ancestors = block(size, count), block(1, count), np.arange(count)
        weights[0, :count] = self.past["weights"][self.newest, :count]
        for age in range(ages.stop):
            if age in ages:
                x[:, :count] = states[self.newest - age][:, ancestors]
                write_row(law, x, weights, record, 0)
                moments = {name: getattr(record.common, name)[0] for name in ("mean", "std", "cov")}
                yield moments | {
                    "mc_error": record.mc_error[0],
                    "particles": x[:, :count].T,
                    "weights": weights[0, :count],
                }
            if age < self.newest:
                ancestors = self.past["parents"][(self.newest - age) * states.shape[2] + ancestors]

    def _smooth(self, run: Any, rows: Rows, finished: Rows) -> None:
        for revised in self._recall(run, range(self.lag, self.lag + 1)) if len(finished["t"]) else ():
            _revise(finished, 0, revised)

    def pending(self, run: Any) -> Rows:
        rows = part(self.held, 0)
        for age, revised in enumerate(self._recall(run, range(len(rows["t"])))):
            _revise(rows, -1 - age, revised)
        return rows


def lag_for(method: Method, keep: Collection[str], lag: int) -> Lag:
    if isinstance(method, ParticleFilter):
        return ParticleLag(method, keep, lag)
    if isinstance(method, GaussianFilter):
        return GaussianLag(method, keep, lag)
    if isinstance(method, GaussianSum | Clouds):
        raise ModelError("a model with regimes cannot be smoothed with a fixed lag: use lag=0, or smooth")
    raise ModelError(f"{type(method).__name__} cannot smooth with a fixed lag: use EKF, UKF or a particle filter")
