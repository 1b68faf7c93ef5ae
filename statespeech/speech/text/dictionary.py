"""Pronouncing dictionaries: the user's own, over the CMU Pronouncing Dictionary of Carnegie Mellon University."""

import gzip
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path

from statespeech.speech.hearing.inventory import PAUSE, PHONES, VOWELS
from statespeech.speech.text.spelling import headword, unaccented

type Pronunciation = tuple[str, ...]
type Entry = str | Sequence[str] | Sequence[Sequence[str]]
type DictionarySource = str | PathLike[str] | Mapping[str, Entry] | Dictionary | None

CMUDICT = Path(__file__).parent / "cmudict" / "cmudict.dict.gz"
ARPABET = {*PHONES, *(vowel + stress for vowel in VOWELS for stress in "012")} - {PAUSE}
NOT_SPEECH = {"SIL", "SP", "SPN", "NSN"}  # Kaldi's and HTK's pauses and noises
COMMENT = re.compile(r"^\s*(?:;;;|#).*|\s#.*")
# A word, its variant's number, HTK's output symbol, the Montreal Forced Aligner's probabilities, and phones.
LINE = re.compile(
    r"(?P<word>\S+?)(?:\(\d+\))?(?:\s+\[\S*\])?"
    r"(?P<numbers>(?:\s+\d*[.,]?\d+(?:[eE][-+]?\d+)?)*)(?:\s+(?P<phones>.*))?"
)
CSV_ROW = re.compile(r'.+[,;]"?(?:[A-Za-z]+\d?)?')  # as far as its first space


@dataclass(frozen=True)
class Dictionary:
    """The user's entries by headword, each with its likeliest pronunciation first. One with none is a noise."""

    entries: Mapping[str, tuple[Pronunciation, ...]] = field(default_factory=dict, repr=False)


def load_dictionary(source: DictionarySource = None) -> Dictionary:
    """Read a dictionary once, to use it many times.

    Args:
        source: A file in the form of CMUdict, HTK or the Montreal Forced Aligner, in ARPAbet. Or a mapping from a word
            to its phones, as `"R OY1"` or `["R", "OY1"]`, or to a list of such pronunciations.
    """
    if isinstance(source, Dictionary):
        return source
    if source is None:
        return Dictionary()
    if isinstance(source, Mapping):
        return _collected(
            (word, _checked(phones, f"The dictionary's entry for {word!r}"))
            for word, entry in source.items()
            for phones in _alternatives(entry)
        )
    return _read(Path(source))


@cache
def cmudict_lines() -> list[str]:
    """Sorted, so that a word is found by bisection: parsing them all would take ten times as long."""
    return sorted(gzip.decompress(CMUDICT.read_bytes()).decode("ascii").splitlines())


def cmudict(word: str) -> list[Pronunciation]:
    """The shipped pronunciations of a headword, if any."""
    lines = cmudict_lines()
    first = lines[bisect_left(lines, word + " ") : bisect_left(lines, word + "!")]
    variants = lines[bisect_left(lines, word + "(") : bisect_left(lines, word + ")")]
    return [tuple(line.partition("#")[0].split()[1:]) for line in first + variants]


def _read(path: Path) -> Dictionary:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError(f"The dictionary {path} is not in UTF-8: save it again as plain text in UTF-8.") from None
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        if match := LINE.fullmatch(COMMENT.sub("", line).strip()):
            if CSV_ROW.fullmatch(match["word"]):
                raise ValueError(f"{path}, line {number}: put a tab or a space after the word, as CSV is not read.")
            probability = float((match["numbers"].split() or ["1"])[0].replace(",", "."))
            phones = _checked((match["phones"] or "").split(), f"{path}, line {number}: {match['word']!r}")
            entries.append((probability, match["word"], phones))
    entries.sort(key=lambda entry: -entry[0])
    return _collected((word, phones) for _, word, phones in entries)


def _alternatives(entry: Entry) -> list[Sequence[str]]:
    if isinstance(entry, str):
        return [entry.split()]
    alternatives = [item.split() if isinstance(item, str) else item for item in entry]
    if all(isinstance(item, str) and len(item.split()) == 1 for item in entry):
        return [[phones[0] for phones in alternatives]]
    return alternatives


def _checked(phones: Sequence[str], place: str) -> Pronunciation:
    if not phones:
        raise ValueError(f"{place} has no phones. Write a word and then its phones, as in: tomato T AH0 M EY1 T OW2")
    spoken = [phone for phone in phones if phone.upper() not in NOT_SPEECH]
    if unknown := [phone for phone in spoken if phone.upper() not in ARPABET]:
        raise ValueError(
            f"{place} has {unknown[0]!r}, which is not an ARPAbet phone. IPA dictionaries are not read: "
            f"use {' '.join(phone for phone in PHONES if phone != PAUSE)}, with spaces between them."
        )
    return tuple(phone.upper() for phone in spoken)


def _collected(entries: Iterable[tuple[str, Pronunciation]]) -> Dictionary:
    found: dict[str, list[Pronunciation]] = {}
    for word, phones in entries:
        found.setdefault(headword(word), []).append(phones)
    # An entry for "Zoë" serves for "Zoe" too, unless that has its own.
    found = {unaccented(word): phones for word, phones in found.items()} | found
    return Dictionary({word: tuple(filter(None, dict.fromkeys(phones))) for word, phones in found.items()})
