"""Gather the tokens of many recordings into one table, without holding their measurements in memory."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from statespeech.corpus.job import Record
from statespeech.speech.tokens import Row, rank_doubtful

#: All that the ranking, the vowel chart and the summary read.
BRIEF = ("speaker", "label", "status", "F1_50", "F2_50", "F3_50", "doubt", "doubt_reason", "check_rank")


class _Part(NamedTuple):
    record: Record
    path: Path
    briefs: list[Row]


class Gathering:
    """Keeps a brief of each token, and reads the full rows back from the records while the table is written."""

    def __init__(self) -> None:
        self._parts: dict[str, _Part] = {}

    def add(self, record: Record, path: Path) -> None:
        """Take in a record that, if it is finished, is also saved at `path`. A recording counts once."""
        briefs = [{name: _shared(row[name]) for name in BRIEF} for row in record.tokens]
        if record.finished:
            record.tokens = []
        self._parts.setdefault(record.source, _Part(record, path, briefs))

    def add_earlier(self, folder: Path, settings: str) -> None:
        """Take in the other recordings that earlier runs measured in the same way, so that they keep their rows."""
        known = {part.path for part in self._parts.values() if part.record.finished}
        for path in sorted(set(folder.rglob("*.json")) - known):
            record = Record.load(path)
            if record and record.finished and record.settings == settings and Path(record.source).exists():
                self.add(record, path)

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


def _shared(value: str | float) -> str | float:
    return sys.intern(value) if isinstance(value, str) else value
