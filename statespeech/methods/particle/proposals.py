"""Which proposal takes a step, and the pass over the particles for any but the bootstrap filter's.

    BOOTSTRAP       the transition density, unless a pilot and then a trial show that the weights would degenerate
    GUIDED          a Gaussian approximation to the optimal proposal; see `guided`
    NESTED          one of several draws from the transition density, where no such approximation fits
    BLOCK_SAMPLING  the guided proposal over the last few steps at once; see `window`
    USER            a `Proposal`; see `user_proposal`

Every choice is made from the past, the sample, and draws that are thrown away, so the likelihood stays unbiased.
"""

import math

import numpy as np

from statespeech.discretisation.step_control import error_ratio, is_pilot
from statespeech.kernels import inline, inner, invoke, page, rows_of
from statespeech.kernels.blocks import add_scaled, copy, fill
from statespeech.kernels.elementwise import scale
from statespeech.kernels.random import draw, seek
from statespeech.kernels.team import barrier
from statespeech.kernels.weighted import keep_one
from statespeech.methods.particle.bootstrap import bootstrap
from statespeech.methods.particle.errors import rewind, save_for_rewind
from statespeech.methods.particle.genealogy import Genealogy, row_for, write_block
from statespeech.methods.particle.particles import lanes_in, make_room, normaliser, old_weights, total_weight
from statespeech.methods.particle.pilot import pilot_outcome, run_bootstrap_pilot
from statespeech.methods.particle.window import add_row, close, has_room, may_block_sample, plan_last_row
from statespeech.methods.particle.worker import (
    BLOCK_SAMPLING,
    BOOTSTRAP,
    NESTED,
    USER,
    Worker,
    diagnose,
    load_parents,
    log_likelihood,
    noises_of,
    own_blocks,
    pieces_of,
    reweight_block,
    sample_transition,
)
from statespeech.model.series import Chunk
from statespeech.runtime.faults import FINE, STEP_UNDERFLOW

DEGENERATE = 0.25  # of the effective sample size, if a bootstrap step would leave less
MOST_CHILDREN = 32


@inner
def choose_proposal(worker: Worker, chunk: Chunk, row: int, past: Genealogy) -> int:
    """Set the worker's `proposal`. Returns `FINE`, or the kind of fault that a pilot or a trial met."""
    is_seen = worker.observation.seen > 0
    make_room(worker.particles, worker.transition.adaptive or worker.is_guided or worker.has_user_proposal)
    worker.proposal = USER if worker.has_user_proposal and is_seen and worker.step > 0 else BOOTSTRAP

    may_degenerate = is_seen and worker.was_degenerate
    asks_pilot = is_seen and worker.is_guided and not may_degenerate
    if (asks_pilot or is_pilot(worker.transition)) and not run_bootstrap_pilot(worker, asks_pilot):
        return STEP_UNDERFLOW
    if asks_pilot:
        may_degenerate = pilot_outcome(worker)[1] < DEGENERATE
    if worker.window.is_open:
        _consider_block_sampling(worker, chunk, row)

    if may_degenerate or worker.proposal != BOOTSTRAP:
        bootstrap(worker, past, True)  # this trial also settles the sub-steps, and gives the predicted law
        _, mass, ess = total_weight(worker.particles)
        if worker.transition.has_underflowed or math.isnan(mass):
            return diagnose(worker, mass)
        if worker.proposal == BOOTSTRAP:
            _choose_by_trial(worker, chunk, row, ess / worker.particles.ess if ess > 0 else 0.0)
    _extend_window(worker, chunk, row)
    return FINE


@inner
def _choose_by_trial(worker: Worker, chunk: Chunk, row: int, relative_ess: float) -> None:
    worker.was_degenerate = relative_ess < DEGENERATE and noises_of(worker) > 0
    if worker.was_degenerate:
        worker.proposal = NESTED
        worker.children = math.ceil(min(2 * DEGENERATE / (relative_ess + 1e-9), MOST_CHILDREN))
        if worker.tools.choose.is_set:
            _ask_guided(worker, chunk, row, False)


@inner
def _consider_block_sampling(worker: Worker, chunk: Chunk, row: int) -> None:
    window = worker.window
    if not has_room(window, worker.most_pieces * worker.transition.noises, len(worker.observation.y)):
        close(window)
    elif may_block_sample(window, worker.observation.y):
        _ask_guided(worker, chunk, row, True)
        if worker.proposal != BLOCK_SAMPLING and not window.has_constants:
            close(window)


@inner
def _ask_guided(worker: Worker, chunk: Chunk, row: int, about_block_sampling: bool) -> None:
    """It sees this sample as the window's last row."""
    add_row(worker.window, chunk, row)
    _plan_row(worker)
    seek(worker.normals, worker.step, 0, (2 + about_block_sampling) << 36)
    invoke(worker.tools.choose, (worker, about_block_sampling))
    worker.window.rows -= 1


@inner
def _plan_row(worker: Worker) -> None:
    residuals = len(worker.observation.y) if worker.observation.seen else 0
    plan_last_row(worker.window, worker.transition, pieces_of(worker), noises_of(worker), residuals)


@inline
def _extend_window(worker: Worker, chunk: Chunk, row: int) -> None:
    """Open the window before a step that may leave the law too diffuse for the next, and add this sample."""
    window = worker.window
    window.is_diffuse |= worker.step == 0 or worker.proposal == BLOCK_SAMPLING
    is_wanted = window.is_diffuse or worker.observation.seen < len(worker.observation.y)
    if is_wanted and len(window.x) and not window.is_open:
        _open_window(worker)
    if window.is_open or worker.proposal not in (BOOTSTRAP, NESTED):
        add_row(window, chunk, row)
        _plan_row(worker)
        if worker.proposal == BLOCK_SAMPLING or window.rows == 1:
            window.redrawn = window.rows


@inner
def _open_window(worker: Worker) -> None:
    particles, window = worker.particles, worker.window
    barrier(worker.member)  # everyone has resampled, and has finished with the last window
    for index in own_blocks(worker):
        load_parents(worker, index, page(window.x, index), False)
        weights = rows_of(window.weights, index, 1)
        scale(old_weights(particles, index), normaliser(particles, index), weights, particles.lanes)
    for i in range(len(window.mean)):
        window.mean[i] = worker.posterior.mean[i]
    copy(worker.posterior.cov, window.cov, len(window.mean))
    save_for_rewind(worker.batches)
    window.is_open = True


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
        load_parents(worker, index, x, False)
        if worker.proposal == NESTED:
            count = lanes_in(particles, index)
            noise = rows_of(worker.kept, len(x), noises_of(worker) if past.noise.shape[1] and worker.step else 0)
            sample_nested(worker, x, rows_of(worker.kept, 0, len(x) + len(noise)), count)
            write_block(noise, past.noise, row_for(past, worker.step), index * particles.lanes, count)
        else:
            invoke(worker.tools.propose, (worker, past, index, x))
        reweight_block(worker, index, x, False)
    barrier(worker.member)


@inline
def sample_log_likelihood(worker: Worker, log_total: float) -> float:
    """log p(y | earlier samples), from the total of the new weights. This ends the step's work on the window."""
    window = worker.window
    result = log_total if worker.observation.seen else 0.0
    if worker.proposal == BLOCK_SAMPLING:  # the weights were for all of the window's samples
        result -= window.log_likelihood
        rewind(worker.batches)
    if window.is_open:
        window.log_likelihood += result
        _plan_row(worker)  # its sub-steps may have been split
    else:
        close(window)
    return result
