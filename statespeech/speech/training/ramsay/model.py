"""Train the default model from one seed: h on the tube, and the ear on transcribed speech and synthetic takes."""

from pathlib import Path

import numpy as np

from statespeech.speech.training.ramsay.ear import train_ear
from statespeech.speech.training.ramsay.tract import STEPS, train_tract


def train(seed: int, data: Path, effort: float = 1.0) -> dict[str, np.ndarray]:
    """The arrays for `model.build`. `effort` scales every network's steps."""
    return train_ear(data, seed, effort) | train_tract(seed, round(effort * STEPS))
