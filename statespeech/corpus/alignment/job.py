"""One recording to align, and the record of it from which the tables are written."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from statespeech import speech
from statespeech.corpus.alignment.transcripts import read_text, utterance_speakers
from statespeech.corpus.alignment.utterances import align_utterances, align_whole
from statespeech.corpus.claims import refuse_to_replace
from statespeech.corpus.discovery import Entry, Location
from statespeech.corpus.edits import checksum
from statespeech.corpus.job import RECORDS, content_digest
from statespeech.corpus.running import BUZZ
from statespeech.corpus.settings import digest
from statespeech.speech.io.atomic import remove_partial, replacing
from statespeech.speech.io.audio import Sound
from statespeech.speech.models.files import model_path
from statespeech.speech.text import Dictionary, Word, load_dictionary, read_words

RECORD = ".alignment"


class Options(NamedTuple):
    """How to align. A worker has a folder of its own, so the paths are absolute."""

    dictionary: Path | None
    version: str  #: the dictionary's checksum
    channel: int | str | None
    model: Path | None

    @staticmethod
    def of(dictionary: Location | None, channel: int | str | None, model: Location | None = None) -> Options:
        """Raises if the dictionary or the model is faulty, before any recording is tried."""
        path = Path(dictionary).absolute() if dictionary else None
        if path and not path.is_file():
            raise ValueError(f"There is no dictionary file {dictionary}.")
        options = Options(path, checksum(path) if path else "", channel, model_path(model) if model else None)
        options.pronunciations()
        return options

    def pronunciations(self) -> Dictionary:
        return _dictionary(self.dictionary, self.version)


@dataclass
class Record:
    """What became of one recording."""

    file: str
    error: str = ""
    textgrid: str = ""  #: its path in the output folder
    sound: str = ""  #: a digest of the audio
    words_from: str = ""  #: a digest of the transcript's words and their pronunciations
    seconds: float = 0.0
    words: list[list] = field(default_factory=list)  #: speaker, word, start, end, confidence, and whether guessed
    mismatches: list[list] = field(default_factory=list)  #: speaker, start, end, and what is wrong
    unknown: dict[str, tuple[int, str]] = field(default_factory=dict)  #: each word's count and likeliest phones

    @staticmethod
    def load(path: Path) -> Record | None:
        """The record in this file, if there is a sound one."""
        with suppress(OSError, ValueError, TypeError):
            return Record(**json.loads(path.read_bytes()))
        return None


class Job(NamedTuple):
    """One recording to align. It is sent to workers, so it holds only plain data."""

    entry: Entry
    out: Path
    textgrid: Path  #: to write
    options: Options
    code: str  #: the caller's `code_digest`

    @property
    def record_path(self) -> Path:
        return self.out / RECORDS / (self.entry.name + RECORD)

    def words(self) -> list[Word]:
        """Those of the transcript."""
        if self.entry.text:
            texts = [read_text(self.entry.text)]
        else:
            speakers = utterance_speakers(speech.read_textgrid(self.entry.textgrid)) if self.entry.textgrid else []
            texts = [one.label for speaker in speakers for one in speaker.tiers[0].intervals]
        return [word for text in texts for word in read_words(text, self.options.pronunciations())]

    def has_other_words(self, old: Record) -> bool:
        try:
            return old.words_from != digest(self.words())
        except OSError, ValueError:
            return True

    def failed(self, cause: str) -> Record:
        """The record of a job that could not be done."""
        return self.cannot(cause.removeprefix(f"Cannot track {self.entry.file}: "))

    def cannot(self, cause: str) -> Record:
        return Record(self.entry.file, error=f"Cannot align {self.entry.file}: {cause.removesuffix('.')}.")


def run(job: Job) -> Record:
    """Align one recording, and write its TextGrid."""
    entry, options = job.entry, job.options
    align, words = partial(speech.align, dictionary=options.pronunciations(), model=options.model), job.words()
    if not words:
        raise ValueError("its transcript has no words")
    sound = Sound(entry.audio)
    if entry.text:
        speakers = align_whole(sound, read_text(entry.text), options.channel, align)
    elif entry.textgrid:
        speakers = align_utterances(sound, speech.read_textgrid(entry.textgrid), options.channel, align)

    guessed = {word.label: " ".join(word.pronunciations[0]) for word in words if word.is_guessed}
    counts = Counter(word.label for word in words if word.is_guessed)
    record = Record(
        entry.file,
        textgrid=job.textgrid.relative_to(job.out).as_posix(),
        sound=content_digest(entry.audio),
        words_from=digest(words),
        seconds=sound.duration,
        unknown={label: (counts[label], phones) for label, phones in guessed.items()},
    )
    for speaker in speakers:
        for (start, end, label), confidence in zip(speaker.words, speaker.confidence):
            record.words.append([speaker.name, label, start, end, round(confidence, 3), label in guessed])
        record.mismatches += [[speaker.name, *mismatch] for mismatch in speaker.mismatches]
    _save(job, record, {name: tier for speaker in speakers for name, tier in speaker.tiers().items()})
    return record


def warm_up(job: Job) -> None:
    """Compile what the job needs."""
    with suppress(speech.TranscriptError):
        speech.align(BUZZ, 16_000, text="ah", model=job.options.model)


def _save(job: Job, record: Record, tiers: dict[str, list[speech.Interval]]) -> None:
    """The TextGrid comes last, as it is what marks the job as done."""
    refuse_to_replace(job.textgrid)  # one may have been saved there in the meantime
    with replacing(job.record_path) as partial:
        partial.write_text(json.dumps(vars(record)), encoding="ascii")
    remove_partial(job.textgrid)
    speech.write_textgrid(tiers, record.seconds, job.textgrid)


@lru_cache(maxsize=1)
def _dictionary(path: Path | None, version: str) -> Dictionary:
    return load_dictionary(path)
