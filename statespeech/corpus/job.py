"""The work on one recording, and the record of it that lets an interrupted run resume."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from statespeech import speech
from statespeech.corpus.discovery import Entry
from statespeech.corpus.edits import checksum, keeping_edits
from statespeech.speech.atomic import remove_partial, replacing
from statespeech.speech.model_files import model_path
from statespeech.speech.selection import Selection, Token
from statespeech.speech.tokens import Row, unmeasured

RECORDS = ".statespeech"  # a hidden folder among the outputs
NO_SPEECH = "has no voiced speech."
MOST_CLIPPED = 0.1  # a recording that loses more of its speech than this has failed, though the rest is written


@dataclass(frozen=True)
class Settings:
    """How to measure a corpus, and what to write besides the tables."""

    model: str | Path | None = None  #: a shipped name or a model file
    method: Any = None
    channel: int | str | None = None
    seed: int = 0
    selection: Selection = field(default_factory=Selection)
    praat: bool = False  #: write Praat Formant files
    plot: bool = False  #: write a picture of each recording, and a vowel chart
    html: bool = False  #: write a page that plays each recording
    span: tuple[float, float] | None = None  #: the seconds that pictures and pages show

    def __post_init__(self) -> None:
        if self.span and not 0 <= self.span[0] < self.span[1]:
            raise ValueError(f"The span to draw must run forward from 0 s or later, got {self.span}.")

    @property
    def extensions(self) -> list[str]:
        """Those of each recording's outputs."""
        return [".csv", *[".Formant"] * self.praat, *[".png"] * self.plot, *[".html"] * self.html]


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
    remarks: list[str] = field(default_factory=list)  #: notes for this run alone, which are not saved

    @staticmethod
    def load(path: Path) -> Record | None:
        """The record in this file, if there is a sound one."""
        try:
            return Record(**json.loads(path.read_bytes()))
        except OSError, ValueError, TypeError:
            return None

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

    @property
    def inputs(self) -> str:
        """A digest of the state of its audio and TextGrid."""
        return digest([_stamp(path) for path in (self.entry.audio, self.entry.textgrid) if path])

    def new_record(self) -> Record:
        return Record(str(self.entry.audio), self.entry.file, self.digest, self.inputs, sound=_sound(self.entry.audio))

    def owns(self, old: Record) -> bool:
        """Whether a record under this job's name is its to replace: it is of this sound, or its files are gone."""
        source, audio = Path(old.source), self.entry.audio
        if source == audio or not any(self.output(extension).exists() for extension in (*old.outputs, *old.written)):
            return True
        if source.exists():
            return _sound(source) == _sound(audio)
        return source.with_suffix("") == audio.with_suffix("") or old.sound in ("", _sound(audio))

    def keep_tokens(self, record: Record, old: Record | None) -> bool:
        """Give a record that measured no tokens those of an earlier run, if there are any."""
        if not (old and old.tokens and self.owns(old)):
            return False
        record.tokens, record.measured, record.has_old_tokens = old.tokens, old.measured, True
        record.notes.append(f"{self.entry.file} gave no tokens this time, so it keeps those of an earlier run.")
        return True

    def finished_record(self) -> Record | None:
        """The record of an earlier run, if nothing has changed since and all that is asked for is still there."""
        old, now = Record.load(self.record_path), (str(self.entry.audio), self.digest, self.inputs)
        if old is None or not old.finished or (old.source, old.settings, old.inputs) != now:
            return None
        return (
            old if all(ext in old.outputs and self.output(ext).exists() for ext in self.settings.extensions) else None
        )

    def failed(self, cause: str) -> Record:
        """The record of a job that could not be done. Its tokens still get their rows."""
        record = self.new_record()
        record.error = cause
        if self.keep_tokens(record, Record.load(self.record_path)):
            return record
        try:
            record.tokens = unmeasured(self.tokens(self.tiers()), f"failed: {cause}", self.entry.file)
        except (OSError, ValueError) as error:
            record.error += f" {error}"
        return record

    def tiers(self) -> list[speech.Tier]:
        return speech.read_textgrid(self.entry.textgrid) if self.entry.textgrid else []

    def tokens(self, grid: list[speech.Tier]) -> list[Token]:
        """The selected tokens. Where a tier does not name its speaker, the recording's folder does."""
        tokens = self.settings.selection.tokens(grid) if grid else ()
        return [token._replace(speaker=token.speaker or self.entry.audio.parent.name) for token in tokens]


@cache
def code_digest() -> str:
    """The same on every system that has this release."""
    package = Path(speech.__file__).parents[1]
    return digest(sorted(path.read_text(encoding="utf-8") for path in package.rglob("*.py")))


def settings_digest(settings: Settings) -> str:
    """Changes whenever the measurements could: with the settings, the model's weights or the code."""
    contents = code_digest(), checksum(model_path(settings.model))
    method = speech.load_model(settings.model).choose(settings.method)
    chosen = asdict(settings.selection)
    return digest([contents, method, settings.channel, settings.seed, chosen, settings.span])


