"""One thread's workspace in a particle filter, and what every proposal does to a block of particles."""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, log_density, measure
from statespeech.discretisation.propagation import count_pieces, follow, propagate
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Closure, Matrix, Struct, inline, inner, page, rows_of, struct, unset
from statespeech.kernels.blocks import add_product, copy, fill
from statespeech.kernels.random import Normals, draw, seek, uniform
from statespeech.kernels.resampling import assign_offspring
from statespeech.kernels.team import Member, share
from statespeech.kernels.weighted import Moments, clear_spare_lanes, reweight, summarise
from statespeech.methods.particle.errors import Batches, equalise_shares, sum_block
from statespeech.methods.particle.jitter import Jitter, jitter_block
from statespeech.methods.particle.particles import (
    LOG_UNIT,
    MASS,
    SQUARES,
    Particles,
    copy_parents,
    equalise_weights,
    lanes_in,
    normaliser,
    old_weights,
)
from statespeech.methods.particle.window import Window
from statespeech.runtime.faults import BAD_OBSERVATION, BAD_STATE, FINE, IMPOSSIBLE, STEP_UNDERFLOW

BOOTSTRAP, NESTED, GUIDED, BLOCK_SAMPLING, USER = range(5)  # the proposals
RESAMPLING_STREAM = 2**32 - 1


@struct
class Proposer(Struct):
    """The functions of the guided proposal or the user's, which hold nothing from one sample to the next."""

    propose: Closure  # (worker, past, index, x): turn a block of parents into children, and write their increments
    choose: Closure  # (worker, may_block_sample): set the worker's proposal. Only the guided proposal has one.


@struct
class Worker(Struct):
    member: Member
    particles: Particles
    transition: Transition
    observation: Observation
    normals: Normals
    start_factor: Matrix  # of a Gaussian x0, at whose mean the particles wait; else it has no rows
    hx: Matrix
    increments: Matrix  # of a block's log weights; a density's program writes them, as the last row of hx
    predicted: Moments
    signal: Moments  # of h, before the sample is taken in
    posterior: Moments
    batches: Batches
    jitter: Jitter
    # The rest serve the other proposals and the smoothers.
    tools: Proposer
    is_guided: bool
    has_user_proposal: bool
    window: Window
    start_noises: int  # how many normals make x0, if a proposal can draw them
    most_pieces: int  # see `plans`
    pilot: Matrix  # its particles, a copy of them, and their weights
    kept: Matrix  # a block of particles over their noise
    child: Matrix  # likewise, and then a row of log weights
    step: int = unset()  # the current sample's number
    proposal: int = unset()  # for this step
    children: int = unset()  # of each parent, if that is `NESTED`
    was_degenerate: bool = unset()  # whether the last sample needed more than the bootstrap filter


@inline
def own_blocks(worker: Worker) -> range:
    first, end = share(worker.member, worker.particles.blocks)
    return range(first, end)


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
def resample(worker: Worker) -> None:
    """Systematic resampling: each block's weights cover its share of the line from -u to N - u."""
    particles = worker.particles
    own = own_blocks(worker)
    start = -uniform(worker.normals.key, worker.step - 1, RESAMPLING_STREAM, 0)
    for index in range(own.stop):
        length = particles.count * particles.shares[index]
        if index >= own.start:
            place = index * page(particles.x, 0).size
            unit = length / particles.masses[index]
            assign_offspring(old_weights(particles, index), place, unit, start, start + length, particles.ancestors)
        start += length
    equalise_weights(particles, own)
    equalise_shares(worker.batches, particles.count)


@inner
def load_parents(worker: Worker, index: int, x: np.ndarray, is_trial: bool) -> None:
    """Put a block's parents in x, and turn to its random numbers. A trial has its own."""
    particles = worker.particles
    count = lanes_in(particles, index)
    seek(worker.normals, worker.step, index, is_trial << 36)
    worker.transition.bridge.first_label = index * particles.lanes + is_trial * particles.count
    if has_spare_start(worker) if is_trial else worker.proposal == BLOCK_SAMPLING:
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
        log_density(worker.observation, worker.hx, worker.increments, count)


@inner
def reweight_block(worker: Worker, index: int, x: np.ndarray, is_trial: bool) -> None:
    """New weights = the parents' weights × exp(increments). Then the block's part of the posterior's sums."""
    particles = worker.particles
    count = lanes_in(particles, index)
    weights = rows_of(particles.weights, particles.new + index, 1)
    is_from_window = worker.proposal == BLOCK_SAMPLING and not is_trial
    old = rows_of(worker.window.weights, index, 1) if is_from_window else old_weights(particles, index)
    unit = 1.0 if is_from_window else normaliser(particles, index)
    sums = particles.sums[index]
    sums[LOG_UNIT], sums[MASS], sums[SQUARES] = reweight(old, unit, worker.increments, weights, count)
    if not is_trial:
        summarise(worker.posterior, index, x, weights, sums[MASS], count)
        sum_block(worker.batches, index, x, weights, count)


@inner
def diagnose(worker: Worker, log_total: float) -> int:
    """`FINE` if the new particles, whose weights had this total, give a finite law. Otherwise, why they do not."""
    if worker.transition.has_underflowed:
        return STEP_UNDERFLOW
    is_finite = math.isfinite(log_total)
    for i in range(len(worker.posterior.mean)):
        is_finite &= math.isfinite(worker.posterior.cov[i, i])
    if is_finite:
        return FINE
    for index in range(worker.particles.blocks):
        x = page(worker.particles.x, worker.particles.new + index)
        for i in range(len(x)):
            for n in range(lanes_in(worker.particles, index)):
                if not abs(x[i, n]) < 1e150:
                    return BAD_STATE
    return IMPOSSIBLE if log_total == -math.inf else BAD_OBSERVATION
