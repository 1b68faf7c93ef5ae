"""The front end's layers in JAX, whose gradients train them."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from statespeech.speech.models.resonance.layers import Size, Weights
from statespeech.speech.training.dependencies import jax


class JaxLayers:
    """`Layers` for training: batches (..., T, n), multiplied in floating point."""

    xp: ModuleType = jax.numpy

    def __init__(self, weights: Weights, sizes: Mapping[str, Size]) -> None:
        self.weights, self._sizes = weights, sizes

    def apply(self, name: str, x: Any) -> Any:
        inputs, _, rectified, step = self._sizes[name]
        rows = x.shape[:-1]
        if x.shape[-1] > inputs:
            pieces, reach = x.reshape(*rows, -1, step), inputs // step
            x = self.xp.concatenate([pieces[..., k : k + 1 - reach or None, :] for k in range(reach)], axis=-1)
        out = (x.reshape(-1, inputs) @ self.weights[name] + self.weights[name + "_bias"]).reshape(*rows, -1)
        return self.xp.where(out > 0, out, 0) if rectified else out

    def pool(self, state: Any, audible: Any, spans: np.ndarray, stride: int) -> Any:
        frames = np.arange(state.shape[-2])
        back, between = np.divmod(frames[:, None] - frames, stride)
        mixtures = [((least <= back) & (back <= most) & (between == 0)) / divisor for least, most, divisor in spans]
        state = state * audible[..., None]
        return self.xp.concatenate([mixture.astype(np.float32) @ state for mixture in mixtures], axis=-1)
