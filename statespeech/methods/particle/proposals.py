"""Which proposal takes a step.

    BOOTSTRAP       the transition density, unless a pilot and then a trial show that the weights would degenerate
    GUIDED          a Gaussian approximation to the optimal proposal; see `guided`
    NESTED          one of several draws from the transition density, where no such approximation fits
    BLOCK_SAMPLING  the guided proposal over the last few steps at once; see `window`
    USER            a `Proposal`; see `user_proposal`

Every choice is made from the past, the sample, and draws that are thrown away, so the likelihood stays unbiased.
"""

import math

from statespeech.discretisation.step_control import is_pilot
from statespeech.kernels import inline, inner, invoke, page, rows_of
from statespeech.kernels.blocks import copy
from statespeech.kernels.elementwise import scale
from statespeech.kernels.random import seek
from statespeech.kernels.team import barrier
from statespeech.methods.particle.errors import rewind, save_for_rewind
from statespeech.methods.particle.genealogy import Genealogy
from statespeech.methods.particle.particles import make_room, old_weights, total_weight
from statespeech.methods.particle.pilot import pilot_outcome, run_bootstrap_pilot
from statespeech.methods.particle.plans import save_plan
from statespeech.methods.particle.sampling import bootstrap, load_parents, noises_of, pieces_of
from statespeech.methods.particle.window import close, has_room, may_block_sample
from statespeech.methods.particle.worker import BLOCK_SAMPLING, BOOTSTRAP, NESTED, USER, Worker, diagnose, own_blocks
from statespeech.model.series import Chunk, copy_sample
from statespeech.runtime.faults import FINE, STEP_UNDERFLOW

DEGENERATE = 0.25  # of the effective sample size, if a bootstrap step would leave less


@inner
def choose_proposal(worker: Worker, chunk: Chunk, row: int, past: Genealogy) -> int:
    """Set the worker's `proposal`. Returns `FINE`, or the kind of fault that a pilot or a trial met."""
    is_seen = worker.observation.seen > 0
    make_room(worker.particles, worker.transition.adaptive or worker.is_guided or worker.has_user_proposal)
    worker.proposal = USER if worker.has_user_proposal and is_seen and worker.transition.span > 0 else BOOTSTRAP

    may_degenerate = is_seen and worker.was_degenerate
    asks_pilot = is_seen and worker.is_guided and not may_degenerate
    if (asks_pilot or is_pilot(worker.transition)) and not run_bootstrap_pilot(worker, asks_pilot):
        return STEP_UNDERFLOW
    if asks_pilot:
        may_degenerate = pilot_outcome(worker)[1] < DEGENERATE
    if worker.window.is_open:
        _consider_block_sampling(worker, chunk, row)

    if may_degenerate or worker.proposal != BOOTSTRAP:
        worker.particles.is_trial = True
        bootstrap(worker, past)  # which also settles the sub-steps, and gives the predicted law
        worker.particles.is_trial = False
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
        worker.children = math.ceil(min(2 * DEGENERATE / (relative_ess + 1e-9), worker.most_children))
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
    _add_row(worker, chunk, row)
    seek(worker.normals, worker.step, 0, (2 + about_block_sampling) << 36)
    invoke(worker.tools.choose, (worker, about_block_sampling))
    worker.window.rows -= 1


@inner
def _add_row(worker: Worker, chunk: Chunk, row: int) -> None:
    copy_sample(chunk, row, worker.window.samples, worker.window.rows)
    worker.window.rows += 1
    _plan_row(worker)


@inner
def _plan_row(worker: Worker) -> None:
    window = worker.window
    last = window.rows - 1
    residuals = len(worker.observation.y) if worker.observation.seen else 0
    save_plan(window.plans, last, worker.transition, pieces_of(worker))
    window.noises_before[last + 1] = window.noises_before[last] + noises_of(worker)
    window.residuals_before[last + 1] = window.residuals_before[last] + residuals


@inline
def _extend_window(worker: Worker, chunk: Chunk, row: int) -> None:
    """Open the window before a step that may leave the law too diffuse for the next, and add this sample."""
    window = worker.window
    window.is_diffuse |= worker.step == 0 or worker.proposal == BLOCK_SAMPLING
    is_wanted = window.is_diffuse or worker.observation.seen < len(worker.observation.y)
    if is_wanted and len(window.x) and not window.is_open:
        _open_window(worker)
    if window.is_open or worker.proposal not in (BOOTSTRAP, NESTED):
        _add_row(worker, chunk, row)
        if worker.proposal == BLOCK_SAMPLING or window.rows == 1:
            window.redrawn = window.rows


@inner
def _open_window(worker: Worker) -> None:
    particles, window = worker.particles, worker.window
    barrier(worker.member)  # everyone has resampled, and has finished with the last window
    for index in own_blocks(worker):
        load_parents(worker, index, page(window.x, index))
        weights = rows_of(window.weights, index, 1)
        scale(old_weights(particles, index), particles.normalisers[index], weights, particles.lanes)
    for i in range(len(window.mean)):
        window.mean[i] = worker.posterior.mean[i]
    copy(worker.posterior.cov, window.cov, len(window.mean))
    save_for_rewind(worker.batches)
    window.is_open = True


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
