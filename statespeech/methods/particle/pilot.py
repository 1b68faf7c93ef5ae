"""A pilot run: a few particles that try a step before the others take it, and are always thrown away."""

import math

import numpy as np

from statespeech.discretisation.propagation import sample
from statespeech.discretisation.transition import plan
from statespeech.kernels import inline, inner, page, rows_of
from statespeech.kernels.blocks import fill
from statespeech.kernels.random import seek
from statespeech.kernels.team import barrier
from statespeech.kernels.weighted import reweight
from statespeech.methods.particle.particles import place_of
from statespeech.methods.particle.sampling import has_spare_start, log_likelihood, sample_transition
from statespeech.methods.particle.worker import Worker

MOST_PILOTS = 32
PILOT_STREAM = 2**32 - 2


@inline
def pilot_count(worker: Worker) -> int:
    return MOST_PILOTS if worker.particles.count > 16 * MOST_PILOTS else MOST_PILOTS // 2


@inner
def load_pilot(worker: Worker, is_from_window: bool) -> None:
    """Copy evenly spaced parents, from the last step or from before the window. Their weights are left out."""
    particles = worker.particles
    is_from_window |= has_spare_start(worker)
    blocks = page(worker.window.x, 0) if is_from_window else page(particles.x, particles.old)
    spacing = particles.count / pilot_count(worker)
    for n in range(pilot_count(worker)):
        slot = int((n + 0.5) * spacing)
        is_inherited = particles.is_resampled and not is_from_window
        place = particles.ancestors[np.uint64(slot)] if is_inherited else place_of(particles, slot)
        for i in range(len(blocks)):
            worker.pilot[i, n] = blocks[i, np.uint64(place)]
    seek(worker.normals, worker.step, PILOT_STREAM, worker.normals.position)


@inner
def run_bootstrap_pilot(worker: Worker, is_weighted: bool) -> bool:
    """This also settles the sub-steps. Returns False if none are fine enough."""
    transition = worker.transition
    x = rows_of(worker.pilot, 0, worker.particles.x.shape[1])
    barrier(worker.member)  # the pilot reads everyone's particles
    seek(worker.normals, worker.step, 0, 0)
    load_pilot(worker, False)
    if worker.step and transition.adaptive:
        transition.bridge.first_label = 2 * worker.particles.count
        if not sample(transition, x, worker.normals, pilot_count(worker), rows_of(worker.pilot, len(x), len(x))):
            return False
        if transition.splits > 1:
            plan(transition, transition.base * transition.splits, 1)
    else:
        sample_transition(worker, x, rows_of(x, 0, 0), pilot_count(worker))
    if is_weighted:
        log_likelihood(worker, x, pilot_count(worker))
    return True


@inner
def pilot_outcome(worker: Worker) -> tuple[float, float]:
    """From its log-weight increments: the sample's log-likelihood, and the relative effective sample size."""
    count = pilot_count(worker)
    weights = rows_of(worker.pilot, len(worker.pilot) - 1, 1)
    fill(weights, 1.0, count)
    log_unit, mass, squares = reweight(weights, 1 / count, worker.increments, weights, count)
    return (log_unit + math.log(mass), mass**2 / squares / count) if mass > 0 else (-math.inf, 0.0)
