"""The default proposal, which steers each particle's noise toward the observation.

The step is linearised once, at the mode that an iterated Kalman update of the whole cloud finds. Each particle then
measures its own residual there and draws its noise from the conditional Gaussian, which for a linear model is the
optimal proposal. Two things keep it safe:

- Every parent also has an unsteered child. The two are weighed as draws from the mixture of both laws and one is
  kept, so a peak that the linearisation misses is not lost.
- Noise cannot bring a wide cloud onto a sharp observation, as after a gap. Only then, each particle is blurred by a
  Gaussian kernel that keeps the cloud's mean and covariance, and the blur is steered too. Its width is the least that
  is expected to leave 3 √count effective particles, so it vanishes as the count grows.
"""

import math

import numpy as np
from numba import types

from statespeech.discretisation.observation import arrive, log_density, measure, whiten
from statespeech.discretisation.transition import Transition, begin_interval, error_ratio, move, plan_like
from statespeech.kernels.blocks import add_product, add_scaled, copy, fill
from statespeech.kernels.gaussian import cholesky, condition, gain_of
from statespeech.kernels.jit import address_of, inner, keyed_by_source
from statespeech.kernels.maths import log_add
from statespeech.kernels.memory import block, rows_of, view
from statespeech.kernels.random import Normals, draw, normals, seek
from statespeech.kernels.simd import LANES, load, splat, store
from statespeech.kernels.structs import BLOCK_TYPE, Matrix, Struct, Vector, struct
from statespeech.kernels.weighted import keep_one, shrink
from statespeech.methods.cloud import Cloud, enough
from statespeech.methods.kalman import Kalman, condition_z, find_mode, kalman, unit_shift
from statespeech.methods.particle_engine import Engine, Proposal
from statespeech.model.problem import Problem
from statespeech.model.series import Chunk

ITERATIONS = 12
WIDTHS = (0.0, 0.03, 0.06, 0.12, 0.2, 0.35, 0.5, 0.7, 0.9, 1.0)  # of the blur, in the cloud's standard deviations


@struct
class Guide(Struct):
    """A particle's controls are standard normals: d for its blur, then the noise of each piece of the interval."""

    kalman: Kalman
    bridge: Normals
    most_pieces: int
    start_is_gaussian: bool
    remaining: Matrix
    noise: Matrix
    parents: Matrix
    child: Matrix
    gain: Matrix  # its log weight
    controls: Matrix
    joint: Matrix  # each lane's residuals, then its controls' conditional mean
    residuals: Matrix
    misfit: Matrix
    evidence: Matrix
    # The current step.
    latent: int  # the number of controls
    width: float
    centre: Vector
    spread: Matrix  # the cloud's factor
    mode: Vector
    trust: Vector  # in each channel, below one for an outlier
    slopes: Matrix  # of the residuals against the controls
    factor: Matrix  # of the controls' conditional law


def build(problem: Problem, lanes: int) -> Proposal:
    size, channels, noises = problem.size, problem.channels, problem.noises
    most_pieces = min(problem.leg(64), 8)
    latent = size + most_pieces * noises
    guide = Guide(
        kalman=kalman(problem, ITERATIONS, noises=most_pieces * noises),
        bridge=normals(0, noises * lanes),
        most_pieces=most_pieces,
        start_is_gaussian=problem.model.start.is_gaussian,
        remaining=block(noises, max(lanes, latent + 2)),
        noise=block(noises, max(lanes, latent + 2)),
        parents=block(size, lanes),
        child=block(size, lanes),
        gain=block(1, lanes),
        controls=block(latent, lanes),
        joint=block(channels + latent, lanes),
        residuals=block(channels, lanes),
        misfit=block(channels, lanes),
        evidence=block(1, lanes),
        latent=0,
        width=0.0,
        centre=problem.model.start.mean.copy(),
        spread=problem.model.start.factor.copy(),
        mode=np.zeros(latent),
        trust=np.ones(channels),
        slopes=np.zeros((channels, latent)),
        factor=np.zeros((latent, latent)),
    )
    both = Guide._numba_type_, Engine._numba_type_
    prepare_address = address_of(prepare, *both, Chunk._numba_type_, types.int64)
    return Proposal(prepare=prepare_address, propose=address_of(propose, *both, BLOCK_TYPE, types.int64), tools=guide)


