"""Do one job: measure its recording, and write its outputs without harm to any other file."""

import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from statespeech import speech
from statespeech.corpus.claims import refuse_to_replace
from statespeech.corpus.edits import checksum, keeping_edits
from statespeech.corpus.job import Job, Record
from statespeech.corpus.measurement import Measurement
from statespeech.speech.io.atomic import remove_partial

NO_SPEECH = "has no voiced speech."
BUZZ = np.arange(4000) % 128 / 128


def run(job: Job) -> Record:
    """Measure one recording and write its outputs."""
    old = Record.load(job.record_path)
    record = job.new_record()
    if old and not job.owns(old):
        table = job.output(old.extensions(job.settings)[0])
        raise ValueError(f"{table} holds the results of {old.source}: remove them, or use another folder.")
    _measure(job, record, old)
    if not record.tokens:
        job.keep_tokens(record, old)
    record.finished = not record.error
    record.save(job.record_path)
    return record


def warm_up(job: Job) -> None:
    """Compile what the job needs."""
    speech.track(BUZZ, 16_000, model=job.settings.model, method=job.settings.method)


def _claim(job: Job, record: Record, old: Record | None) -> None:
    """Note which files this job will write before it writes them, so that no file of the user's is ever replaced.

    Earlier results stay, in the folder and in the saved record, until there are new ones.
    """
    old = old or Record(record.source, record.file)
    if not old.finished:
        for extension in {*old.outputs, *old.written}:
            remove_partial(job.output(extension))
    known = {extension: _unchanged_checksum(job, extension) for extension in {*old.outputs} - old.written.keys()}
    ours = {extension: one for extension, one in (known | old.written).items() if job.output(extension).exists()}
    for extension in {*record.extensions(job.settings)} - ours.keys():
        refuse_to_replace(job.output(extension))
    if (old.settings, old.inputs) == (record.settings, record.inputs):
        record.outputs = old.outputs
    record.written = dict.fromkeys(record.extensions(job.settings), "") | ours
    replace(old, written=record.written, finished=False).save(job.record_path)


def _unchanged_checksum(job: Job, extension: str) -> str:
    """The first release's records have no checksums, but each was saved after its files."""
    path = job.output(extension)
    return checksum(path) if path.exists() and path.stat().st_mtime <= job.record_path.stat().st_mtime else ""


def _measure(job: Job, record: Record, old: Record | None) -> None:
    file, selection = job.entry.file, job.settings.selection
    try:
        grid = job.tiers()
        if grid:
            list(selection.tokens(grid))  # to learn whether the tiers are there
    except ValueError as error:
        grid, record.error = speech.TextGrid(), f"No tokens for {file}. {error}"
    measurement = Measurement(job.entry.audio, grid, job.settings, file)
    tracks = measurement.tracks
    record.channels, record.notes = list(tracks), measurement.notes
    record.seconds = measurement.recordings[record.channels[0]].duration
    if not (voiced := sum(track.voiced.sum() for track in tracks.values())):
        record.notes.append(f"{file} {NO_SPEECH}")
        if old and old.seconds and not old.error and not any(note.endswith(NO_SPEECH) for note in old.notes):
            raise ValueError(record.notes[-1])  # before anything is written over better results
    elif clipped := sum(track.clipped.sum() for track in tracks.values()):
        share = max(clipped / voiced, 0.01)
        record.notes.append(f"{file} is clipped in {share:.0%} of its speech, and has wider bands there.")
    endings = job.settings.extensions
    if job.settings.span and job.settings.span[0] >= record.seconds:
        record.notes.append(f"{file} ends before the span to draw.")
        endings = [ending for ending in endings if ending not in (".png", ".html")]
    _claim(job, record, old)
    # A run that has lost the TextGrid must not replace the shapes that its phones gave.
    better = old.outputs if old and not grid and old.with_phones == job.tracking_digest() else []
    if better or measurement.uses_phones:
        record.with_phones = job.tracking_digest()
    for channel, ending in product(tracks, endings):
        path = job.output(extension := record.prefix(channel) + ending)
        if not (extension in better and path.exists()):
            with keeping_edits(path, record.written[extension], record.remarks):
                _write(job, measurement, channel, path)
            record.written[extension] = checksum(path)
        record.outputs = sorted({*record.outputs, extension})
    if measurement.rows:
        record.tokens, record.measured = measurement.rows, time.time()
    record.passed_over = dict(selection.passed_over(grid)) if grid else {}


def _write(job: Job, measurement: Measurement, channel: int, path: Path) -> None:
    """The output that the path's extension names."""
    track, recording = measurement.tracks[channel], measurement.recordings[channel]
    if path.suffix == ".csv":
        speech.write_frames(track, path)
    elif path.suffix == ".Formant":  # Praat's scripts read it at the TextGrid's times
        speech.write_formant(replace(track, time=track.time + measurement.offset), path)
    else:
        from statespeech import plots

        tier = measurement.tier(channel)
        title = job.entry.file + f", channel {channel}" * (len(measurement.tracks) > 1)
        if path.suffix == ".png":
            plots.save(plots.overview(track, recording, tier, job.settings.span, title), path)
        else:
            plots.write_page(track, recording, path, tier, job.settings.span, title)
