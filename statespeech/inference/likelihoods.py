"""The prior and the likelihood at any position, for a sampler that needs no gradient; and the choice of particles."""

import math
from typing import Any

import numpy as np

from statespeech.fitting.family import Family
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID
from statespeech.gradients.recorder import Recorder
from statespeech.inference.target import Target
from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.tape import evaluate
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.protocols import Method
from statespeech.runtime.pool import Pool
from statespeech.verbs import series_seeds

# The variance of the log-likelihood that gives the most effective draws for the time is about one (Doucet, Pitt,
# Deligiannidis and Kohn 2015).
WANTED_VARIANCE, REPEATS = 1.0, 32
FEWEST_PARTICLES, MOST_PARTICLES = 32, 50_000
GUIDED_COST, WORTH_GUIDING = 6, 1000  # in bootstrap particles: that of a guided one, and from how many to try them


class Likelihoods:
    """One thread's. The data come in units: a panel's subjects, or else all the series as one."""

    def __init__(self, target: Target) -> None:
        self.target, recorder = target, Recorder()
        self._prior = recorder.tape(recorder.call(target.prior, recorder.put(target.start[: target.count])))
        units = [[series] for series in target.data] if target.is_panel else [target.data]
        self._families = [Family(target.model, target.effects.subject, unit) for unit in units]
        self._method: Any = None
        self.failure = ""  # why the model last could not run

    def prior(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density of the population's coordinates, and their values."""
        tape, count = self._prior, self.target.count
        tape.values[0, :count] = position[:count]
        log_density = evaluate(tape)
        raise_pending()
        return log_density, tape.values[0, tape.result + 1 :][:count].copy()

    def use(self, method: Method) -> None:
        if method != self._method:
            options, families = self.target.options, self._families
            seeds = series_seeds(options.seed, len(families))
            self._units = [Likelihood(one, method, options._replace(seed=seed)) for one, seed in zip(families, seeds)]
            self._method = method

    def of_unit(self, unit: int, population: np.ndarray, position: np.ndarray, draw: Any) -> float:
        """Each `draw` has random numbers of its own. Where the model cannot run, the likelihood is zero."""
        target = self.target
        values = target.effects.values(population, unit, target.z(position)[unit]) if target.is_panel else population
        try:
            total = float(self._units[unit].terms(values, draw).sum())
        except INVALID as error:
            self.failure = str(error)
            return -math.inf
        return total if total < math.inf else -math.inf

    def of_all(self, population: np.ndarray, position: np.ndarray, draw: Any) -> np.ndarray:
        return np.array([self.of_unit(unit, population, position, draw) for unit in range(len(self._units))])


def _estimate(likelihoods: Likelihoods, item: tuple[Method, np.ndarray, str]) -> float:
    method, position, draw = item
    likelihoods.use(method)
    return likelihoods.of_all(likelihoods.prior(position)[1], position, draw).sum()


def _enough(pool: Pool, method: KushnerStratonovich, position: np.ndarray, most: int, purpose: str) -> float:
    """How many particles give the `WANTED_VARIANCE`. It is measured with no more than `most`."""
    count = min(method.particles, most)
    while True:
        trial = KushnerStratonovich(count, method.proposal)
        estimates = pool.map(_estimate, [(trial, position, f"{purpose} {n}") for n in range(REPEATS)])
        variance = float(np.var(estimates, ddof=1)) if np.isfinite(estimates).all() else 100.0
        # Far above one, the variance no longer falls as one over the count.
        if variance < 2 * WANTED_VARIANCE or count == most:
            return count * variance / WANTED_VARIANCE
        count = min(round(count * min(variance / WANTED_VARIANCE, 8)), most)


def choose_particles(
    pool: Pool, method: KushnerStratonovich, position: np.ndarray, most: int, purpose: str
) -> KushnerStratonovich:
    """The cheaper of the bootstrap filter and the guided one, for a position that is typical of the posterior."""
    needs = {method.proposal: _enough(pool, method, position, min(most, 4 * WORTH_GUIDING), purpose)}
    if method.proposal == "prior" and needs["prior"] > WORTH_GUIDING:
        guided = KushnerStratonovich(FEWEST_PARTICLES * 4)
        needs["guided"] = _enough(pool, guided, position, WORTH_GUIDING // 2, purpose)
    proposal = min(needs, key=lambda one: needs[one] * (GUIDED_COST if one == "guided" else 1))
    return KushnerStratonovich(min(max(16 * math.ceil(needs[proposal] / 16), FEWEST_PARTICLES), most), proposal)
