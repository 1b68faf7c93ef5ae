"""What one thread of a particle filter works with, and its pass over the particles."""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, log_density, measure
from statespeech.discretisation.propagation import count_pieces, follow, propagate
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Matrix, Struct, inline, inner, page, rows_of, struct, unset
from statespeech.kernels._numba.memory import call
from statespeech.kernels.blocks import add_product, add_scaled, copy, fill
from statespeech.kernels.random import Normals, draw, seek
from statespeech.kernels.team import Member, barrier, share
from statespeech.kernels.weighted import Moments, clear_spare_lanes, keep_one, reweight, summarise
from statespeech.methods.particle.errors import Batches, sum_block
from statespeech.methods.particle.genealogy import Genealogy, row_for, write_block
from statespeech.methods.particle.particles import (
    ERROR,
    MASS,
    PEAK,
    SQUARES,
    Particles,
    fetch_parents,
    lanes_in,
    normaliser,
    weigh_blocks,
)
from statespeech.methods.particle.regularisation import Kernel, regularise
from statespeech.methods.particle.window import Window

# How a pass makes its particles. A trial is from the prior too, but only predicts the sample, and is thrown away.
PRIOR, TRIAL, NESTED, GUIDED, BLOCK = range(5)


@struct
class Proposal(Struct):
    """The addresses of `proposals.choose` and `proposals.propose`, or zeros if nothing can be steered."""

    choose: int
    propose: int
    tools: Struct  # they hold nothing from one sample to the next
    way: int = unset()
    children: int = unset()  # of each parent, if nested


@struct
class Engine(Struct):
    member: Member
    particles: Particles
    transition: Transition
    observation: Observation
    normals: Normals
    proposal: Proposal
    is_guided: bool
    window: Window
    kernel: Kernel
    batches: Batches
    start: Matrix  # the factor of a Gaussian start, about whose mean the particles wait; else no rows
    start_controls: int  # how many normals the guide may steer the start by
    most_pieces: int
    hx: Matrix
    increments: Matrix  # of each lane's log weight; a density's program writes them, as the last row of hx
    pilot: Matrix  # its particles, a copy of them, and their weights
    kept: Matrix  # a particle over its controls, if it is chosen among several or the controls are wanted
    child: Matrix  # likewise, and then a row of log weights
    predicted: Moments
    signal: Moments  # of h, before the sample is taken in
    posterior: Moments
    step: int = unset()  # the current sample's number
    is_struggling: bool = unset()  # whether the last sample needed a proposal


@inline
def pieces_of(engine: Engine) -> int:
    """An interval that ends in no sample is steered only as a whole."""
    return count_pieces(engine.transition, engine.most_pieces if engine.observation.seen else 1)


@inline
def controls_of(engine: Engine) -> int:
    return pieces_of(engine) * engine.transition.noises if engine.step else engine.start_controls


@inline
def has_spare_start(engine: Engine) -> bool:
    """Whether the anchor holds spare draws of a start that is not Gaussian, as no choice may see the kept ones."""
    return engine.step == 0 and engine.start_controls > len(engine.start)


@inner
def fetch(engine: Engine, index: int, x: np.ndarray) -> None:
    fetch_parents(engine.particles, index, x)
    if len(engine.kernel.states) and engine.particles.is_resampled:
        regularise(engine.kernel, engine.posterior, x, engine.normals, lanes_in(engine.particles, index))


@inner
def mutate(engine: Engine, x: np.ndarray, controls: np.ndarray, count: int) -> None:
    """Move x by the model. If `controls` has rows, the noise is drawn by way of them."""
    if engine.step == 0:
        add_product(engine.start, draw(engine.normals, len(engine.start), count), x, count)
    elif len(controls):
        copy(draw(engine.normals, len(controls), count), controls, count)
        follow(engine.transition, x, controls, pieces_of(engine), count)
    else:
        propagate(engine.transition, x, engine.normals, count)


