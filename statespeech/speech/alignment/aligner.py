"""Forced alignment: the speech model's chain of regimes, held to a transcript."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from os import PathLike
from typing import NamedTuple

import numpy as np

from statespeech.speech.alignment import boundaries, confidence, mismatches
from statespeech.speech.alignment.anchors import find_cuts
from statespeech.speech.alignment.graph import Graph, Segment
from statespeech.speech.alignment.result import Alignment, TranscriptError
from statespeech.speech.hearing.ear import Ear, load_ear
from statespeech.speech.hearing.inventory import PHONES, STAGES
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.io.textgrids import Interval, Tier
from statespeech.speech.models.speech_model import SpeechModel
from statespeech.speech.text import DictionarySource, Word, read_words

BEAM, WIDE_BEAM = 65.0, 300.0
FEW_WORDS = 150  # the wide beam holds nearly all of a piece's regimes, so it is for no more than these
FILLER_COST = 1.3  # in each frame, below the best regime's evidence
# Staying in a phone costs 0.46 more in each frame than staying in the filler. So the filler must cost a little less
# than that beside any regime that fits for long, or a tone would be taken for one endless phone.
STEADY_FRAMES, STEADY_COST = 50, 0.42
FASTEST = 40  # phones in a second, which is thrice anyone's rate
LEAST_MATCHED = 0.5  # of the phones


class Placement(NamedTuple):
    """The best path through a transcript."""

    phones: dict[int, list[Interval]]  #: by the number of each word that it holds
    features: np.ndarray  #: a row for each of those, for `confidence`
    is_unexplained: np.ndarray  #: (T,) speech that the filler took


def align(
    audio: Audio | Recording,
    sample_rate: float | None = None,
    *,
    text: str,
    dictionary: DictionarySource = None,
    channel: int | str | None = None,
    model: str | PathLike[str] | SpeechModel | None = None,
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
    recording, words = Recording.of(audio, sample_rate, channel), read_words(text, dictionary)
    sizes = np.array([min(map(len, word.pronunciations), default=0) for word in words])
    refusal = f"The transcript does not match {recording.path or 'the audio'}"
    if not words:
        raise TranscriptError(f"{refusal}: it has no words.")
    if sizes.sum() > FASTEST * recording.duration:
        raise TranscriptError(f"{refusal}: {len(words)} words cannot be said in {recording.duration:.2f} s.")

    placed = place(recording, words, load_ear(model))
    sureness = confidence.of_words(placed.features)
    if sizes[list(placed.phones)] @ sureness < LEAST_MATCHED * sizes.sum():
        raise TranscriptError(f"{refusal}: {(sureness > 0.5).sum()} of its {len(words)} words were found there.")
    spoken = {number: Interval(own[0].start, own[-1].end, words[number].label) for number, own in placed.phones.items()}
    return Alignment(
        Tier(1, "words", list(spoken.values())),
        Tier(2, "phones", [phone for own in placed.phones.values() for phone in own]),
        sureness,
        tuple(dict.fromkeys(word.label for word in words if word.is_guessed)),
        mismatches.find(words, spoken, placed.phones, sureness, placed.is_unexplained, recording.duration),
        recording.duration,
    )


def place(recording: Recording, words: Sequence[Word], ear: Ear) -> Placement:
    """Listen, smooth the transcript's regimes, and read off the phones."""
    blocks = ((_with_reduced_and_filler(ear.chain.evidence(logs)), change) for logs, change in ear.listen(recording))
    evidence, change = map(np.concatenate, zip(*blocks))
    pieces = pairwise(find_cuts(evidence, ear.chain.bigram, words))
    paths = [_best_path(evidence, words, range(a, b), range(i, j)) for (a, i), (b, j) in pieces]
    segments = [segment for path in paths for segment in path.segments]
    edges = np.concatenate([*(path.edges[:-1] for path in paths), paths[-1].edges[-1:]])
    columns = np.concatenate([path.columns for path in paths])
    times = boundaries.refined(edges, [segment.phone for segment in segments], change, recording.duration)
    said = [(word, Interval(a, b, phone)) for (word, phone), a, b in zip(segments, times, times[1:]) if phone]
    phones = {word: [phone for _, phone in own] for word, own in groupby(said, lambda pair: pair[0])}
    is_unexplained = (columns == evidence.shape[1] - 1) & (evidence.argmax(axis=1) >= STAGES)
    return Placement(phones, confidence.features(evidence, columns, list(phones.values())), is_unexplained)


class _Path(NamedTuple):
    segments: list[Segment]
    edges: np.ndarray  # in frames
    columns: np.ndarray  # of the evidence, in each frame


def _best_path(evidence: np.ndarray, words: Sequence[Word], frames: range, numbers: range) -> _Path:
    """Of the numbered words, through these frames."""
    graph = Graph([words[number].pronunciations for number in numbers], (*PHONES, "AH0"))
    posterior = graph.smooth(evidence[frames.start : frames.stop], BEAM)
    # In speech that the transcript lacks, paths that spend its words early can push the right one out of the beam.
    if len(numbers) <= FEW_WORDS and (graph.columns[posterior.best_regimes] == graph.filler).any():
        posterior = graph.smooth(evidence[frames.start : frames.stop], WIDE_BEAM)
    path, edges = boundaries.expected_edges(posterior, graph.owners)
    segments = [graph.segments[number] for number in path]
    # If the frames end before a word does, it was not said.
    unfinished = None if graph.is_end[posterior.best_regimes[-1]] else segments[-1].word
    segments = [Segment(numbers.start + word, "" if word == unfinished else phone) for word, phone in segments]
    return _Path(segments, frames.start + edges, graph.columns[posterior.best_regimes])


def _with_reduced_and_filler(evidence: np.ndarray) -> np.ndarray:
    """Two more columns. The dictionary's AH0 stands for any reduced vowel, which the networks hear as AH or as IH."""
    stages = evidence.reshape(len(evidence), -1, STAGES)
    reduced = np.maximum(stages[:, PHONES.index("AH")], stages[:, PHONES.index("IH")])
    best, firsts = evidence.max(axis=1), np.arange(0, len(evidence), STEADY_FRAMES)
    shortfalls = np.add.reduceat(best, firsts) - np.add.reduceat(evidence[:, STAGES:], firsts).max(axis=1)
    costs = np.minimum(shortfalls / np.diff(firsts, append=len(best)) + STEADY_COST, FILLER_COST, dtype=np.float32)
    return np.c_[evidence, reduced, best - costs.repeat(STEADY_FRAMES)[: len(best)]]