@inner
def _steer(guide: Guide, transition: Transition, x: np.ndarray, controls: np.ndarray, count: int) -> None:
    """Move x with noise whose sum over each piece is given. Within a piece it is a Brownian bridge."""
    noises, substeps, remaining, noise = transition.noises, transition.substeps, guide.remaining, guide.noise
    pieces = min(substeps, guide.most_pieces)
    for piece in range(pieces):
        first, end = piece * substeps // pieces, (piece + 1) * substeps // pieces
        fill(remaining, 0.0, count)
        add_scaled(rows_of(controls, piece * noises, noises), math.sqrt(end - first), remaining, count)
        for substep in range(first, end):
            left = end - substep
            fill(noise, 0.0, count)
            add_scaled(remaining, 1 / left, noise, count)
            if left > 1 and not transition.linearised:
                add_scaled(draw(guide.bridge, noises, count), math.sqrt(1 - 1 / left), noise, count)
            add_scaled(noise, -1.0, remaining, count)
            move(transition, x, noise, count, substep, 1)
    error_ratio(transition)  # the unsteered pass has settled the sub-steps; this only clears the record


@inner
def _scale_residuals(guide: Guide, mean_scale: float, cloud_scale: float) -> None:
    """Copy the linearised residuals to `trial`, scaling their mean and the part that the cloud's spread causes."""
    kalman = guide.kalman
    for i in range(len(guide.slopes)):
        kalman.trial[i, 0] = mean_scale * kalman.law[i, 0]
        for j in range(guide.latent):
            kalman.trial[i, 1 + j] = kalman.law[i, 1 + j] * (cloud_scale if j < kalman.size else 1.0)


@inner
def _log_evidence(guide: Guide, mean_scale: float, cloud_scale: float, dof: float) -> float:
    _scale_residuals(guide, mean_scale, cloud_scale)
    channels = len(guide.slopes)
    return condition(rows_of(guide.kalman.trial, 0, channels), channels, 1 + guide.latent, dof, guide.kalman.work)


@inner
def _choose_width(guide: Guide, cloud: Cloud) -> float:
    """For a Gaussian cloud, the share of particles that stay effective, E[w]² / E[w²], has a closed form."""
    wanted, whole = math.log(enough(cloud) / cloud.ess), _log_evidence(guide, 1.0, 1.0, math.inf)
    for width in WIDTHS:
        narrow = _log_evidence(guide, 0.0, width, math.inf)
        if 2 * whole - narrow - _log_evidence(guide, math.sqrt(2.0), math.sqrt(2 - width**2), math.inf) >= wanted:
            return width
    return 1.0


@keyed_by_source
def prepare(guide: Guide, engine: Engine, chunk: Chunk, row: int) -> None:
    kalman, transition, size, channels = guide.kalman, guide.kalman.transition, guide.kalman.size, len(guide.slopes)
    state, is_start = rows_of(kalman.law, channels, size), chunk.index + row == 0
    begin_interval(transition, chunk, row)
    plan_like(transition, engine.transition)
    arrive(kalman.observation, chunk, row)
    latent = guide.latent = size + min(transition.substeps, guide.most_pieces) * transition.noises
    if not is_start:
        cholesky(engine.posterior.cov, guide.spread)
    fill(state, 0.0, state.shape[1])
    for i in range(size):
        state[i, 0] = guide.centre[i] = guide.centre[i] if is_start else engine.posterior.mean[i]
        for j in range(size):
            state[i, 1 + j] = guide.spread[i, j]
    units = view(kalman.units, unit_shift(kalman, 1 + size), latent - size, kalman.units.shape[1])
    _steer(guide, transition, state, units, 1 + latent)
    if not find_mode(kalman, latent):  # with no usable slope, the steered child is one more draw from the prior
        fill(rows_of(kalman.law, 0, channels), 0.0, 1 + latent)

    # From here on, heavy-tailed noise is Gaussian noise of the size that the cloud makes likely.
    _log_evidence(guide, 1.0, 1.0, kalman.observation.dof)
    for i in range(channels):
        guide.trust[i] = kalman.work.noises[i] ** -0.5
        for j in range(1 + latent):
            kalman.law[i, j] *= guide.trust[i]
    exact_blur = is_start and guide.start_is_gaussian
    guide.width = 1.0 if exact_blur else _choose_width(guide, engine.cloud)
    _scale_residuals(guide, 1.0, 1.0)
    condition_z(kalman, latent, math.inf)
    for j in range(latent):
        guide.mode[j] = kalman.trial[channels + j, 0] * (guide.width if j < size else 1.0)
    _scale_residuals(guide, 0.0, guide.width)
    for i in range(channels):
        for j in range(latent):
            guide.slopes[i, j] = kalman.trial[i, 1 + j]
    condition_z(kalman, latent, math.inf)
    for i in range(latent):
        for j in range(latent):
            guide.factor[i, j] = kalman.trial[channels + i, 1 + j]
    for i in range(size):
        for j in range(size):
            guide.spread[i, j] *= guide.width


