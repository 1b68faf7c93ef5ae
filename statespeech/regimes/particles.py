"""The particle filters for a model with regimes: one cloud for each regime (Blom and Bloem 2007).

Before each sample, a regime draws its parents from all the clouds, by their chance of switching to it. It then takes
an ordinary step, guided if need be. The regimes' probabilities are summed, not sampled, so a rare one never dies out.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.kernels.jit import kernel
from statespeech.kernels.memory import page, rows_of
from statespeech.kernels.random import generator_for, uniform
from statespeech.kernels.structs import Integers, Matrix, Vector
from statespeech.kernels.team import run_together
from statespeech.kernels.weighted import pool, summarise
from statespeech.methods.cloud import lanes_in, resample
from statespeech.methods.driver import drive
from statespeech.methods.faults import FINE, IMPOSSIBLE, NO_REGIME, raise_fault
from statespeech.methods.lineage import Lineage
from statespeech.methods.method import Method
from statespeech.methods.particle_engine import RESAMPLING_STREAM, Engine, ParticleRecord, advance
from statespeech.methods.particle_filters import ParticleFilter
from statespeech.methods.record import record
from statespeech.methods.renewal import pass_time, plan
from statespeech.model.problem import Problem
from statespeech.model.regimes import stretch
from statespeech.model.series import Chunk, Series
from statespeech.regimes.blend import Blend, Hypotheses, blend, hypotheses, normalise
from statespeech.regimes.lattice import Edges, Lattice

MEMORY = 16  # samples: how far the smoother follows each particle's descent


@kernel
def _choose_parents(
    held: Hypotheses, weights: Matrix, transition: Matrix, key: int, step: int, logs: Vector, parents: np.ndarray
) -> None:
    """Each regime's log probability before the sample, and its parents among all particles, drawn systematically."""
    count, shares = weights.shape[1], held.priors
    for regime in range(len(logs)):
        for source in range(len(logs)):
            shares[source] = held.logs[source] + math.log(transition[source, regime])
        logs[regime] = normalise(shares, shares)
        position, slot = -uniform(key, step, RESAMPLING_STREAM, 1 + regime), 0
        for source in range(len(logs)):
            end = position + shares[source] * count
            for particle in range(count if end > slot else 0):
                position += shares[source] * count * weights[source, particle]
                while slot < position and slot < count:
                    parents[regime, slot], slot = source * count + particle, slot + 1
            position = end
        for unfilled in range(max(slot, 1), count):  # by rounding
            parents[regime, unfilled] = parents[regime, unfilled - 1]


@kernel
def _inherit(engine: Engine, particles: Matrix, parents: Integers) -> None:
    """Make these particles the last step's, with equal weights. The first thread's call must come first."""
    cloud, blocks = engine.cloud, len(engine.cloud.sums) if engine.member.rank == 0 else 0
    if not cloud.resampled:
        resample(cloud, 0, blocks, 0.5)  # for its equal weights
    cloud.resampled = False
    for index in range(blocks):
        x, count = page(cloud.x, cloud.old + index), lanes_in(cloud, index)
        for lane in range(count):
            parent = parents[min(index * cloud.lanes + lane, cloud.count - 1)]
            for i in range(len(x)):
                x[i, lane] = particles[parent, i]
        summarise(engine.posterior, index, x, rows_of(cloud.weights, cloud.old + index, 1), cloud.masses[index], count)
    pool(engine.posterior, cloud.shares)
    if len(engine.renewal.rates):  # drawing parents is a resampling, at every sample
        resample(cloud, 0, blocks, 0.5)
        engine.renewal.elapsed = 0.0
        pass_time(engine.renewal, engine.transition.span)
        plan(engine.renewal, cloud, engine.posterior.cov, cloud.ess)
        cloud.resampled = engine.renewal.is_due


@kernel
def _blend(held: Hypotheses, evidence: Vector, blended: Blend, out: int) -> int:
    return FINE if blend(held, evidence, blended, out) else NO_REGIME


@dataclass(frozen=True)
class CloudsRecord:
    blended: Blend
    rest: ParticleRecord  # its `common` is the blend's

    @property
    def predicted(self) -> np.ndarray:
        return self.rest.predicted


