"""The trellis of a filter's regime histories, for the backward pass, Viterbi's algorithm and pruning.

A node stands for the histories up to one sample that the filter no longer tells apart. An edge leads to it from a node
of the sample before, and carries the share of its weight that came that way. A history's probability, given all the
samples, is then the last node's weight times the shares along it.
"""

import math

import numpy as np

from statespeech.kernels import Empty, Integers, Matrix, Struct, Vector, Zeros, inner, kernel
from statespeech.runtime.faults import require_memory

NEGLIGIBLE = 1e-7  # the probability of a node or an edge, given all the samples


class Edges(Struct):
    counts = Zeros("T", int)  # for each sample; the other arrays have one sample's edges after another's
    parents = Empty("most", int)
    children = Empty("most", int)
    regimes = Empty("most", int)  # the child's
    shares = Empty("most")


class Nodes(Struct):
    """Part of a trellis, with one sample's nodes after another's, and one node's edges after another's."""

    firsts: Integers  # each sample's first node, and then their number
    regimes: Integers
    edges: Integers  # each node's first edge, and then their number
    parents: Integers
    shares: Vector
    weights: Vector  # of the last sample's nodes


@kernel
def _backward_pass(edges: Edges, firsts: Integers, later: Vector, earlier: Vector, probabilities: Matrix) -> None:
    """Sum each regime's smoothed probability. `later` starts as the weights of the last nodes."""
    for row in range(len(probabilities) - 1, -1, -1):
        earlier[:] = 0.0
        for edge in range(firsts[row], firsts[row + 1]):
            mass = later[edges.children[edge]] * edges.shares[edge]
            earlier[edges.parents[edge]] += mass
            probabilities[row, edges.regimes[edge]] += mass
        later, earlier = earlier, later


@kernel
def _viterbi(edges: Edges, firsts: Integers, later: Vector, earlier: Vector, scores: Vector, regimes: Integers) -> None:
    """Score each edge by the best way on to the end, and follow the best. `later` starts as the last log weights."""
    for row in range(len(regimes) - 1, -1, -1):
        earlier[:] = -math.inf
        for edge in range(firsts[row], firsts[row + 1]):
            scores[edge] = later[edges.children[edge]] + math.log(edges.shares[edge])
            earlier[edges.parents[edge]] = max(earlier[edges.parents[edge]], scores[edge])
        later, earlier = earlier, later
    node = 0  # the one parent of the first sample's nodes
    for row in range(len(regimes)):
        for edge in range(firsts[row], firsts[row + 1]):
            if edges.parents[edge] != node:
                scores[edge] = -math.inf
        best = firsts[row] + np.argmax(scores[firsts[row] : firsts[row + 1]])
        regimes[row] = edges.regimes[best]
        node = edges.children[best]


@inner
def _keep_heaviest(masses: np.ndarray, is_needed: np.ndarray, most: int) -> None:
    """Leave at most so many masses above zero, among them all that are needed."""
    least = NEGLIGIBLE / 1.5
    count = most + 1
    while count > most:
        least *= 1.5
        count = 0
        for node in range(len(masses)):
            count += masses[node] > least or is_needed[node] > 0
    for node in range(len(masses)):
        masses[node] = masses[node] if masses[node] > least or is_needed[node] else 0.0


@kernel
def _prune(edges: Edges, firsts: Integers, work: Matrix, most: int, is_kept: Vector) -> None:
    """Mark the likely edges. A kept node always keeps its best edge. work[0] starts as the last nodes' weights."""
    later, earlier, best, is_needed = work[0], work[1], work[2], work[3]
    is_needed[np.argmax(later)] = 1.0
    _keep_heaviest(later, is_needed, most)
    for row in range(len(edges.counts) - 1, -1, -1):
        start, end = firsts[row], firsts[row + 1]
        earlier[:] = is_needed[:] = 0.0
        best[:] = -1.0
        for edge in range(start, end):
            child = edges.children[edge]
            earlier[edges.parents[edge]] += later[child] * edges.shares[edge]
            if later[child] and (best[child] < 0 or edges.shares[edge] > edges.shares[int(best[child])]):
                best[child] = edge
        for node in range(len(later)):
            if later[node]:
                is_kept[int(best[node])] = is_needed[edges.parents[int(best[node])]] = 1.0
        _keep_heaviest(earlier, is_needed, most)
        for edge in range(start, end):
            if earlier[edges.parents[edge]] and later[edges.children[edge]] * edges.shares[edge] > NEGLIGIBLE:
                is_kept[edge] = 1.0
        earlier[:] = 0.0
        for edge in range(start, end):
            earlier[edges.parents[edge]] += is_kept[edge] * later[edges.children[edge]] * edges.shares[edge]
        total = earlier.sum()
        for node in range(len(later)):
            later[node] = max(earlier[node] / total, 1e-300 * is_needed[node])


class Trellis:
    def __init__(self, regimes: int) -> None:
        self.regimes, self.size = regimes, 0
        self.pieces: list[dict[str, np.ndarray]] = []

    def extend(self, piece: Edges) -> None:
        used = int(piece.counts.sum())
        self.pieces.append({name: array[:used].copy() for name, array in piece.arrays().items()})
        self.size += used
        require_memory(5 * self.size, "smoothing the regimes of so many samples", "split the data, or use filter")

    def close(self, weights: np.ndarray) -> None:
        """End with these weights on the last sample's nodes."""
        self.edges = Edges(**{name: np.concatenate([piece[name] for piece in self.pieces]) for name in Edges._arrays})
        self.pieces.clear()
        self.firsts = np.r_[0, np.cumsum(self.edges.counts)]  # each sample's first edge, and then their number
        self.length = len(self.edges.counts)
        self.width = max(len(weights), self.edges.children.max() + 1)
        self.weights = np.pad(weights, (0, self.width - len(weights)))

    def probabilities(self) -> np.ndarray:
        """(T, K): of each regime, given all the samples."""
        probabilities = np.zeros((self.length, self.regimes))
        _backward_pass(self.edges, self.firsts, self.weights.copy(), np.empty(self.width), probabilities)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def best(self) -> np.ndarray:
        """(T,): the most probable history."""
        regimes = np.empty(self.length, np.int64)
        with np.errstate(divide="ignore"):
            _viterbi(self.edges, self.firsts, np.log(self.weights), np.empty(self.width), np.empty(self.size), regimes)
        return regimes

    def likely_nodes(self, most: int) -> Nodes:
        """At most so many for each sample, with the edges between them."""
        whole, is_kept = self.edges, np.zeros(self.size)
        _prune(whole, self.firsts, np.vstack([self.weights, np.zeros((3, self.width))]), most, is_kept)
        kept = np.flatnonzero(is_kept)
        rows = np.searchsorted(self.firsts[1:], kept, "right")
        names, edges, owners = np.unique(
            rows * self.width + whole.children[kept], return_index=True, return_inverse=True
        )
        firsts = np.searchsorted(names, np.arange(self.length + 1) * self.width)
        weights = self.weights[names[firsts[-2] :] % self.width]
        return Nodes(
            firsts=firsts,
            regimes=whole.regimes[kept[edges]],
            edges=np.append(edges, len(kept)),
            parents=np.searchsorted(names, (rows - 1) * self.width + whole.parents[kept]),
            shares=whole.shares[kept] / np.bincount(owners, whole.shares[kept])[owners],
            weights=weights / weights.sum(),
        )
