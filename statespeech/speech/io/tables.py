"""CSV tables of frames and of tokens. An undefined value is an empty cell."""

import csv
import math
import re
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from statespeech.speech.io.atomic import replacing
from statespeech.speech.io.decimals import comma_separated
from statespeech.speech.measurement.tokens import COLUMNS, OPTIONAL_COLUMNS, TEXT_COLUMNS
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
    decimals = [4, 0, *(1 if name[0] == "F" else 3 for name in fixed[2:])]
    with replacing(path) as partial, open(partial, "w", encoding="utf-8", newline="") as file:
        file.write(",".join(columns) + "\n")
        for start in range(0, len(track), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            text = comma_separated(np.array([columns[name][rows] for name in fixed]).T, decimals)
            if own.size:
                line = "%s" + ",%.6g" * own.shape[1] + "\n"
                text = "".join(line % (a, *b) for a, b in zip(text.splitlines(), own[rows].tolist())).replace("nan", "")
            file.write(text)


def write_tokens(tokens: Iterable[Mapping[str, Any]], path: str | PathLike[str]) -> None:
    """Write tokens with a numbered row each. Text that a spreadsheet would change gets a leading apostrophe."""
    # Excel reads UTF-8, and so IPA, only after a byte-order mark.
    with (
        replacing(path) as partial,
        open(partial, "w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["token", *COLUMNS])
        blank = dict.fromkeys(OPTIONAL_COLUMNS, np.nan)
        rows = ({**blank, **token} for token in tokens)
        writer.writerows([k, *(as_cell(row[name]) for name in COLUMNS)] for k, row in enumerate(rows, 1))


def read_tokens(path: str | PathLike[str]) -> list[dict[str, Any]]:
    """The rows of a token table, with every label exactly as it was in its TextGrid. `pandas.DataFrame` takes them."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        missing = [name for name in COLUMNS if name not in (*(reader.fieldnames or ()), *OPTIONAL_COLUMNS)]
        if missing:
            raise ValueError(f"{path} is not a comma-separated token table: it has no column {missing[0]!r}.")
        try:
            return [{name: _value(name, row.get(name, "")) for name in COLUMNS} for row in reader if any(row.values())]
        except (ValueError, AttributeError) as error:
            raise ValueError(f"{path}, line {reader.line_num}: a cell is missing or is not a number.") from error


def as_cell(value: str | float) -> str:
    """A value as a spreadsheet will keep it."""
    if isinstance(value, str):
        return "'" + value if NOT_KEPT_AS_TEXT.fullmatch(value) else value
    return "" if math.isnan(value) else f"{value:.12g}"


def _value(name: str, cell: str) -> str | float:
    return cell.removeprefix("'") if name in TEXT_COLUMNS else float(cell.strip() or np.nan)
