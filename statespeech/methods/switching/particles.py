"""The particle filters for a model with regimes: a set of particles for each regime (Blom and Bloem 2007).

Before each sample, a regime draws its parents from all the sets, by their chance of switching to it. It then takes an
ordinary step. The regimes' probabilities are summed, not sampled, so a rare one never dies out.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Integers, Matrix, Vector, for_python, kernel, page, rows_of, view
from statespeech.kernels.blocks import add_scaled, fill
from statespeech.kernels.random import uniform
from statespeech.kernels.resampling import assign_offspring
from statespeech.kernels.weighted import pool, summarise
from statespeech.methods.particle.errors import Batches, added_variance, batches, equalise_shares, write_mean_errors
from statespeech.methods.particle.genealogy import genealogy, split_genealogy
from statespeech.methods.particle.particle_filter import ParticleFilter, some_paths
from statespeech.methods.particle.particles import equalise_weights, lanes_in, old_weights
from statespeech.methods.particle.plans import most_noises
from statespeech.methods.particle.recording import particle_record
from statespeech.methods.particle.rejuvenation import Rejuvenation
from statespeech.methods.particle.run import ParticleRun, require_diversity
from statespeech.methods.particle.worker import RESAMPLING_STREAM, Worker
from statespeech.methods.switching.moment_matching import (
    UNWHITENED,
    Hypotheses,
    combine_hypotheses,
    hypotheses,
    normalise,
)
from statespeech.methods.switching.survivors import Survivors
from statespeech.model.series import Chunk
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import IMPOSSIBLE, NO_REGIME, raise_fault
from statespeech.runtime.record import Record


@kernel
def _choose_parents(
    held: Hypotheses, weights: Matrix, transition: Matrix, batch: int, key: int, step: int, logs: Vector, parents: Any
) -> None:
    """Each regime's log probability before the sample, and its parents among all particles, drawn systematically.

    They are taken a batch at a time from each regime in turn, so that relatives stay at like places in all regimes.
    """
    count = weights.shape[1]
    shares = held.priors
    for regime in range(len(logs)):
        for source in range(len(logs)):
            shares[source] = held.logs[source] + math.log(transition[source, regime])
        logs[regime] = normalise(shares, shares)
        start = -uniform(key, step, RESAMPLING_STREAM, 1 + regime)
        for first in range(0, count, batch):
            for source in range(len(logs)):
                if shares[source] > 1e-12:
                    place = source * count + first
                    own = view(weights, place, 1, min(batch, count - first))
                    end = start
                    for n in range(own.shape[1]):
                        end += shares[source] * count * own[0, n]
                    assign_offspring(own, place, shares[source] * count, start, end, parents[regime])
                    start = end


@kernel
def _inherit(worker: Worker, points: Matrix, parents: Integers) -> None:
    """Make these particles the last step's, freshly resampled. The first thread's call must come first."""
    particles = worker.particles
    own = range(particles.blocks if worker.member.rank == 0 else 0)
    equalise_weights(particles, own)
    for index in own:
        x = page(particles.x, particles.old + index)
        count = lanes_in(particles, index)
        for n in range(count):
            slot = min(index * particles.lanes + n, particles.count - 1)
            particles.ancestors[slot] = slot + index * (x.size - particles.lanes)
            for i in range(len(x)):
                x[i, n] = points[parents[slot], i]
        summarise(worker.posterior, index, x, old_weights(particles, index), particles.masses[index], count)
    pool(worker.posterior, particles.shares)


_combine = for_python(combine_hypotheses)


@kernel
def _add_batches(own: Batches, probability: float, mean: Vector, whole_mean: Vector, whole: Batches) -> None:
    add_scaled(own.residuals, probability, whole.residuals, own.count)
    shares = rows_of(own.residuals, len(mean), 1)
    for i in range(len(mean)):
        add_scaled(shares, probability * (mean[i] - whole_mean[i]), rows_of(whole.residuals, i, 1), own.count)


@kernel
def _write_errors(whole: Batches, within: Vector, count: int, record: Record, out: int) -> None:
    """`within` are the errors that independent draws within each regime would give."""
    write_mean_errors(whole, record.std[out], within, 1.0, record.mc_error[out])
    record.log_likelihood_variances[out] = added_variance(whole)
    equalise_shares(whole, count)
    fill(whole.residuals, 0.0, whole.count)


class SwitchingParticleRun:
    def __init__(self, problem: Problem, keep: Collection[str], method: ParticleFilter, keeps_genealogy: bool) -> None:
        self.problem, self.keep = problem, keep
        options: dict[str, Any] = {"is_one_regime": True, "keeps_genealogy": keeps_genealogy}
        self.runs = [
            ParticleRun(one, ("cov", "particles"), method.settings(one)._replace(**options)) for one in problem.variants
        ]
        self.latest = self.runs[0].record(len(self.runs))  # a row for each regime
        self.held = hypotheses(self.latest)
        self.parents = np.zeros((len(self.runs), method.particles), np.int64)
        first = self.runs[0].workers[0]
        self.batches = batches(method.particles, problem.size, first.particles.lanes, first.batches.sums)
        self.constants = sorted(set.intersection(*(set(run.constants) for run in self.runs)))
        self.survivors = Survivors(*self.parents.shape) if keeps_genealogy else None

    def record(self, length: int) -> Record:
        more = {"predicts": self.runs[0].predicts, "regimes": len(self.runs)}
        return particle_record(self.problem, length, self.keep, self.parents.size, **more)

    def law(self) -> tuple[np.ndarray, np.ndarray]:
        """All the particles (K count, d), and their weights."""
        weights = self.latest.weights * self.held.weights[:, None]
        return self.latest.particles.reshape(-1, self.problem.size), weights.ravel()

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        matrices, which = self.problem.model.chain.transitions(chunk)
        evidence = self.problem.model.chain.log_evidence(chunk)
        for row in range(len(chunk.t)):
            sample = chunk.part(row, row + 1)
            live = self._step(sample, matrices[which[row]])
            if not _combine(self.held, evidence[row], record, offset + row):
                raise_fault(NO_REGIME, self.problem, sample)
            self._record(live, record, offset + row)
        if self.constants:
            require_diversity(self.runs[0], *self.law(), self.constants, chunk)

    def _step(self, sample: Chunk, transition: np.ndarray) -> list[int]:
        """Filter within every regime that can be reached, and return those that can explain the sample."""
        logs = np.empty(len(self.runs))
        key = self.runs[0].workers[0].normals.key
        weights = self.latest.weights
        _choose_parents(self.held, weights, transition, self.batches.lanes, key, sample.index, logs, self.parents)
        self.held.logs[:] = logs
        reached = np.flatnonzero(logs > -np.inf).tolist()
        if sample.index:
            points = self.latest.particles.reshape(-1, self.problem.size)
            for regime in reached:
                for worker in self.runs[regime].workers:
                    _inherit(worker, points, self.parents[regime])
        live = []
        for regime in reached:
            run = self.runs[regime]
            code = run.filter_chunk(sample, self.latest, regime)
            if code == IMPOSSIBLE:
                self.latest.log_likelihoods[regime] = -np.inf
            else:
                raise_fault(code, self.problem, sample)
                live.append(regime)
            if self.survivors:
                run.past.parents[sample.index * run.past.weights.shape[1] :][: run.count] = self.parents[regime]
        return live

    def _record(self, live: list[int], record: Record, out: int) -> None:
        held, latest = self.held, self.latest
        for regime in live:
            own = self.runs[regime].workers[0].batches
            _add_batches(own, held.weights[regime], latest.mean[regime], record.mean[out], self.batches)
        shares = held.weights[live] ** 2 / latest.ess[live]
        _write_errors(self.batches, np.sqrt(shares @ latest.std[live] ** 2), self.runs[0].count, record, out)
        record.ess[out] = 1 / shares.sum()
        record.predicted[out] = held.priors @ latest.predicted
        noise = latest.noise_log_likelihoods[live]  # "pure noise" has no one meaning if w switches
        record.noise_log_likelihoods[out] = noise[0] if (noise == noise[0]).all() else np.nan
        if record.weights.size:
            record.particles[out], record.weights[out] = self.law()
        if self.survivors:
            self.survivors.add(latest.weights, self.parents, held.weights)


@dataclass(frozen=True)
class SwitchingParticleFilter(Estimator):
    """A particle filter, as it runs on a model with regimes. Each regime has all of its `particles`."""

    method: ParticleFilter

    def start(self, problem: Problem, keep: Collection[str]) -> SwitchingParticleRun:
        return SwitchingParticleRun(problem, keep, self.method, keeps_genealogy=False)

    def results(self, problem: Problem, record: Record) -> dict[str, Any]:
        return self.method.results(problem, record) | UNWHITENED

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        self.method.require_smoother(has_density=False)
        count, regimes = self.method.particles, len(problem.variants)
        run = SwitchingParticleRun(problem, ("cov",), self.method, keeps_genealogy=True)
        past = genealogy(regimes * len(problem.series.t), problem.size, max(map(most_noises, problem.variants)), count)
        for one, own in zip(run.runs, split_genealogy(past, regimes)):
            one.past = own
        record = drive(run, problem.series)
        backward = Rejuvenation(problem, past, record, run.law()[1], count)
        fields = self.method.smoothed(backward, keep)
        for shares, labels in zip(record.regime_probabilities, backward.coupling.labels.reshape(-1, count)):
            shares[:] = np.bincount(labels // count, minlength=regimes) / count
        assert run.survivors
        return fields | UNWHITENED | {"best_regimes": run.survivors.best()}

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        enough = SwitchingParticleFilter(self.method.with_at_least(count))
        return some_paths(enough.smooth(problem, ())["particles"], count, problem.seed)
