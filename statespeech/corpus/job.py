"""One recording to measure, and the record of it that lets an interrupted run resume."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from statespeech import speech
from statespeech.corpus.discovery import Entry
from statespeech.corpus.measurement import Transcript
from statespeech.corpus.settings import Settings, digest
from statespeech.speech.io.atomic import replacing
from statespeech.speech.measurement.tokens import Row, unmeasured

RECORDS = ".statespeech"  # a hidden folder among the outputs


@dataclass
class Record:
    """What became of one recording."""

    source: str
    file: str
    settings: str = ""  #: a digest of the settings
    inputs: str = ""  #: a digest of the state of its audio and TextGrid
    outputs: list[str] = field(default_factory=list)  #: extensions of the files that these settings and inputs gave
    written: dict[str, str] = field(default_factory=dict)  #: the checksum of each of our files, outdated ones too
    sound: str = ""  #: a digest of the audio, by which it is known after a move
    finished: bool = False
    seconds: float = 0.0
    error: str = ""
    notes: list[str] = field(default_factory=list)
    tokens: list[Row] = field(default_factory=list)
    measured: float = 0.0  #: when the tokens were, in seconds since 1970
    has_old_tokens: bool = False  #: whether they are an earlier run's, for want of new ones
    channels: list[int] = field(default_factory=list)  #: those that were tracked
    with_phones: str = ""  #: the job's `tracking_digest`, if a phone tier informed its files
    passed_over: dict[str, int] = field(default_factory=dict)  #: counts of the unknown labels that `vowels` left out
    remarks: list[str] = field(default_factory=list)  #: notes for this run alone, which are not saved

    @staticmethod
    def load(path: Path) -> Record | None:
        """The record in this file, if there is a sound one."""
        try:
            return Record(**json.loads(path.read_bytes()))
        except OSError, ValueError, TypeError:
            return None

    def prefix(self, channel: int) -> str:
        """What comes before the extension of a channel's outputs."""
        return f".channel-{channel}" if len(self.channels) > 1 else ""

    def extensions(self, settings: Settings) -> list[str]:
        """Those of the outputs that these settings ask for."""
        return [self.prefix(channel) + ending for channel in self.channels or [0] for ending in settings.extensions]

    def save(self, path: Path) -> None:
        """Write it whole or not at all."""
        with replacing(path) as partial:
            partial.write_text(json.dumps(vars(self) | {"remarks": []}), encoding="ascii")


class Job(NamedTuple):
    """One recording to measure. It is sent to workers, so it holds only plain data."""

    entry: Entry
    out: Path
    settings: Settings
    digest: str  #: of the settings
    code: str  #: the caller's `code_digest`

    @property
    def record_path(self) -> Path:
        return self.out / RECORDS / f"{self.entry.name}.json"

    def output(self, extension: str) -> Path:
        return self.out / (self.entry.name + extension)

    def new_record(self) -> Record:
        states = [(_stamp(path), content_digest(path)) for path in (self.entry.audio, self.entry.textgrid) if path]
        return Record(str(self.entry.audio), self.entry.file, self.digest, digest(states), sound=states[0][1])

    def tracking_digest(self) -> str:
        """Of what its frame tables and pictures depend on, other than its TextGrid."""
        settings, audio = self.settings, self.entry.audio
        chosen = settings.model, settings.method, settings.channel, settings.seed, settings.span
        return digest([self.code, chosen, _stamp(audio), content_digest(audio)])

    def owns(self, old: Record) -> bool:
        """Whether a record under this job's name is its to replace: it is of this sound, or its files are gone."""
        source, audio = Path(old.source), self.entry.audio
        if source == audio or not any(self.output(extension).exists() for extension in (*old.outputs, *old.written)):
            return True
        if source.exists():
            return content_digest(source) == content_digest(audio)
        return source.with_suffix("") == audio.with_suffix("") or old.sound in ("", content_digest(audio))

    def keep_tokens(self, record: Record, old: Record | None) -> bool:
        """Give a record that measured no tokens those of an earlier run, if there are any."""
        if not (old and old.tokens and self.owns(old)):
            return False
        record.tokens, record.measured, record.has_old_tokens = old.tokens, old.measured, True
        record.notes.append(f"{self.entry.file} gave no tokens this time, so it keeps those of an earlier run.")
        return True

    def finished_record(self) -> Record | None:
        """The record of an earlier run, if nothing has changed since and all that is asked for is still there."""
        old = Record.load(self.record_path)
        if old is None or not old.finished:
            return None
        new = self.new_record()
        if (old.source, old.settings, old.inputs) != (new.source, new.settings, new.inputs):
            return None
        asked = old.extensions(self.settings)
        return old if all(extension in old.outputs and self.output(extension).exists() for extension in asked) else None

    def failed(self, cause: str) -> Record:
        """The record of a job that could not be done. Its tokens still get their rows."""
        record = self.new_record()
        record.error = cause
        if self.keep_tokens(record, Record.load(self.record_path)):
            return record
        try:
            transcript = Transcript(self.entry.audio, self.tiers(), self.settings.selection)
            tokens = [token for tier in transcript.tiers for token in transcript.tokens(tier)]
            record.tokens = unmeasured(tokens, f"failed: {cause}", self.entry.file)
        except (OSError, ValueError) as error:
            record.error += f" {error}"
        return record

    def cannot(self, cause: str) -> Record:
        """The same, for a cause that does not name the file."""
        return self.failed(f"Cannot track {self.entry.file}: {cause}.")

    def tiers(self) -> speech.TextGrid:
        return speech.read_textgrid(self.entry.textgrid) if self.entry.textgrid else speech.TextGrid()


def content_digest(path: Path) -> str:
    """Its size and a piece from its middle, as a corpus is too large to read twice."""
    if not path.is_file():
        return ""
    with suppress(OSError), path.open("rb") as file:
        file.seek((size := file.seek(0, os.SEEK_END)) // 2)
        return digest([size, hashlib.sha256(file.read(2**16)).hexdigest()])
    return ""


def _stamp(path: Path) -> tuple[int, ...]:
    """The change time moves even when a tool restores the size and modification time, but not on Windows."""
    status = path.stat() if path.exists() else None
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if status else ()
