"""One step of the particle filter, for each sample in a chunk: choose a proposal, move, weigh, and resample.

All threads run this same loop, each on its own blocks. They see the same sums and draw the same pilots, so they take
the same branches and stop at the same fault.
"""

import math

from statespeech.discretisation.observation import set_observation
from statespeech.discretisation.step_control import is_pilot, next_attempt
from statespeech.discretisation.transition import begin_interval
from statespeech.kernels import LANES, inline, inner, kernel, page, rows_of
from statespeech.kernels._numba.memory import call
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.blocks import copy
from statespeech.kernels.random import seek, uniform
from statespeech.kernels.team import barrier, share
from statespeech.kernels.weighted import pool
from statespeech.methods.particle.engine import (
    BLOCK,
    NESTED,
    PRIOR,
    TRIAL,
    Engine,
    controls_of,
    fetch,
    pieces_of,
    run_pass,
    weigh,
)
from statespeech.methods.particle.errors import even_out, return_to_anchor, save_anchor
from statespeech.methods.particle.genealogy import Genealogy
from statespeech.methods.particle.particles import ERROR, lanes_in, make_room, normaliser, resample
from statespeech.methods.particle.pilot import draw_pilot, move_pilot, pilot_lanes, pilot_outcome
from statespeech.methods.particle.recording import (
    ParticleRecord,
    write_parents,
    write_pending,
    write_posterior,
    write_prediction,
)
from statespeech.methods.particle.window import add_row, close, has_room, may_look_back, plan_row
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_NOISE, BAD_OBSERVATION, BAD_STATE, FINE, IMPOSSIBLE, STEP_UNDERFLOW, fault

RESAMPLE_BELOW = 0.5  # of the particles, in effective sample size
PROPOSE_BELOW = 0.25  # of the effective particles, if the model's own moves would leave fewer
MOST_CHILDREN = 32
RESAMPLING_STREAM = 2**32 - 1


@inline
def _worst_error_ratio(engine: Engine) -> float:
    worst = 0.0
    for index in range(len(engine.particles.sums)):
        ratio = engine.particles.sums[index, ERROR]
        worst = ratio if ratio > worst or math.isnan(ratio) else worst
    return worst


@inner
def _save_anchor(engine: Engine) -> None:
    particles, window = engine.particles, engine.window
    barrier(engine.member)  # everyone has resampled, and has finished with the last anchor
    start, end = share(engine.member, len(particles.sums))
    for index in range(start, end):
        seek(engine.normals, engine.step, index, 0)
        fetch(engine, index, page(window.x, index))
        scale = normaliser(particles, index)
        for lane in range(0, window.weights.shape[1], LANES):
            store(window.weights, index, lane, scale * load(particles.weights, particles.old + index, lane))
    for i in range(len(window.mean)):
        window.mean[i] = engine.posterior.mean[i]
    copy(engine.posterior.cov, window.cov, len(window.mean))
    save_anchor(engine.batches)
    window.is_open = True


@inline
def _plan_row(engine: Engine) -> None:
    residuals = len(engine.observation.y) if engine.observation.seen else 0
    plan_row(engine.window, engine.transition, pieces_of(engine), controls_of(engine), residuals)


@inner
def _choose(engine: Engine, chunk: Chunk, row: int, looks_back: bool) -> int:
    """Ask the proposal for a way, with this sample as the window's last row."""
    proposal = engine.proposal
    add_row(engine.window, chunk, row)
    _plan_row(engine)
    seek(engine.normals, engine.step, 0, (2 + looks_back) << 36)
    call(proposal.choose, (proposal.tools, engine, looks_back))
    engine.window.rows -= 1
    return proposal.way


@inner
def _keep_window(engine: Engine, chunk: Chunk, row: int, way: int) -> None:
    """Open the window before a step that may leave the particles too wide for the next, and note its row."""
    window = engine.window
    window.is_fragile |= engine.step == 0 or way == BLOCK
    is_wanted = window.is_fragile or engine.observation.seen < len(engine.observation.y)
    if is_wanted and len(window.x) and not window.is_open:
        _save_anchor(engine)
    if window.is_open or way > NESTED:
        add_row(window, chunk, row)
        _plan_row(engine)
        window.drawn = window.rows if way == BLOCK or window.rows == 1 else window.drawn


@inner
def _diagnose(engine: Engine, log_total: float) -> int:
    """Why a pass gave no finite law."""
    particles = engine.particles
    for index in range(len(particles.sums)):
        x = page(particles.x, particles.new + index)
        for i in range(len(x)):
            for lane in range(lanes_in(particles, index)):
                if not abs(x[i, lane]) < 1e150:
                    return BAD_STATE
    return IMPOSSIBLE if log_total == -math.inf else BAD_OBSERVATION


