"""Measure a whole corpus: find its recordings, run those not yet done, and gather one token table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from statespeech import speech
from statespeech.corpus.discovery import discover
from statespeech.corpus.job import RECORDS, Job, Record, Settings, refuse_to_replace, run, settings_digest
from statespeech.corpus.workers import available_cores, on_cluster, on_cores
from statespeech.speech.selection import composed
from statespeech.speech.tokens import Row, rank_doubtful

Location = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of a run. Its text is the summary."""

    out: Path
    recordings: int
    resumed: int  #: recordings that an earlier run had finished
    seconds: float  #: of audio
    tokens: list[Row]  #: the rows of tokens.csv
    failures: dict[str, str]  #: the cause for each file that failed
    notes: list[str]

    def to_dataframe(self) -> Any:
        """The token table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.tokens)

    def __repr__(self) -> str:
        done = f"Tracked {self.recordings - len(self.failures)} of {self.recordings} recordings ({self.seconds:.1f} s)"
        lines = [f"{done} into {self.out}" + (f"; {self.resumed} were already done." if self.resumed else ".")]
        if self.tokens:
            statuses = Counter(row["status"].partition(":")[0] for row in self.tokens).most_common()
            doubtful = sum(row["check_rank"] > 0 for row in self.tokens)
            counts = ", ".join(f"{count} {status}" for status, count in statuses)
            lines.append(f"tokens.csv has {len(self.tokens)} tokens: {counts}. {doubtful} are ranked for checking.")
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
    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else [Path(path) for path in inputs]
    if workers is not None and workers < 1:
        raise ValueError(f"The number of workers must be at least 1, got {workers}.")
    entries, orphans = discover(paths, Path(textgrids) if textgrids else None)
    if not entries:
        raise ValueError(f"There are no recordings in {', '.join(map(str, paths))}.")
    digest = settings_digest(settings)
    (folder / RECORDS).mkdir(parents=True, exist_ok=True)
    aligned = any(entry.textgrid for entry in entries)
    table, chart = _claim(folder, "tokens.csv", aligned), _claim(folder, "vowels.png", aligned and settings.plot)

    jobs = [Job(entry, folder, settings, digest) for entry in entries]
    earlier = [job.finished_record() for job in jobs]
    records = [record for record in earlier if record]
    resumed, waiting = len(records), [job for job, record in zip(jobs, earlier) if not record]
    finishing = _dispatch(waiting, workers or available_cores(), scheduler)
    records += tqdm(finishing, total=len(jobs), initial=resumed, unit="file", disable=not progress or len(waiting) < 2)
    records.sort(key=lambda record: record.file)

    everything = sorted(records + _other_records(jobs, records), key=lambda record: record.file)
    tokens = [row for record in everything for row in record.tokens]
    rank_doubtful(tokens)
    if table:
        speech.write_tokens(tokens, table)
    if chart and settings.plot:
        from statespeech import plots

        plots.save(plots.vowel_chart(tokens), chart)
    notes = [note for record in records for note in record.notes]
    notes += [f"{path} has no recording of the same name." for path in orphans]
    if aligned:
        notes += [f"{entry.file} has no TextGrid, and so no tokens." for entry in entries if not entry.textgrid]
    found = {composed(row["label"]) for row in tokens}
    notes += [
        f"No token has the label {label!r}." for label in settings.selection.labels if composed(label) not in found
    ]
    failures = {record.file: record.error for record in records if record.error}
    return Report(Path(out), len(jobs), resumed, sum(record.seconds for record in records), tokens, failures, notes)


def _dispatch(jobs: list[Job], workers: int, scheduler: str | None) -> Iterator[Record]:
    # The longest go first, so that no core is left with a long one at the end.
    jobs = sorted(jobs, key=lambda job: -job.entry.audio.stat().st_size if job.entry.audio.exists() else 0)
    if scheduler and jobs:
        return on_cluster(jobs, scheduler)
    if len(jobs) < 2:
        return map(run, jobs)
    # Compile once here rather than in every worker.
    buzz = np.arange(4000) % 128 / 128
    speech.track(buzz, 16_000, model=jobs[0].settings.model, method=jobs[0].settings.method)
    return on_cores(jobs, workers)


def _claim(out: Path, name: str, needed: bool) -> Path | None:
    """The path of one of the corpus's own outputs, if this run or an earlier one writes it."""
    claim = out / RECORDS / f"{name}.claimed"
    if needed and not claim.exists():
        refuse_to_replace(out / name)
        claim.touch()
    return out / name if claim.exists() else None


def _other_records(jobs: list[Job], records: list[Record]) -> list[Record]:
    """Recordings that earlier runs measured into the same folder in the same way. They keep their rows."""
    sources, finished = {r.source for r in records}, {r.source for r in records if r.finished}
    known = {job.record_path for job in jobs if str(job.entry.audio) in finished}
    found = (Record.load(path) for path in sorted((jobs[0].out / RECORDS).rglob("*.json")) if path not in known)
    alike = (record for record in found if record and record.finished and record.settings == jobs[0].digest)
    return list({r.source: r for r in alike if r.source not in sources and Path(r.source).exists()}.values())