@inner
def _bear(guide: Guide, engine: Engine, child: np.ndarray, controls: np.ndarray, bridge_at: int, count: int) -> None:
    """Make the parents' children under these controls, and leave their h in `engine.hx`."""
    size = len(child)
    copy(guide.parents, child, count)
    if guide.width:
        add_product(guide.spread, rows_of(controls, 0, size), child, count)
    guide.bridge.key = ~engine.normals.key
    seek(guide.bridge, engine.normals.step, engine.normals.stream, bridge_at)
    _steer(guide, engine.transition, child, rows_of(controls, size, len(controls) - size), count)
    measure(engine.observation, child, engine.hx, count)


@inner
def _weigh(
    guide: Guide, engine: Engine, gain: np.ndarray, controls: np.ndarray, residuals: np.ndarray, count: int
) -> None:
    """A child's likelihood, times the prior's density of its controls over the sum of both laws' densities."""
    misfit = guide.misfit
    log_density(engine.observation, engine.hx, gain, count)
    copy(residuals, misfit, count)
    add_product(guide.slopes, controls, misfit, count)
    for lane in range(0, count, LANES):
        ratio = -load(guide.evidence, 0, lane)  # steered over prior, by Bayes' rule in the linearised model
        for i in range(len(misfit)):
            ratio -= 0.5 * load(misfit, i, lane) * load(misfit, i, lane)
        store(gain, 0, lane, load(gain, 0, lane) - log_add(ratio, splat(0.0)))


@keyed_by_source
def propose(guide: Guide, engine: Engine, x: np.ndarray, count: int) -> None:
    """Replace the parents in x by children, and write each child's log weight to `engine.gain`."""
    channels, latent, work = len(guide.slopes), guide.latent, guide.kalman.work
    controls, joint = rows_of(guide.controls, 0, latent), rows_of(guide.joint, 0, channels + latent)
    residuals, bridge_at = guide.residuals, engine.normals.position
    shrink(x, guide.centre, guide.width, guide.parents, count)

    # Each particle's residual at the mode's controls, carried back along the slopes to no control at all.
    for j in range(latent):
        fill(rows_of(controls, j, 1), guide.mode[j], count)
    _bear(guide, engine, x, controls, bridge_at, count)
    whiten(engine.observation, engine.hx, count)
    for i in range(channels):
        steered = 0.0
        for j in range(latent):
            steered += guide.slopes[i, j] * guide.mode[j]
        for lane in range(0, count, LANES):
            store(residuals, i, lane, guide.trust[i] * load(engine.hx, i, lane) - steered)

    # Repeat on every lane what `condition` did to the mean.
    copy(residuals, rows_of(joint, 0, channels), count)
    fill(rows_of(joint, channels, latent), 0.0, count)
    fill(guide.evidence, 0.0, count)
    for i in range(channels):
        precision, log_spread = work.spreads[i] ** -2, math.log(work.spreads[i])
        for lane in range(0, count, LANES):
            residual = load(joint, i, lane)
            store(
                guide.evidence,
                0,
                lane,
                load(guide.evidence, 0, lane) - 0.5 * precision * residual * residual - log_spread,
            )
            for row in range(i + 1, len(joint)):
                store(joint, row, lane, load(joint, row, lane) - gain_of(work, i, row) * residual)

    # Both children may share their normals, as each is still a draw from its own law.
    plain, guided = draw(engine.normals, latent + 2, count), rows_of(joint, channels, latent)
    add_product(guide.factor, rows_of(plain, 0, latent), guided, count)
    _bear(guide, engine, x, rows_of(plain, 0, latent), bridge_at, count)
    _weigh(guide, engine, engine.gain, rows_of(plain, 0, latent), residuals, count)
    _bear(guide, engine, guide.child, guided, bridge_at, count)
    _weigh(guide, engine, guide.gain, guided, residuals, count)
    keep_one(x, engine.gain, guide.child, guide.gain, rows_of(plain, latent, 2), count)
