"""Systematic resampling, block by block. An ancestor is named by where it starts in memory, counted in doubles."""

import math
from typing import Any

import numpy as np

from statespeech.kernels import LANES, Integers, Matrix, inline, inner, kernel, rows_of
from statespeech.kernels._numba.simd import each, load_at, store


@inner
def assign_offspring(
    weights: np.ndarray, place: int, scale: float, start: float, end: float, ancestors: np.ndarray
) -> None:
    """Slot n descends from the particle whose stretch of the line holds n.

    The one row of `weights` covers the line from `start` to `end`, and a particle's stretch is its weight times
    `scale`. The first particle's name is `place`.
    """
    first_slot, end_slot, last = math.ceil(start), min(math.ceil(end), len(ancestors)), weights.shape[1] - 1
    for slot in range(first_slot, end_slot):
        ancestors[np.uint64(slot)] = 0
    while last > 0 and weights[0, last] == 0:
        last -= 1
    # Each particle marks its first slot, where the next overwrites it if it has none. Nothing branches at random.
    # Positions are in fixed point, which adds three times as fast, and nearly one slot ahead, so that they round up.
    bits = 62 - math.frexp(end - start + 2)[1]
    position, unit = max(int((start - first_slot + 1) * (1 << bits)) - 1, 0), scale * (1 << bits)
    for lane in range(last + 1):
        slot = first_slot + (position >> bits)
        if slot >= end_slot:
            break
        ancestors[np.uint64(slot)] = place + lane
        position += int(weights[0, lane] * unit + 0.5)
    ancestor = 0
    for slot in range(first_slot, end_slot):
        ancestor = ancestors[np.uint64(slot)] = max(ancestor, ancestors[np.uint64(slot)])


@kernel
def _assign_all(weights: Matrix, scale: float, offset: float, ancestors: Integers) -> None:
    assign_offspring(weights, 0, scale, -offset, len(ancestors) - offset, ancestors)


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices of the weights, in order."""
    ancestors = np.zeros(count, np.int64)
    _assign_all(weights[None], count / weights.sum(), rng.random(), ancestors)
    return ancestors


@inline
def _ancestor(offset: int, ancestors: np.ndarray, first: int) -> Any:
    return ancestors[np.uint64(first + offset)]


@inner
def gather(first_block: np.ndarray, ancestors: np.ndarray, first: int, out: np.ndarray, count: int) -> None:
    """Copy the ancestors of the slots from `first` on into `out`. Lanes past the last slot repeat it."""
    members = min(count, len(ancestors) - first)
    whole = members & -LANES
    for lane in range(0, whole, LANES):
        columns = each(_ancestor, ((0, 1, 2, 3, 4, 5, 6, 7),), (ancestors, first + lane))
        for i in range(len(out)):
            store(out, i, lane, load_at(first_block, i, columns))
    for lane in range(whole, count):
        for i in range(len(out)):
            out[i, lane] = first_block[i, ancestors[first + min(lane, members - 1)]]


@inner
def scatter(x: np.ndarray, columns: np.ndarray, out: np.ndarray, count: int) -> None:
    """out[:, columns[:count]] = x[:, :count]"""
    for i in range(len(x)):
        row, target = rows_of(x, i, 1), rows_of(out, i, 1)
        for lane in range(count):
            target[0, np.uint64(columns[lane])] = row[0, lane]
