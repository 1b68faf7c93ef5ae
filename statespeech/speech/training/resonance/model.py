"""Train every network of the default model from one seed, on synthetic data alone."""

import numpy as np

from statespeech.speech.acoustics.shapes import MEASURED
from statespeech.speech.training.resonance.front_end import train_locator, train_refiner
from statespeech.speech.training.resonance.tract import train_tract

LOCATOR_STEPS, REFINER_STEPS, TRACT_STEPS = 13_000, 8000, 40_000


def train(seed: int = 0, effort: float = 1.0) -> dict[str, np.ndarray]:
    """The arrays for `model.build`. `effort` scales every network's steps."""
    first = train_locator(np.random.default_rng([0, seed]), round(LOCATOR_STEPS * effort))
    second = train_refiner(np.random.default_rng([1, seed]), first, round(REFINER_STEPS * effort))
    return first | second | train_tract(np.random.default_rng([2, seed]), MEASURED, round(TRACT_STEPS * effort))
