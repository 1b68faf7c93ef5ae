"""One thread's workspace in a particle filter, with resampling and the diagnosis of faults."""

import math

from statespeech.discretisation.observation import Observation
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Closure, Matrix, Struct, inline, inner, page
from statespeech.kernels.random import Normals, uniform
from statespeech.kernels.resampling import assign_offspring
from statespeech.kernels.team import Member, share
from statespeech.kernels.weighted import Moments
from statespeech.methods.particle.errors import Batches, equalise_shares
from statespeech.methods.particle.jitter import Jitter
from statespeech.methods.particle.particles import Particles, equalise_weights, lanes_in, old_weights
from statespeech.methods.particle.window import Window
from statespeech.runtime.faults import BAD_OBSERVATION, BAD_STATE, FINE, IMPOSSIBLE, STEP_UNDERFLOW

BOOTSTRAP, NESTED, GUIDED, BLOCK_SAMPLING, USER = range(5)  # the proposals
RESAMPLING_STREAM = 2**32 - 1


class Proposer(Struct):
    """The functions of the guided proposal or the user's, which hold nothing from one sample to the next."""

    propose: Closure  # (worker, past, index, x): turn a block of parents into children, and write their increments
    choose: Closure  # (worker, may_block_sample): set the worker's proposal. Only the guided proposal has one.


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
    most_children: int  # of each parent, in the `NESTED` proposal
    most_pieces: int  # see `plans`
    pilot: Matrix  # its particles, a copy of them, and their weights
    kept: Matrix  # a block of particles over their noise
    child: Matrix  # likewise, and then a row of log weights
    step: int = 0  # the current sample's number
    proposal: int = 0  # for this step
    children: int = 0  # of each parent, if that is `NESTED`
    was_degenerate: bool = False  # whether the last sample needed more than the bootstrap filter


@inline
def own_blocks(worker: Worker) -> range:
    first, end = share(worker.member, worker.particles.blocks)
    return range(first, end)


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
