"""The end of a classical Runge–Kutta step, and the sums of squares that show its error, in one pass.

`stages` holds the blocks of the slopes k₁ to k₄, and then a constant force. The velocity is (k₁ + 2 k₂ + 2 k₃ + k₄) / 6
plus the force, the change is k₄ - k₁, and the bend is k₁ - k₂ - k₃ + k₄, about (rate × step)² / 4 of the velocity.
A size is the sum of the squares of the three.
"""

from typing import Any

import numpy as np

from statespeech.kernels import LANES, inline, page
from statespeech.kernels._numba.simd import first, load, splat, store, total
from statespeech.kernels.blocks import within

FORCE = 4


@inline
def _velocity_change_bend(stages: np.ndarray, row: int, lane: int) -> Any:
    start, end = load(page(stages, 0), row, lane), load(page(stages, 3), row, lane)
    middles = load(page(stages, 1), row, lane) + load(page(stages, 2), row, lane)
    velocity = (start + end + 2 * middles) * (1 / 6) + load(page(stages, FORCE), row, lane)
    return velocity, end - start, start + end - middles


@inline
def _squares(velocity: Any, change: Any, bend: Any) -> Any:
    return bend * bend, velocity * velocity + change * change + bend * bend


@inline
def leading_sums(stages: np.ndarray, row: int, lanes: int) -> tuple[float, float, float, float, float]:
    """Σ bend² and Σ size over the first few lanes; and the very first's velocity, change and size."""
    velocity, change, bend = _velocity_change_bend(stages, row, 0)
    bends, sizes = _squares(velocity, change, bend)
    bends_sum, sizes_sum = total(within(bends, 0, 0, lanes)), total(within(sizes, 0, 0, lanes))
    return bends_sum, sizes_sum, first(velocity), first(change), first(sizes)


@inline
def advance_row(
    stages: np.ndarray, x: np.ndarray, row: int, step: float, shared: float, count: int
) -> tuple[float, float, float]:
    """x += step × velocity. Returns Σ bend², Σ size and -Σ velocity × change, over all lanes but the first.

    `shared` times the first lane's values are taken from each lane's beforehand.
    """
    velocity, change, bend = _velocity_change_bend(stages, row, 0)
    velocity_0, change_0, bend_0 = shared * first(velocity), shared * first(change), shared * first(bend)
    bends = sizes = brakes = splat(0.0)
    for lane in range(0, count, LANES):
        velocity, change, bend = _velocity_change_bend(stages, row, lane)
        store(x, row, lane, load(x, row, lane) + step * velocity)
        bend, size = _squares(velocity - velocity_0, change - change_0, bend - bend_0)
        brake = (velocity_0 - velocity) * (change - change_0)
        if lane == 0 or lane + LANES > count:
            bend, size, brake = (
                within(bend, lane, 1, count),
                within(size, lane, 1, count),
                within(brake, lane, 1, count),
            )
        bends, sizes, brakes = bends + bend, sizes + size, brakes + brake
    return total(bends), total(sizes), total(brakes)


@inline
def diverges(stages: np.ndarray, limit: float, count: int) -> bool:
    """Whether rate × step exceeds the limit, as it is by that that the slopes' changes grow, over the first lanes."""
    for row in range(stages.shape[1]):
        early = middle = splat(0.0)
        for lane in range(0, count, LANES):
            k2 = load(page(stages, 1), row, lane)
            early += within(abs(k2 - load(page(stages, 0), row, lane)), lane, 0, count)
            middle += within(abs(load(page(stages, 2), row, lane) - k2), lane, 0, count)
        if total(2 * middle - limit * early) > 0:
            late = 0.0
            for lane in range(count):
                late += abs(stages[3, row, lane] - stages[2, row, lane])
            if not late < limit * total(middle):
                return True
    return False


@inline
def row_sum(x: np.ndarray, row: int, count: int) -> float:
    running = splat(0.0)
    for lane in range(0, count, LANES):
        running += within(load(x, row, lane), lane, 0, count)
    return total(running)


@inline
def squared_difference(x: np.ndarray, y: np.ndarray, row: int, count: int) -> tuple[float, float]:
    """Σ (x - y)² and Σ (x² + y²) / 2, along a row."""
    differences = sizes = splat(0.0)
    for lane in range(0, count, LANES):
        a, b = within(load(x, row, lane), lane, 0, count), within(load(y, row, lane), lane, 0, count)
        differences += (a - b) * (a - b)
        sizes += (a * a + b * b) * 0.5
    return total(differences), total(sizes)
