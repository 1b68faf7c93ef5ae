"""Recognise the phones of continuous speech, or place known ones, by the speech model's chain of regimes."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np

import statespeech as ss
from statespeech.speech.alignment import boundaries
from statespeech.speech.alignment.graph import Graph
from statespeech.speech.hearing.chain import best_phones
from statespeech.speech.hearing.inventory import PAUSE, PHONES
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.io.textgrids import Interval, write_textgrid
from statespeech.speech.recognition.evidence import Evidence, by_formants, by_phones
from statespeech.speech.synthesis.score import Score, gestures_of
from statespeech.speech.synthesis.targets import Targets

BEAM = 300.0  # the widest, since every label of a sequence must be placed however badly it fits


@dataclass(frozen=True)
class Decoding:
    """Labelled intervals, with gaps for pauses."""

    intervals: tuple[Interval, ...]
    duration: float  #: of the recording, in seconds
    #: For each interval, every label's probability at its middle, the likeliest first. Those under 0.1% are left out.
    alternatives: tuple[dict[str, float], ...] = ()

    @property
    def labels(self) -> list[str]:
        """The intervals' labels, in order."""
        return [interval.label for interval in self.intervals]

    @property
    def probabilities(self) -> list[float]:
        """That of each interval's own label."""
        return [among.get(label, 0.0) for label, among in zip(self.labels, self.alternatives)]

    def save(self, path: str | PathLike[str]) -> None:
        """Write a TextGrid with one tier, "phones"."""
        write_textgrid({"phones": self.intervals}, self.duration, path)


def decode(
    audio: Audio | Recording,
    sample_rate: float | None = None,
    *,
    sequence: Score | None = None,
    labels: str | Sequence[str] | None = None,
    targets: Targets | None = None,
    channel: int | str | None = None,
    model: str | PathLike[str] | None = None,
) -> Decoding:
    """Find the phones of a recording, with their times and probabilities.

    Args:
        sequence: the phones that were said, if they are known. They are then only placed. Pauses need not be given.
        labels: otherwise, those to choose among. By default, your own `targets` if any, or else all of English.
        targets: your own vowels, as for a `Speaker`. All labels are then told apart by their formants alone.
        model: a file from `statespeech rebuild ramsay`.
    """
    if sequence is not None and labels is not None:
        raise ValueError("Give either the sequence that was said or the labels to choose among, not both.")
    given = sequence if sequence is not None else labels if labels is not None else list(targets or PHONES)
    said = [gesture.label for gesture in gestures_of(given) if gesture.label != PAUSE]
    names, recording = list(dict.fromkeys(said)), Recording.of(audio, sample_rate, channel)
    evidence = by_formants(recording, names, targets, model) if targets else by_phones(recording, names, model)
    inventory = (PAUSE, *names)
    if sequence is None:
        numbers, firsts = best_phones(evidence.logs, evidence.bigram)
        found, edges = [inventory[number] for number in numbers], np.append(firsts, len(evidence.logs)) - 0.5
    else:
        found, edges = _known(evidence, Graph([[[label]] for label in said], inventory), recording)
    times = evidence.times(edges, found, recording.duration)
    intervals = [Interval(a, b, label) for label, a, b in zip(found, times, times[1:]) if label not in ("", PAUSE)]
    if not intervals:
        raise recording.refusal("it has no speech")
    return Decoding(tuple(intervals), recording.duration, tuple(evidence.alternatives(intervals, inventory)))


def _known(evidence: Evidence, graph: Graph, recording: Recording) -> tuple[list[str], np.ndarray]:
    """Every label is placed, so the graph's filler is ruled out."""
    logs = np.c_[evidence.logs, np.full(len(evidence.logs), -np.inf, np.float32)]
    try:
        posterior = ss.forward_backward(graph.regimes, logs, beam=BEAM, columns=graph.columns, end=graph.is_end)
    except ss.NumericalError:
        raise recording.refusal("it has too little speech that fits the sequence") from None
    segments, edges = boundaries.expected_edges(posterior, graph.owners)
    return [graph.segments[segment].phone for segment in segments], edges
