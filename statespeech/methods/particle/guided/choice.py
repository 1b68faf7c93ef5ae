"""What the filter asks of the guided proposal: whether a pilot run favours it, and then its draws."""

import math
import weakref
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import closure, inline, inner, rows_of
from statespeech.kernels.blocks import copy, fill
from statespeech.kernels.random import seek
from statespeech.methods.particle.genealogy import Genealogy, parents_of, row_for, write_block
from statespeech.methods.particle.guided.forward_model import propagate_row
from statespeech.methods.particle.guided.linearisation import find_mode, log_relative_ess, set_parents
from statespeech.methods.particle.guided.modes import find_modes
from statespeech.methods.particle.guided.proposal import GuidedProposal, guided_proposal, sample_guided
from statespeech.methods.particle.particles import lanes_in
from statespeech.methods.particle.pilot import PILOT_STREAM, load_pilot, pilot_count, pilot_outcome
from statespeech.methods.particle.sampling import sample_nested
from statespeech.methods.particle.window import Window
from statespeech.methods.particle.worker import BLOCK_SAMPLING, GUIDED, Proposer, Worker
from statespeech.model.traced.equations import Equations

ENOUGH = 0.2  # of the effective sample size, for a proposal to leave
PARTICLES_PER_RESTART = 250  # that finds no new mode; so the search for modes grows with the particles
MANY_CHILDREN = 32
WITHIN_REACH = 5.0  # how far nested sampling's log-likelihood may lie below the guided proposal's, to be of use


def _idle_proposers(equations: Equations) -> dict[Any, Proposer]:
    return {}


def guided_proposer(problem: Problem, window: Window, lanes: int, start_noises: int) -> Proposer:
    """One takes longer to build than a short run, so when a run is gone the next like it takes its proposer over."""
    idle = problem.equations.derived(_idle_proposers)
    if problem.has_other_solver or problem.model.start is not problem.equations.start:  # a user's solver may be changed
        idle = {}
    substeps = problem.step, problem.tolerance, problem.rate, problem.most_substeps
    key = substeps, problem.frame, len(window.samples.t), lanes, start_noises
    proposer = idle.pop(key, None)  # in one step, so no two threads get the same
    if proposer is None:
        idle.clear()
        guided = guided_proposal(problem, window, lanes, start_noises)
        proposer = Proposer(propose=closure(_propose, guided), choose=closure(_choose, guided))
    weakref.finalize(window.plans, idle.update, {key: proposer})  # the window's arrays live as long as its worker
    return proposer


@inline
def _seek_draws(guided: GuidedProposal, worker: Worker, stream: int, first_label: int, purpose: int) -> None:
    guided.normals.key = worker.normals.key
    guided.forward.transition.bridge.key = worker.transition.bridge.key
    guided.forward.transition.bridge.first_label = first_label
    seek(guided.normals, worker.step, stream, (4 + purpose) << 36)


@inner
def _run_guided_pilot(guided: GuidedProposal, worker: Worker, is_from_window: bool) -> tuple[float, float]:
    """Find the modes, and return the `pilot_outcome`."""
    load_pilot(worker, is_from_window)
    guided.iterations = 1
    most_failures = 2 + worker.particles.count // PARTICLES_PER_RESTART
    if not find_modes(guided.modes, guided.model, guided.forward, worker.window, guided.normals, most_failures):
        return -math.inf, 0.0
    if guided.model.is_exact:
        return 0.0, 1.0
    x = rows_of(worker.pilot, 0, len(guided.parents))
    sample_guided(guided, worker.window, x, worker.increments, pilot_count(worker), True)
    return pilot_outcome(worker)


@inline
def _should_block_sample(guided: GuidedProposal, worker: Worker) -> bool:
    """Whether the whole window would leave a far larger effective sample than its last step alone."""
    model, window = guided.model, worker.window
    set_parents(model, window, 0, window.mean, window.cov)
    fill(model.z, 0.0, model.z.shape[1])
    if find_mode(model, window) == math.inf:
        return False
    last = window.redrawn if window.has_constants else window.rows - 1
    alone = math.exp(log_relative_ess(model, window.residuals_before[last], len(model.x) + window.noises_before[last]))
    if alone > ENOUGH or math.exp(log_relative_ess(model, 0, len(model.x))) < 2 * alone:
        return False
    log_likelihood, ess = _run_guided_pilot(guided, worker, True)
    is_better = ess > max(2 * alone, 3 / pilot_count(worker)) or alone * worker.particles.count < 3
    return is_better and log_likelihood > -math.inf


def _choose(guided: GuidedProposal, worker: Worker, about_block_sampling: bool) -> None:
    """Change the worker's proposal to `BLOCK_SAMPLING`, or else from `NESTED` to `GUIDED`, if that is better."""
    window = worker.window
    size = len(guided.parents)
    _seek_draws(guided, worker, PILOT_STREAM, 2 * worker.particles.count, about_block_sampling)
    if about_block_sampling:
        if _should_block_sample(guided, worker):
            worker.proposal = BLOCK_SAMPLING
        return
    set_parents(guided.model, window, window.rows - 1, worker.posterior.mean, worker.posterior.cov)
    log_likelihood, ess = _run_guided_pilot(guided, worker, False)
    # A pilot can miss a rare draw, such as a jump, that explains the sample. Many children would find it.
    is_thorough = worker.children > MANY_CHILDREN and not guided.model.is_exact
    if ess < ENOUGH or is_thorough:
        load_pilot(worker, False)
        sample_nested(worker, rows_of(worker.pilot, 0, size), rows_of(worker.kept, 0, size), pilot_count(worker))
        nested_log_likelihood, nested_ess = pilot_outcome(worker)
        lead = nested_log_likelihood - log_likelihood
        if log_likelihood == -math.inf or (nested_ess > ess and lead > -WITHIN_REACH):
            return
        if is_thorough and lead > (-WITHIN_REACH if ess < ENOUGH else WITHIN_REACH):
            return
    worker.proposal = GUIDED
    if not window.is_open and len(window.x):
        window.is_diffuse = ess < ENOUGH or log_relative_ess(guided.model, 0, size) < math.log(ENOUGH)


def _propose(guided: GuidedProposal, worker: Worker, past: Genealogy, index: int, x: np.ndarray) -> None:
    window = worker.window
    count = lanes_in(worker.particles, index)
    first = index * worker.particles.lanes
    _seek_draws(guided, worker, index, first, 0)
    if not len(past.states):
        sample_guided(guided, window, x, worker.increments, count, False)
        return
    kept = rows_of(worker.kept, 0, guided.model.latent)
    copy(x, rows_of(kept, 0, len(x)), count)
    sample_guided(guided, window, kept, worker.increments, count, False)
    copy(kept, x, count)

    # The genealogy gets the chosen noise, and the states that it leads through before the current sample.
    for row in range(guided.model.first, window.rows):
        at = row_for(past, worker.step) - (window.rows - 1 - row)
        top = len(x) + window.noises_before[row] - window.noises_before[guided.model.first]
        noise = rows_of(kept, top, window.noises_before[row + 1] - window.noises_before[row])
        if at >= 0:
            write_block(noise, past.noise, at, first, count)
        if row < window.rows - 1:
            propagate_row(guided.forward, window, row, guided.parents, noise, count)
            if at >= 0:
                write_block(guided.parents, past.states, at, first, count)
                past.is_filtered[at] = False
                for slot in range(first, first + count):
                    parents_of(past, at + 1)[slot] = slot
