"""A few particles that try a step before the others take it, and are always thrown away."""

import math

import numpy as np

from statespeech.discretisation.propagation import sample
from statespeech.discretisation.transition import plan
from statespeech.kernels import inline, inner, page, rows_of
from statespeech.kernels.blocks import fill
from statespeech.kernels.random import seek
from statespeech.kernels.weighted import reweight
from statespeech.methods.particle.engine import Engine, has_spare_start, mutate

MOST_LANES = 32
PILOT_STREAM = 2**32 - 2


@inline
def pilot_lanes(engine: Engine) -> int:
    return MOST_LANES if engine.particles.count > 16 * MOST_LANES else MOST_LANES // 2


@inner
def draw_pilot(engine: Engine, is_anchored: bool) -> None:
    """Copy evenly spaced parents from the last step's particles, or from the anchor. Their weights are left out."""
    particles, pilot, lanes = engine.particles, engine.pilot, pilot_lanes(engine)
    size, spacing, index = particles.x.shape[1], particles.count / lanes, 0
    is_anchored |= has_spare_start(engine)
    blocks = page(engine.window.x, 0) if is_anchored else page(particles.x, particles.old)
    for lane in range(lanes):
        slot = int((lane + 0.5) * spacing)
        while slot >= (index + 1) * particles.lanes:
            index += 1
        place = slot + index * (size * blocks.shape[1] - particles.lanes)
        if particles.is_resampled and not is_anchored:
            place = particles.ancestors[np.uint64(slot)]
        for i in range(size):
            pilot[i, lane] = blocks[i, np.uint64(place)]
    seek(engine.normals, engine.step, PILOT_STREAM, engine.normals.position)


@inner
def move_pilot(engine: Engine) -> bool:
    """Move it by the model, which also settles the sub-steps. Returns False if none are fine enough."""
    transition, size, lanes = engine.transition, engine.particles.x.shape[1], pilot_lanes(engine)
    x = rows_of(engine.pilot, 0, size)
    if not (engine.step and transition.adaptive):
        mutate(engine, x, rows_of(x, 0, 0), lanes)
        return True
    transition.bridge.first_label = 2 * engine.particles.count
    has_moved = sample(transition, x, engine.normals, lanes, rows_of(engine.pilot, size, size))
    if transition.splits > 1:
        plan(transition, transition.base * transition.splits, 1)
    return has_moved


@inner
def pilot_outcome(engine: Engine) -> tuple[float, float]:
    """From its increments: the sample's log-likelihood, and the share of the particles that stay effective."""
    lanes, weights = pilot_lanes(engine), rows_of(engine.pilot, len(engine.pilot) - 1, 1)
    fill(weights, 1.0, lanes)
    peak, mass, squares = reweight(weights, 1 / lanes, engine.increments, weights, lanes)
    return (peak + math.log(mass), mass**2 / squares / lanes) if mass > 0 else (-math.inf, 0.0)
