"""Train a phone network on aligned sentences."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from statespeech.speech.hearing import mel
from statespeech.speech.hearing.network import Design, score
from statespeech.speech.models.resonance.layers import Weights
from statespeech.speech.training.dependencies import jax, optax
from statespeech.speech.training.layers import STEPS_PER_CALL, JaxLayers, initial_weights, muon
from statespeech.speech.training.ramsay.augmentation import Augmenter, masked

BATCH = 32  # stretches
LEARNING_RATE = 0.012


def train_network(design: Design, augmenter: Augmenter, steps: int) -> dict[str, np.ndarray]:
    """The arrays for a `PhoneNetwork`, in float16."""
    initial, batches = initial_weights(design.sizes, augmenter.rng), _batches(design, augmenter, steps)
    weights = muon(partial(_cross_entropy, design), initial, batches, steps, LEARNING_RATE)
    return {f"{design.name}.{name}": array.astype(np.float16) for name, array in weights.items()}


def _batches(design: Design, augmenter: Augmenter, steps: int) -> Iterator[tuple[np.ndarray, ...]]:
    def batch() -> tuple[np.ndarray, ...]:
        powers, labels = augmenter.draw(BATCH)
        logs, audible = map(np.array, zip(*(mel.relative_logs(one, *design.loudness) for one in powers)))
        return masked(logs, augmenter.rng), audible, labels

    for _ in range(0, steps, STEPS_PER_CALL):
        yield tuple(map(np.array, zip(*(batch() for _ in range(STEPS_PER_CALL)))))


def _cross_entropy(design: Design, weights: Weights, logs: Any, audible: Any, labels: Any) -> Any:
    scores = score(JaxLayers(weights, design.sizes), design, logs, audible)
    return optax.softmax_cross_entropy(scores, jax.nn.one_hot(labels, scores.shape[-1])).mean()
