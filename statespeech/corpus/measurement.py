"""Measure one recording by its TextGrid: line the two up, and follow each speaker on their own channel."""

from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from statespeech import speech
from statespeech.corpus.settings import Settings
from statespeech.speech.io.audio import Sound
from statespeech.speech.io.channels import named_channel, only_channel
from statespeech.speech.io.textgrids import Interval, TextGrid, Tier
from statespeech.speech.measurement.intervals import merged, time_within
from statespeech.speech.measurement.labels import is_pause, vowels_among
from statespeech.speech.measurement.selection import Selection, Token, holds_phones
from statespeech.speech.measurement.speakers import (
    Speaker,
    SpeakerChannel,
    assign_channels,
    channel_levels,
    speakers_in,
)
from statespeech.speech.measurement.time_offset import misaligned_stretches, offset_of, require_fit
from statespeech.speech.measurement.tokens import Row, unmeasured

TOUCHING = 0.001  # s by which two speakers' boundaries may cross, as times are rounded


class Transcript:
    """The speakers and tokens that a selection finds. Where a tier names no speaker, the recording's folder does."""

    def __init__(self, audio: Path, grid: list[Tier], selection: Selection) -> None:
        self._folder = audio.absolute().parent.name
        self._grid, self._selection = grid, selection
        self.tiers = selection.chosen_tiers(grid) if grid else []  #: those to measure
        self.speakers = speakers_in(grid, self.tiers)  #: everybody, measured or not
        #: The numbers of the speakers who have one of those tiers.
        self.measured = [k for k, one in enumerate(self.speakers) if any(tier in self.tiers for tier in one.tiers)]

    def tokens(self, tier: Tier) -> list[Token]:
        """A tier's selected tokens, each with a speaker."""
        tokens = list(self._selection.tokens_of(tier, self._grid))
        if not tokens or tokens[0].speaker:
            return tokens
        # The folder's name alone would pool two people.
        name = f"{self._folder}/{tokens[0].tier}" if len(self.measured) > 1 else self._folder
        return [token._replace(speaker=name) for token in tokens]


