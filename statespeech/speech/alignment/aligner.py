"""Forced alignment: the speech model's chain of regimes, held to a transcript."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from os import PathLike
from textwrap import shorten

import numpy as np

from statespeech.speech.alignment import boundaries, confidence
from statespeech.speech.alignment.graph import Graph
from statespeech.speech.alignment.result import Alignment, TranscriptError
from statespeech.speech.hearing.chain import SCALE
from statespeech.speech.hearing.ear import load_ear
from statespeech.speech.hearing.inventory import PHONES, STAGES
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.io.textgrids import Interval, Tier
from statespeech.speech.text import DictionarySource, Word, read_words

BEAM = 90.0
FILLER_COST = 2.2 * SCALE  # in each frame, below the best regime
FASTEST = 40  # phones in a second, which is thrice anyone's rate
LEAST_MATCHED = 0.5  # of the phones
SHORTEST_EXTRA = 20  # frames of speech that are reported if the transcript lacks them


def align(
    audio: Audio | Recording,
    sample_rate: float | None = None,
    *,
    text: str,
    dictionary: DictionarySource = None,
    channel: int | str | None = None,
    model: str | PathLike[str] | None = None,
) -> Alignment:
    """Find the times of the words and phones of an English transcript.

    Args:
        text: what was said, as it is ordinarily written.
        dictionary: a file of pronunciations, or a mapping from words to them, which overrides the shipped one.
        model: a file from `statespeech rebuild ramsay`.

    The other arguments are those of `track`.

    Raises:
        TranscriptError: if most of the transcript is not in the recording. Lesser faults are `mismatches`.
    """
    recording, words, ear = Recording.of(audio, sample_rate, channel), read_words(text, dictionary), load_ear(model)
    sizes = np.array([min(map(len, word.pronunciations), default=0) for word in words])
    refusal = f"The transcript does not match {recording.path or 'the audio'}"
    if not words:
        raise TranscriptError(f"{refusal}: it has no words.")
    if sizes.sum() > FASTEST * recording.duration:
        raise TranscriptError(f"{refusal}: {len(words)} words cannot be said in {recording.duration:.2f} s.")

    evidence = np.concatenate([_with_reduced_and_filler(ear.chain.evidence(block)) for block in ear.listen(recording)])
    is_speech = evidence.argmax(axis=1) >= STAGES
    graph = Graph([word.pronunciations for word in words], (*PHONES, "AH0"))
    posterior = graph.smooth(evidence, BEAM)
    segments, edges = boundaries.expected_edges(posterior, graph.owners)
    numbers, labels = zip(*(graph.segments[segment] for segment in segments))
    times = boundaries.conventional(edges, labels, recording.duration)
    phones = [
        (number, Interval(*span, label)) for number, label, *span in zip(numbers, labels, times, times[1:]) if label
    ]

    # A recording that ends within a word has not said it.
    is_cut = not graph.is_end[posterior.best_regimes[-1]] and labels[-1]
    phones = [(number, phone) for number, phone in phones if not (is_cut and number == numbers[-1])]
    found = {number: [phone for _, phone in group] for number, group in groupby(phones, lambda pair: pair[0])}
    spoken = [Interval(own[0].start, own[-1].end, words[number].label) for number, own in found.items()]
    columns = graph.columns[posterior.best_regimes]
    sureness = confidence.of_words(evidence, columns, list(found.values()))
    matched = sizes[list(found)] @ sureness
    if matched < LEAST_MATCHED * sizes.sum():
        sure = int((sureness > 0.5).sum())
        raise TranscriptError(f"{refusal}: only {sure} of its {len(words)} words were found there.")
    mismatches = [
        *_missing(words, dict(zip(found, spoken)), recording.duration),
        *_extra((columns == graph.filler) & is_speech, spoken, recording.duration),
        *(
            word._replace(label=f"doubtful: {word.label}")
            for word, p in zip(spoken, sureness)
            if p < confidence.DOUBTFUL
        ),
    ]
    guessed = tuple(dict.fromkeys(word.label for word in words if word.is_guessed))
    tiers = Tier(1, "words", spoken), Tier(2, "phones", [phone for _, phone in phones])
    return Alignment(*tiers, sureness, guessed, tuple(sorted(mismatches)), recording.duration)


def _with_reduced_and_filler(evidence: np.ndarray) -> np.ndarray:
    """The dictionary's AH0 stands for any reduced vowel, which the networks hear as AH or as IH."""
    stages = evidence.reshape(len(evidence), -1, STAGES)
    reduced = np.maximum(stages[:, PHONES.index("AH")], stages[:, PHONES.index("IH")])
    return np.c_[evidence, reduced, evidence.max(axis=1) - np.float32(FILLER_COST)]


def _missing(words: Sequence[Word], spoken: dict[int, Interval], duration: float) -> Iterator[Interval]:
    """Each run of words that was not found, between those that were."""
    for is_found, group in groupby(range(len(words)), spoken.__contains__):
        run = list(group)
        if not is_found:
            start = spoken[run[0] - 1].end if run[0] else 0.0
            end = spoken[run[-1] + 1].start if run[-1] + 1 < len(words) else duration
            yield Interval(start, end, "not found: " + shorten(" ".join(words[number].label for number in run), 200))


def _extra(is_unexplained: np.ndarray, spoken: Sequence[Interval], duration: float) -> Iterator[Interval]:
    """The speech in each gap between words, if the filler took enough of it."""
    times = np.flatnonzero(is_unexplained) * boundaries.FRAME
    places = np.searchsorted([edge for word in spoken for edge in word[:2]], times)
    for place, first, count in zip(*np.unique(places, return_index=True, return_counts=True)):
        if place % 2 == 0 and count >= SHORTEST_EXTRA:
            start, end = times[[first, first + count - 1]].round(2).tolist()
            yield Interval(start, min(end, duration), "speech that the transcript lacks")
