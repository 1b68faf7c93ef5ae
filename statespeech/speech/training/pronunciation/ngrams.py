"""A back-off n-gram: modified Kneser–Ney smoothing (Chen and Goodman), pruned by weighted difference (Seymore and
Rosenfeld)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statespeech.speech.text.joint_sequence import BOUNDARY, NATS


class Trie(NamedTuple):
    """Every n-gram of the data, in breadth-first order. Node 0 is the empty one."""

    order: np.ndarray
    parent: np.ndarray  #: the n-gram without its last symbol
    suffix: np.ndarray  #: and without its first
    symbol: np.ndarray
    occurrences: np.ndarray


def fit_ngram(sequences: Sequence[Sequence[int]], order: int, size: int) -> dict[str, np.ndarray]:
    """The arrays of a `JointSequenceModel` with about `size` n-grams."""
    trie = _count(sequences, order)
    probability, backoff = _kneser_ney(trie)
    kept = _pruned(trie, probability, backoff, size)
    below = kept[1:]
    left = 1 - np.bincount(trie.parent[below], probability[below], len(probability))
    left_in_suffix = 1 - np.bincount(trie.parent[below], probability[trie.suffix[below]], len(probability))
    backoff = np.maximum(left, 1e-9) / np.maximum(left_in_suffix, 1e-9)
    return {
        "level_sizes": np.bincount(trie.order[kept]),
        "children": np.bincount(trie.parent[below], minlength=len(probability))[kept].astype(np.uint16),
        "symbol": trie.symbol[kept].astype(np.uint16),
        "cost": _quantised(probability[kept]),
        "backoff_cost": _quantised(backoff[kept]),
    }


def _count(sequences: Sequence[Sequence[int]], order: int) -> Trie:
    text = np.array([symbol for sequence in sequences for symbol in (BOUNDARY, *sequence, BOUNDARY)])
    depth = np.concatenate([np.arange(len(sequence) + 2) for sequence in sequences])
    symbols = text.max() + 1
    levels = [np.zeros((len(Trie._fields), 1), int)]
    ending = np.zeros(len(text), int)  # the node of the longest n-gram so far that ends at each place
    for n in range(1, order + 1):
        places = np.flatnonzero(depth >= n - 1)
        keys = ending[places - 1] * symbols + text[places]
        keys, first, index, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        levels.append(np.array([np.full(len(keys), n), keys // symbols, ending[places[first]], keys % symbols, counts]))
        ending[places] = sum(level.shape[1] for level in levels[:-1]) + index
    return Trie(*np.hstack(levels))


def _kneser_ney(trie: Trie) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's interpolated probability, and the weight that it gives to its suffix as a context."""
    nodes = len(trie.order)
    continuations = np.bincount(trie.suffix[1:], minlength=nodes)
    counts = np.where(continuations > 0, continuations, trie.occurrences)
    probability = np.full(nodes, 1 / np.sum(trie.order == 1))
    backoff = np.ones(nodes)
    for n in range(1, trie.order[-1] + 1):
        level = np.flatnonzero(trie.order == n)
        parent = trie.parent[level]
        discount = _discounts(counts[level])
        total = np.bincount(parent, counts[level])[parent]
        backoff[parent] = np.bincount(parent, discount)[parent] / total
        probability[level] = (counts[level] - discount) / total + backoff[parent] * probability[trie.suffix[level]]
    return probability, backoff


def _discounts(counts: np.ndarray) -> np.ndarray:
    """D_k = k − (k + 1) Y n_{k+1} / n_k with Y = n_1 / (n_1 + 2 n_2), where n_k n-grams have count k, up to 3."""
    n = np.bincount(np.minimum(counts, 5), minlength=6) + 1
    k = np.minimum(counts, 3)
    return np.clip(k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k], 0.1, k)


def _pruned(trie: Trie, probability: np.ndarray, backoff: np.ndarray, size: int) -> np.ndarray:
    """The nodes that add most to the likelihood, with their prefixes and suffixes."""
    backed_off = backoff[trie.parent] * probability[trie.suffix]
    worth = trie.occurrences[trie.parent] * probability * np.log(probability / backed_off)
    worth[trie.order <= 1] = np.inf
    for n in range(trie.order[-1], 1, -1):
        level = trie.order == n
        np.maximum.at(worth, trie.parent[level], worth[level])
        np.maximum.at(worth, trie.suffix[level], worth[level])
    return np.flatnonzero(worth >= np.sort(worth)[-size:][0])


def _quantised(probability: np.ndarray) -> np.ndarray:
    return np.clip(np.round(-np.log(probability) / NATS), 0, 255).astype(np.uint8)
