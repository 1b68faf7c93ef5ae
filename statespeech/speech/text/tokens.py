"""Divide text into words, numbers, symbols and noise marks."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from statespeech.speech.text.spelling import TYPEWRITER

NOISES = r"laugh(?:s|ter|ing)?|cough(?:s|ing)?|sighs?|noise|pause|applause|crosstalk|inaudible|unintelligible"
MARK = rf"\[[^\[\]\n]*\]|<[^<>\s][^<>\n]*>|\{{[^{{}}\n]*\}}|\(\(\s*\)\)|\((?:{NOISES})\)"
LETTER = r"(?:[^\W_ʼ]|[\u0300-\u036f])"
APOSTROPHE = "['‘’ʼ`´]"
JOINT = rf"""
    {APOSTROPHE} | [-‐‑_&+@] | °
    | (?<=\d) [.,:/–] (?=\d)
    | (?<=\b[^\W\d]) \. (?=[^\W\d](?!{LETTER}|{APOSTROPHE}[^s]))  # U.S.A
    | (?<=\bph) \. | (?<=\d[ap]) \. (?=m\b) | \. (?=(?:com|org|net|edu|gov)\b)
"""
TOKEN = re.compile(
    rf"""
    (?P<mark>{MARK})
    | (?P<before>{APOSTROPHE})?
      (?P<word>
        [$£€¥] \d[\d.,]* [ ] (?:[mb]illion|trillion|thousand)\b
        | (?:(?<![^\s(]) [-−] (?=[$£€¥.]?\d))? (?:[$£€¥#] (?=\.?\d))? (?:(?<![\w.]) \. (?=\d))?
          {LETTER}+ (?:(?:{JOINT}) {LETTER}+)* (?:(?<=\d) [%°¢$£€¥])?
        | [&%+=×@°$£€¥]
      )
      (?P<after>{APOSTROPHE} | \.(?!\.) | [-‐‑](?![-‐‑]))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
INVISIBLE = {code: None for code, replacement in TYPEWRITER.items() if replacement is None}


class Token(NamedTuple):
    """A word as written, and the punctuation at its ends that may belong to it: 'em, goin', Dr., th-."""

    text: str
    before: str = ""
    after: str = ""
    is_mark: bool = False


def tokenise(text: str) -> Iterator[Token]:
    """Other punctuation is dropped."""
    for match in TOKEN.finditer(unicodedata.normalize("NFC", text).translate(INVISIBLE)):
        if match["mark"]:
            yield Token(match["mark"], is_mark=True)
        else:
            yield Token(match["word"], match["before"] or "", match["after"] or "")
