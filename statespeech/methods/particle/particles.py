"""Weighted particles, in blocks that fit the cache and that threads share out."""

import math
from collections.abc import Sequence

import numpy as np

from statespeech.kernels import (
    LANES,
    Block,
    Integers,
    Struct,
    Vector,
    Zeros,
    inline,
    inline_view,
    inner,
    padded,
    page,
    rows_of,
)
from statespeech.kernels.blocks import BLOCK, copy, fill
from statespeech.kernels.resampling import gather
from statespeech.kernels.weighted import NEGLIGIBLE

LOG_UNIT, MASS, SQUARES, ERROR = range(4)


class Particles(Struct):
    """One thread's view. The first five arrays are shared; every thread works out the same values for the rest."""

    x = Block("2 * blocks, d, lanes + 1")  # one step's blocks, then the other's; the 1 keeps rows apart in the cache
    weights = Block("2 * blocks, lanes")  # a row for each block, in a unit of its own
    sums = Zeros("blocks, 4")  # for each new block: that LOG_UNIT, Σ weights (MASS), Σ weights² (SQUARES), its ERROR
    ancestors = Zeros("count", int)  # as places in x
    unweighted: Integers  # components that are independent of the weights, which resampling could only impoverish
    count: int
    blocks: int
    lanes: int  # in each block
    ess: float
    masses: Vector  # Σ weights in each of the last step's blocks
    shares: Vector  # of the total weight, likewise
    normalisers: Vector  # which turn each block's `old_weights` into shares of the total
    old: int = 0  # where the last step's blocks start
    new: int = 0
    is_trial: bool = False  # whether the new ones only predict the sample, and are then thrown away
    is_resampled: bool = False  # if so, the parents are x[ancestors]
    was_resampled: bool = False  # before the last step


def layout(count: int, rows: int) -> tuple[int, int]:
    """The blocks and the lanes in each. With few rows of states and channels, longer blocks still fit the cache."""
    lanes = min(padded(count), 2 * BLOCK if rows <= 3 else BLOCK)
    return -(-count // lanes), lanes


def particle_views(count: int, size: int, lanes: int, team: int, unweighted: Sequence[int]) -> list[Particles]:
    """Equally weighted particles, as each thread sees them."""
    blocks = -(-count // lanes)
    masses = np.minimum(count - lanes * np.arange(blocks), float(lanes))
    shared = dict(count=count, blocks=blocks, lanes=lanes, ess=count, d=size, unweighted=np.array(unweighted, np.int64))
    views = []
    for _ in range(team):
        own = dict(masses=masses.copy(), shares=masses / count, normalisers=masses / count / masses)
        views.append(Particles(**shared | own))
        shared |= views[0].arrays()
    views[0].weights.reshape(-1)[:count] = 1
    return views


def write_blocks(points: np.ndarray, x: np.ndarray, lanes: int) -> None:
    """Fill the first blocks of x with the points (count, d). Spare lanes repeat the last."""
    slots = np.arange(-(-len(points) // lanes) * lanes).reshape(-1, lanes)
    x[: len(slots), :, :lanes] = points.take(slots, axis=0, mode="clip").transpose(0, 2, 1)


def read_blocks(particles: Particles) -> tuple[np.ndarray, np.ndarray]:
    """The last step's particles (count, d), and their normalised weights."""
    index, lane = np.divmod(np.arange(particles.count), particles.lanes)
    weights = particles.weights[particles.old + index, lane] * particles.normalisers[index]
    return particles.x[particles.old + index, :, lane], weights


@inline
def members_of(particles: Particles, index: int) -> int:
    return min(particles.lanes, particles.count - index * particles.lanes)


@inline
def lanes_in(particles: Particles, index: int) -> int:
    """The lanes to work on in a block: its particles, rounded up with weightless copies."""
    return (members_of(particles, index) + LANES - 1) & -LANES


@inline_view
def old_weights(particles: Particles, index: int) -> np.ndarray:
    return rows_of(particles.weights, particles.old + index, 1)


@inline
def place_of(particles: Particles, slot: int) -> int:
    """Where a particle starts in memory, from its step's first block."""
    return slot + slot // particles.lanes * (page(particles.x, 0).size - particles.lanes)


@inline
def make_room(particles: Particles, may_repeat: bool) -> None:
    """Choose where the new blocks go: over the old ones if nothing will read those again, which spares the cache."""
    particles.new = particles.blocks - particles.old if may_repeat or particles.is_resampled else particles.old


@inner
def copy_parents(particles: Particles, index: int, out: np.ndarray, count: int) -> None:
    old = page(particles.x, particles.old + index)
    if particles.is_resampled:
        gather(page(particles.x, particles.old), particles.ancestors, index * particles.lanes, out, count)
        for i in particles.unweighted:
            copy(rows_of(old, i, 1), rows_of(out, i, 1), count)
    elif particles.new != particles.old:
        copy(old, out, count)


@inner
def total_weight(particles: Particles) -> tuple[float, float, float]:
    """Of the new particles: the log of a unit, their total weight in that, and their effective sample size."""
    log_unit = -math.inf
    for index in range(particles.blocks):
        log_unit = max(log_unit, particles.sums[index, LOG_UNIT])
    mass = squares = 0.0
    for index in range(particles.blocks):
        unit = math.exp(particles.sums[index, LOG_UNIT] - log_unit)
        mass += unit * particles.sums[index, MASS]
        squares += unit**2 * particles.sums[index, SQUARES]
    return log_unit, mass, mass**2 / squares


@inner
def normalise(particles: Particles) -> float:
    """Make the new particles the last step's, with weights that add up to one. Returns the log of their old total."""
    log_unit, mass, particles.ess = total_weight(particles)
    for index in range(particles.blocks):
        particles.masses[index] = particles.sums[index, MASS]
        share = math.exp(particles.sums[index, LOG_UNIT] - log_unit) * particles.masses[index] / mass
        particles.shares[index] = share
        particles.normalisers[index] = share / particles.masses[index] if share > NEGLIGIBLE else 0.0
    particles.old = particles.new
    particles.was_resampled = particles.is_resampled
    particles.is_resampled = False
    return log_unit + math.log(mass)


@inner
def equalise_weights(particles: Particles, own: range) -> None:
    """After new ancestors are assigned. Only the `own` blocks' shared arrays are written."""
    for index in range(particles.blocks):
        members = particles.masses[index] = members_of(particles, index)
        particles.shares[index] = members / particles.count
        particles.normalisers[index] = particles.shares[index] / members
        if own.start <= index < own.stop:
            fill(old_weights(particles, index), 1.0, members)
            for spare in range(members, particles.lanes):
                particles.weights[particles.old + index, spare] = 0.0
    particles.is_resampled = True
    particles.ess = particles.count
