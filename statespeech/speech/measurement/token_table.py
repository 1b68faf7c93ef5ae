"""Write and read the CSV table of tokens."""

import csv
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from statespeech.speech.io.tables import as_cell, csv_writer
from statespeech.speech.measurement.tokens import COLUMNS, OPTIONAL_COLUMNS, TEXT_COLUMNS


def write_tokens(tokens: Iterable[Mapping[str, Any]], path: str | PathLike[str]) -> None:
    """Write tokens with a numbered row each. Text that a spreadsheet would change gets a leading apostrophe."""
    with csv_writer(path) as writer:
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


def _value(name: str, cell: str) -> str | float:
    return cell.removeprefix("'") if name in TEXT_COLUMNS else float(cell.strip() or np.nan)
