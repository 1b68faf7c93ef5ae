"""What the front end's two networks are made of. Each is written once, against `Layers`, for tracking and training."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from statespeech.kernels.audio import fixed_point
from statespeech.kernels.audio.float32 import FLOATS, pool_rows

Weights = Mapping[str, Any]  # each layer's (inputs, outputs) under its name, and (outputs,) under name + "_bias"


class Size(NamedTuple):
    """A layer. Given more than its inputs, it is a convolution whose windows start every `step` numbers."""

    inputs: int
    outputs: int
    rectified: bool = False
    step: int = FLOATS


class Layers:
    """Operations on rows (T, n) of float32, multiplied in fixed point. Training overrides them in JAX."""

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
        """The layer's outputs, perhaps followed by some columns of padding."""
        return self._layers[name](x)

    def pool(self, state: np.ndarray, audible: np.ndarray, spans: np.ndarray, stride: int) -> np.ndarray:
        """Sums of the `audible` frames' states. A span is the least and the most strides back, and a divisor."""
        return pool_rows(state, audible, spans, stride)
