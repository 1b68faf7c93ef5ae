"""Say where a transcript and its recording part."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from textwrap import shorten

import numpy as np

from statespeech.speech.alignment.boundaries import FRAME
from statespeech.speech.alignment.graph import ANY_SOUND
from statespeech.speech.io.textgrids import Interval
from statespeech.speech.text import Word

DOUBTFUL = 0.1  # a word's confidence
LONGEST_PHONE = 2.0  # seconds; one that is longer is more often a tone or a hum than a held sound
SHORTEST_EXTRA = 20  # frames of speech that are reported if the transcript lacks them


def find(
    words: Sequence[Word],
    spoken: Mapping[int, Interval],
    phones: Mapping[int, Sequence[Interval]],
    confidence: np.ndarray,
    is_unexplained: np.ndarray,
    duration: float,
) -> tuple[Interval, ...]:
    """In order of time. `spoken` and `phones` are of the words that were found, by their numbers."""
    found = list(spoken.values())
    doubtful = [word._replace(label=f"doubtful: {word.label}") for word, p in zip(found, confidence) if p < DOUBTFUL]
    doubtful += [
        Interval(start, end, f"very long: {phone} in {spoken[number].label}")
        for number, own in phones.items()
        for start, end, phone in own
        if end - start > LONGEST_PHONE and phone != ANY_SOUND
    ]
    return tuple(sorted([*doubtful, *_missing(words, spoken, duration), *_extra(is_unexplained, found, duration)]))


def _missing(words: Sequence[Word], spoken: Mapping[int, Interval], duration: float) -> Iterator[Interval]:
    """Each run of words that was not found, between those that were."""
    for is_found, group in groupby(range(len(words)), spoken.__contains__):
        run = list(group)
        if not is_found:
            start = spoken[run[0] - 1].end if run[0] else 0.0
            end = spoken[run[-1] + 1].start if run[-1] + 1 < len(words) else duration
            yield Interval(start, end, shorten(" ".join(["not found:", *(words[k].label for k in run)]), 200))


def _extra(is_unexplained: np.ndarray, found: Sequence[Interval], duration: float) -> Iterator[Interval]:
    """The speech in each gap between words, if the filler took enough of it."""
    times = np.flatnonzero(is_unexplained) * FRAME
    places = np.searchsorted([edge for word in found for edge in word[:2]], times)
    for place, first, count in zip(*np.unique(places, return_index=True, return_counts=True)):
        if place % 2 == 0 and count >= SHORTEST_EXTRA:
            start, end = times[[first, first + count - 1]].round(2).tolist()
            yield Interval(start, min(end, duration), "speech that the transcript lacks")
