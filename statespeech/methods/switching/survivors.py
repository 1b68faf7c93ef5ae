"""The most probable sequence of regimes, among those that particles have followed."""

import numpy as np

from statespeech.kernels.random import generator_for
from statespeech.methods.switching.trellis import Edges, Trellis

DEPTH = 16  # samples


class Survivors:
    """Viterbi's algorithm with a survivor depth: particles whose last `DEPTH` regimes agree are one node."""

    def __init__(self, regimes: int, count: int) -> None:
        self.trellis, self.weights = Trellis(regimes), np.zeros(0)
        self.codes = generator_for(0, "regimes").integers(2**64, size=regimes, dtype=np.uint64)
        self.labels, self.nodes = np.zeros(1, np.uint64), np.zeros(regimes * count, np.int64)

    def add(self, weights: np.ndarray, parents: np.ndarray, probabilities: np.ndarray) -> None:
        """`weights` and `parents` are (K, count), and the weights are within each regime."""
        regimes = len(self.codes)
        pairs, pair_of = np.unique(self.nodes[parents] * regimes + np.arange(regimes)[:, None], return_inverse=True)
        (old, regime), pair_of = np.divmod(pairs, regimes), pair_of.ravel()
        # A label is a hash of the history, from which the oldest regime is shifted out.
        labels = (self.labels[old] << np.uint64(64 // DEPTH)) + self.codes[regime]
        self.labels, new = np.unique(labels, return_inverse=True)
        masses = np.bincount(pair_of, weights.ravel())
        used = masses > 0
        old, children, regime, masses = old[used], new[used], regime[used], masses[used]
        shares = masses / np.bincount(children, masses)[children]
        counts = np.array([len(shares)], np.int64)
        self.trellis.extend(Edges(counts=counts, parents=old, children=children, regimes=regime, shares=shares))
        self.nodes, self.weights = new[pair_of], (weights * probabilities[:, None]).ravel()

    def best(self) -> np.ndarray:
        self.trellis.close(np.bincount(self.nodes, self.weights))
        return self.trellis.best()
