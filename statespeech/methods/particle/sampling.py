"""A pass over the particles, block by block: load the parents, draw their children, and reweight those."""

import math

import numpy as np

from statespeech.discretisation.observation import log_density, measure
from statespeech.discretisation.propagation import count_pieces, follow, propagate
from statespeech.discretisation.step_control import error_ratio, next_attempt
from statespeech.kernels import inline, inner, invoke, page, rows_of
from statespeech.kernels.blocks import add_product, add_scaled, copy, fill
from statespeech.kernels.random import draw, seek
from statespeech.kernels.team import barrier
from statespeech.kernels.weighted import clear_spare_lanes, keep_one, reweight, sum_batches, summarise
from statespeech.methods.particle.genealogy import Genealogy, row_for, write_block
from statespeech.methods.particle.jitter import jitter_block
from statespeech.methods.particle.particles import ERROR, LOG_UNIT, MASS, SQUARES, copy_parents, lanes_in, old_weights
from statespeech.methods.particle.worker import BLOCK_SAMPLING, NESTED, Worker, own_blocks


@inline
def pieces_of(worker: Worker) -> int:
    """Into which this step's noise is cut. With no sample at its end, one is enough."""
    return count_pieces(worker.transition, worker.most_pieces if worker.observation.seen else 1)


@inline
def noises_of(worker: Worker) -> int:
    return pieces_of(worker) * worker.transition.noises if worker.step else worker.start_noises


@inline
def has_spare_start(worker: Worker) -> bool:
    """Whether the window holds spare draws of an x0 that is not Gaussian, as no choice may see the kept ones."""
    return worker.step == 0 and worker.start_noises > len(worker.start_factor)


@inner
def load_parents(worker: Worker, index: int, x: np.ndarray) -> None:
    """Put a block's parents in x, and turn to its random numbers. A trial has its own."""
    particles = worker.particles
    count = lanes_in(particles, index)
    seek(worker.normals, worker.step, index, particles.is_trial << 36)
    worker.transition.bridge.first_label = index * particles.lanes + particles.is_trial * particles.count
    if has_spare_start(worker) if particles.is_trial else worker.proposal == BLOCK_SAMPLING:
        copy(page(worker.window.x, index), x, count)
        return
    copy_parents(particles, index, x, count)
    if len(worker.jitter.states) and particles.is_resampled:
        jitter_block(worker.jitter, worker.posterior, x, worker.normals, count)


@inner
def sample_transition(worker: Worker, x: np.ndarray, noise: np.ndarray, count: int) -> None:
    """x ~ p(· | x), or at the first sample x ~ x0. If `noise` has rows, it keeps the normals that did it."""
    if worker.step == 0:
        add_product(worker.start_factor, draw(worker.normals, len(worker.start_factor), count), x, count)
    elif len(noise):
        copy(draw(worker.normals, len(noise), count), noise, count)
        follow(worker.transition, x, noise, pieces_of(worker), count)
    else:
        propagate(worker.transition, x, worker.normals, count)


@inner
def log_likelihood(worker: Worker, x: np.ndarray, count: int) -> None:
    """hx = h(x), and increments = log p(y | x), which is zero for a missing sample."""
    if not worker.observation.seen:
        fill(worker.increments, 0.0, count)
        return
    measure(worker.observation, x, worker.hx, count)
    clear_spare_lanes(worker.hx, count)
    if not worker.observation.has_density:
        log_density(worker.observation, x, worker.hx, worker.increments, count)


@inner
def reweight_block(worker: Worker, index: int, x: np.ndarray) -> None:
    """New weights = the parents' weights × exp(increments). Then the block's part of the posterior's sums."""
    particles = worker.particles
    count = lanes_in(particles, index)
    weights = rows_of(particles.weights, particles.new + index, 1)
    is_from_window = worker.proposal == BLOCK_SAMPLING and not particles.is_trial
    old = rows_of(worker.window.weights, index, 1) if is_from_window else old_weights(particles, index)
    unit = 1.0 if is_from_window else particles.normalisers[index]
    sums = particles.sums[index]
    sums[LOG_UNIT], sums[MASS], sums[SQUARES] = reweight(old, unit, worker.increments, weights, count)
    if not particles.is_trial:
        summarise(worker.posterior, index, x, weights, sums[MASS], count)
        batch_sums = page(worker.batches.sums, index)
        if worker.batches.lanes < count:
            sum_batches(x, weights, worker.batches.lanes, count, batch_sums)
        else:  # the block lies in one batch, and its mean is already known
            for i in range(len(x)):
                batch_sums[i, 0] = sums[MASS] * worker.posterior.parts[index, len(x), i]
            batch_sums[len(x), 0] = sums[MASS]


