"""The bootstrap filter's pass over the particles (Gordon, Salmond and Smith 1993)."""

import math

from statespeech.discretisation.step_control import error_ratio, next_attempt
from statespeech.kernels import inline, inner, page, rows_of
from statespeech.kernels.team import barrier
from statespeech.kernels.weighted import summarise
from statespeech.methods.particle.genealogy import Genealogy, row_for, write_block
from statespeech.methods.particle.particles import ERROR, lanes_in, old_weights
from statespeech.methods.particle.worker import (
    Worker,
    load_parents,
    log_likelihood,
    noises_of,
    own_blocks,
    reweight_block,
    sample_transition,
)


@inline
def bootstrap_block(worker: Worker, past: Genealogy, index: int, is_trial: bool) -> None:
    particles = worker.particles
    x = page(particles.x, particles.new + index)
    count = lanes_in(particles, index)
    noise = rows_of(worker.kept, len(x), noises_of(worker) if past.noise.shape[1] and worker.step else 0)

    load_parents(worker, index, x, is_trial)
    sample_transition(worker, x, noise, count)
    log_likelihood(worker, x, count)
    summarise(worker.predicted, index, x, old_weights(particles, index), particles.masses[index], count)
    if worker.observation.seen:
        summarise(worker.signal, index, worker.hx, old_weights(particles, index), particles.masses[index], count)
    reweight_block(worker, index, x, is_trial)

    particles.sums[index, ERROR] = error_ratio(worker.transition) if worker.transition.adaptive else 0.0
    if len(noise):  # a smoother wants it
        write_block(noise, past.noise, row_for(past, worker.step), index * particles.lanes, count)


@inner
def bootstrap(worker: Worker, past: Genealogy, is_trial: bool) -> None:
    """Propagate and reweight all the particles. A trial only predicts the sample, and is then thrown away.

    If the solver rejects its sub-steps for any block, all take the same noise again in finer ones.
    """
    worst = 0.0
    while next_attempt(worker.transition, worst):
        barrier(worker.member)  # everyone has finished with the last pass's sums
        for index in own_blocks(worker):
            bootstrap_block(worker, past, index, is_trial)
        barrier(worker.member)
        worst = 0.0
        for index in range(worker.particles.blocks):
            ratio = worker.particles.sums[index, ERROR]
            worst = ratio if ratio > worst or math.isnan(ratio) else worst
