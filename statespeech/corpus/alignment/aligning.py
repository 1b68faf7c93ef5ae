"""Align a whole corpus: find which recordings need it, run those, and write the tables."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from statespeech import speech
from statespeech.corpus.alignment.job import Job, Options, Record, run, warm_up
from statespeech.corpus.alignment.tables import MISMATCHES, UNKNOWN, WORDS, Totals, claim_tables, write_tables
from statespeech.corpus.alignment.transcripts import has_phones
from statespeech.corpus.discovery import Entry, Location, require_recordings
from statespeech.corpus.job import content_digest
from statespeech.corpus.settings import code_digest
from statespeech.corpus.workers import Workers
from statespeech.speech.measurement.selection import Selection

BESIDE = ".aligned.TextGrid"  # the ending of an alignment whose usual name is its transcript's
MOST_NAMES = 5  # of files, in a note


@dataclass(repr=False)
class AlignmentReport:
    """The outcome of `align`. Its text is the summary."""

    out: Path
    textgrids: dict[str, Path] = field(default_factory=dict)  #: for each file that is aligned, now or from before
    resumed: int = 0  #: how many of those were there already
    totals: Totals = field(default_factory=Totals)  #: the numbers of `words`, `mismatches` and `unknown` words
    failures: dict[str, str] = field(default_factory=dict)  #: the cause for each file that failed
    notes: list[str] = field(default_factory=list)

    def summary(self) -> Iterator[str]:
        """What was done, in sentences."""
        done = f"Aligned {len(self.textgrids)} of {len(self.textgrids) + len(self.failures)} recordings into {self.out}"
        yield done + (f"; {self.resumed} had a TextGrid there already, which is kept." if self.resumed else ".")
        if self.totals.words:
            yield f"{WORDS} has {self.totals.words} words."
        if self.totals.unknown:
            yield f"{UNKNOWN} lists {self.totals.unknown} words whose pronunciation was guessed."
        if self.totals.mismatches:
            yield f"{MISMATCHES} lists {self.totals.mismatches} places where the transcript and the sound differ."

    def __repr__(self) -> str:
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([*self.summary(), *notes, *(f"Failed: {cause}" for cause in self.failures.values())])


def align(
    inputs: Location | Sequence[Location],
    out: Location,
    *,
    dictionary: Location | None = None,
    channel: int | str | None = None,
    model: Location | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> AlignmentReport:
    """Align every recording in these files and folders that has a transcript, and write TextGrids under `out`.

    A TextGrid that is there already is kept. The last three arguments are as for `measure`.

    Args:
        dictionary: a file of pronunciations, which add to the CMU dictionary and override it.
    """
    pool = Workers(workers, scheduler, progress)
    entries, _ = require_recordings(inputs)
    report = align_entries(entries, Path(out), Options.of(dictionary, channel, model), pool)[1]
    if not (report.textgrids or report.failures):
        raise ValueError(" ".join(["There is nothing to align.", *report.notes]))
    return report


def align_entries(
    entries: list[Entry], out: Path, options: Options, pool: Workers, measuring: Selection | None = None
) -> tuple[list[Entry], AlignmentReport]:
    """The entries with the TextGrids to measure. When `measuring`, one that has phones of its own is left as it is."""
    report = AlignmentReport(out)
    folder = Path(os.path.abspath(out))
    if options.dictionary and options.dictionary.resolve() == (folder / UNKNOWN).resolve():
        raise ValueError(f"Each run writes {out / UNKNOWN} again: save your dictionary under another name.")
    jobs, given, untranscribed, outdated = {}, {}, [], []
    for entry in entries:
        own = _own_alignment(entry, measuring or Selection())
        job = Job(entry, folder, _destination(entry, folder, own), options, code_digest())
        has_transcript = entry.text or entry.textgrid != own
        if own and not _is_same(own, job.textgrid) and (measuring or not has_transcript):
            given[entry.file] = own
        elif job.textgrid.exists():
            old = Record.load(job.record_path)
            if old and old.sound != content_digest(entry.audio):
                cause = f"{job.textgrid} was aligned to another sound: remove it, or use another folder"
                report.failures[entry.file] = job.cannot(cause).error
                continue
            report.textgrids[entry.file] = job.textgrid
            if old and job.has_other_words(old):
                outdated.append(entry.file)
        elif has_transcript:
            jobs[entry.file] = job
        else:
            untranscribed.append(entry.file)
    report.resumed = len(report.textgrids)
    report.notes += _note(untranscribed, "There is no .lab, .txt or TextGrid of the same name for {}.")
    report.notes += _note(
        outdated, "A word or its pronunciation has changed for {}. Its TextGrid is kept: to align again, move it away."
    )
    if not measuring:
        report.notes += _note(list(given), "There is a phone tier already, and no other transcript, for {}.")

    if jobs or report.textgrids or report.failures:
        claim_tables(folder)
        for record in pool.map(run, list(jobs.values()), warm_up, report.resumed):
            if record.error:
                report.failures[record.file] = record.error
            else:
                report.textgrids[record.file] = jobs[record.file].textgrid
        report.failures = dict(sorted(report.failures.items()))
        report.totals = write_tables(folder, report.failures, report.notes)
    found = given | report.textgrids
    return [entry._replace(textgrid=found.get(entry.file)) for entry in entries], report


def _own_alignment(entry: Entry, selection: Selection) -> Path | None:
    """A TextGrid in the corpus that gives the recording's phones."""
    if entry.textgrid is None:
        return None
    if (beside := entry.textgrid.with_suffix(BESIDE)).exists():
        return beside
    try:
        return entry.textgrid if has_phones(speech.read_textgrid(entry.textgrid), selection) else None
    except OSError, ValueError:
        # Whoever reads it next says what is wrong with it, for this recording alone.
        return entry.textgrid if entry.text else None


def _destination(entry: Entry, out: Path, own: Path | None) -> Path:
    usual = out / f"{entry.name}.TextGrid"
    if entry.textgrid and _is_same(entry.textgrid, usual):
        return usual.with_name((own or entry.textgrid.with_suffix(BESIDE)).name)
    return usual


def _is_same(first: Path, second: Path) -> bool:
    """On a file system that ignores case too."""
    return first.parent.resolve() == second.parent.resolve() and first.name.casefold() == second.name.casefold()


def _note(files: list[str], sentence: str) -> list[str]:
    more = f" and {len(files) - MOST_NAMES} more" * (len(files) > MOST_NAMES)
    return [sentence.format(", ".join(files[:MOST_NAMES]) + more)] if files else []
