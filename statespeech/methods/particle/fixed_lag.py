"""Fixed-lag smoothing for the particle filters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import block
from statespeech.methods.particle.genealogy import Genealogy, genealogy
from statespeech.methods.particle.path_law import path_law, write_row
from statespeech.methods.particle.run import ParticleRun, particle_record
from statespeech.runtime.fixed_lag import FixedLag, Rows, part, revise


class ParticleLag(FixedLag):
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
            revise(finished, 0, revised)

    def pending(self, run: Any) -> Rows:
        rows = part(self.held, 0)
        for age, revised in enumerate(self._recall(run, range(len(rows["t"])))):
            revise(rows, -1 - age, revised)
        return rows
