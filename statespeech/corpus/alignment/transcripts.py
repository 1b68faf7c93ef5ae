"""Read a transcript: plain text for a whole recording, or a TextGrid with a tier of utterances for each speaker."""

import re
from collections import Counter
from pathlib import Path

from statespeech.speech.io.textgrids import TextGrid
from statespeech.speech.measurement.intervals import merged
from statespeech.speech.measurement.selection import Selection, holds_phones, speaker_of
from statespeech.speech.measurement.speakers import REMARKS, Speaker

# The names of tiers that say what they hold, and not whose it is.
NO_SPEAKER = re.compile(
    r"(?:utt(?:erance)?|sentence|phrase|segment|word|text|transcript(?:ion)?|ort)s?|", re.IGNORECASE
)
UNSPOKEN = re.compile(r"\b(?:translations?|gloss(?:es)?)\b", re.IGNORECASE)
# A line of HTK's, TIMIT's or Audacity's labels, or of subtitles.
TIMED = re.compile(r"\s*(?:\d+\s+\d{4,}|\d+[.,]\d{3,}\s+\d+[.,]\d{3,})\s+\D|.*\d --> \d")


def read_text(path: Path) -> str:
    """A .txt or .lab file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise ValueError(f"{path.name} is not in UTF-8: save it again as plain text in UTF-8")
    for number, line in enumerate(text.split("\n"), 1):
        if TIMED.match(line):
            raise ValueError(
                f"{path.name}, line {number} has times, which would be read as numbers: "
                "leave only the words, or put the utterances in a TextGrid"
            )
    return text


def utterance_speakers(grid: TextGrid) -> list[Speaker]:
    """One for each tier of utterances, with a name of their own unless they are alone."""
    filled = [tier for tier in grid if tier.intervals and not tier.points]
    tiers = [tier for tier in filled if not (REMARKS.search(tier.name) or UNSPOKEN.search(tier.name))]
    if filled and not tiers:
        raise ValueError(f"its tier {filled[0].name!r} is not taken for speech, by its name: name it for its speaker")
    # Words and phrases, say, are one speaker's text twice over.
    if len({tier.name for tier in tiers}) > 1 and all(NO_SPEAKER.fullmatch(tier.name) for tier in tiers):
        tiers = [tier for tier in tiers if tier.name == min(tiers, key=lambda one: len(one.intervals)).name]
    names = [speaker_of(tier) or tier.name for tier in tiers]
    if len(tiers) == 1 and NO_SPEAKER.fullmatch(names[0]):
        names = [""]
    else:
        counts = Counter(names)
        names = [name if name and counts[name] == 1 else f"{name} ({tier.number})" for name, tier in zip(names, tiers)]
    return [Speaker(name, [tier], merged(one[:2] for one in tier.intervals)) for name, tier in zip(names, tiers)]


def has_phones(grid: TextGrid, selection: Selection) -> bool:
    """Whether it can be measured as it is."""
    for choice in selection, Selection():
        try:
            if any(map(holds_phones, choice.chosen_tiers(grid))):
                return True
        except ValueError:
            continue
    return False