@inline
def bootstrap_block(worker: Worker, past: Genealogy, index: int) -> None:
    particles = worker.particles
    x = page(particles.x, particles.new + index)
    count = lanes_in(particles, index)
    noise = rows_of(worker.kept, len(x), noises_of(worker) if past.noise.shape[1] and worker.step else 0)

    load_parents(worker, index, x)
    sample_transition(worker, x, noise, count)
    log_likelihood(worker, x, count)
    summarise(worker.predicted, index, x, old_weights(particles, index), particles.masses[index], count)
    if worker.observation.seen:
        summarise(worker.signal, index, worker.hx, old_weights(particles, index), particles.masses[index], count)
    reweight_block(worker, index, x)

    particles.sums[index, ERROR] = error_ratio(worker.transition) if worker.transition.adaptive else 0.0
    if len(noise):  # a smoother wants it
        write_block(noise, past.noise, row_for(past, worker.step), index * particles.lanes, count)


@inline
def worst_error(worker: Worker) -> float:
    """The largest of the blocks' `error_ratio`s, or NaN if one is."""
    worst = 0.0
    for index in range(worker.particles.blocks):
        ratio = worker.particles.sums[index, ERROR]
        worst = ratio if ratio > worst or math.isnan(ratio) else worst
    return worst


@inner
def bootstrap(worker: Worker, past: Genealogy) -> None:
    """The bootstrap filter's pass (Gordon, Salmond and Smith 1993).

    If the solver rejects its sub-steps for any block, all take the same noise again in finer ones.
    """
    worst = 0.0
    while next_attempt(worker.transition, worst):
        barrier(worker.member)  # everyone has finished with the last pass's sums
        for index in own_blocks(worker):
            bootstrap_block(worker, past, index)
        barrier(worker.member)
        worst = worst_error(worker)


@inner
def sample_nested(worker: Worker, x: np.ndarray, kept: np.ndarray, count: int) -> None:
    """Nested sequential Monte Carlo (Naesseth, Lindsten and Schön 2015).

    Each parent has several children, and keeps one by its likelihood, with the mean likelihood of all as its weight.
    """
    child = rows_of(worker.child, 0, len(x))
    log_total = rows_of(worker.child, len(worker.child) - 1, 1)
    copy(x, rows_of(kept, 0, len(x)), count)
    fill(log_total, -math.inf, count)
    for _ in range(worker.children):
        copy(x, child, count)
        sample_transition(worker, child, rows_of(worker.child, len(x), len(kept) - len(x)), count)
        error_ratio(worker.transition)  # the trial has settled the sub-steps, so this only clears the record
        log_likelihood(worker, child, count)
        keep_one(kept, log_total, worker.child, worker.increments, draw(worker.normals, 2, count), count)
    copy(kept, x, count)
    fill(worker.increments, -math.log(worker.children), count)
    add_scaled(log_total, 1.0, worker.increments, count)


@inner
def importance_sample(worker: Worker, past: Genealogy) -> None:
    """Draw all the particles from the chosen proposal, and reweight them."""
    particles = worker.particles
    barrier(worker.member)  # everyone has finished with the trial's sums
    for index in own_blocks(worker):
        x = page(particles.x, particles.new + index)
        load_parents(worker, index, x)
        if worker.proposal == NESTED:
            count = lanes_in(particles, index)
            noise = rows_of(worker.kept, len(x), noises_of(worker) if past.noise.shape[1] and worker.step else 0)
            sample_nested(worker, x, rows_of(worker.kept, 0, len(x) + len(noise)), count)
            write_block(noise, past.noise, row_for(past, worker.step), index * particles.lanes, count)
        else:
            invoke(worker.tools.propose, (worker, past, index, x))
        reweight_block(worker, index, x)
    barrier(worker.member)
