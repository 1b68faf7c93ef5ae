"""Transcribed speech as LibriSpeech publishes it: folders of recordings, each with a file of `NAME words` lines."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from statespeech.speech.alignment.graph import Graph, Pronunciations
from statespeech.speech.hearing.inventory import REGIMES
from statespeech.speech.hearing.mel import RATE
from statespeech.speech.io.audio import Recording
from statespeech.speech.text import read_words
from statespeech.speech.training.ramsay.variants import with_variants

BEAM = 150.0
MOST_HOURS = 50  # a random part of a larger corpus is used, which takes 6 GB


class Sentence:
    """A recording, the chain of its transcript, and once it is aligned each frame's regime."""

    labels: np.ndarray

    def __init__(self, samples: np.ndarray, words: Sequence[Pronunciations], folder: Path) -> None:
        self.sound = np.round(samples * (32_767 / (np.abs(samples).max() + 1e-20))).astype(np.int16)
        self.graph, self.folder = Graph(words), folder

    def samples(self, first: int = 0, end: int | None = None) -> np.ndarray:
        return self.sound[first:end].astype(np.float32)

    def occupancy(self, evidence: np.ndarray, beam: float = BEAM) -> np.ndarray:
        """Each regime's probability (T, REGIMES), given the transcript and log-likelihoods of that shape."""
        # The transcripts are trusted, so the filler is only a last resort.
        found = self.graph.smooth(np.c_[evidence, evidence.max(axis=1) - 30], beam).regime_probabilities.tocoo()
        cells = found.row * (REGIMES + 1) + self.graph.columns[found.col]
        occupancy = np.bincount(cells, found.data, len(evidence) * (REGIMES + 1)).reshape(len(evidence), -1)
        return occupancy[:, :REGIMES].astype(np.float32)


def read_sentences(data: Path, rng: np.random.Generator) -> list[Sentence]:
    """Those under a folder, in a random order."""
    listed = []
    for transcripts in sorted(data.rglob("*.trans.txt")):
        recordings = {path.stem: path for path in transcripts.parent.iterdir()}
        for line in filter(str.strip, transcripts.read_text(encoding="utf-8-sig").splitlines()):
            name, _, text = line.partition(" ")
            if name not in recordings:
                raise ValueError(f"{transcripts} has a line for {name}, but there is no such recording beside it.")
            listed.append((recordings[name], text))
    if not listed:
        raise ValueError(f"{data} holds no transcripts: expected files named *.trans.txt, as in LibriSpeech.")
    sentences, hours = [], 0.0
    for number in tqdm(rng.permutation(len(listed)), "Reading", disable=None):
        path, text = listed[number]
        words = [with_variants(word.pronunciations) for word in read_words(text)]
        sentences.append(Sentence(Recording(path).samples(RATE), words, path.parent))
        if (hours := hours + len(sentences[-1].sound) / RATE / 3600) > MOST_HOURS:
            break
    return sentences
