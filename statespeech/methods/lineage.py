"""Smoothing by descent: a past particle counts for as much as its living descendants weigh."""

from collections import deque
from typing import Any

import numpy as np


class Lineage:
    """The last `depth` generations of particles, and which of each the newest descend from."""

    def __init__(self, depth: int) -> None:
        self.generations: deque[np.ndarray] = deque(maxlen=depth)  # each (count, d)
        self.ancestors = np.zeros((0, 0), np.int32)  # (count, generations)
        self.weights = np.zeros(0)

    def add(self, particles: np.ndarray, weights: np.ndarray, parents: np.ndarray | None) -> None:
        """`parents` are places in the last generation; None if each particle kept its own."""
        self.generations.append(particles)
        older = self.ancestors[:, self.ancestors.shape[1] + 1 - len(self.generations) :]
        ancestors = np.empty((len(weights), len(self.generations)), np.int32)
        if older.size:
            ancestors[:, :-1] = older if parents is None else older[parents]
        ancestors[:, -1] = np.arange(len(weights))
        self.ancestors, self.weights = ancestors, weights

    def recall(self, age: int) -> dict[str, Any]:
        """The law of the generation that is this many samples old, given all the samples since."""
        particles = self.generations[-1 - age]
        weights = np.bincount(self.ancestors[:, -1 - age], self.weights, len(particles))
        mean = weights @ particles
        cov = ((particles - mean).T * weights) @ (particles - mean)
        return {"mean": mean, "std": np.sqrt(np.diag(cov)), "cov": cov, "weights": weights}
