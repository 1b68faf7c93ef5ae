"""Align one recording: whole, or utterance by utterance with each speaker on their own channel."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from statespeech import speech
from statespeech.corpus.alignment.transcripts import utterance_speakers
from statespeech.speech.io.audio import Sound
from statespeech.speech.io.channels import named_channel, only_channel
from statespeech.speech.io.textgrids import Interval, TextGrid
from statespeech.speech.measurement.speakers import Speaker, assign_channels, channel_levels
from statespeech.speech.measurement.time_offset import offset_of

type Aligner = Callable[..., speech.Alignment]  # `speech.align`, with its dictionary and model


@dataclass
class AlignedSpeaker:
    """What one speaker says, in the audio's time."""

    name: str = ""
    words: list[Interval] = field(default_factory=list)
    phones: list[Interval] = field(default_factory=list)
    confidence: list[float] = field(default_factory=list)
    mismatches: list[Interval] = field(default_factory=list)

    def add(self, alignment: speech.Alignment, start: float = 0.0) -> None:
        """Append the alignment of the audio from `start` on."""
        self.words += _moved(alignment.words.intervals, start)
        self.phones += _moved(alignment.phones.intervals, start)
        self.confidence += alignment.confidence.tolist()
        self.mismatches += _moved(alignment.mismatches, start)

    def tiers(self) -> dict[str, list[Interval]]:
        """By the names that the Montreal Forced Aligner gives them."""
        prefix = f"{self.name} - " if self.name else ""
        return {f"{prefix}words": self.words, f"{prefix}phones": self.phones}


def align_whole(sound: Sound, text: str, channel: int | str | None, align: Aligner) -> list[AlignedSpeaker]:
    """One speaker, who says all of the text."""
    aligned = AlignedSpeaker()
    aligned.add(align(speech.Recording(sound, channel=channel), text=text))
    return [aligned]


def align_utterances(sound: Sound, grid: TextGrid, channel: int | str | None, align: Aligner) -> list[AlignedSpeaker]:
    """An utterance that does not match is left out and listed. If most do not, the TextGrid is another sound's."""
    speakers = utterance_speakers(grid)
    offset = offset_of(grid, sound)
    results = []
    matched = 0
    for speaker, own in zip(speakers, _channels(sound, speakers, offset, channel)):
        results.append(aligned := AlignedSpeaker(speaker.name))
        utterances = _moved(speaker.tiers[0].intervals, -offset)
        for utterance, start, samples in _excerpts(speech.Recording(sound, channel=own), utterances):
            try:
                aligned.add(align(samples, sound.rate, text=utterance.label), start)
                matched += len(utterance.label)
            except speech.TranscriptError, speech.AudioError:
                aligned.mismatches.append(utterance._replace(label=f"utterance not found: {utterance.label}"))
    if 2 * matched < sum(len(one.label) for speaker in speakers for one in speaker.tiers[0].intervals):
        names = ", ".join(repr(speaker.tiers[0].name) for speaker in speakers)
        raise speech.TranscriptError(f"most of the utterances in its TextGrid ({names}) do not match the sound")
    return results


def _channels(sound: Sound, speakers: list[Speaker], offset: float, asked: int | str | None) -> list[int]:
    """A channel that was asked for gives way only where the speakers are on different ones."""
    given = None if asked is None else named_channel(asked, sound.channels)
    if sound.channels > 1 and (len(speakers) > 1 or (given is None and len(sound.distinct_channels) > 1)):
        times, power = channel_levels(sound.blocks(), sound.rate)
        assigned = assign_channels(speakers, times + offset, power, lambda: sound.distinct_channels) or []
        channels = [max(one.channel, 0) for one in assigned]
        if channels and (given is None or len(set(channels)) > 1):
            return channels
    return [only_channel(sound.distinct_channels) if given is None else given] * len(speakers)


def _excerpts(recording: speech.Recording, spans: list[Interval]) -> Iterator[tuple[Interval, float, np.ndarray]]:
    """Each span, with its first sample's time and its samples, from one pass through the file. No two overlap."""
    blocks = recording.blocks()
    held = np.zeros(0, np.float32)
    position = 0  # of the first sample that is held
    for span in spans:
        first = max(round(span.start * recording.rate), position)
        last = max(round(span.end * recording.rate), first)
        pieces = [held[first - position :]]
        position += len(held)
        while position < last and (block := next(blocks, None)) is not None:
            pieces.append(block[max(first - position, 0) :].copy())
            position += len(block)
        samples, held = np.split(np.concatenate(pieces), [last - first])
        position -= len(held)
        yield span, first / recording.rate, samples


def _moved(intervals: Iterable[Interval], seconds: float) -> list[Interval]:
    """Rounded, so that one utterance's end cannot pass the next one's start."""
    return [Interval(round(start + seconds, 9), round(end + seconds, 9), label) for start, end, label in intervals]
