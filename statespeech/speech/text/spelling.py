"""The forms in which a written word is looked up."""

import re
import unicodedata

TYPEWRITER = str.maketrans("‘’ʼ`´‐‑−⁄", "'''''---/", "\u00ad\u200b\u200c\u200d\u2060\ufeff")
# The Latin letters that Unicode does not decompose into a base and an accent.
LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i", "ħ": "h", "ŋ": "ng", "ʻ": ""}
)


def headword(written: str) -> str:
    """In lower case, with plain apostrophes and hyphens."""
    return unicodedata.normalize("NFC", written).translate(TYPEWRITER).casefold()


def unaccented(word: str) -> str:
    """A headword with no accents or ligatures, and with ½ as 1/2."""
    spaced = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", word)
    decomposed = unicodedata.normalize("NFKD", spaced)
    return headword("".join(letter for letter in decomposed if not unicodedata.combining(letter))).translate(LETTERS)
