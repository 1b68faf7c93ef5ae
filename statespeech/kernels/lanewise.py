"""Operations on a block that give or take one number for each lane, in a block of one row."""

import numpy as np

from statespeech.kernels import LANES, inner
from statespeech.kernels._numba.simd import load, splat, store, where
from statespeech.kernels.maths import log, log_add


@inner
def add_squares(x: np.ndarray, factor: float, out: np.ndarray, count: int) -> None:
    """out += factor Σᵢ xᵢ²"""
    for lane in range(0, count, LANES):
        running = load(out, 0, lane)
        for i in range(len(x)):
            running += factor * load(x, i, lane) * load(x, i, lane)
        store(out, 0, lane, running)


@inner
def scaled_log(row: np.ndarray, factor: float, out: np.ndarray, count: int) -> None:
    for lane in range(0, count, LANES):
        store(out, 0, lane, factor * log(load(row, 0, lane)))


@inner
def softplus(row: np.ndarray, count: int) -> None:
    """row = log(1 + exp(row))"""
    for lane in range(0, count, LANES):
        store(row, 0, lane, log_add(load(row, 0, lane), splat(0.0)))


@inner
def replace_outside(keys: np.ndarray, low: float, high: float, value: float, x: np.ndarray, count: int) -> None:
    """x = value, in the lanes whose key is NaN or outside [low, high]."""
    for i in range(len(x)):
        for lane in range(0, count, LANES):
            key = load(keys, 0, lane)
            store(x, i, lane, where((low <= key) & (key <= high), load(x, i, lane), value))


@inner
def reflect(row: np.ndarray, low: float, high: float, out: np.ndarray, count: int) -> None:
    """out = row, reflected into [low, high]. Where one reflection is not enough, `out` stays as it was."""
    for lane in range(0, count, LANES):
        value = load(row, 0, lane)
        value = where(value < low, 2 * low - value, where(value > high, 2 * high - value, value))
        store(out, 0, lane, where((low <= value) & (value <= high), value, load(out, 0, lane)))


@inner
def snap(x: np.ndarray, target: np.ndarray, tolerances: np.ndarray, is_apart: np.ndarray, count: int) -> None:
    """x = target, in the lanes where every row is that near to it. `is_apart` is 0 there, and 1 elsewhere."""
    for lane in range(0, count, LANES):
        apart = splat(0.0)
        for i in range(len(x)):
            goal = load(target, i, lane)
            apart = where(abs(load(x, i, lane) - goal) <= tolerances[i] + 1e-14 * abs(goal), apart, 1.0)
        for i in range(len(x)):
            store(x, i, lane, where(apart == 0, load(target, i, lane), load(x, i, lane)))
        store(is_apart, 0, lane, apart)
