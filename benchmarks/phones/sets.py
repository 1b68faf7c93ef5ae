"""Sentences with their text, and where people marked them their phones."""

import csv
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import accuracy_sets, accuracy_voices
from statespeech import speech
from statespeech.speech.text import read_words


class Sentence(NamedTuple):
    speaker: str
    recording: speech.Recording
    text: str
    phones: list[speech.Interval]


def _sentence(path: Path, speaker: str, text: str, phones: list, condition: str, seed: int) -> Sentence:
    token = accuracy_sets.degraded(accuracy_voices.recorded(path), condition, np.random.default_rng(seed))
    return Sentence(speaker, speech.Recording(token.samples, token.rate), text, phones)


def timit(data: Path, condition: str = "clean") -> list[Sentence]:
    sentences = []
    for seed, path in enumerate(sorted(data.glob("timit_sample/*.flac"))):
        text = path.with_suffix(".txt").read_text(encoding="utf-8")
        phones = speech.read_textgrid(path.with_suffix(".TextGrid"))[0].intervals
        sentences.append(_sentence(path, path.stem[:5], text, phones, condition, seed))
    return sentences


def learners(data: Path, are_children: bool) -> list[Sentence]:
    """Learners of English in speechocean762, with no phones."""
    folder = data / "speech" / "speechocean762"
    with open(folder / "index.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (int(row["age"]) < 18) == are_children]
    return [_sentence(folder / f"{row['utt']}.wav", row["speaker"], row["text"], [], "clean", 0) for row in rows]


def halves(sentences: list[Sentence]) -> tuple[list[Sentence], list[Sentence]]:
    """Those of every second speaker, who set the constants, and those of the rest."""
    chosen = sorted({sentence.speaker for sentence in sentences})[::2]
    return [one for one in sentences if one.speaker in chosen], [one for one in sentences if one.speaker not in chosen]


def plain(labels: list[str]) -> list[str]:
    return [label.rstrip("012") for label in labels]


def shared(sentence: Sentence, found: list[speech.Interval]) -> list[tuple[int, int]]:
    """The numbers of the phones that both transcriptions have: theirs and ours."""
    theirs, ours = [phone.label for phone in sentence.phones], plain([phone.label for phone in found])
    blocks = SequenceMatcher(None, theirs, ours, autojunk=False).get_matching_blocks()
    return [(i + k, j + k) for i, j, count in blocks for k in range(count)]


def with_wrong_word(sentence: Sentence, others: list[Sentence], rng: np.random.Generator) -> tuple[list[str], int]:
    """Its words with one replaced by a word of another sentence, and that one's number."""
    words = [word.label for word in read_words(sentence.text)]
    strangers = [word.label for word in read_words(" ".join(others[k].text for k in rng.integers(len(others), size=5)))]
    number = int(rng.integers(len(words)))
    words[number] = next(
        word for word in rng.permutation(strangers).tolist() if word.lower() not in sentence.text.lower()
    )
    return words, number
