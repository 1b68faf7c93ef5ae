"""Read Praat TextGrids, long or short, in UTF-8 or UTF-16, and write them."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from praatio.textgrid import IntervalTier, Textgrid
from praatio.utilities.textgrid_io import parseTextgridStr

from statespeech.speech.atomic import replacing

# To Praat a file is its quoted texts and free-standing numbers, and the rest is comment.
VALUE = re.compile(r'"(?:[^"]|"")*+"|<exists>|(?<![^\s=])[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?(?!\S)')
HEADER_VALUES, TIER_HEADER_VALUES = 6, 5
DAMAGED = "it is truncated or damaged"


class Interval(NamedTuple):
    """A labelled stretch of time, in seconds. A point has no duration."""

    start: float
    end: float
    label: str


class Tier(NamedTuple):
    """One tier of a TextGrid."""

    number: int  #: its place in the file, from 1 as in Praat; names may repeat
    name: str
    intervals: list[Interval]  #: the labelled ones, in order of time
    points: bool = False


def read_textgrid(path: str | PathLike[str]) -> list[Tier]:
    """The tiers of a TextGrid file. A damaged one raises a ValueError that names the cause."""
    data = Path(path).read_bytes()
    if data.startswith(b"ooBinaryFile"):
        raise ValueError(f"Cannot read {path}: it is a binary TextGrid; in Praat, use Save as text file.")
    try:
        return _parse(data.decode(json.detect_encoding(data)))
    except UnicodeError:
        raise ValueError(f"Cannot read {path}: it is not in UTF-8 or UTF-16; save it again as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}.") from None


def write_textgrid(tiers: Mapping[str, Sequence[Interval]], duration: float, path: str | PathLike[str]) -> None:
    """Write interval tiers, by name, as a long TextGrid in UTF-8. Gaps become empty intervals."""
    grid = Textgrid(0, duration)
    for name, intervals in tiers.items():
        entries = [(start, min(end, duration), label) for start, end, label in intervals]
        grid.addTier(IntervalTier(name, entries, 0, duration))
    with replacing(path) as partial:
        grid.save(str(partial), "long_textgrid", includeBlankSpaces=True)


def _parse(text: str) -> list[Tier]:
    values = VALUE.findall(text)
    if '"TextGrid"' not in values[:2]:
        raise ValueError("it is not a TextGrid" if text.strip() else "it is empty")
    # praatio's reader of the long form drops minus signs and rejects exponents, so it is always given the short form.
    short = "\n".join(['File type = "ooTextFile short"', '"TextGrid"', "", *values[2:], ""])
    try:
        parsed = parseTextgridStr(short, includeEmptyIntervals=True)["tiers"]
    except (ValueError, IndexError):
        raise ValueError(DAMAGED) from None
    tiers, position = [], HEADER_VALUES
    for number, tier in enumerate(parsed, 1):
        entries, points, name = tier["entries"], tier["class"] != "IntervalTier", tier["name"]
        position += TIER_HEADER_VALUES
        promised = int(values[position - 1]) if position <= len(values) else 1
        if len(entries) < promised:
            raise ValueError(f"{DAMAGED}: tier {name!r} has {len(entries)} of its {promised} entries")
        position += len(entries) * (2 if points else 3)
        intervals = sorted(Interval(float(entry[0]), float(entry[-2]), entry[-1]) for entry in entries if entry[-1])
        if not all(0 <= end - start < math.inf for start, end, _ in intervals):
            raise ValueError(f"tier {name!r} has an interval that ends before it starts")
        tiers.append(Tier(number, name, intervals, points))
    if len(tiers) < int(values[HEADER_VALUES - 1]) or position != len(values):
        raise ValueError(DAMAGED)
    return tiers
