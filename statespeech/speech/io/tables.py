"""Write tables, of frames above all: as CSV, in which an undefined value is an empty cell, or for Praat."""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np

from statespeech.speech.io.atomic import replacing
from statespeech.speech.io.decimals import comma_separated
from statespeech.speech.result import Track

ROWS_AT_ONCE = 5000
# What a spreadsheet would run as a formula, or turn into a date, a time or a different number; and our own escape.
NOT_KEPT_AS_TEXT = re.compile(
    r"\s*[=+\-@'].*|[\t\r].*|true|false|(?!(?:0|[1-9]\d{0,10})$)[.$(]?\d[\d.,:/e%) +-]*", re.DOTALL | re.IGNORECASE
)


def write_frames(track: Track, path: str | PathLike[str]) -> None:
    """Write a track with a row per frame."""
    columns = track.columns()
    # A user's own parameters come last, and may be of any size.
    own = np.hstack([track.parameters, track.parameter_std])
    fixed = list(columns)[: len(columns) - own.shape[1]]
    decimals = [4, 0, *(1 if name[0] in "FR" else 3 for name in fixed[2:])]
    with replacing(path) as partial, open(partial, "w", encoding="utf-8", newline="") as file:
        file.write(",".join(columns) + "\n")
        for start in range(0, len(track), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            text = comma_separated(np.array([columns[name][rows] for name in fixed]).T, decimals)
            if own.size:
                line = "%s" + ",%.6g" * own.shape[1] + "\n"
                text = "".join(line % (a, *b) for a, b in zip(text.splitlines(), own[rows].tolist())).replace("nan", "")
            file.write(text)


@contextmanager
def csv_writer(path: str | PathLike[str]) -> Iterator[Any]:
    """A `csv.writer` whose file begins with the byte-order mark that Excel needs to read UTF-8, and so IPA."""
    with (
        replacing(path) as partial,
        open(partial, "w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        yield csv.writer(file)


def as_cell(value: str | float) -> str:
    """A value as a spreadsheet will keep it."""
    if isinstance(value, str):
        return "'" + value if NOT_KEPT_AS_TEXT.fullmatch(value) else value
    return "" if math.isnan(value) else f"{value:.12g}"


def write_formant(track: Track, path: str | PathLike[str]) -> None:
    """Write a track's formants as a Praat Formant object. Bandwidths are not measured, so they are undefined."""
    first = float(track.time[0])
    count = len(track)
    step = float(track.time[-1] - first) / (count - 1) if count > 1 else 0.01
    header = [first, first + count * step, count, step, first, track.formants.shape[1]]
    with replacing(path) as partial, open(partial, "w", encoding="ascii") as file:
        file.write('File type = "ooTextFile"\nObject class = "Formant 2"\n\n' + "".join(f"{x:.12g}\n" for x in header))
        for formants in track.formants:
            # Praat numbers a frame's formants by position, so the list stops at the first one that is missing.
            known = next((k for k, hertz in enumerate(formants) if math.isnan(hertz)), len(formants))
            file.write(f"{int(known > 0)}\n{known}\n" + "".join(f"{f:.1f}\n--undefined--\n" for f in formants[:known]))