@inline
def _pass_from_prior(
    engine: Engine, past: Genealogy, way: int, record: ParticleRecord, out: int
) -> tuple[int, float, float]:
    """A kind of fault and what `run_pass` gives, once the same noise has been taken in fine enough sub-steps."""
    ratio = log_total = ess = 0.0
    while next_attempt(engine.transition, ratio):
        log_total, ess = run_pass(engine, past, way)
        ratio = _worst_error_ratio(engine) if engine.transition.adaptive else 0.0
    write_prediction(engine, record, out)
    if engine.transition.has_underflowed:
        return STEP_UNDERFLOW, log_total, ess
    kind = _diagnose(engine, log_total) if math.isnan(log_total) else FINE
    return kind, log_total, ess


@inner
def _first_way(engine: Engine, chunk: Chunk, row: int) -> int:
    """`BLOCK` if the window is to be drawn again, else `PRIOR` or a `TRIAL`; or -1 if no sub-steps are fine enough."""
    window, observation, is_guided = engine.window, engine.observation, engine.is_guided
    way = TRIAL if engine.is_struggling and observation.seen else PRIOR
    is_tried = is_guided and observation.seen > 0 and way == PRIOR
    if is_tried or is_pilot(engine.transition):
        barrier(engine.member)  # the pilot reads everyone's particles
        seek(engine.normals, engine.step, 0, 0)
        draw_pilot(engine, False)
        if not move_pilot(engine):
            return -1
    if is_tried:
        weigh(engine, rows_of(engine.pilot, 0, len(window.mean)), pilot_lanes(engine))
        way = TRIAL if pilot_outcome(engine)[1] < PROPOSE_BELOW else PRIOR
    if window.is_open:
        if not has_room(window, engine.most_pieces * engine.transition.noises, len(observation.y)):
            close(window)
        elif may_look_back(window, observation.y):
            if _choose(engine, chunk, row, True) == BLOCK:
                return BLOCK
            if not window.has_constants:
                close(window)
    return way


@inner
def _choose_after_trial(engine: Engine, chunk: Chunk, row: int, ess: float) -> int:
    proposal, left = engine.proposal, ess / engine.particles.ess if ess > 0 else 0.0
    proposal.children = math.ceil(min(2 * PROPOSE_BELOW / (left + 1e-9), MOST_CHILDREN))
    engine.is_struggling = left < PROPOSE_BELOW and controls_of(engine) > 0
    if not engine.is_struggling:
        return PRIOR
    return _choose(engine, chunk, row, False) if proposal.choose else NESTED


@inner
def _take_step(engine: Engine, chunk: Chunk, row: int, record: ParticleRecord, out: int, past: Genealogy) -> int:
    particles, window, way = engine.particles, engine.window, _first_way(engine, chunk, row)
    if way < 0:
        return STEP_UNDERFLOW
    if way != PRIOR:
        kind, _, ess = _pass_from_prior(engine, past, TRIAL, record, out)
        if kind != FINE:
            return kind
        way = _choose_after_trial(engine, chunk, row, ess) if way == TRIAL else way
    if engine.proposal.choose:
        _keep_window(engine, chunk, row, way)
    if len(past.states):
        write_parents(engine, past, way == BLOCK)
    if way == PRIOR:
        kind, log_total, ess = _pass_from_prior(engine, past, PRIOR, record, out)
        if kind != FINE:
            return kind
        if window.is_open:
            _plan_row(engine)  # its sub-steps may have been split
    else:
        log_total, ess = run_pass(engine, past, way)

    pool(engine.posterior, particles.new_shares)
    is_healthy = math.isfinite(log_total)
    for i in range(len(engine.posterior.mean)):
        is_healthy &= math.isfinite(engine.posterior.cov[i, i])
    if not is_healthy:
        return _diagnose(engine, log_total)
    log_likelihood = log_total if engine.observation.seen else 0.0
    if way == BLOCK:
        log_likelihood -= window.log_likelihood
        return_to_anchor(engine.batches)
    window.log_likelihood += log_likelihood
    write_posterior(engine, record, out, past, log_likelihood, ess)
    if not window.is_open:
        close(window)
    return FINE


@kernel
def advance(engine: Engine, chunk: Chunk, record: ParticleRecord, offset: int, past: Genealogy) -> int:
    particles = engine.particles
    for row in range(len(chunk.t)):
        engine.step = chunk.index + row
        begin_interval(engine.transition, chunk, row)
        make_room(particles, engine.transition.adaptive or engine.is_guided)
        has_arrived = set_observation(engine.observation, chunk, row)
        kind = _take_step(engine, chunk, row, record, offset + row, past) if has_arrived else BAD_NOISE
        if kind != FINE:
            write_pending(engine, record, offset + row)
            return fault(kind, row)
        if particles.ess < RESAMPLE_BELOW * particles.count:
            start, end = share(engine.member, len(particles.sums))
            resample(particles, start, end, uniform(engine.normals.key, engine.step, RESAMPLING_STREAM, 0))
            even_out(engine.batches, particles.count)
    write_pending(engine, record, offset + len(chunk.t))
    return FINE
