"""What a particle filter writes down at each sample."""

import math
from collections.abc import Collection

import numpy as np

from statespeech.discretisation.observation import pure_noise_log_density
from statespeech.discretisation.problem import Problem
from statespeech.kernels import inline, inner, page, view
from statespeech.kernels.blocks import leading_dot, write_columns
from statespeech.kernels.columns import copy_columns
from statespeech.kernels.gaussian import cholesky, solve_lower
from statespeech.kernels.team import barrier
from statespeech.kernels.weighted import Moments, pool
from statespeech.methods.particle.errors import Batches, added_variance, find_residuals, write_mean_errors
from statespeech.methods.particle.genealogy import Genealogy, parents_of, row_for, write_block
from statespeech.methods.particle.jitter import add_hidden_error
from statespeech.methods.particle.particles import lanes_in, members_of, old_weights
from statespeech.methods.particle.plans import save_plan
from statespeech.methods.particle.sampling import pieces_of
from statespeech.methods.particle.worker import BLOCK_SAMPLING, Worker, own_blocks
from statespeech.runtime.record import Record, record


def particle_record(problem: Problem, length: int, keep: Collection[str], count: int, **more: int) -> Record:
    return record(problem, length, keep, count, 2 * (problem.size + 1), is_sampled=True, has_mass=True, **more)


@inner
def record_prediction(worker: Worker, record: Record, out: int) -> None:
    """The predicted mean, and the innovations y - π(h) of Ramsay's eq. 13.

    They come from the latest bootstrap pass under the parents' weights, so this must go before `normalise`.
    """
    if worker.member.rank:
        return
    observation, signal = worker.observation, worker.signal
    y = observation.y
    innovations = record.innovations[out]
    whitened = record.whitened_innovations[out]
    if len(worker.predicted.mean):
        pool(worker.predicted, worker.particles.shares)
    for i in range(len(worker.predicted.mean)):
        record.predicted[out, i] = worker.predicted.mean[i]
    pool(signal, worker.particles.shares)
    record.noise_log_likelihoods[out] = pure_noise_log_density(observation, worker.hx, worker.increments)
    is_unwhitened = observation.has_density or observation.is_heteroscedastic
    for i in range(len(y)):
        innovations[i] = y[i] - signal.mean[i] if len(signal.mean) else math.nan
        whitened[i] = math.nan if is_unwhitened else innovations[i]
    if is_unwhitened:
        return

    cov = signal.cov  # of h, and then of the innovations
    for i in range(len(y)):
        if observation.seen < len(y):
            for j in range(i + 1):
                cov[i, j] = 0.0 if math.isnan(y[i] + y[j]) else cov[i, j]
        for j in range(i if observation.diagonal else 0, i + 1):
            cov[i, j] += leading_dot(observation.factor, i, observation.factor, j, j + 1)
    cholesky(cov, cov)
    solve_lower(cov, whitened)
    for i in range(len(y)):
        whitened[i] = math.nan if math.isnan(y[i]) else whitened[i]


@inline
def record_moments(law: Moments, batches: Batches, ess: float, record: Record, out: int) -> None:
    """With the mean's Monte Carlo error, from the batches' residuals."""
    std = record.std[out]
    for i in range(len(law.mean)):
        record.mean[out, i] = law.mean[i]
        std[i] = math.sqrt(max(law.cov[i, i], 0.0))
    cov = page(record.cov, out)
    copy_columns(law.cov, cov, len(cov))
    write_mean_errors(batches, std, std, ess, record.mc_error[out])


@inner
def record_posterior(worker: Worker, record: Record, out: int, past: Genealogy, log_likelihood: float) -> None:
    particles, posterior = worker.particles, worker.posterior
    if worker.member.rank == 0:
        record.log_likelihoods[out] = log_likelihood
        record.ess[out] = particles.ess
        find_residuals(worker.batches, particles.normalisers, particles.lanes, posterior.mean)
        record_moments(posterior, worker.batches, particles.ess, record, out)
        record.log_likelihood_variances[out] = added_variance(worker.batches)
        if len(worker.jitter.states):
            add_hidden_error(worker.jitter, posterior, particles.was_resampled, record.mc_error[out])
    if record.weights.size:
        for index in own_blocks(worker):
            x = page(particles.x, particles.old + index)
            first = out * particles.count + index * particles.lanes
            weights = view(record.weights, first, members_of(particles, index), 1)
            write_columns(old_weights(particles, index), particles.normalisers[index], weights)
            write_columns(x, 1.0, view(record.particles, first * len(x), len(weights), len(x)))
    if len(past.states):
        _record_genealogy(worker, past)


@inner
def _record_genealogy(worker: Worker, past: Genealogy) -> None:
    particles = worker.particles
    row = row_for(past, worker.step)
    if worker.member.rank == 0:
        save_plan(past.plans, row, worker.transition, pieces_of(worker))
        past.is_resampled[row] = particles.was_resampled
        past.is_filtered[row] = True
    parents = parents_of(past, row)
    has_ancestors = particles.was_resampled and worker.proposal != BLOCK_SAMPLING
    stride = page(particles.x, 0).size
    source = 0  # the ancestor's block
    for index in own_blocks(worker):
        first = index * particles.lanes
        count = lanes_in(particles, index)
        write_block(page(particles.x, particles.old + index), past.states, row, first, count)
        weights = view(past.weights, row * len(parents) + first, count, 1)
        write_columns(old_weights(particles, index), particles.normalisers[index], weights)
        for slot in range(np.uint64(first), np.uint64(first + members_of(particles, index))):
            place = particles.ancestors[slot]
            while has_ancestors and place >= (source + 1) * stride:
                source += 1
            parents[slot] = place + source * (particles.lanes - stride) if has_ancestors else np.int64(slot)
    barrier(worker.member)  # before anyone resamples again
