"""What the front end's two networks are made of. Each is written once, against `Layers`, for tracking and training."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from statespeech.kernels import kernel
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.audio import fixed_point
from statespeech.kernels.audio.float32 import FLOATS, zeros
from statespeech.kernels.maths import float32_exp, maximum

Weights = Mapping[str, Any]  # each layer's (inputs, outputs) under its name, and (outputs,) under name + "_bias"

SUREST = 20


class Size(NamedTuple):
    """A layer. Given more than its inputs, it is a convolution whose windows start every `step` numbers."""

    inputs: int
    outputs: int
    rectified: bool = False
    step: int = FLOATS


class Layers(Protocol):
    """The operations on frames (..., T, n) from which the networks are built."""

    xp: ModuleType
    weights: Weights

    def apply(self, name: str, x: Any) -> Any:
        """The layer's outputs, perhaps followed by some columns of padding."""

    def recall(self, state: Any, heard: Any, spans: np.ndarray, stride: int) -> Any:
        """Sums of the states of the frames that are `heard`, side by side.

        Each row of `spans` gives the least and the most strides back that one sum reaches, and its divisor.
        """

    def blend(self, scores: Any, values: Any) -> Any:
        """The mean of each row of `values` (N, k), weighted by the softmax of its first k scores within ±SUREST."""


class CompiledLayers:
    """`Layers` for tracking: rows (T, n) of float32, multiplied in fixed point."""

    xp: ModuleType = np

    def __init__(self, weights: Weights, sizes: Mapping[str, Size]) -> None:
        self.weights = weights
        self._layers = {}
        for name, (inputs, outputs, rectified, step) in sizes.items():
            matrix, bias = weights[name], weights[name + "_bias"]
            if (matrix.shape, bias.shape) != ((inputs, outputs), (outputs,)):  # the kernels do not check
                raise ValueError(f"its layer {name!r} has weights {matrix.shape}, and needs ({inputs}, {outputs}).")
            self._layers[name] = fixed_point.Layer(matrix, bias, rectified, step)

    def apply(self, name: str, x: np.ndarray) -> np.ndarray:
        return self._layers[name](x)

    def recall(self, state: np.ndarray, heard: np.ndarray, spans: np.ndarray, stride: int) -> np.ndarray:
        return _recall(state, heard, spans, stride)

    def blend(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        return _blend(scores, values)


@kernel
def _recall(state: np.ndarray, heard: np.ndarray, spans: np.ndarray, stride: int) -> np.ndarray:
    count, width = state.shape
    out = np.empty((count, len(spans) * width), np.float32)
    for t in range(count):
        for k in range(len(spans)):
            least, most = max(spans[k, 0], -((count - 1 - t) // stride)), min(spans[k, 1], t // stride)
            share = np.float32(1 / spans[k, 2])
            for column in range(0, width, FLOATS):
                summed = zeros()
                for back in range(least, most + 1):
                    if heard[np.uint64(t - back * stride)]:
                        summed += load(state, t - back * stride, column)
                store(out, t, k * width + column, summed * share)
    return out


@kernel
def _blend(scores: np.ndarray, values: np.ndarray) -> np.ndarray:
    out, weights = np.empty(len(values), np.float32), np.empty((1, scores.shape[1]), np.float32)
    for row in range(len(values)):
        for k in range(0, values.shape[1], FLOATS):
            store(weights, 0, k, float32_exp(maximum(load(scores, row, k), -SUREST) - SUREST))
        summed = whole = np.float32(0)
        for k in range(values.shape[1]):
            summed += weights[0, k] * values[row, k]
            whole += weights[0, k]
        out[row] = summed / whole
    return out