class Measurement:
    """The tracks and tokens of one sound file. It writes nothing.

    `grid` is from `speech.read_textgrid`, and `file` fills that column of the rows.

    Raises:
        AudioError: if the audio cannot be read, or cannot be lined up with the TextGrid.
    """

    def __init__(
        self, audio: str | PathLike[str], grid: TextGrid | None, settings: Settings | None = None, file: str = ""
    ) -> None:
        self._sound = Sound(audio)
        self._grid = grid or TextGrid()
        self._settings = settings or Settings()
        self._file = file or str(audio)
        self._transcript = Transcript(Path(audio), self._grid, self._settings.selection)
        self._speakers, self._measured = self._transcript.speakers, self._transcript.measured
        self.notes: list[str] = []  #: what was decided, in sentences
        with self._sound.refusing():
            self._assigned, self._channels = self._assign_channels()
            #: By channel, as are the tracks, whose times are the audio's.
            self.recordings = {c: speech.Recording(self._sound, channel=c) for c in sorted({*self._channels})}
            phones = {channel: self._phones(channel) for channel in self.recordings}
            self.tracks = {channel: self._track(channel, tier) for channel, tier in phones.items()}
            self._misaligned = {channel: self._check_fit(channel) for channel in self.tracks if grid}
            for channel, stretches in self._misaligned.items():
                if len(stretches) and phones[channel]:  # phones in the wrong places would give wrong shapes
                    phones[channel] = None
                    self.tracks[channel] = self._track(channel, None)
        self.uses_phones = any(phones.values())  #: whether a phone tier informed a track
        #: Those of the token table.
        self.rows: list[Row] = [row for tier in self._transcript.tiers for row in self._rows(tier, file)]

    @cached_property
    def offset(self) -> float:
        """A time in the TextGrid less that time in the audio, in seconds."""
        return round(offset_of(self._grid, self._sound), 9) if self._grid else 0.0

    def tier(self, channel: int) -> Tier | None:
        """The first of the tiers that were measured on a channel, in the audio's time."""
        return next(map(self._in_audio_time, self._tiers(channel)), None)

    def _in_audio_time(self, tier: Tier) -> Tier:
        moved = [Interval(start - self.offset, end - self.offset, label) for start, end, label in tier.intervals]
        return tier._replace(intervals=moved)

    def _track(self, channel: int, phones: Tier | None) -> speech.Track:
        options = {name: getattr(self._settings, name) for name in ("model", "method", "seed")}
        return speech.track(self.recordings[channel], phones=phones, **options)

    def _phones(self, channel: int) -> Tier | None:
        """The one tier of phones that is measured on a channel, if the speech model can use it."""
        tiers = [tier for tier in self._tiers(channel) if not tier.points and holds_phones(tier)]
        if len(tiers) != 1:
            return None
        front_end = speech.load_model(self._settings.model).front_end
        try:
            front_end.told(tiers[0])
        except ValueError:  # a model without phones, or an alphabet that it does not know
            return None
        return self._in_audio_time(tiers[0])

    def _assign_channels(self) -> tuple[list[SpeakerChannel], list[int]]:
        """Where each speaker is heard, and the channels on which to measure those who were chosen."""
        sound, speakers, asked = self._sound, self._speakers, self._settings.channel
        given = None if asked is None else named_channel(asked, sound.channels)
        assigned = None
        is_in_doubt = len(speakers) > 1 or (speakers and given is None and len(sound.distinct_channels) > 1)
        if sound.channels > 1 and is_in_doubt:
            times, power = channel_levels(sound.blocks(), sound.rate)
            assigned = assign_channels(speakers, times + self.offset, power, lambda: sound.distinct_channels)
        if not assigned or all(assigned[k].channel < 0 for k in self._measured):
            if given is None:
                given = only_channel(sound.distinct_channels)
            return [SpeakerChannel(given)] * len(speakers), [given] * max(len(self._measured), 1)
        found = [k for k in self._measured if assigned[k].channel >= 0]
        if given is not None and len(found) == 1 and (guess := assigned[found[0]]).power is None:
            # The user knows better.
            assigned = [guess if one.power is None and one.channel == given else one for one in assigned]
            assigned[found[0]] = SpeakerChannel(given)
        elif len({one.channel for one in assigned} - {-1}) > 1 or len(speakers) == 1:
            places = ", ".join(f"{_name(speakers[k])} is on channel {assigned[k].channel}" for k in found)
            by_order = any(assigned[k].power is None for k in found)
            self.notes.append(f"In {self._file}, {places}{', by the order of the tiers' * by_order}.")
        own = [assigned[k if k in found else found[0]].channel for k in self._measured]
        return assigned, own if given is None else [given] * len(own)

    def _tiers(self, channel: int) -> list[Tier]:
        here = [k for k, c in zip(self._measured, self._channels) if c == channel and not self._is_elsewhere(k, c)]
        return [tier for tier in self._transcript.tiers if any(tier in self._speakers[k].tiers for k in here)]

    def _rivals(self, k: int, channel: int) -> list[int]:
        """The speakers who disturb the one numbered `k` in a channel."""
        return [r for r, other in enumerate(self._assigned) if r != k and other.masks(self._assigned[k], channel)]

    def _is_elsewhere(self, k: int, channel: int) -> bool:
        """Whether a channel that the user chose for several speakers is clearly another's than this one's."""
        rivals = (self._assigned[r] for r in self._rivals(k, channel))
        return len(self._measured) > 1 and not all(self._assigned[k].masks(other, channel) for other in rivals)

    def _check_fit(self, channel: int) -> np.ndarray:
        """The stretches in which the TextGrid does not fit a channel's voice."""
        spoken = [one for tier in self._tiers(channel) for one in tier.intervals if not is_pause(one.label)]
        labels, track = vowels_among(one.label for one in spoken), self.tracks[channel]
        vowels = [one for one in spoken if one.label in labels]
        are_phones = 5 * len(vowels) >= len(spoken)
        require_fit(self._grid, self.offset, self._sound.duration, vowels if are_phones else spoken, track)
        stretches = merged(misaligned_stretches(vowels if are_phones else [], self.offset, track))
        if len(stretches):
            listing = ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in stretches[:5])
            more = " and elsewhere" * (len(stretches) > 5)
            self.notes.append(f"In {self._file}, the vowels do not lie on the voice from {listing}{more}.")
        return stretches

    @cached_property
    def _pitches(self) -> dict[int, np.ndarray]:
        return {channel: speech.pitch(recording) for channel, recording in self.recordings.items()}

    def _rows(self, tier: Tier, file: str) -> list[Row]:
        tokens = self._transcript.tokens(tier)
        if not tokens:
            return []
        k, channel = next((k, c) for k, c in zip(self._measured, self._channels) if tier in self._speakers[k].tiers)
        if self._is_elsewhere(k, channel):
            return unmeasured(tokens, "on another channel", file)
        spans = np.array([(token.start - TOUCHING, token.end + TOUCHING) for token in tokens])
        overlaps = np.zeros(len(tokens), bool)
        for other in (self._speakers[r] for r in self._rivals(k, channel)):
            overlaps |= (crossed := time_within(other.turns, spans) > 2 * TOUCHING - 1e-9)
            if crossed.any() and not other.name and other.tiers[0] not in self._transcript.tiers:
                self.notes.append(f"In {self._file}, {_name(other)} is taken for another speaker, who overlaps.")
        is_misaligned = time_within(self._misaligned[channel], spans) > 0
        faults = np.where(is_misaligned, "misaligned", np.where(overlaps, "overlap", "")).tolist()
        rows = speech.measure_tokens(self.tracks[channel], tokens, self._pitches[channel], file, self.offset, faults)
        return [row | {"channel": channel} for row in rows]


def _name(speaker: Speaker) -> str:
    return speaker.name or f"tier {speaker.tiers[0].number} ({speaker.tiers[0].name})"
