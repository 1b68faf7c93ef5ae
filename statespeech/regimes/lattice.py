"""The histories of regimes that a filter entertained, as a graph that can be followed backward.

A node stands for the histories up to one sample that the filter no longer tells apart. An edge leads to it from a node
of the sample before, and carries the share of its weight that came that way. A history's probability, given all the
samples, is then the last node's weight times the shares along it.
"""

import math

import numpy as np

from statespeech.kernels.jit import kernel
from statespeech.kernels.structs import Integers, Matrix, Struct, Vector, struct
from statespeech.methods.faults import require_memory


@struct
class Edges(Struct):
    counts: Integers  # for each sample; the other arrays have one sample's edges after another's
    parents: Integers
    children: Integers
    regimes: Integers  # the child's
    shares: Vector


def edges(samples: int, most: int) -> Edges:
    parents, children, regimes = np.empty((3, most), np.int64)
    counts, shares = np.zeros(samples, np.int64), np.empty(most)
    return Edges(counts=counts, parents=parents, children=children, regimes=regimes, shares=shares)


@kernel
def _spread_backward(edges: Edges, masses: Matrix, probabilities: Matrix) -> None:
    """masses[0] starts as the weights of the last nodes."""
    end, later = len(edges.shares), 0
    for row in range(len(edges.counts) - 1, -1, -1):
        start = end - edges.counts[row]
        for edge in range(start, end):
            mass = masses[later, edges.children[edge]] * edges.shares[edge]
            masses[1 - later, edges.parents[edge]] += mass
            probabilities[row, edges.regimes[edge]] += mass
        for edge in range(start, end):
            masses[later, edges.children[edge]] = 0.0
        end, later = start, 1 - later


@kernel
def _score_forward(edges: Edges, best: Vector, chosen: Vector) -> None:
    """Viterbi's recursion. Leaves the last nodes' scores in `best`, and marks each node's best edge in `chosen`."""
    start = 0
    for count in edges.counts:
        for edge in range(start, start + count):
            chosen[edge] = (best[edges.parents[edge]] if start else 0.0) + math.log(edges.shares[edge])
        for edge in range(start, start + count):
            best[edges.children[edge]] = -math.inf
        for edge in range(start, start + count):
            best[edges.children[edge]] = max(best[edges.children[edge]], chosen[edge])
        for edge in range(start, start + count):
            chosen[edge] = chosen[edge] == best[edges.children[edge]]
        start += count


@kernel
def _trace_back(edges: Edges, chances: Vector, uniforms: Vector, node: int, regimes: Integers) -> None:
    """Follow one history back from the last `node`, taking the edges into each node with these chances."""
    end = len(edges.shares)
    for row in range(len(edges.counts) - 1, -1, -1):
        start, left, taken = end - edges.counts[row], uniforms[row], 0
        for edge in range(start, end):
            if edges.children[edge] == node and chances[edge] > 0 and left >= 0:
                taken, left = edge, left - chances[edge]
        end, node, regimes[row] = start, edges.parents[taken], edges.regimes[taken]


class Lattice:
    def __init__(self, regimes: int) -> None:
        self.regimes, self.size = regimes, 0
        self.pieces: list[dict[str, np.ndarray]] = []

    def extend(self, piece: Edges) -> None:
        used = int(piece.counts.sum())
        self.pieces.append({name: getattr(piece, name)[:used].copy() for name in Edges._arrays})
        self.size += used
        require_memory(5 * self.size, "smoothing the regimes of so many samples", "split the data, or use filter")

    def close(self, weights: np.ndarray) -> None:
        """End with these weights on the last sample's nodes."""
        self.edges = Edges(**{name: np.concatenate([piece[name] for piece in self.pieces]) for name in Edges._arrays})
        self.weights, self.length, self.pieces = weights, len(self.edges.counts), []
        self.width = max(len(weights), self.edges.children.max() + 1)

    def probabilities(self) -> np.ndarray:
        """(T, K): of each regime, given all the samples."""
        masses, probabilities = np.zeros((2, self.width)), np.zeros((self.length, self.regimes))
        masses[0, : len(self.weights)] = self.weights
        _spread_backward(self.edges, masses, probabilities)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def best(self) -> np.ndarray:
        """(T,): the most probable history."""
        scores, chosen, regimes = np.zeros(self.width), np.empty(self.size), np.empty(self.length, np.int64)
        _score_forward(self.edges, scores, chosen)
        with np.errstate(divide="ignore"):
            last = int(np.argmax(scores[: len(self.weights)] + np.log(self.weights)))
        _trace_back(self.edges, chosen, np.zeros(self.length), last, regimes)
        return regimes

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, T) histories from their law given all the samples, spread evenly over each choice."""
        strata = rng.permuted(np.tile(np.arange(count), (self.length + 1, 1)), axis=1)
        uniforms = np.ascontiguousarray(((strata + rng.random(strata.shape)) / count).T)
        totals, histories = np.cumsum(self.weights), np.empty((count, self.length), np.int64)
        for history, draws in zip(histories, uniforms):
            last = int(np.searchsorted(totals, draws[-1] * totals[-1], "right"))
            _trace_back(self.edges, self.edges.shares, draws, last, history)
        return histories
