"""Weighted particles in blocks, shared between threads, with the state of the last step kept beside the next."""

import math
from collections.abc import Sequence

import numpy as np

from statespeech.kernels import (
    LANES,
    Integers,
    Matrices,
    Matrix,
    Struct,
    Vector,
    block,
    inline,
    inner,
    padded,
    page,
    rows_of,
    struct,
)
from statespeech.kernels._numba.simd import lane_numbers, store, where
from statespeech.kernels.blocks import BLOCK, copy
from statespeech.kernels.resampling import assign_offspring, gather
from statespeech.kernels.weighted import NEGLIGIBLE

PEAK, MASS, SQUARES, ERROR = range(4)


@struct
class Particles(Struct):
    """One thread's view. The first five arrays are shared; every thread works out the same values for the rest."""

    x: Matrices  # the blocks of one step, then those of the other
    weights: Matrix  # a row for each block, in its own units
    sums: Matrix  # for each new block: the PEAK of its increments, its weights' MASS and SQUARES, and its ERROR
    ancestors: Integers
    apart: Integers  # components that are independent of the weights, which resampling could only impoverish
    count: int
    lanes: int  # in each block
    old: int  # where the last step's blocks start
    new: int
    is_resampled: bool  # if so, the parents are x[ancestors]
    ess: float
    masses: Vector  # of the last step's blocks, in their own units
    shares: Vector  # each of those blocks' share of the total weight
    new_shares: Vector


def layout(count: int, rows: int) -> tuple[int, int]:
    """The blocks and the lanes in each. With few rows of states and channels, longer blocks still fit the cache."""
    lanes = min(padded(count), 2 * BLOCK if rows <= 3 else BLOCK)
    return -(-count // lanes), lanes


def particle_views(count: int, size: int, lanes: int, team: int, apart: Sequence[int]) -> list[Particles]:
    """Equally weighted particles, as each thread sees them. `scatter` places them."""
    blocks = -(-count // lanes)
    # Rows a power of two apart would compete for the same cache lines, hence the spare lanes.
    x, weights = block(2 * blocks, size, lanes + 1), block(2 * blocks, lanes)
    weights.reshape(-1)[:count] = 1
    masses = np.minimum(count - lanes * np.arange(blocks), float(lanes))
    shared = {
        "x": x,
        "weights": weights,
        "sums": np.zeros((blocks, 4)),
        "ancestors": np.zeros(count, np.int64),
        "apart": np.array(apart, np.int64),
    }
    return [
        Particles(
            count=count,
            lanes=lanes,
            old=0,
            new=blocks,
            is_resampled=False,
            ess=count,
            masses=masses.copy(),
            shares=masses / count,
            new_shares=np.zeros(blocks),
            **shared,
        )
        for _ in range(team)
    ]


def scatter(x: np.ndarray, lanes: int, start: np.ndarray) -> None:
    """Fill the first blocks of x with the particles in `start` (count, d)."""
    whole, rest = divmod(len(start), lanes)
    x[:whole, :, :lanes] = start[: whole * lanes].reshape(whole, lanes, start.shape[1]).transpose(0, 2, 1)
    if rest:
        x[whole, :, :rest], x[whole, :, rest:] = start[-rest:].T, start[-1, :, None]


def gathered(particles: Particles) -> tuple[np.ndarray, np.ndarray]:
    """The parents of the next step (count, d), and their weights."""
    blocks, lanes, count = len(particles.sums), particles.lanes, particles.count
    x, old = particles.x[particles.old : particles.old + blocks], slice(particles.old, particles.old + blocks)
    weights = particles.weights[old] * (particles.shares / np.maximum(particles.masses, 1e-300))[:, None]
    index, lane = (
        np.divmod(particles.ancestors, x[0].size) if particles.is_resampled else np.divmod(np.arange(count), lanes)
    )
    return x[index, :, lane], weights.ravel()[:count]


@inline
def members_of(particles: Particles, index: int) -> int:
    return min(particles.lanes, particles.count - index * particles.lanes)


@inline
def lanes_in(particles: Particles, index: int) -> int:
    """The lanes to work on in a block: its particles, rounded up with weightless copies."""
    return (members_of(particles, index) + LANES - 1) & -LANES


@inline
def make_room(particles: Particles, may_repeat: bool) -> None:
    """Choose where the new blocks go: over the old ones if nothing will read those again, which spares the cache."""
    particles.new = len(particles.sums) - particles.old if may_repeat or particles.is_resampled else particles.old


@inline
def normaliser(particles: Particles, index: int) -> float:
    """What turns the weights in one of the last step's blocks into shares of the total."""
    return particles.shares[index] / particles.masses[index] if particles.shares[index] > NEGLIGIBLE else 0.0


@inner
def fetch_parents(particles: Particles, index: int, out: np.ndarray) -> None:
    if particles.is_resampled:
        count = lanes_in(particles, index)
        gather(page(particles.x, particles.old), particles.ancestors, index * particles.lanes, out, count)
        for i in particles.apart:
            copy(rows_of(page(particles.x, particles.old + index), i, 1), rows_of(out, i, 1), count)
    elif particles.new != particles.old:
        copy(page(particles.x, particles.old + index), out, lanes_in(particles, index))


@inner
def weigh_blocks(particles: Particles) -> tuple[float, float]:
    """Fill `new_shares`. Returns the log of the new weights' total, and their effective sample size."""
    sums, peak, mass, squares = particles.sums, -math.inf, 0.0, 0.0
    for index in range(len(sums)):
        peak = max(peak, sums[index, PEAK])
    for index in range(len(sums)):
        scale = math.exp(sums[index, PEAK] - peak) if len(sums) > 1 else 1.0
        particles.new_shares[index] = scale * sums[index, MASS]
        mass, squares = mass + scale * sums[index, MASS], squares + scale**2 * sums[index, SQUARES]
    for index in range(len(sums)):
        particles.new_shares[index] /= mass
    return peak + math.log(mass), mass**2 / squares


@inner
def accept(particles: Particles, ess: float) -> None:
    """Make the new step the last one."""
    particles.old, particles.is_resampled, particles.ess = particles.new, False, ess
    for index in range(len(particles.sums)):
        particles.masses[index], particles.shares[index] = particles.sums[index, MASS], particles.new_shares[index]


@inner
def resample(particles: Particles, first_block: int, end_block: int, offset: float) -> None:
    """This thread's part of systematic resampling, with one `offset` in (0, 1) for all."""
    start, blocks = -offset, len(particles.sums)
    for index in range(blocks):
        stretch, members = particles.count * particles.shares[index], members_of(particles, index)
        end = start + stretch
        if first_block <= index < end_block:
            weights = rows_of(particles.weights, particles.old + index, 1)
            place = index * particles.x.shape[1] * particles.x.shape[2]
            assign_offspring(weights, place, stretch / particles.masses[index], start, end, particles.ancestors)
            for lane in range(0, weights.shape[1], LANES):
                store(weights, 0, lane, where(lane_numbers() + lane < members, 1.0, 0.0))
        start, particles.masses[index], particles.shares[index] = end, members, members / particles.count
    particles.is_resampled, particles.ess = True, particles.count
