"""The bootstrap filter's likelihood alone, for searches and samplers that need it thousands of times.

    p̂(yₜ | earlier samples) = Σₙ Wⁿ p(yₜ | xₜⁿ),    xₜⁿ ~ p(· | xₜ₋₁ⁿ)

The product of these over t is unbiased (Del Moral 2004). It is `KushnerStratonovich(proposal="prior")` with the same
random numbers, less the moments and their errors. Iterated filtering adds a `perturbation` before each transition.
"""

import math

import numpy as np

from statespeech.codegen.program import BlockFunction
from statespeech.discretisation.observation import set_observation
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.step_control import error_ratio, is_pilot, next_attempt
from statespeech.discretisation.transition import begin_interval
from statespeech.kernels import Struct, Vector, inline, kernel, page, rows_of
from statespeech.kernels.blocks import all_finite
from statespeech.kernels.elementwise import replace_outside
from statespeech.kernels.program import NO_PROGRAM, Program, run
from statespeech.kernels.random import draw, generator_for, key_for
from statespeech.kernels.team import barrier, run_together
from statespeech.kernels.weighted import reweight
from statespeech.methods.particle.kushner_stratonovich import RESAMPLE_BELOW
from statespeech.methods.particle.particles import (
    ERROR,
    LOG_UNIT,
    MASS,
    SQUARES,
    equalise_weights,
    lanes_in,
    make_room,
    normalise,
    old_weights,
    write_blocks,
)
from statespeech.methods.particle.pilot import run_bootstrap_pilot
from statespeech.methods.particle.run import ParticleRun, Settings
from statespeech.methods.particle.sampling import load_parents, log_likelihood, sample_transition, worst_error
from statespeech.methods.particle.worker import Worker, diagnose, own_blocks, resample
from statespeech.model.distributions import Law, require_proper
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_NOISE, FINE, STEP_UNDERFLOW, fault, raise_fault

UNLIKELY = -1e12  # as a log density


class Lean(Struct):
    """One thread's workspace."""

    worker: Worker
    perturbation: Program = NO_PROGRAM  # of the state's last rows, from as many normals
    perturbed: int = 0  # how many rows those are
    key: int = 0


@inline
def _restart(lean: Lean) -> None:
    """Forget the last run. The first blocks hold the new one's start."""
    worker = lean.worker
    particles, controller = worker.particles, worker.transition.controller
    worker.normals.key = lean.key
    worker.transition.bridge.key = ~lean.key
    worker.transition.survived = -1
    controller.rate = controller.span = controller.highest = 0.0
    particles.old = 0
    equalise_weights(particles, own_blocks(worker))
    particles.is_resampled = False


@inline
def _sample_block(lean: Lean, index: int) -> None:
    """x ~ p(· | parent), and W ← W p(y | x)."""
    worker = lean.worker
    particles = worker.particles
    x = page(particles.x, particles.new + index)
    count = lanes_in(particles, index)

    load_parents(worker, index, x)
    if lean.perturbed:
        parameters = rows_of(x, len(x) - lean.perturbed, lean.perturbed)
        run(lean.perturbation, parameters, draw(worker.normals, lean.perturbed, count), parameters, count)
    sample_transition(worker, x, rows_of(x, 0, 0), count)
    log_likelihood(worker, x, count)
    if lean.perturbed:  # where the model cannot run, or the sample is impossible, a particle dies unless all would
        replace_outside(worker.increments, UNLIKELY, -UNLIKELY, UNLIKELY, worker.increments, count)
    sums, weights = particles.sums[index], rows_of(particles.weights, particles.new + index, 1)
    old, unit = old_weights(particles, index), particles.normalisers[index]
    sums[LOG_UNIT], sums[MASS], sums[SQUARES] = reweight(old, unit, worker.increments, weights, count)
    sums[ERROR] = error_ratio(worker.transition)
    if not (lean.perturbed or all_finite(x, count)):
        sums[MASS] = math.nan


@inline
def _sample_all(lean: Lean) -> None:
    """If the solver rejects its sub-steps for any block, all take the same noise again in finer ones."""
    worker, worst = lean.worker, 0.0
    while next_attempt(worker.transition, worst):
        barrier(worker.member)  # everyone has finished with the last pass's sums
        for index in own_blocks(worker):
            _sample_block(lean, index)
        barrier(worker.member)
        worst = worst_error(worker)


@kernel
def likelihood_chunk(lean: Lean, chunk: Chunk, terms: Vector, offset: int) -> int:
    """Write each sample's log p̂(y | earlier samples) to `terms`. Returns `FINE`, or a fault's code."""
    worker = lean.worker
    particles = worker.particles
    if chunk.index == 0:
        _restart(lean)
    for row in range(len(chunk.t)):
        worker.step = chunk.index + row
        begin_interval(worker.transition, chunk, row)
        if not set_observation(worker.observation, chunk, row):
            return fault(BAD_NOISE, row)
        if particles.ess < RESAMPLE_BELOW * particles.count:
            resample(worker)
        make_room(particles, worker.transition.adaptive)
        if is_pilot(worker.transition) and not run_bootstrap_pilot(worker, False):
            return fault(STEP_UNDERFLOW, row)
        _sample_all(lean)
        log_total = normalise(particles)
        if worker.transition.has_underflowed or not math.isfinite(log_total):
            return fault(diagnose(worker, log_total), row)
        terms[offset + row] = log_total if worker.observation.seen else 0.0
    return FINE


class BootstrapLikelihood:
    """A run for `drive`, whose record is the terms. After `restart` it serves again, for any inputs, start and seed."""

    def __init__(self, problem: Problem, count: int) -> None:
        self.problem, self.count = problem, count
        settings = Settings(likelihood_chunk, count, "prior")
        self.team = [Lean(worker=worker) for worker in ParticleRun(problem, (), settings).workers]
        self.workers = [lean.worker for lean in self.team]  # the copies that kernels change
        self.x, self.lanes = self.workers[0].particles.x, self.workers[0].particles.lanes
        self.start: Law | None = None

    def restart(self, start: Law, seed: int) -> None:
        if start is not self.start:
            require_proper(start, "a particle filter")
            is_drawn_later = start.is_gaussian and start.factor.any()
            for worker in self.workers:
                worker.start_factor = np.array(start.factor, order="C") if is_drawn_later else np.zeros((0, 0))
            self.start = start
        if start.is_gaussian:
            self.x[: len(self.x) // 2] = start.mean[:, None]
        else:
            write_blocks(start.sample(self.count, generator_for(seed, "first particles")), self.x, self.lanes)
        self.use_seed(seed)

    def perturb_by(self, function: BlockFunction) -> None:
        """Before each transition, replace the state's last components by this function of them and as many normals."""
        for lean in self.team:
            lean.perturbation = function.program("exact", self.lanes, lean.worker.observation.known)
            lean.perturbed = len(function.outputs)
            lean.worker.start_factor = np.zeros((0, 0))  # the caller writes the first particles
            lean.worker.particles.unweighted = np.zeros(0, np.int64)  # they may have been drawn together

    def use_seed(self, seed: int) -> None:
        key = key_for(seed, "particles")
        for lean in self.team:
            lean.key = key

    def record(self, length: int) -> np.ndarray:
        return np.empty(length)

    def advance(self, chunk: Chunk, terms: np.ndarray, offset: int) -> None:
        raise_fault(run_together(likelihood_chunk, self.team, chunk, terms, offset)[0], self.problem, chunk)
