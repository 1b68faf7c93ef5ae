"""Gather the tokens of many recordings into one table, without holding their measurements in memory."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from statespeech.corpus.job import Record
from statespeech.corpus.settings import digest
from statespeech.speech.measurement.tokens import Row, rank_doubtful

#: All that the ranking, the vowel chart and the summary read.
BRIEF = ("speaker", "label", "status", "F1_50", "F2_50", "F3_50", "doubt", "doubt_reason", "check_rank")


class _Part(NamedTuple):
    record: Record
    path: Path
    briefs: list[Row]

    @property
    def is_measured(self) -> bool:
        return not all(brief["status"].startswith("failed") for brief in self.briefs)


class Gathering:
    """Keeps a brief of each token, and reads the full rows back from the records while the table is written."""

    def __init__(self) -> None:
        self._parts: dict[str, _Part] = {}

    def add(self, record: Record, path: Path) -> None:
        """Take in a record that, if it is finished, is also saved at `path`. A recording counts once."""
        briefs = [{name: _shared(row[name]) for name in BRIEF} for row in record.tokens]
        if record.finished:
            record.tokens = []
        self._parts.setdefault(os.path.realpath(record.source), _Part(record, path, briefs))

    def add_earlier(self, folder: Path, taken: set[Path]) -> list[Record]:
        """Take in the tokens of the other records in this folder, so that they keep their rows. Returns those.

        Runs from different roots give one recording several records, and its latest tokens count.
        """
        measured = [part for part in self._parts.values() if part.is_measured]
        current = {os.path.realpath(part.record.source) for part in measured if not part.record.has_old_tokens}
        known = {part.record.sound for part in measured} | {_outline(part.briefs) for part in measured}
        added = {}
        for path in sorted(set(folder.rglob("*.json")) - taken):
            record = Record.load(path)
            if not (record and record.tokens) or (source := os.path.realpath(record.source)) in current:
                continue
            if not os.path.exists(source) and (record.sound or _outline(record.tokens)) in known:
                continue  # it has moved, and is in this run
            rival = self._parts.get(source)
            if not (rival and rival.is_measured and rival.record.measured >= record.measured):
                self._parts.pop(source, None)
                self.add(record, path)
                added[source] = record
        return list(added.values())

    def records(self) -> list[Record]:
        """In order of file name."""
        return [part.record for part in self._ordered()]

    def ranked(self) -> list[Row]:
        """Every token's brief, after ranking the doubtful ones."""
        briefs = [brief for part in self._ordered() for brief in part.briefs]
        rank_doubtful(briefs)
        return briefs

    def rows(self) -> Iterator[Row]:
        """Every token's full row."""
        for record, path, briefs in self._ordered():
            saved = Record.load(path) if record.finished and briefs else record
            if saved is None or len(saved.tokens) != len(briefs):
                raise ValueError(f"{path} changed during the run: is another run writing to the same folder?")
            yield from (row | brief for row, brief in zip(saved.tokens, briefs))

    def _ordered(self) -> list[_Part]:
        return sorted(self._parts.values(), key=lambda part: (part.record.file, part.record.source))


def _outline(tokens: list[Row]) -> str:
    """What the first release's records, which have no digest of the audio, know a recording by."""
    return digest([(row["label"], float(row["F1_50"]), float(row["F2_50"])) for row in tokens])


def _shared(value: str | float) -> str | float:
    return sys.intern(value) if isinstance(value, str) else value
