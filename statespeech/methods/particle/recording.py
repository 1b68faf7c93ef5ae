"""What a particle filter writes down at each sample."""

import math

import numpy as np

from statespeech.kernels import LANES, Matrices, Matrix, Struct, Vector, inline, inner, page, rows_of, struct, view
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.blocks import leading_dot, write_columns
from statespeech.kernels.gaussian import cholesky, solve_lower
from statespeech.kernels.team import barrier, share
from statespeech.kernels.weighted import Moments, means_of, pool
from statespeech.methods.particle.engine import Engine, pieces_of
from statespeech.methods.particle.errors import add_block, add_sample, added_variance, write_mean_errors
from statespeech.methods.particle.genealogy import Genealogy, parents_of, row_for, write_block, write_facts
from statespeech.methods.particle.particles import accept, lanes_in, members_of, normaliser
from statespeech.methods.particle.regularisation import add_hidden_error
from statespeech.runtime.record import Record


@struct
class ParticleRecord(Struct):
    common: Record
    ess: Vector
    mc_error: Matrix
    log_likelihood_variances: Vector  # what each sample adds to the Monte Carlo variance of the total
    predicted: Matrix  # the mean before each sample is taken in; (T, 0) if it is not needed
    noise_log_likelihoods: Vector  # of each sample, were it pure noise
    particles: Matrices  # (T, count, d), or empty
    weights: Matrix


@inner
def write_prediction(engine: Engine, record: ParticleRecord, out: int) -> None:
    """After a pass from the prior."""
    if engine.member.rank:
        return
    observation, signal, y = engine.observation, engine.signal, engine.observation.y
    innovations, whitened = record.common.innovations[out], record.common.whitened_innovations[out]
    if len(engine.predicted.mean):
        pool(engine.predicted, engine.particles.shares)
    for i in range(len(engine.predicted.mean)):
        record.predicted[out, i] = engine.predicted.mean[i]
    pool(signal, engine.particles.shares)
    record.noise_log_likelihoods[out] = observation.constant
    for i in range(len(y)):
        innovations[i] = y[i] - signal.mean[i] if len(signal.mean) else math.nan
        whitened[i] = math.nan if observation.has_density else y[i]
    if observation.has_density:
        return
    noise, cov = observation.factor, signal.cov
    solve_lower(noise, whitened)
    for i in range(len(y)):
        record.noise_log_likelihoods[out] -= whitened[i] ** 2 / 2
        whitened[i] = innovations[i]
        for j in range(i + 1 if observation.seen < len(y) else 0):
            cov[i, j] = 0.0 if math.isnan(y[i] + y[j]) else cov[i, j]
        for j in range(i if observation.diagonal else 0, i + 1):
            cov[i, j] += leading_dot(noise, i, noise, j, j + 1)
    cholesky(cov, cov)
    solve_lower(cov, whitened)
    for i in range(len(y)):
        whitened[i] = math.nan if math.isnan(y[i]) else whitened[i]


@inline
def write_moments(law: Moments, record: Record, out: int) -> None:
    for i in range(len(law.mean)):
        record.mean[out, i], record.std[out, i] = law.mean[i], math.sqrt(max(law.cov[i, i], 0.0))
    kept = record.cov.shape[1]
    for i in range(kept):
        write_columns(rows_of(law.cov, i, 1), 1.0, view(record.cov, (out * kept + i) * kept, kept, 1))


@inner
def write_parents(engine: Engine, past: Genealogy, is_block: bool) -> None:
    """Note the particle in each slot, before the step's pass."""
    particles, parents = engine.particles, parents_of(past, row_for(past, engine.step))
    barrier(engine.member)  # everyone has resampled
    start, end = share(engine.member, len(particles.sums))
    block, stride = 0, particles.x.shape[1] * particles.x.shape[2]
    is_resampled, lanes, ancestors = particles.is_resampled and not is_block, particles.lanes, particles.ancestors
    for slot in range(np.uint64(start * lanes), np.uint64(min(end * lanes, particles.count))):
        while is_resampled and ancestors[slot] >= (block + 1) * stride:  # they are places in memory, in order
            block += 1
        parents[slot] = ancestors[slot] + block * (lanes - stride) if is_resampled else np.int64(slot)


@inner
def _keep_particles(engine: Engine, record: ParticleRecord, out: int, past: Genealogy) -> None:
    particles, size = engine.particles, engine.particles.x.shape[1]
    start, end = share(engine.member, len(particles.sums))
    for index in range(start, end):
        x, weights = page(particles.x, particles.old + index), rows_of(particles.weights, particles.old + index, 1)
        scale, members, first = normaliser(particles, index), members_of(particles, index), index * particles.lanes
        if record.weights.size:
            write_columns(weights, scale, view(record.weights, out * particles.count + first, members, 1))
            write_columns(x, 1.0, view(record.particles, (out * particles.count + first) * size, members, size))
        if len(past.states):
            row, count = row_for(past, engine.step), lanes_in(particles, index)
            write_block(x, past.states, row, first, count)
            for lane in range(0, count, LANES):
                store(past.weights, row, first + lane, scale * load(weights, 0, lane))


@inner
def write_pending(engine: Engine, record: ParticleRecord, end: int) -> None:
    """Work out the errors of the samples that are waiting, whose rows stop at `end`."""
    batches = engine.batches
    for sample in range(batches.pending):
        out = np.uint64(end - batches.pending + sample)
        std = record.common.std[out]
        write_mean_errors(batches, sample, std, std, record.ess[out], record.mc_error[out])
        record.log_likelihood_variances[out] = added_variance(batches, sample)
    batches.pending = 0


@inner
def write_posterior(
    engine: Engine, record: ParticleRecord, out: int, past: Genealogy, log_likelihood: float, ess: float
) -> None:
    """Make the pooled pass the last step, and write it down."""
    particles, posterior, batches = engine.particles, engine.posterior, engine.batches
    if len(past.states) and engine.member.rank == 0:
        write_facts(past, row_for(past, engine.step), engine.transition, pieces_of(engine), particles.is_resampled)
    was_resampled, is_blurred = particles.is_resampled, len(engine.kernel.states) > 0
    accept(particles, ess)
    if engine.member.rank == 0:
        record.common.log_likelihoods[out], record.ess[out] = log_likelihood, ess
        write_moments(posterior, record.common, out)
        for index in range(len(particles.sums)):
            part, scale = particles.shares[index], normaliser(particles, index)
            add_block(batches, index, particles.lanes, part, scale, means_of(posterior, index), posterior.mean)
        add_sample(batches)
        if batches.pending == len(batches.residuals) or is_blurred:
            write_pending(engine, record, out + 1)
        if is_blurred:
            add_hidden_error(engine.kernel, posterior, was_resampled, record.mc_error[out])
    if record.weights.size or len(past.states):
        _keep_particles(engine, record, out, past)
