"""Read Praat TextGrids, in any of their text forms, and write them."""

import json
import math
import re
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from praatio.textgrid import IntervalTier, Textgrid

from statespeech.speech.io.atomic import replacing

# To Praat a file is its quoted texts and free-standing numbers. The rest is comment, as is a line from a "!" on.
VALUE = re.compile(r'![^\r\n]*|("(?:[^"]|"")*+"|(?<![^\s=])[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?(?![^\s!]))')
CHRONOLOGICAL = '"Praat chronological TextGrid text file"'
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


class TextGrid(list[Tier]):
    """The tiers of a file, and the times at which it starts and ends."""

    start = end = 0.0


def read_textgrid(path: str | PathLike[str]) -> TextGrid:
    """The tiers of a TextGrid file. A damaged one raises a ValueError that names the cause."""
    data = Path(path).read_bytes()
    if data.startswith(b"ooBinaryFile"):
        raise ValueError(f"Cannot read {path}: it is a binary TextGrid; in Praat, use Save as text file.")
    try:
        return _parse(_decoded(data))
    except UnicodeError:
        raise ValueError(f"Cannot read {path}: it is not in UTF-8, UTF-16 or Latin-1; save it as UTF-8.") from None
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


def _decoded(data: bytes) -> str:
    """As in Praat, what is not Unicode is Latin-1, which its older versions wrote."""
    try:
        return data.decode(encoding := json.detect_encoding(data))
    except UnicodeError:
        if encoding != "utf-8" or re.search(rb"[\x80-\x9f]", data):  # Latin-1 has no letters there, and others do
            raise
        return data.decode("latin-1")


class _Values(deque[str]):
    """Those of a file that have not been read yet."""

    def _take(self, is_text: bool) -> str:
        if not self or self[0].startswith('"') != is_text:
            raise ValueError(DAMAGED)
        return self.popleft()

    def text(self) -> str:
        return self._take(True)[1:-1].replace('""', '"').replace("\r\n", "\n").strip()

    def number(self) -> float:
        try:
            return float(self._take(False))
        except ValueError:
            raise ValueError(DAMAGED) from None

    def whole(self) -> int:
        if not ((number := self.number()) >= 0 and number.is_integer()):
            raise ValueError(DAMAGED)
        return int(number)

    def tier(self, number: int) -> tuple[Tier, float]:
        """With no intervals yet, and the time at which it ends."""
        kind, name, _, end = self.text(), self.text(), self.number(), self.number()
        return Tier(number, name, [], kind != "IntervalTier"), end

    def add_entry(self, tier: Tier) -> float:
        """Returns the time at which it ends."""
        start = self.number()
        end, label = start if tier.points else self.number(), self.text()
        if label and not 0 <= end - start < math.inf:
            raise ValueError(f"tier {tier.name!r} has an interval that ends before it starts")
        if label:
            tier.intervals.append(Interval(start, end, label))
        return end


def _tier_by_tier(values: _Values) -> list[Tier]:
    tiers = []
    for number in range(1, values.whole() + 1):
        tiers.append(tier := values.tier(number)[0])
        promised, found = values.whole(), 0
        while len(values) > 2 - tier.points and not values[0].startswith('"'):  # some programs write one too many
            values.add_entry(tier)
            found += 1
        if found < promised:
            raise ValueError(f"{DAMAGED}: tier {tier.name!r} has {found} of its {promised} entries")
    if values:
        raise ValueError(DAMAGED)
    return tiers


def _in_order_of_time(values: _Values) -> list[Tier]:
    """This form gives no counts, so only each tier's intervals reaching its end show that it is whole."""
    headed = [values.tier(number) for number in range(1, values.whole() + 1)]
    tiers, unfinished = [tier for tier, _ in headed], {tier.number: end for tier, end in headed if not tier.points}
    while values:
        if not 1 <= (number := values.whole()) <= len(tiers):
            raise ValueError(DAMAGED)
        if values.add_entry(tiers[number - 1]) >= unfinished.get(number, math.inf):
            del unfinished[number]
    if unfinished:
        raise ValueError(DAMAGED)
    return tiers


def _parse(text: str) -> TextGrid:
    values = _Values(filter(None, VALUE.findall(text)))
    heading = list(islice(values, 2))
    if '"TextGrid"' not in heading and CHRONOLOGICAL not in heading:
        raise ValueError("it is not a TextGrid" if text.strip() else "it is empty")
    while (kind := values.popleft()) not in ('"TextGrid"', CHRONOLOGICAL):
        pass
    grid = TextGrid()
    grid.start, grid.end = values.number(), values.number()
    if not math.isfinite(grid.end - grid.start):
        raise ValueError(DAMAGED)
    tiers = _in_order_of_time(values) if kind == CHRONOLOGICAL else _tier_by_tier(values)
    grid += (tier._replace(intervals=sorted(tier.intervals)) for tier in tiers)
    return grid