@inline
def weigh(engine: Engine, x: np.ndarray, count: int) -> None:
    measure(engine.observation, x, engine.hx, count)
    clear_spare_lanes(engine.hx, count)
    if not engine.observation.has_density:
        log_density(engine.observation, engine.hx, engine.increments, count)


@inner
def nest(engine: Engine, parents: np.ndarray, kept: np.ndarray, children: int, count: int) -> None:
    """Draw children from the model, and keep one by its weight, with the mean weight of all.

    This is nested sequential Monte Carlo (Naesseth, Lindsten and Schön 2015).
    """
    size, total = len(parents), rows_of(engine.child, len(engine.child) - 1, 1)
    copy(parents, rows_of(kept, 0, size), count)
    fill(total, -math.inf, count)
    for _ in range(children):
        x = rows_of(engine.child, 0, size)
        copy(parents, x, count)
        mutate(engine, x, rows_of(engine.child, size, len(kept) - size), count)
        error_ratio(engine.transition)  # the trial has settled the sub-steps, so this only clears the record
        weigh(engine, x, count)
        keep_one(kept, total, engine.child, engine.increments, draw(engine.normals, 2, count), count)
    fill(engine.increments, -math.log(children), count)
    add_scaled(total, 1.0, engine.increments, count)


@inner
def run_pass(engine: Engine, past: Genealogy, way: int) -> tuple[float, float]:
    """Make this step's particles. Returns the log of their total weight and their effective sample size."""
    particles, observation, window = engine.particles, engine.observation, engine.window
    size = particles.x.shape[1]
    kept = rows_of(engine.kept, 0, size + (controls_of(engine) if past.controls.shape[1] and engine.step else 0))
    controls = rows_of(kept, size, len(kept) - size)
    start, end = share(engine.member, len(particles.sums))
    barrier(engine.member)  # everyone has finished with the last pass's sums
    for index in range(start, end):
        x, count = page(particles.x, particles.new + index), lanes_in(particles, index)
        old_weights, scale = rows_of(particles.weights, particles.old + index, 1), normaliser(particles, index)
        weights = rows_of(particles.weights, particles.new + index, 1)
        seek(engine.normals, engine.step, index, (way == TRIAL) << 36)
        engine.transition.bridge.first_label = index * particles.lanes + (way == TRIAL) * particles.count
        if way == BLOCK:
            copy(page(window.x, index), x, count)
            old_weights, scale = rows_of(window.weights, index, 1), 1.0
        elif way == TRIAL and has_spare_start(engine):
            copy(page(window.x, index), x, count)
        else:
            fetch(engine, index, x)
        if way >= GUIDED:
            call(engine.proposal.propose, (engine.proposal.tools, engine, past, index, x))
        elif way == NESTED:
            nest(engine, x, kept, engine.proposal.children, count)
            copy(kept, x, count)
        else:
            mutate(engine, x, controls, count)
            particles.sums[index, ERROR] = error_ratio(engine.transition) if engine.transition.adaptive else 0.0
            summarise(engine.predicted, index, x, old_weights, particles.masses[index], count)
            if observation.seen:
                weigh(engine, x, count)
                summarise(engine.signal, index, engine.hx, old_weights, particles.masses[index], count)
            else:
                fill(engine.increments, 0.0, count)
        if len(controls) and way < GUIDED:
            write_block(controls, past.controls, row_for(past, engine.step), index * particles.lanes, count)
        peak, mass, squares = reweight(old_weights, scale, engine.increments, weights, count)
        particles.sums[index, PEAK], particles.sums[index, MASS], particles.sums[index, SQUARES] = peak, mass, squares
        if way != TRIAL:
            summarise(engine.posterior, index, x, weights, mass, count)
            sum_block(engine.batches, index, x, weights, count)
    barrier(engine.member)
    return weigh_blocks(particles)
