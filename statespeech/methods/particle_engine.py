"""The particle filter behind both `KushnerStratonovich` and `Zakai`.

Each step moves the particles by the model and weighs them by the observation. If that leaves few that count, the
step may be taken again: with a proposal, and failing that by a search among many children of each particle. All
threads run this same loop, each on its own blocks.
"""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, arrive, log_density, measure
from statespeech.discretisation.propagation import propagate
from statespeech.discretisation.transition import (
    ACCEPT,
    GIVE_UP,
    REPEAT,
    Transition,
    begin_interval,
    control,
    error_ratio,
)
from statespeech.kernels.blocks import add_scaled, fill, leading_dot, write_columns
from statespeech.kernels.gaussian import cholesky, solve_lower
from statespeech.kernels.jit import inline, inner, kernel
from statespeech.kernels.memory import call, page, rows_of, view
from statespeech.kernels.random import Normals, draw, seek, uniform
from statespeech.kernels.structs import Matrices, Matrix, Struct, Vector, struct
from statespeech.kernels.team import Member, meet, share
from statespeech.kernels.weighted import Moments, clear_spare_lanes, keep_one, pool, reweight, summarise
from statespeech.methods.cloud import (
    DEMAND,
    MASS,
    PEAK,
    SQUARES,
    Cloud,
    accept,
    enough,
    fetch_parents,
    lanes_in,
    make_room,
    members_of,
    normaliser,
    resample,
    weigh_blocks,
)
from statespeech.methods.faults import BAD_NOISE, BAD_OBSERVATION, BAD_STATE, FINE, IMPOSSIBLE, TOO_ROUGH, fault
from statespeech.methods.record import Record
from statespeech.methods.renewal import Renewal, pass_time, plan, renew
from statespeech.model.series import Chunk

RESAMPLE_BELOW = 0.5  # of the particles, in effective sample size
PROPOSE_BELOW = 0.25  # of the effective sample size before the step
CHILDREN = 32  # of each particle, in a search
WITHIN_REACH = 20.0  # how far in log weight the model's own draws may lie below a proposal's, for a search to be of use
PLAIN, PROPOSED, SEARCHED = range(3)
RESAMPLING_STREAM = 2**32 - 1


@struct
class ParticleRecord(Struct):
    common: Record
    ess: Vector
    predicted: Matrix  # the mean before each sample is taken in; (T, 0) if it is not needed
    noise_log_likelihoods: Vector  # of each sample, were it pure noise
    particles: Matrices  # (T, count, d), or empty
    weights: Matrix


@struct
class Proposal(Struct):
    """Another way to take a step. `prepare` is called once, and `propose` for each block; see `guide`."""

    prepare: int
    propose: int
    tools: Struct


@struct
class Engine(Struct):
    member: Member
    cloud: Cloud
    transition: Transition
    observation: Observation
    normals: Normals
    proposal: Proposal
    searches: bool
    renewal: Renewal
    hx: Matrix
    gain: Matrix  # each lane's log weight for this step; a density's program writes it, as the last row of hx
    scratch: Matrix  # for a search
    predicted: Moments
    signal: Moments  # of h, before the sample is taken in
    posterior: Moments


@inner
def _fetch(engine: Engine, index: int, x: np.ndarray, count: int) -> None:
    fetch_parents(engine.cloud, index, x)
    if engine.renewal.is_due and engine.cloud.resampled:
        renew(engine.renewal, engine.posterior, x, engine.normals, count)


@inline
def _weigh(engine: Engine, x: np.ndarray, count: int) -> None:
    measure(engine.observation, x, engine.hx, count)
    clear_spare_lanes(engine.hx, count)
    if not engine.observation.has_density:
        log_density(engine.observation, engine.hx, engine.gain, count)


@inner
def _search(engine: Engine, index: int, x: np.ndarray, count: int) -> None:
    """Draw many children of each parent from the model, and keep one by its weight, with the mean weight of all."""
    child, total = rows_of(engine.scratch, 0, len(x)), rows_of(engine.scratch, len(x), 1)
    fill(total, -math.inf, count)
    for _ in range(CHILDREN):
        _fetch(engine, index, child, count)
        propagate(engine.transition, child, engine.normals, count)
        _weigh(engine, child, count)
        keep_one(x, total, child, engine.gain, draw(engine.normals, 2, count), count)
    error_ratio(engine.transition)  # the plain pass has settled the sub-steps; this only clears the record
    fill(engine.gain, -math.log(CHILDREN), count)
    add_scaled(total, 1.0, engine.gain, count)


