"""Grapheme-to-phoneme conversion by a joint-sequence model (Bisani and Ney, 2008).

A word and its pronunciation are one sequence of graphones, each a letter with the zero, one or two phones that it
stands for. A back-off n-gram gives that sequence's probability, and a beam search finds the likeliest for a spelling.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from statespeech.archives import read_arrays
from statespeech.speech.text.dictionary import Pronunciation

WEIGHTS = Path(__file__).parents[1] / "weights" / "pronunciation.npz"
BOUNDARY = 0  # the graphone before and after a word
NATS = 0.125  # the step in which logarithms are stored
BEAM = 40
GUESSES = 3
LEAST_ODDS = 0.05  # of a guess that is kept, against the best


class JointSequenceModel:
    """The n-grams as a trie in breadth-first order, whose root is node 0."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        graphones = [str(graphone).split() for graphone in arrays["graphones"]]
        self.letters = np.array([letter for letter, *_ in graphones])
        self.phones = [tuple(phones) for _, *phones in graphones]
        self.stresses = np.array([sum(phone.endswith("1") for phone in phones) for phones in self.phones])
        self.log_probability = -NATS * arrays["cost"]
        self.log_backoff = -NATS * arrays["backoff_cost"]
        children = arrays["children"]
        parent = np.append(0, np.repeat(np.arange(len(children)), children))
        symbol = arrays["symbol"].astype(int)
        self.keys = parent * len(graphones) + symbol
        self.keys[0] = -1
        self.suffix = np.zeros(len(parent), int)  # the node of the n-gram without its first graphone
        ends = np.cumsum(arrays["level_sizes"])
        for level in map(slice, ends[1:], ends[2:]):
            self.suffix[level] = self._child(self.suffix[parent[level]], symbol[level])[0]

    def pronounce(self, word: str, is_whole: bool = True) -> tuple[Pronunciation, ...]:
        """The likeliest few pronunciations of a word in small letters, or of the beginning of one."""
        nodes = self._advance(np.array([0]), np.array([BOUNDARY]))[0]
        scores = np.zeros(1)
        paths = np.zeros((1, 0), int)
        for letter in word:
            choices = np.flatnonzero(self.letters == letter)
            origins = np.repeat(np.arange(len(nodes)), len(choices))
            symbols = np.tile(choices, len(nodes))
            nodes, increments = self._advance(nodes[origins], symbols)
            scores = scores[origins] + increments
            best = np.argsort(-scores, kind="stable")[:BEAM]
            nodes, scores = nodes[best], scores[best]
            paths = np.column_stack([paths[origins[best]], symbols[best]])
        if is_whole:
            scores += self._advance(nodes, np.full(len(nodes), BOUNDARY))[1]
            # A word has one primary stress, which an n-gram is too short to know.
            scores += np.log(LEAST_ODDS) * (self.stresses[paths].sum(axis=1) != 1)
        return self._likeliest(paths, scores)

    def _likeliest(self, paths: np.ndarray, scores: np.ndarray) -> tuple[Pronunciation, ...]:
        """Pronunciations that differ only in stress count as one."""
        odds: dict[Pronunciation, float] = {}
        stressed: dict[Pronunciation, Pronunciation] = {}
        for index in np.argsort(-scores, kind="stable"):
            if phones := tuple(phone for symbol in paths[index] for phone in self.phones[symbol]):
                first = stressed.setdefault(tuple(phone.rstrip("012") for phone in phones), phones)
                odds[first] = odds.get(first, 0.0) + np.exp(scores[index] - scores.max())
        ranked = sorted(odds, key=lambda phones: -odds[phones])[:GUESSES]
        return tuple(phones for phones in ranked if odds[phones] >= LEAST_ODDS * odds[ranked[0]])

    def _child(self, nodes: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its index, and whether it exists."""
        keys = nodes * len(self.phones) + symbols
        index = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return index, self.keys[index] == keys

    def _advance(self, nodes: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The node after each symbol, and log P(symbol | node), backing off until the n-gram exists."""
        nodes = nodes.copy()
        scores = np.zeros(len(nodes))
        pending = np.arange(len(nodes))
        while len(pending):
            children, exists = self._child(nodes[pending], symbols[pending])
            scores[pending] += np.where(exists, self.log_probability[children], self.log_backoff[nodes[pending]])
            nodes[pending] = np.where(exists, children, self.suffix[nodes[pending]])
            pending = pending[~exists]
        return nodes, scores


@cache
def shipped_model() -> JointSequenceModel:
    return JointSequenceModel(read_arrays(WEIGHTS))


@lru_cache(maxsize=4096)
def guess(word: str, is_whole: bool = True) -> tuple[Pronunciation, ...]:
    """The shipped model's pronunciations of a word in the letters a to z and the apostrophe."""
    return shipped_model().pronounce(word, is_whole)
