"""Metropolis steps among the columns of a block, for many points at once."""

from typing import Any

import numpy as np

from statespeech.kernels import LANES, inline, inner, view
from statespeech.kernels._numba.simd import lane_numbers, load, reinterpret, splat, store, where


@inner
def _repeat(rows: np.ndarray, count: int) -> None:
    for i in range(len(rows)):
        for lane in range(0, count + LANES, min(count, LANES)):
            store(rows, i, count + lane, load(rows, i, lane))


@inline
def _cost(points: np.ndarray, lane: int, columns: np.ndarray, column: int) -> Any:
    cost = load(columns, len(points), column)
    for i in range(len(points)):
        miss = load(points, i, lane) - load(columns, i, column)
        cost += miss * miss
    return cost


@inner
def shifted_metropolis(
    points: np.ndarray, own: np.ndarray, offers: np.ndarray, slacks: np.ndarray, shifts: np.ndarray, chosen: np.ndarray
) -> None:
    """A column [centre; c] of `offers` costs a point |point - centre|² + c. `own` has each point's `chosen` column.

    For each shift in the first half of `shifts`, point n is offered column n + shift, cyclically. It moves there if the
    cost rises by less than a slack, which the second half picks likewise. `offers` and `slacks` need twice the room.
    """
    count = len(chosen)
    rounds = len(shifts) // 2
    indices = view(chosen, 0, 1, count)
    _repeat(slacks, count)
    _repeat(offers, count)
    for lane in range(0, count, LANES):
        current = _cost(points, lane, own, lane)
        taken = splat(-1.0)
        for k in range(rounds):
            cost = _cost(points, lane, offers, lane + shifts[k])
            moves = cost - load(slacks, 0, lane + shifts[np.uint64(rounds + k)]) < current
            current = where(moves, cost, current)
            taken = where(moves, splat(float(shifts[k])), taken)
        columns = taken + lane_numbers() + lane
        columns = reinterpret(where(columns < count, columns, columns - count) + 2.0**52, np.int64) & (2**52 - 1)
        store(indices, 0, lane, where(taken < 0, load(indices, 0, lane), columns))
