"""Measure a whole corpus: find its recordings, run those not yet done, and gather one token table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from statespeech import speech
from statespeech.corpus.alignment.aligning import BESIDE, align_entries
from statespeech.corpus.alignment.job import Options
from statespeech.corpus.claims import claim, rewriting
from statespeech.corpus.discovery import Entry, Location, require_recordings
from statespeech.corpus.gathering import Gathering
from statespeech.corpus.job import RECORDS, Job, Record
from statespeech.corpus.running import run, warm_up
from statespeech.corpus.settings import Settings, code_digest, settings_digest
from statespeech.corpus.workers import Workers
from statespeech.speech.measurement.labels import SOMETIMES_CONSONANTS, composed
from statespeech.speech.measurement.selection import Selection
from statespeech.speech.measurement.tokens import Row
from statespeech.speech.models.files import model_path

MOST_LABELS = 200  # listed in a summary; no alphabet has more


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of a run. Its text is the summary."""

    out: Path
    recordings: int
    resumed: int  #: recordings that an earlier run had finished
    seconds: float  #: of audio
    statuses: Counter[str]  #: how many tokens have each status
    doubtful: int  #: tokens ranked for checking
    failures: dict[str, str]  #: the cause for each file that failed
    notes: list[str]

    @cached_property
    def tokens(self) -> list[Row]:
        """The rows of tokens.csv."""
        return speech.read_tokens(self.out / "tokens.csv") if self.statuses else []

    def to_dataframe(self) -> Any:
        """The token table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.tokens)

    def __repr__(self) -> str:
        done = f"Tracked {self.recordings - len(self.failures)} of {self.recordings} recordings ({self.seconds:.1f} s)"
        lines = [f"{done} into {self.out}" + (f"; {self.resumed} were already done." if self.resumed else ".")]
        if self.statuses:
            counts = ", ".join(f"{count} {status}" for status, count in self.statuses.most_common())
            lines.append(f"tokens.csv has {self.statuses.total()} tokens: {counts}; {self.doubtful} to check by ear.")
        lines += [f"Note: {note}" for note in self.notes] + [f"Failed: {cause}" for cause in self.failures.values()]
        return "\n".join(lines)


def measure(
    inputs: Location | Sequence[Location],
    out: Location,
    settings: Settings | None = None,
    *,
    textgrids: Location | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Report:
    """Track every recording in these files and folders, and write the frame tables and tokens.csv under `out`.

    Args:
        textgrids: a folder that mirrors the corpus, if the TextGrids are kept apart from the audio.
        workers: how many processes to use; by default, one per core.
        scheduler: the address of a Dask scheduler, to run on its cluster instead.
        progress: show a progress bar.
    """
    settings, folder = settings or Settings(), Path(out).absolute()
    pool = Workers(workers, scheduler, progress)
    entries, orphans = require_recordings(inputs, textgrids)
    if settings.model and Path(settings.model).is_file():  # a worker has a folder of its own
        settings = replace(settings, model=model_path(settings.model))
    digest = settings_digest(settings)
    (folder / RECORDS).mkdir(parents=True, exist_ok=True)
    alignment = None
    if settings.align:
        options = Options.of(settings.dictionary, settings.channel)
        entries, alignment = align_entries(entries, Path(out), options, pool, settings.selection)
        orphans = sorted({*orphans} - {entry.textgrid for entry in entries})
    aligned = any(entry.textgrid for entry in entries)
    table, chart = claim(folder, "tokens.csv", aligned), claim(folder, "vowels.png", aligned and settings.plot)

    jobs = [Job(entry, folder, settings, digest, code_digest()) for entry in entries]
    gathering, waiting = Gathering(), {}
    for job in jobs:
        if earlier := job.finished_record():
            gathering.add(earlier, job.record_path)
        else:
            waiting[str(job.entry.audio)] = job
    resumed = len(entries) - len(waiting)
    for record in pool.map(run, list(waiting.values()), warm_up, resumed):
        gathering.add(record, waiting[record.source].record_path)
    records = gathering.records()

    notes = [note for record in records for note in (*record.notes, *record.remarks)]
    # A job that failed may have found another recording's record under its name.
    failed = [waiting[record.source] for record in records if not record.finished]
    others = {job.record_path for job in failed if (old := Record.load(job.record_path)) and not job.owns(old)}
    added = gathering.add_earlier(folder / RECORDS, {job.record_path for job in jobs} - others)
    if unlike := sum(record.settings != digest for record in added):
        notes.append(f"tokens.csv keeps the rows of {unlike} other recordings, from other settings or another release.")
    tokens = gathering.ranked()
    if table:
        with rewriting(table, notes):
            speech.write_tokens(gathering.rows(), table)
    if chart and settings.plot:
        from statespeech import plots

        with rewriting(chart, notes):
            plots.save(plots.vowel_chart(tokens), chart)
    failures = {record.file: record.error for record in records if record.error}
    if alignment:
        failures = alignment.failures | failures
        notes = [*alignment.summary(), *alignment.notes, *notes]
    return Report(
        out=Path(out),
        recordings=len(entries),
        resumed=resumed,
        seconds=sum(record.seconds for record in records),
        statuses=Counter(row["status"].partition(":")[0] for row in tokens),
        doubtful=sum(row["check_rank"] > 0 for row in tokens),
        failures=failures,
        notes=[*notes, *_omissions(entries, orphans, settings.selection, tokens), *_passed_over(records)],
    )


def _omissions(entries: list[Entry], orphans: list[Path], selection: Selection, tokens: list[Row]) -> Iterator[str]:
    """Whatever the user may expect in the token table and will not find there."""
    for path in orphans:
        yield f"{path} has no recording of the same name." + " To measure it, add --align." * path.name.endswith(BESIDE)
    if any(entry.textgrid for entry in entries):
        yield from (f"{entry.file} has no TextGrid, and so no tokens." for entry in entries if not entry.textgrid)
        found = set(map(composed, {row["label"] for row in tokens}))
        yield from (f"No token has the label {label!r}." for label in selection.labels if composed(label) not in found)
        if selection.vowels and (doubtful := sorted(found & SOMETIMES_CONSONANTS - set(selection.labels))):
            yield f"Measured as vowels, though some notations use them for consonants: {', '.join(doubtful)}."
        if not tokens:
            yield "No tokens were selected."
    elif selection != Selection() and not tokens:
        yield "No recording has a TextGrid, so there is no token table."


def _passed_over(records: list[Record]) -> Iterator[str]:
    if counts := sum((Counter(record.passed_over) for record in records), Counter[str]()):
        ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        listing = ", ".join(f"{label} ({count})" for label, count in ordered[:MOST_LABELS])
        more = f", and {len(counts) - MOST_LABELS} more" * (len(counts) > MOST_LABELS)
        yield f"Not known as vowels, consonants or pauses, and not measured: {listing}{more}. Add vowels with --labels."