class Descent:
    """What smoothing needs of a run.

    Particles whose last `MEMORY` regimes agree are one node of the lattice, and the state is smoothed over that lag.
    """

    def __init__(self, problem: Problem, keep: Collection[str], length: int, count: int) -> None:
        self.count, self.lattice, self.lineage = count, Lattice(len(problem.variants)), Lineage(MEMORY + 1)
        self.smoothed, self.done = record(problem, length, keep), 0
        self.codes = generator_for(0, "regimes").integers(2**64, size=len(problem.variants), dtype=np.uint64)
        self.labels, self.nodes = np.zeros(1, np.uint64), np.zeros(len(self.codes) * count, np.int64)

    def add(self, particles: np.ndarray, weights: np.ndarray, parents: np.ndarray, live: np.ndarray) -> None:
        """`weights` (K, count) are within each regime, whose own weights are `live`."""
        regimes, shares = len(self.codes), weights.ravel()
        pairs, pair_of = np.unique(self.nodes[parents] * regimes + np.arange(regimes)[:, None], return_inverse=True)
        (old, regime), pair_of = np.divmod(pairs, regimes), pair_of.ravel()
        # A label is a hash of the history, from which the oldest regime is shifted out.
        labels = (self.labels[old] << np.uint64(64 // MEMORY)) + self.codes[regime]
        self.labels, new = np.unique(labels, return_inverse=True)
        masses = np.bincount(pair_of, shares)
        used = masses > 0
        old, children, regime, masses = old[used], new[used], regime[used], masses[used]
        shares = masses / np.bincount(children, masses)[children]
        counts = np.array([len(shares)], np.int64)
        self.lattice.extend(Edges(counts=counts, parents=old, children=children, regimes=regime, shares=shares))
        self.nodes = new[pair_of]
        self.lineage.add(particles.copy(), (weights * live[:, None]).ravel(), parents.ravel())
        if len(self.lineage.generations) > MEMORY:
            self._write(MEMORY)

    def _write(self, age: int) -> None:
        law, smoothed, kept = self.lineage.recall(age), self.smoothed, self.smoothed.cov.shape[1]
        smoothed.mean[self.done], smoothed.std[self.done] = law["mean"], law["std"]
        smoothed.cov[self.done], self.done = law["cov"][:kept, :kept], self.done + 1

    def results(self) -> dict[str, Any]:
        for age in reversed(range(len(self.smoothed.mean) - self.done)):
            self._write(age)
        self.lattice.close(np.bincount(self.nodes, self.lineage.weights))
        moments = {name: values for name, values in self.smoothed.results().items() if name in ("mean", "std", "cov")}
        return moments | {"regime_probabilities": self.lattice.probabilities(), "best_regimes": self.lattice.best()}


class CloudsRun:
    def __init__(self, problem: Problem, keep: Collection[str], method: ParticleFilter) -> None:
        self.problem, self.keep, regimes = problem, keep, len(problem.variants)
        self.runs = [method.start(variant, ("cov", "particles")) for variant in problem.variants]
        self.clouds = self.runs[0].record(regimes)  # a row for each regime
        for name in ParticleRecord._arrays:
            getattr(self.clouds, name).fill(0)
        self.held = hypotheses(self.clouds.common)
        self.parents = np.zeros((regimes, method.particles), np.int64)
        self.descent: Descent | None = None

    def record(self, length: int) -> CloudsRecord:
        size, kept = self.problem.size, self.parents.size if "particles" in self.keep else 0
        common = record(self.problem, length, self.keep, extra=(kept + 1) * (size + 1) + len(self.runs))
        rest = ParticleRecord(
            common=common,
            ess=np.empty(length),
            predicted=np.empty((length, self.clouds.predicted.shape[1])),
            noise_log_likelihoods=np.empty(length),
            particles=np.empty((length, kept, size)),
            weights=np.empty((length, kept)),
        )
        return CloudsRecord(Blend(common=common, probabilities=np.empty((length, len(self.runs)))), rest)

    def advance(self, chunk: Chunk, record: CloudsRecord, offset: int) -> None:
        chain, held, clouds, rest = self.problem.model.chain, self.held, self.clouds, record.rest
        (matrices, which), evidence = chain.transitions(chunk), chain.log_evidence(chunk)
        particles = clouds.particles.reshape(-1, self.problem.size)
        for row in range(len(chunk.t)):
            sample, out = stretch(chunk, row, row + 1), offset + row
            live = self._step(sample, matrices[which[row]], particles)
            raise_fault(_blend(held, evidence[row], record.blended, out), self.problem, sample)
            rest.ess[out] = 1 / (held.weights[live] ** 2 / clouds.ess[live]).sum()
            rest.predicted[out] = held.priors @ clouds.predicted
            noise = clouds.noise_log_likelihoods[live]  # "pure noise" has no one meaning if w switches
            rest.noise_log_likelihoods[out] = noise[0] if (noise == noise[0]).all() else np.nan
            if rest.weights.size:
                rest.particles[out], rest.weights[out] = particles, (clouds.weights * held.weights[:, None]).ravel()
            if self.descent:
                self.descent.add(particles, clouds.weights, self.parents, held.weights)

    def _step(self, sample: Chunk, transition: np.ndarray, particles: np.ndarray) -> list[int]:
        """Move every cloud that can be reached, and return those that can explain the sample."""
        clouds, logs, key = self.clouds, np.empty(len(self.runs)), self.runs[0].engines[0].normals.key
        _choose_parents(self.held, clouds.weights, transition, key, sample.index, logs, self.parents)
        self.held.logs[:], live = logs, []
        reached = np.flatnonzero(logs > -np.inf).tolist()
        for regime in reached if sample.index else ():
            for engine in self.runs[regime].engines:
                _inherit(engine, particles, self.parents[regime])
        for regime in reached:
            code = run_together(advance, self.runs[regime].engines, sample, clouds, regime)[0]
            if code == IMPOSSIBLE:
                clouds.common.log_likelihoods[regime] = -np.inf
            else:
                raise_fault(code, self.problem, sample)
                live.append(regime)
        return live


@dataclass(frozen=True)
class Clouds(Method):
    """A particle filter, as it runs on a model with regimes. Each regime has all of its `particles`."""

    method: ParticleFilter

    def start(self, problem: Problem, keep: Collection[str]) -> CloudsRun:
        return CloudsRun(problem, keep, self.method)

    def results(self, problem: Problem, record: CloudsRecord) -> dict[str, Any]:
        return self.method.results(problem, record.rest) | record.blended.results()

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        run = self.start(problem, [name for name in keep if name != "particles"])
        descent = run.descent = Descent(problem, keep, len(series.t), self.method.particles)
        filtered = drive(run, series)
        return filtered.blended.results() | {"ess": filtered.rest.ess} | descent.results()
