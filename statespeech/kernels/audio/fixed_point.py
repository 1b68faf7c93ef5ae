"""A network's layer in 16-bit integers, which processors multiply twice as fast as floats.

Each unit's weights are scaled to a length of 2¹⁶ and each row of inputs to just under 2¹⁵, so by Cauchy and Schwarz
no sum passes 2³¹. Rounding moves an output by about 1e-5 of the product of those two lengths.
"""

from typing import Any

import numpy as np

from statespeech.kernels import aligned, inline, kernel, padded, page, view
from statespeech.kernels._numba.int16 import low_halves, pair_products
from statespeech.kernels._numba.simd import convert, each, load, splat, store, total, where
from statespeech.kernels.audio.float32 import FLOATS, zeros
from statespeech.kernels.maths import FLOAT32_ROUNDER
from statespeech.kernels.tiles import HEIGHT, six_rows

CACHED = 16_384  # bytes of rounded inputs, which stay in the fastest cache while the weights go by
WEIGHT_LENGTH, INPUT_LENGTH = 65_000, np.float32(32_000)


class Layer:
    """x @ weights + bias, for (inputs, outputs) weights. The inputs and `step` must be multiples of 16.

    A row that is longer than the inputs is convolved: a window starts every `step` numbers, and their outputs follow
    each other. Each window's outputs are padded with zeros to a multiple of 16.
    """

    def __init__(self, weights: np.ndarray, bias: np.ndarray, rectified: bool, step: int) -> None:
        inputs, outputs = weights.shape
        weights = np.pad(weights.astype(float), ((0, 0), (0, padded(outputs) - outputs)))
        unit = np.maximum(np.linalg.norm(weights, axis=0) / WEIGHT_LENGTH, np.abs(weights).max(axis=0) / 32_767)
        rounded = np.rint(weights / (unit + 1e-300)).astype(np.int16).reshape(inputs // 2, 2, -1, FLOATS)
        # For each vector of outputs in turn, a row for each pair of inputs.
        self._pairs = aligned((rounded.shape[2], inputs // 2, FLOATS), np.int32)
        self._pairs.view(np.int16).reshape(*self._pairs.shape, 2)[:] = rounded.transpose(2, 0, 3, 1)
        self._unit_and_bias = np.array([unit, np.pad(bias, (0, len(unit) - outputs))], np.float32)
        self._step, self._floor = step, 0.0 if rectified else -np.inf

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The outputs for contiguous float32 rows (T, n)."""
        return _apply(x, self._pairs, self._unit_and_bias, self._step, self._floor)


@kernel
def _apply(x: np.ndarray, pairs: np.ndarray, unit_and_bias: np.ndarray, step: int, floor: float) -> np.ndarray:
    width, outputs = x.shape[1], unit_and_bias.shape[1]
    windows, batch = (width - 2 * pairs.shape[1]) // step + 1, HEIGHT * max(CACHED // (HEIGHT * 2 * width), 1)
    result, rounded = np.empty((len(x), windows * outputs), np.float32), np.empty((batch, width // 2), np.int32)
    starts, units = np.empty(batch * windows, np.uint64), np.empty(batch * windows, np.float32)
    for first in range(0, len(x), batch):
        rows = min(batch, len(x) - first)
        for row in range(rows):
            unit = _length(x, first + row) / INPUT_LENGTH + np.float32(1e-20)
            for window in range(windows):
                starts[row * windows + window] = (row * width + window * step) // 2
                units[row * windows + window] = unit
        for row in range(rows):
            # Adding the rounder leaves the nearest integer in the low bits.
            scale = np.float32(1) / units[row * windows]
            for column in range(0, width, FLOATS):
                store(rounded, row, column // 2, low_halves(load(x, first + row, column) * scale + FLOAT32_ROUNDER))
        out = view(result, first * windows * outputs, rows * windows, outputs)
        for column in range(0, outputs, FLOATS):
            weights, inputs = page(pairs, column // FLOATS), view(rounded, 0, 1, rounded.size)
            for top in range(0, len(out), HEIGHT):
                six, zero = six_rows(top, len(out)), splat(np.int32(0))
                sums = zero, zero, zero, zero, zero, zero
                for k in range(np.uint64(len(weights))):
                    sums = each(_add_pair, (six, sums), (inputs, starts, k, load(weights, k, 0)))
                each(_restore, (six, sums), (units, unit_and_bias, floor, out, column))
    return result


@inline
def _length(x: np.ndarray, row: int) -> Any:
    squares = zeros()
    for column in range(0, x.shape[1], FLOATS):
        squares += load(x, row, column) * load(x, row, column)
    return np.sqrt(total(squares))


@inline
def _add_pair(window: int, running: Any, inputs: np.ndarray, starts: np.ndarray, k: int, weights: Any) -> Any:
    return running + pair_products(weights, splat(inputs[0, starts[window] + k]))


@inline
def _restore(
    window: int, sums: Any, units: np.ndarray, unit_and_bias: np.ndarray, floor: float, out: np.ndarray, column: int
) -> None:
    unit = units[window] * load(unit_and_bias, 0, column)
    value = convert(sums, np.float32) * unit + load(unit_and_bias, 1, column)
    store(out, window, column, where(value > floor, value, floor))
