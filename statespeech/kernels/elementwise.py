"""Arithmetic within each lane of a block, beyond the sums and products of `blocks`. `out` may be an operand."""

import math

import numpy as np

from statespeech.kernels import LANES, inline, inner
from statespeech.kernels._numba.simd import double_zeros, lane_numbers, load, load_double, splat, store, where
from statespeech.kernels.maths import log, log1p, log_add


@inner
def scale(x: np.ndarray, factor: float, out: np.ndarray, count: int) -> None:
    """out = factor x"""
    for row in range(len(out)):
        for lane in range(0, count, LANES):
            store(out, row, lane, factor * load(x, row, lane))


@inner
def combine(a: float, x: np.ndarray, b: float, y: np.ndarray, out: np.ndarray, count: int) -> None:
    """out = a x + b y"""
    for row in range(len(out)):
        for lane in range(0, count, LANES):
            store(out, row, lane, a * load(x, row, lane) + b * load(y, row, lane))


@inline
def add_scaled_sum(x: np.ndarray, factor: float, y: np.ndarray, z: np.ndarray, out: np.ndarray, count: int) -> None:
    """out = x + factor (y + z)"""
    for row in range(len(out)):
        for lane in range(0, count, LANES):
            store(out, row, lane, load(x, row, lane) + factor * (load(y, row, lane) + load(z, row, lane)))


@inline
def fill_columns(values: np.ndarray, out: np.ndarray, only_first: bool, count: int) -> None:
    """Put a vector in every column of `out`, or in the first with zeros in the rest."""
    for lane in range(0, count, LANES):
        is_filled = where(lane_numbers() + lane == 0, 1.0, 0.0) if only_first else splat(1.0)
        for row in range(len(out)):
            store(out, row, lane, is_filled * values[row])


@inline
def fill_evenly(low: float, high: float, out: np.ndarray) -> None:
    """out[0, :LANES] = np.linspace(low, high, LANES)"""
    lanes = lane_numbers()
    store(out, 0, 0, where(lanes == LANES - 1, high, low + (high - low) / (LANES - 1) * lanes))


@inline
def standardise(row: np.ndarray, centre: float, factor: float, only_first: bool, count: int) -> None:
    """row = (row - centre) factor, where the centre may be taken from only the first column."""
    for lane in range(0, count, LANES):
        centres = where(lane_numbers() + lane == 0, centre, 0.0) if only_first else splat(centre)
        store(row, 0, lane, (load(row, 0, lane) - centres) * factor)


@inline
def normal_log_density(
    x: np.ndarray, centres: np.ndarray, factors: np.ndarray, constant: float, out: np.ndarray, count: int
) -> None:
    """out = constant - ½ Σᵢ ((xᵢ - centreᵢ) factorᵢ)², in one row."""
    for lane in range(0, count, 2 * LANES):
        squares = double_zeros()
        for i in range(len(x)):
            residual = (load_double(x, i, lane) - centres[i]) * factors[i]
            squares += residual * residual
        store(out, 0, lane, constant - 0.5 * squares)


@inline
def student_log_density(residuals: np.ndarray, dof: float, constant: float, out: np.ndarray, count: int) -> None:
    """out = constant - ½ (dof + 1) Σᵢ log(1 + rᵢ² / dof), in one row; for an infinite dof, constant - ½ Σᵢ rᵢ²."""
    for lane in range(0, count, LANES):
        misfit = splat(0.0)
        for i in range(len(residuals)):
            square = load(residuals, i, lane) * load(residuals, i, lane)
            misfit += square if dof == math.inf else (dof + 1) * log1p(square / dof)
        store(out, 0, lane, constant - 0.5 * misfit)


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