@inner
def _pass(engine: Engine, step: int, attempt: int, way: int) -> tuple[float, float]:
    """Make this step's particles. Returns the log of their total weight and their effective sample size."""
    cloud, observation = engine.cloud, engine.observation
    start, end = share(engine.member, len(cloud.sums))
    meet(engine.member)  # everyone has finished with the last pass's sums
    for index in range(start, end):
        x, count = page(cloud.x, cloud.new + index), lanes_in(cloud, index)
        old_weights = rows_of(cloud.weights, cloud.old + index, 1)
        weights = rows_of(cloud.weights, cloud.new + index, 1)
        seek(engine.normals, step, index, attempt << 36)
        _fetch(engine, index, x, count)
        if way == PROPOSED:
            call(engine.proposal.propose, (engine.proposal.tools, engine, x, count))
        elif way == SEARCHED:
            _search(engine, index, x, count)
        else:
            propagate(engine.transition, x, engine.normals, count)
            cloud.sums[index, DEMAND] = error_ratio(engine.transition) if engine.transition.adaptive else 0.0
            summarise(engine.predicted, index, x, old_weights, cloud.masses[index], count)
            if observation.seen:
                _weigh(engine, x, count)
                summarise(engine.signal, index, engine.hx, old_weights, cloud.masses[index], count)
            else:
                fill(engine.gain, 0.0, count)
        peak, mass, squares = reweight(old_weights, normaliser(cloud, index), engine.gain, weights, count)
        cloud.sums[index, PEAK], cloud.sums[index, MASS], cloud.sums[index, SQUARES] = peak, mass, squares
        summarise(engine.posterior, index, x, weights, mass, count)
    meet(engine.member)
    return weigh_blocks(cloud)


@inner
def _try_again(
    engine: Engine, chunk: Chunk, row: int, attempt: int, plain_total: float, plain_ess: float
) -> tuple[float, float]:
    proposal, step, log_total, ess = engine.proposal, chunk.index + row, plain_total, plain_ess
    if proposal.prepare:
        call(proposal.prepare, (proposal.tools, engine, chunk, row))
        log_total, ess = _pass(engine, step, attempt, PROPOSED)
    # One linearisation cannot serve several peaks, and there the proposal leaves far fewer particles than it expects.
    can_search = engine.searches and engine.transition.substeps > 0 and plain_total > log_total - WITHIN_REACH
    if can_search and ess < enough(engine.cloud) / 3:
        searched_total, searched_ess = _pass(engine, step, attempt + 1, SEARCHED)
        if proposal.prepare and searched_ess < ess / 3:
            return _pass(engine, step, attempt, PROPOSED)
        return searched_total, searched_ess
    return log_total, ess


@inline
def _review(engine: Engine) -> int:
    if not engine.transition.adaptive:
        return ACCEPT
    needed = 0.0
    for index in range(len(engine.cloud.sums)):
        block_needs = engine.cloud.sums[index, DEMAND]
        needed = block_needs if block_needs > needed or math.isnan(block_needs) else needed
    return control(engine.transition, needed)


@inner
def _write_prediction(engine: Engine, record: ParticleRecord, out: int) -> None:
    observation, signal, y = engine.observation, engine.signal, engine.observation.y
    innovations, whitened = record.common.innovations[out], record.common.whitened_innovations[out]
    pool(engine.predicted, engine.cloud.shares)
    for i in range(len(engine.predicted.mean)):
        record.predicted[out, i] = engine.predicted.mean[i]
    pool(signal, engine.cloud.shares)
    record.noise_log_likelihoods[out] = observation.constant
    for i in range(len(y)):
        innovations[i] = y[i] - signal.mean[i] if len(signal.mean) else math.nan
        whitened[i] = math.nan if observation.has_density else y[i]
    if observation.has_density:
        return
    noise, cov = observation.factor, signal.cov
    solve_lower(noise, whitened)
    for i in range(len(y)):
        record.noise_log_likelihoods[out] -= whitened[i] ** 2 / 2
        whitened[i] = innovations[i]
        for j in range(i + 1 if observation.seen < len(y) else 0):
            cov[i, j] = 0.0 if math.isnan(y[i] + y[j]) else cov[i, j]
        for j in range(i if observation.diagonal else 0, i + 1):
            cov[i, j] += leading_dot(noise, i, noise, j, j + 1)
    cholesky(cov, cov)
    solve_lower(cov, whitened)
    for i in range(len(y)):
        whitened[i] = math.nan if math.isnan(y[i]) else whitened[i]


