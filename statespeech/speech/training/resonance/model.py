"""Train every network of the `resonance` model from one seed, on synthetic data alone."""

import numpy as np

from statespeech.speech.training.resonance.front_end import train_coarse_network, train_fine_network
from statespeech.speech.training.resonance.shape_prior import MEASURED
from statespeech.speech.training.resonance.tract import train_tract

COARSE_STEPS, FINE_STEPS, TRACT_STEPS = 13_000, 8000, 40_000


def train(seed: int = 0, effort: float = 1.0) -> dict[str, np.ndarray]:
    """The arrays for `model.build`. `effort` scales every network's steps."""
    first = train_coarse_network(np.random.default_rng([0, seed]), round(COARSE_STEPS * effort))
    second = train_fine_network(np.random.default_rng([1, seed]), first, round(FINE_STEPS * effort))
    return first | second | train_tract(np.random.default_rng([2, seed]), MEASURED, round(TRACT_STEPS * effort))
