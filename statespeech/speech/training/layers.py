"""Train networks that are written against `Layers`."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from tqdm import tqdm

from statespeech.speech.models.resonance.layers import Layers, Size, Weights
from statespeech.speech.training.dependencies import jax, optax
from statespeech.speech.training.mlp import Batches, descend

STEPS_PER_CALL = 20


class JaxLayers(Layers):
    """Layers with gradients: batches (..., T, n), multiplied in floating point."""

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
        state = state * audible[..., None]
        return self.xp.concatenate([self._summed(state, a, b, stride) / divisor for a, b, divisor in spans], axis=-1)

    def _summed(self, state: Any, least: int, most: int, stride: int) -> Any:
        if least == most:  # a shift costs a fraction of a product
            padding = [(0, 0, 0)] * (state.ndim - 2) + [(least * stride, -least * stride, 0), (0, 0, 0)]
            return jax.lax.pad(state, np.float32(0), padding)
        frames = np.arange(state.shape[-2])
        back, between = np.divmod(frames[:, None] - frames, stride)
        return ((least <= back) & (back <= most) & (between == 0)).astype(np.float32) @ state


def initial_weights(sizes: Mapping[str, Size], rng: np.random.Generator) -> dict[str, np.ndarray]:
    layers = {}
    for name, (inputs, outputs, *_) in sizes.items():
        gain = 0.2 if name.startswith(("update", "onset", "output", "answer")) else 1.3
        layers[name] = rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs)).astype(np.float32)
        layers[name + "_bias"] = np.zeros(outputs, np.float32)
    return layers


def muon(loss: Callable[..., Any], layers: Any, batches: Batches, steps: int, rate: float) -> dict[str, np.ndarray]:
    """Minimise by Muon, which needs about half the examples that Adam does."""
    warm = 1 + steps // 50
    ramps = [optax.linear_schedule(0, rate, warm), optax.linear_schedule(rate, 0, steps - warm)]
    optimiser = optax.contrib.muon(optax.join_schedules(ramps, [warm]), ns_steps=4, beta=0.9, weight_decay=0.02)
    progress = tqdm(batches, "Training", steps // STEPS_PER_CALL, unit_scale=STEPS_PER_CALL, disable=None)
    return descend(loss, layers, optimiser, progress)
