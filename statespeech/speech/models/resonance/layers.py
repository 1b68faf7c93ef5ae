"""What the front end's two networks are made of. Each is written once, against `Layers`, for tracking and training."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from statespeech.kernels.audio import fixed_point
from statespeech.kernels.audio.float32 import FLOATS
from statespeech.kernels.audio.pooling import pool_rows

Weights = Mapping[str, Any]  # each layer's (inputs, outputs) under its name, and (outputs,) under name + "_bias"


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

    def pool(self, state: Any, audible: Any, spans: np.ndarray, stride: int) -> Any:
        """Sums of the states of the frames that are `audible`, side by side.

        Each row of `spans` gives the least and the most strides back that one sum reaches, and its divisor.
        """


class FixedPointLayers:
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

    def pool(self, state: np.ndarray, audible: np.ndarray, spans: np.ndarray, stride: int) -> np.ndarray:
        return pool_rows(state, audible, spans, stride)
