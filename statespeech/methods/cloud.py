"""Weighted particles in blocks, shared between threads, with the state of the last step kept beside the next."""

import math

import numpy as np

from statespeech.kernels.blocks import BLOCK, copy
from statespeech.kernels.jit import inline, inner
from statespeech.kernels.memory import block, page, rows_of
from statespeech.kernels.resampling import assign_offspring, gather
from statespeech.kernels.simd import LANES, lane_numbers, padded, store, where
from statespeech.kernels.structs import Integers, Matrices, Matrix, Struct, Vector, struct
from statespeech.kernels.weighted import NEGLIGIBLE

PEAK, MASS, SQUARES, DEMAND = range(4)


@struct
class Cloud(Struct):
    """One thread's view. The first four arrays are shared; every thread works out the same values for the rest."""

    x: Matrices  # the blocks of one step, then those of the other
    weights: Matrix  # a row for each block, in its own units
    sums: Matrix  # for each new block: the PEAK of its log gains, the MASS and SQUARES of its weights, and its DEMAND
    ancestors: Integers
    count: int
    lanes: int  # in each block
    old: int  # where the last step's blocks start
    new: int
    resampled: bool  # if so, the parents are x[ancestors]
    ess: float
    masses: Vector  # of the last step's blocks, in their own units
    shares: Vector  # each of those blocks' share of the total weight
    new_shares: Vector


def layout(count: int, rows: int) -> tuple[int, int]:
    """The blocks and the lanes in each. With few rows of states and channels, longer blocks still fit the cache."""
    lanes = min(padded(count), 2 * BLOCK if rows <= 3 else BLOCK)
    return -(-count // lanes), lanes


def clouds(count: int, size: int, lanes: int, team: int) -> list[Cloud]:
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
    }
    return [
        Cloud(
            count=count,
            lanes=lanes,
            old=0,
            new=blocks,
            resampled=False,
            ess=count,
            masses=masses.copy(),
            shares=masses / count,
            new_shares=np.zeros(blocks),
            **shared,
        )
        for _ in range(team)
    ]


def scatter(cloud: Cloud, start: np.ndarray) -> None:
    """Put the particles at `start` (count, d)."""
    lanes = cloud.lanes
    whole, rest = divmod(len(start), lanes)
    cloud.x[:whole, :, :lanes] = start[: whole * lanes].reshape(whole, lanes, start.shape[1]).transpose(0, 2, 1)
    if rest:
        cloud.x[whole, :, :rest], cloud.x[whole, :, rest:] = start[-rest:].T, start[-1, :, None]


@inline
def members_of(cloud: Cloud, index: int) -> int:
    return min(cloud.lanes, cloud.count - index * cloud.lanes)


@inline
def lanes_in(cloud: Cloud, index: int) -> int:
    """The lanes to work on in a block: its particles, rounded up with weightless copies."""
    return (members_of(cloud, index) + LANES - 1) & -LANES


@inline
def enough(cloud: Cloud) -> float:
    """The effective sample size that a step should leave at least."""
    return min(3 * math.sqrt(cloud.count), cloud.ess / 3)


@inline
def make_room(cloud: Cloud, may_repeat: bool) -> None:
    """Choose where the new blocks go: over the old ones if nothing will read those again, which spares the cache."""
    cloud.new = len(cloud.sums) - cloud.old if may_repeat or cloud.resampled else cloud.old


@inline
def normaliser(cloud: Cloud, index: int) -> float:
    """What turns the weights in one of the last step's blocks into shares of the total."""
    return cloud.shares[index] / cloud.masses[index] if cloud.shares[index] > NEGLIGIBLE else 0.0


@inner
def fetch_parents(cloud: Cloud, index: int, out: np.ndarray) -> None:
    if cloud.resampled:
        gather(page(cloud.x, cloud.old), cloud.ancestors, index * cloud.lanes, out, lanes_in(cloud, index))
    elif cloud.new != cloud.old:
        copy(page(cloud.x, cloud.old + index), out, lanes_in(cloud, index))


@inner
def weigh_blocks(cloud: Cloud) -> tuple[float, float]:
    """Fill `new_shares`. Returns the log of the new weights' total, and their effective sample size."""
    sums, peak, mass, squares = cloud.sums, -math.inf, 0.0, 0.0
    for index in range(len(sums)):
        peak = max(peak, sums[index, PEAK])
    for index in range(len(sums)):
        scale = math.exp(sums[index, PEAK] - peak)
        cloud.new_shares[index] = scale * sums[index, MASS]
        mass, squares = mass + scale * sums[index, MASS], squares + scale**2 * sums[index, SQUARES]
    for index in range(len(sums)):
        cloud.new_shares[index] /= mass
    return peak + math.log(mass), mass**2 / squares


@inner
def accept(cloud: Cloud, ess: float) -> None:
    """Make the new step the last one."""
    cloud.old, cloud.resampled, cloud.ess = cloud.new, False, ess
    for index in range(len(cloud.sums)):
        cloud.masses[index], cloud.shares[index] = cloud.sums[index, MASS], cloud.new_shares[index]


@inner
def resample(cloud: Cloud, first_block: int, end_block: int, offset: float) -> None:
    """This thread's part of systematic resampling, with one `offset` in (0, 1) for all."""
    start, blocks = -offset, len(cloud.sums)
    for index in range(blocks):
        stretch, members = cloud.count * cloud.shares[index], members_of(cloud, index)
        end = start + stretch
        if first_block <= index < end_block:
            weights = rows_of(cloud.weights, cloud.old + index, 1)
            place = index * cloud.x.shape[1] * cloud.x.shape[2]
            assign_offspring(weights, place, stretch / cloud.masses[index], start, end, cloud.ancestors)
            for lane in range(0, weights.shape[1], LANES):
                store(weights, 0, lane, where(lane_numbers() + lane < members, 1.0, 0.0))
        start, cloud.masses[index], cloud.shares[index] = end, members, members / cloud.count
    cloud.resampled, cloud.ess = True, cloud.count
