"""Read the small tables that users write: scores, targets and lists of labelled recordings."""

import csv
import io
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

# The row that a spreadsheet adds under a table: its name, and then only sums.
TOTAL = re.compile(r"\s*(grand |sub-?)?totals?:?(\s[\s\d.,+-]*)?", re.IGNORECASE)


class Row(NamedTuple):
    """One row of a table."""

    place: str  #: its file and line, for messages
    cells: dict[str, str]  #: by the columns' names in lower case

    def text(self, column: str) -> str:
        """The cell, without the apostrophe that keeps a label such as @ as text in a spreadsheet."""
        return self.cells.get(column, "").removeprefix("'")

    def number(self, column: str) -> float | None:
        """The cell as a number, with a decimal point or comma; None if it is empty."""
        try:
            return float(cell.replace(",", ".")) if (cell := self.text(column)) else None
        except ValueError:
            raise ValueError(f"{self.place}: {column} is {cell!r}, which is not a plain number.") from None


def read_csv(path: str | PathLike[str], required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows under the first line that names the required columns, divided by commas, semicolons or tabs."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{path} is not in UTF-8: save it again as CSV UTF-8.") from None
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(f"{path}, line {reader.line_num}", [cell.strip() for cell in line]) for line in reader]
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num} cannot be read as a table: {error}.") from None
        for number, (place, line) in enumerate(lines):
            header = [name.lower() for name in line]
            if set(required) <= set(header):
                _check_header(place, header, [*required, *optional])
                body = [(place, cells) for place, cells in lines[number + 1 :] if any(cells)]
                rows = [_row(place, header, cells) for place, cells in body if not TOTAL.fullmatch(" ".join(cells))]
                if not rows:
                    raise ValueError(f"{path} has no rows under its header.")
                return rows
    raise ValueError(f"{path} needs a header line that names the columns {', '.join(required)}.")


def _check_header(place: str, header: list[str], names: list[str]) -> None:
    """Other columns are ignored, so one that was meant, such as "pitch (Hz)", must not pass for one of them."""
    for name in names:
        if header.count(name) > 1:
            raise ValueError(f"{place}: there are two columns named {name!r}.")
        if name not in header and (like := [other for other in header if other.startswith(name)]):
            raise ValueError(f"{place}: name the column {like[0]!r} just {name!r}, or something unlike it.")


def _row(place: str, header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise ValueError(f"{place}: there are more cells than columns; put quotes round a cell that holds a comma.")
    if any("\n" in cell for cell in cells):
        raise ValueError(f"{place}: a cell runs over several lines; is a closing quote missing?")
    return Row(place, dict(zip(header, cells)))