def digest(value: object) -> str:
    """A short hash of a value's text."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]


def run(job: Job) -> Record:
    """Measure one recording and write its outputs. Whatever goes wrong costs this recording alone."""
    if job.code != code_digest():
        return job.failed(f"Cannot track {job.entry.file}: its worker has another release of statespeech.")
    try:
        # One thread each keeps the workers off one another's cores, and gives the same bits however the job is run.
        with _thread_pools().limit(limits=1):
            old = Record.load(job.record_path)
            record = _claim(job, old)
            _measure(job, record)
        if not record.tokens:
            job.keep_tokens(record, old)
        record.finished = not record.error
        record.save(job.record_path)
    except (OSError, ValueError) as error:
        return job.failed(str(error).replace(str(job.entry.audio), job.entry.file))
    except Exception as error:
        return job.failed(f"Cannot track {job.entry.file}: {error!r}.")
    return record


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding them takes as long as tracking a word. NumPy's, which is the one in use, is loaded by now."""
    return ThreadpoolController()


def _claim(job: Job, old: Record | None) -> Record:
    """Note which files this job will write before it writes them, so that no file of the user's is ever replaced.

    Earlier results stay, in the folder and in the saved record, until there are new ones.
    """
    record = job.new_record()
    if old and not job.owns(old):
        raise ValueError(f"{job.output('.csv')} holds the results of {old.source}: remove them, or use another folder.")
    old = old or Record(record.source, record.file)
    for extension in () if old.finished else {*old.outputs, *old.written}:
        remove_partial(job.output(extension))
    known = {extension: _unchanged_checksum(job, extension) for extension in {*old.outputs} - old.written.keys()}
    ours = {extension: one for extension, one in (known | old.written).items() if job.output(extension).exists()}
    for extension in {*job.settings.extensions} - ours.keys():
        refuse_to_replace(job.output(extension))
    if (old.settings, old.inputs) == (record.settings, record.inputs):
        record.outputs = old.outputs
    record.written = dict.fromkeys(job.settings.extensions, "") | ours
    replace(old, written=record.written, finished=False).save(job.record_path)
    return record


def _unchanged_checksum(job: Job, extension: str) -> str:
    """The first release's records have no checksums, but each was saved after its files."""
    path = job.output(extension)
    return checksum(path) if path.exists() and path.stat().st_mtime <= job.record_path.stat().st_mtime else ""


@contextmanager
def _writing(job: Job, record: Record, extension: str) -> Iterator[Path]:
    path = job.output(extension)
    with keeping_edits(path, record.written[extension], record.remarks):
        yield path
    record.written[extension], record.outputs = checksum(path), sorted({*record.outputs, extension})


def refuse_to_replace(path: Path) -> None:
    """Raise if a file is in the way."""
    if path.exists():
        raise ValueError(f"{path} was not written by statespeech: move it, or choose another output folder.")


def _measure(job: Job, record: Record) -> None:
    settings = job.settings
    recording = speech.Recording(job.entry.audio, channel=settings.channel)
    track = speech.track(recording, model=settings.model, method=settings.method, seed=settings.seed)
    record.seconds = recording.duration
    if track.clipped.any():
        lost = track.clipped.sum() / (track.clipped | track.voiced).sum()
        remark = f"{job.entry.file} is clipped, and {max(lost, 0.01):.0%} of its speech is left unmeasured."
        if lost > MOST_CLIPPED:
            record.error = remark
        else:
            record.notes.append(remark)
    elif not track.voiced.any():
        record.notes.append(f"{job.entry.file} {NO_SPEECH}")
    if record.error or not track.voiced.any():
        old = Record.load(job.record_path)
        if old and old.seconds and not old.error and not any(note.endswith(NO_SPEECH) for note in old.notes):
            raise ValueError(record.error or record.notes[-1])  # before anything is written over better results
    with _writing(job, record, ".csv") as path:
        speech.write_frames(track, path)
    if settings.praat:
        with _writing(job, record, ".Formant") as path:
            speech.write_formant(track, path)
    tier = None
    try:
        grid = job.tiers()
        tokens = job.tokens(grid)
        tier = settings.selection.chosen_tiers(grid)[0] if grid else None
    except ValueError as error:
        tokens, record.error = [], f"No tokens for {job.entry.file}. {error}"
    if tokens:
        record.tokens = speech.measure_tokens(track, tokens, speech.pitch(recording), job.entry.file)
        record.measured = time.time()
    if settings.span and settings.span[0] >= recording.duration:
        record.notes.append(f"{job.entry.file} ends before the span to draw.")
    elif settings.plot or settings.html:
        from statespeech import plots

        if settings.plot:
            with _writing(job, record, ".png") as path:
                plots.save(plots.overview(track, recording, tier, settings.span, job.entry.file), path)
        if settings.html:
            with _writing(job, record, ".html") as path:
                plots.write_page(track, recording, path, tier, settings.span, job.entry.file)


def _sound(path: Path) -> str:
    """Its size and a piece from its middle, as a corpus is too large to read twice."""
    if not path.is_file():
        return ""
    with suppress(OSError), path.open("rb") as file:
        file.seek((size := file.seek(0, os.SEEK_END)) // 2)
        return digest([size, hashlib.sha256(file.read(2**16)).hexdigest()])
    return ""


def _stamp(path: Path) -> tuple[int, ...]:
    """The change time moves even when a tool that rewrites a file restores its size and modification time."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
