"""Write the tables of an aligned corpus from its records, one recording at a time."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from statespeech.corpus.alignment.job import RECORD, Record
from statespeech.corpus.claims import claim, rewriting
from statespeech.corpus.job import RECORDS
from statespeech.speech.io.atomic import replacing
from statespeech.speech.io.tables import as_cell, csv_writer
from statespeech.speech.text.spelling import headword

WORDS, MISMATCHES, UNKNOWN = "aligned_words.csv", "mismatches.csv", "unknown_words.txt"


class Totals(NamedTuple):
    """The lengths of the tables."""

    words: int = 0
    mismatches: int = 0
    unknown: int = 0


def claim_tables(out: Path) -> None:
    """Raises if a file of the user's is in the way."""
    (out / RECORDS).mkdir(parents=True, exist_ok=True)
    for name in WORDS, MISMATCHES, UNKNOWN:
        claim(out, name, needed=True)


def write_tables(out: Path, failures: dict[str, str], notes: list[str]) -> Totals:
    """They cover every TextGrid that was aligned into this folder and is still there."""
    words = 0
    mismatches: list[list] = []
    counts = Counter[str]()
    guesses = {}
    with rewriting(out / WORDS, notes), csv_writer(out / WORDS) as writer:
        writer.writerow(["file", "speaker", "word", "start", "end", "confidence", "guessed"])
        for record in _records(out):
            writer.writerows(map(as_cell, [record.file, *row]) for row in record.words)
            words += len(record.words)
            mismatches += [[record.file, *row] for row in record.mismatches]
            for label, (count, phones) in record.unknown.items():
                counts[headword(label)] += count
                guesses[headword(label)] = phones
    with rewriting(out / MISMATCHES, notes), csv_writer(out / MISMATCHES) as writer:
        writer.writerow(["file", "speaker", "start", "end", "problem"])
        rows = [[file, "", "", "", cause] for file, cause in failures.items()] + mismatches
        writer.writerows(map(as_cell, row) for row in rows)
    with rewriting(out / UNKNOWN, notes), replacing(out / UNKNOWN) as partial:
        lines = (f"{word}\t{guesses[word]}\t# {count}\n" for word, count in counts.most_common())
        partial.write_text("".join(lines), encoding="utf-8")
    return Totals(words, len(mismatches), len(counts))


def _records(out: Path) -> Iterator[Record]:
    for path in sorted((out / RECORDS).rglob(f"*{RECORD}")):
        if (record := Record.load(path)) and (out / record.textgrid).exists():
            yield record
