"""Train the phone networks and their chain from transcripts alone, by embedded training.

Each model aligns the sentences, and so labels their frames for the next.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from tqdm import tqdm

from statespeech.speech.hearing.chain import PhoneChain
from statespeech.speech.hearing.inventory import PHONES, REGIMES, STAGES
from statespeech.speech.hearing.network import FULL, QUICK, Design, PhoneNetwork
from statespeech.speech.training.ramsay import flat_start
from statespeech.speech.training.ramsay.augmentation import Augmenter
from statespeech.speech.training.ramsay.networks import train_network
from statespeech.speech.training.ramsay.sentences import Sentence, read_sentences
from statespeech.speech.training.ramsay.takes import random_takes

LABELLERS = ((QUICK, 500), (FULL, 600))  # with their steps
SHIPPED = ((QUICK, 2400), (FULL, 8000))
TAKES = 0.1  # synthetic ones for each sentence


def train_ear(data: Path, seed: int, effort: float = 1.0) -> dict[str, np.ndarray]:
    """The arrays for an `Ear`. `effort` scales every network's steps."""
    rng = np.random.default_rng(seed)
    sentences = read_sentences(data, rng)
    takes = random_takes(round(TAKES * len(sentences)), rng)
    augmenter = Augmenter(sentences + takes, rng)
    gaussians = flat_start.train_gaussians(sentences, rng)
    _label(sentences, lambda samples: flat_start.products(samples) @ gaussians)
    for design, steps in LABELLERS:
        _label(sentences, _labeller(design, train_network(design, augmenter, round(effort * steps)), sentences))
    arrays = {f"chain.{name}": table for name, table in _count(sentences).items()}
    for design, steps in SHIPPED:
        arrays |= train_network(design, augmenter, round(effort * steps))
    return arrays


def _labeller(
    design: Design, arrays: dict[str, np.ndarray], sentences: Sequence[Sentence]
) -> Callable[[np.ndarray], np.ndarray]:
    network, chain = PhoneNetwork(design, arrays), PhoneChain(**_count(sentences))
    return lambda samples: chain.evidence(network(samples))


def _label(sentences: Sequence[Sentence], evidence: Callable[[np.ndarray], np.ndarray]) -> None:
    for sentence in tqdm(sentences, "Aligning", disable=None):
        sentence.labels = sentence.occupancy(evidence(sentence.samples())).argmax(axis=1).astype(np.int16)


def _count(sentences: Sequence[Sentence]) -> dict[str, np.ndarray]:
    """The regimes' frequencies and the phones' bigram, with half a count added to each."""
    frames, pairs = np.full(REGIMES, 0.5), np.full((len(PHONES), len(PHONES)), 0.5)
    for sentence in sentences:
        frames += np.bincount(sentence.labels, minlength=REGIMES)
        phones = sentence.labels // STAGES
        for pair in pairwise(phones[np.diff(phones, prepend=-1) != 0]):
            pairs[pair] += 1
    return {"frequencies": frames / frames.sum(), "bigram": pairs / pairs.sum(axis=1, keepdims=True)}
