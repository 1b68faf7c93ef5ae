"""The particle filters for a model with regimes: one cloud for each regime (Blom and Bloem 2007).

Before each sample, a regime draws its parents from all the clouds, by their chance of switching to it. It then takes
an ordinary step, guided if need be. The regimes' probabilities are summed, not sampled, so a rare one never dies out.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Integers, Matrix, Vector, kernel, page, rows_of
from statespeech.kernels.blocks import add_scaled, fill
from statespeech.kernels.random import generator_for, uniform
from statespeech.kernels.weighted import pool, summarise
from statespeech.methods.particle.engine import Engine
from statespeech.methods.particle.errors import (
    Batches,
    add_sample,
    added_variance,
    batches,
    even_out,
    write_mean_errors,
)
from statespeech.methods.particle.genealogy import FACTS, IS_FILTERED, IS_RESAMPLED, Genealogy, genealogy, rows_from
from statespeech.methods.particle.particle_filter import ParticleFilter, some_paths
from statespeech.methods.particle.particles import lanes_in, resample
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.methods.particle.rejuvenation import Rejuvenation
from statespeech.methods.particle.run import ParticleRun, particle_record, require_diversity
from statespeech.methods.particle.smoother import equal_paths, filter_doubts, systematic
from statespeech.methods.particle.step import RESAMPLING_STREAM
from statespeech.methods.particle.window import most_pieces
from statespeech.methods.switching.moment_matching import (
    Hypotheses,
    SwitchingRecord,
    combine_hypotheses,
    hypotheses,
    normalise,
)
from statespeech.methods.switching.survivors import Survivors
from statespeech.model.regimes import stretch
from statespeech.model.series import Chunk, Series
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import FINE, IMPOSSIBLE, NO_REGIME, raise_fault


@kernel
def _choose_parents(
    held: Hypotheses, weights: Matrix, transition: Matrix, batch: int, key: int, step: int, logs: Vector, parents: Any
) -> None:
    """Each regime's log probability before the sample, and its parents among all particles, drawn systematically.

    They are taken a batch at a time from each cloud in turn, so that relatives stay at like places in all clouds.
    """
    count, shares = weights.shape[1], held.priors
    for regime in range(len(logs)):
        for source in range(len(logs)):
            shares[source] = held.logs[source] + math.log(transition[source, regime])
        logs[regime] = normalise(shares, shares)
        position, slot = -uniform(key, step, RESAMPLING_STREAM, 1 + regime), 0
        for first in range(0, count, batch):
            for source in range(len(logs)):
                for particle in range(first, min(first + batch, count) if shares[source] > 1e-12 else first):
                    position += shares[source] * count * weights[source, particle]
                    while slot < position and slot < count:
                        parents[regime, slot], slot = source * count + particle, slot + 1
        for unfilled in range(max(slot, 1), count):  # by rounding
            parents[regime, unfilled] = parents[regime, unfilled - 1]


@kernel
def _inherit(engine: Engine, points: Matrix, parents: Integers) -> None:
    """Make these particles the last step's, freshly resampled. The first thread's call must come first."""
    particles, blocks = engine.particles, len(engine.particles.sums) if engine.member.rank == 0 else 0
    if not particles.is_resampled:
        resample(particles, 0, blocks, 0.5)  # for its equal weights
    resample(particles, 0, blocks, 0.5)  # which now makes each particle its own ancestor
    for index in range(blocks):
        x, count = page(particles.x, particles.old + index), lanes_in(particles, index)
        for lane in range(count):
            parent = parents[min(index * particles.lanes + lane, particles.count - 1)]
            for i in range(len(x)):
                x[i, lane] = points[parent, i]
        weights = rows_of(particles.weights, particles.old + index, 1)
        summarise(engine.posterior, index, x, weights, particles.masses[index], count)
    pool(engine.posterior, particles.shares)


@kernel
def _blend(held: Hypotheses, evidence: Vector, blended: SwitchingRecord, out: int) -> int:
    return FINE if combine_hypotheses(held, evidence, blended, out) else NO_REGIME


@kernel
def _add_batches(own: Batches, probability: float, mean: Vector, whole_mean: Vector, whole: Batches) -> None:
    part, residuals = page(own.residuals, 0), page(whole.residuals, 0)
    add_scaled(part, probability, rows_of(residuals, 0, len(mean) + 1), own.count)
    shares = rows_of(part, len(mean), 1)
    for i in range(len(mean)):
        add_scaled(shares, probability * (mean[i] - whole_mean[i]), rows_of(residuals, i, 1), own.count)


@kernel
def _write_errors(whole: Batches, within: Vector, count: int, record: ParticleRecord, out: int) -> None:
    """`within` are the errors that independent draws within each regime would give."""
    add_sample(whole)
    write_mean_errors(whole, 0, record.common.std[out], within, 1.0, record.mc_error[out])
    record.log_likelihood_variances[out], whole.pending = added_variance(whole, 0), 0
    even_out(whole, count)
    fill(page(whole.residuals, 0), 0.0, whole.count)


@dataclass(frozen=True)
class CloudsRecord:
    blended: SwitchingRecord
    rest: ParticleRecord  # its `common` is the blend's

    @property
    def predicted(self) -> np.ndarray:
        return self.rest.predicted


class CloudsRun:
    def __init__(self, problem: Problem, keep: Collection[str], method: ParticleFilter, remembers: bool) -> None:
        self.problem, self.keep, regimes, count = problem, keep, len(problem.variants), method.particles
        self.runs = [
            ParticleRun(
                one, ("cov", "particles"), method.settings(one)._replace(is_one_regime=True, remembers=remembers)
            )
            for one in problem.variants
        ]
        self.clouds = self.runs[0].record(regimes)  # a row for each regime
        for name in ParticleRecord._arrays:
            getattr(self.clouds, name).fill(0)
        self.held = hypotheses(self.clouds.common)
        self.parents = np.zeros((regimes, count), np.int64)
        self.batches = batches(count, problem.size, self.runs[0].engines[0].particles.lanes, np.zeros((0, 0)))
        self.constants = sorted(set.intersection(*(set(run.constants) for run in self.runs)))
        self.survivors: Survivors | None = None

    def record(self, length: int) -> CloudsRecord:
        rest = particle_record(self.problem, length, self.keep, self.parents.size, self.runs[0].predicts)
        return CloudsRecord(SwitchingRecord(common=rest.common, probabilities=np.empty((length, len(self.runs)))), rest)

    def law(self) -> tuple[np.ndarray, np.ndarray]:
        """All the particles (K count, d), and their weights."""
        return self.clouds.particles.reshape(-1, self.problem.size), (
            self.clouds.weights * self.held.weights[:, None]
        ).ravel()

    def advance(self, chunk: Chunk, record: CloudsRecord, offset: int) -> None:
        chain, held, clouds, rest = self.problem.model.chain, self.held, self.clouds, record.rest
        (matrices, which), evidence = chain.transitions(chunk), chain.log_evidence(chunk)
        for row in range(len(chunk.t)):
            sample, out = stretch(chunk, row, row + 1), offset + row
            live = self._step(sample, matrices[which[row]])
            raise_fault(_blend(held, evidence[row], record.blended, out), self.problem, sample)
            for regime in live:
                own, mean = self.runs[regime].engines[0].batches, clouds.common.mean[regime]
                _add_batches(own, held.weights[regime], mean, rest.common.mean[out], self.batches)
            shares = held.weights[live] ** 2 / clouds.ess[live]
            _write_errors(
                self.batches, np.sqrt(shares @ clouds.common.std[live] ** 2), self.parents.shape[1], rest, out
            )
            rest.ess[out], rest.predicted[out] = 1 / shares.sum(), held.priors @ clouds.predicted
            noise = clouds.noise_log_likelihoods[live]  # "pure noise" has no one meaning if w switches
            rest.noise_log_likelihoods[out] = noise[0] if (noise == noise[0]).all() else np.nan
            if rest.weights.size:
                rest.particles[out], rest.weights[out] = self.law()
            if self.survivors:
                self.survivors.add(clouds.weights, self.parents, held.weights)
        if self.constants:
            require_diversity(self.runs[0], *self.law(), self.constants, chunk)

    def _step(self, sample: Chunk, transition: np.ndarray) -> list[int]:
        """Move every cloud that can be reached, and return those that can explain the sample."""
        clouds, logs, key = self.clouds, np.empty(len(self.runs)), self.runs[0].engines[0].normals.key
        _choose_parents(
            self.held, clouds.weights, transition, self.batches.lanes, key, sample.index, logs, self.parents
        )
        self.held.logs[:], live = logs, []
        reached, points = np.flatnonzero(logs > -np.inf).tolist(), clouds.particles.reshape(-1, self.problem.size)
        for regime in reached if sample.index else ():
            for engine in self.runs[regime].engines:
                _inherit(engine, points, self.parents[regime])
        for regime in reached:
            code = self.runs[regime].step(sample, clouds, regime)
            if code == IMPOSSIBLE:
                clouds.common.log_likelihoods[regime] = -np.inf
            else:
                raise_fault(code, self.problem, sample)
                live.append(regime)
            if self.survivors:
                past = self.runs[regime].past
                past.parents[sample.index * past.weights.shape[1] :][: self.parents.shape[1]] = self.parents[regime]
        return live

    def remember(self, length: int) -> tuple[Genealogy, Survivors]:
        """Keep what smoothing needs, with one regime's samples after another's."""
        (regimes, count), variants = self.parents.shape, self.problem.variants
        past = genealogy(
            regimes * length, self.problem.size, max(most_pieces(one) * one.noises for one in variants), count
        )
        past.facts[IS_FILTERED::FACTS] = past.facts[IS_RESAMPLED::FACTS] = True
        for regime, run in enumerate(self.runs):
            run.past = rows_from(past, regime * length, length)
        self.survivors = Survivors(regimes, count)
        return past, self.survivors


@dataclass(frozen=True)
class SwitchingParticleFilter(Estimator):
    """A particle filter, as it runs on a model with regimes. Each regime has all of its `particles`."""

    method: ParticleFilter

    def start(self, problem: Problem, keep: Collection[str]) -> CloudsRun:
        return CloudsRun(problem, keep, self.method, remembers=False)

    def results(self, problem: Problem, record: CloudsRecord) -> dict[str, Any]:
        return self.method.results(problem, record.rest) | record.blended.results()

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        self.method.require_smoother()
        count, length = self.method.particles, len(series.t)
        run = CloudsRun(problem, ("cov",), self.method, remembers=True)
        past, survivors = run.remember(length)
        record = drive(run, series)
        doubts = filter_doubts(record.rest)
        last = systematic(run.law()[1], count, generator_for(problem.seed, "last particles"))
        backward = Rejuvenation(problem.variants, series, past, last, record.rest)
        paths = backward.finish(drive(backward, series)).copy()
        for shares, regimes in zip(record.blended.probabilities, backward.tools.labels.reshape(length, count) // count):
            shares[:] = np.bincount(regimes, minlength=len(shares)) / count
        fields = (
            ParticleFilter.results(self.method, problem, record.rest) | record.blended.results() | equal_paths(paths)
        )
        return fields | doubts | {"best_regimes": survivors.best()} | ({} if "cov" in keep else {"cov": None})

    def paths(self, problem: Problem, series: Series, count: int, mean: np.ndarray) -> np.ndarray:
        enough = SwitchingParticleFilter(replace(self.method, particles=max(count, self.method.particles)))
        return some_paths(enough.smooth(problem, series, ())["particles"], count, problem.seed)
