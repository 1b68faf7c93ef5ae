"""Fixed-lag smoothing for the particle filters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.methods.particle.genealogy import Genealogy, genealogy
from statespeech.methods.particle.recording import particle_record
from statespeech.methods.particle.run import ParticleRun
from statespeech.methods.particle.smoother import marginal, record_marginal
from statespeech.runtime.fixed_lag import FixedLag, Rows, part, revise


class ParticleLag(FixedLag):
    """Each particle speaks for its ancestors (Kitagawa and Sato 2001). The longer the lag, the fewer those are."""

    most_samples = 1
    past: Rows = {}  # noqa: RUF012 (it is replaced, never changed)

    def start(self, problem: Problem) -> Any:
        return ParticleRun(problem, self.keep, self.method.settings(problem)._replace(keeps_genealogy=True))

    def prepare(self, run: Any, samples: int) -> None:
        if not self.past:
            self.past = genealogy(self.lag + 1, run.problem.size, 0, run.count).arrays()
        if samples > self.lag:
            for array in self.past.values():
                each = len(array) // (self.lag + 1)
                array[:-each] = array[each:]
        run.past = Genealogy(**self.past)
        self.newest = min(samples, self.lag)

    def _recall(self, run: Any, ages: range) -> Iterator[Rows]:
        """The law at each of these many samples ago, given all those since."""
        states = self.past["states"]
        law = marginal(run.count, run.problem.size)
        record = particle_record(run.problem, 1, self.keep, 0)
        x, weights = law.x[:, : run.count], law.weights[0, : run.count]
        weights[:] = self.past["weights"][self.newest, : run.count]
        ancestors = np.arange(run.count)
        for age in range(ages.stop):
            if age in ages:
                x[:] = states[self.newest - age][:, ancestors]
                record_marginal(law, record, 0)
                moments = {name: getattr(record, name)[0] for name in ("mean", "std", "cov")}
                yield moments | {"mc_error": record.mc_error[0], "particles": x.T, "weights": weights}
            if age < self.newest:
                ancestors = self.past["parents"][(self.newest - age) * states.shape[2] + ancestors]

    def _smooth(self, run: Any, rows: Rows, finished: Rows) -> None:
        if len(finished["t"]):
            revise(finished, 0, next(self._recall(run, range(self.lag, self.lag + 1))))

    def pending(self, run: Any) -> Rows:
        rows = part(self.held, 0)
        for age, revised in enumerate(self._recall(run, range(len(rows["t"])))):
            revise(rows, -1 - age, revised)
        return rows
