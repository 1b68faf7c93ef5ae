"""How connected American speech departs from the dictionary. With these, the labels follow what was really said."""

import re
from collections.abc import Sequence

MOST = 8  # pronunciations of one word
#: Each optional rule: a pattern in a pronunciation that has a space around every phone, and what may replace it.
RULES = (
    (r"(?<= )AH0(?= (?!L|$))", "IH0"),  # a reduced vowel may be high
    (r"(?<=[^012] )AH0 (?=L )|(?<=[TDSZ] )AH0 (?=N )", ""),  # a syllabic consonant
    (r"(?<=[^012R] )[TD] $", ""),  # at the end of a cluster
    (r"UH[012] R", "ER0"),
    (r"(?<=^ )HH (?=(AE1 [DVZ]|IH[01] [MZ]|ER[01]|IY1) $)", ""),  # in had, have, has, him, his, her and he
)


def with_variants(pronunciations: Sequence[Sequence[str]]) -> list[list[str]]:
    """Those given, and then what the rules make of them, without stress."""
    found = [f" {' '.join(phones)} " for phones in pronunciations]
    for pattern, replacement in RULES:
        found += [re.sub(pattern, replacement, phones) for phones in found]
    return [phones.split() for phones in dict.fromkeys(re.sub("[012]", "", phones) for phones in found)][:MOST]