@inner
def _write_posterior(engine: Engine, record: ParticleRecord, out: int, log_total: float) -> None:
    cloud, posterior, common = engine.cloud, engine.posterior, record.common
    if engine.member.rank == 0:
        common.log_likelihoods[out], record.ess[out] = log_total if engine.observation.seen else 0.0, cloud.ess
        for i in range(len(posterior.mean)):
            common.mean[out, i], common.std[out, i] = posterior.mean[i], math.sqrt(posterior.cov[i, i])
        kept = common.cov.shape[1]
        for i in range(kept):
            write_columns(rows_of(posterior.cov, i, 1), 1.0, view(common.cov, (out * kept + i) * kept, kept, 1))
    start, end = share(engine.member, len(cloud.sums) if record.weights.size else 0)
    for index in range(start, end):
        scale = normaliser(cloud, index)
        members, first = members_of(cloud, index), out * cloud.count + index * cloud.lanes
        x, size = page(cloud.x, cloud.old + index), cloud.x.shape[1]
        write_columns(rows_of(cloud.weights, cloud.old + index, 1), scale, view(record.weights, first, members, 1))
        write_columns(x, 1.0, view(record.particles, first * size, members, size))


@inner
def _diagnose(engine: Engine, log_total: float) -> int:
    parts, cov = engine.posterior.parts, engine.posterior.cov
    healthy = math.isfinite(log_total)
    for i in range(len(cov)):
        healthy &= math.isfinite(cov[i, i])
    if healthy:
        return FINE
    for index in range(len(parts)):
        x = page(engine.cloud.x, engine.cloud.new + index)
        for i in range(len(x)):
            for lane in range(lanes_in(engine.cloud, index)):
                if not abs(x[i, lane]) < 1e150:
                    return BAD_STATE
    return IMPOSSIBLE if log_total == -math.inf else BAD_OBSERVATION


@kernel
def advance(engine: Engine, chunk: Chunk, record: ParticleRecord, offset: int) -> int:
    """Every thread sees the same sums, so all take the same branches and stop at the same fault."""
    cloud = engine.cloud
    for row in range(len(chunk.t)):
        step, attempt, verdict, log_total, ess = chunk.index + row, 0, REPEAT, 0.0, 0.0
        begin_interval(engine.transition, chunk, row)
        if not arrive(engine.observation, chunk, row):
            return fault(BAD_NOISE, row)
        make_room(cloud, engine.transition.adaptive or engine.searches or engine.proposal.prepare != 0)
        while verdict == REPEAT:
            log_total, ess = _pass(engine, step, attempt, PLAIN)
            verdict, attempt = _review(engine), attempt + 1
        if verdict == GIVE_UP:
            return fault(TOO_ROUGH, row)
        if engine.member.rank == 0:
            _write_prediction(engine, record, offset + row)
        if ess < PROPOSE_BELOW * cloud.ess:
            log_total, ess = _try_again(engine, chunk, row, attempt, log_total, ess)
        pool(engine.posterior, cloud.new_shares)
        kind = _diagnose(engine, log_total)
        if kind != FINE:
            return fault(kind, row)
        accept(cloud, ess)
        _write_posterior(engine, record, offset + row, log_total)
        pass_time(engine.renewal, engine.transition.span)
        if ess < RESAMPLE_BELOW * cloud.count:
            start, end = share(engine.member, len(cloud.sums))
            resample(cloud, start, end, uniform(engine.normals.key, step, RESAMPLING_STREAM, 0))
            if len(engine.renewal.rates):
                meet(engine.member)  # the plan reads everyone's ancestors
                plan(engine.renewal, cloud, engine.posterior.cov, ess)
    return FINE
