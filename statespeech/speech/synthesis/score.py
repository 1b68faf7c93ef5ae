"""A score: what to say, and when."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

from statespeech.speech.io.csv_reader import read_csv
from statespeech.speech.measurement.labels import composed
from statespeech.speech.synthesis.sound import LONGEST_SECONDS, check_pitch
from statespeech.speech.synthesis.targets import GLIDES, PAUSE, english_name

VOWEL_SECONDS, GLIDE_SECONDS = 0.22, 0.1
WORD = re.compile(r"^(.+?)(?::(-?[\d.]+))?(?::(-?[\d.]+))?$")  # a label may have colons of its own, as in X-SAMPA


@dataclass(frozen=True)
class Gesture:
    """Aim for the target with this label for `duration` seconds, passing through `pitch` Hz half way.

    The label "sil" is a pause. The duration is by default 0.1 s for a glide and 0.22 s for anything else.
    """

    label: str
    duration: float | None = None
    pitch: float | None = None

    def __post_init__(self) -> None:
        vars(self)["label"] = composed(self.label) or PAUSE
        if not 0.01 <= self.seconds <= 20:
            raise ValueError(f"a gesture must last from 0.01 to 20 seconds, not {self.seconds:g}")
        if self.pitch is not None:
            check_pitch(self.pitch)

    @property
    def seconds(self) -> float:
        if self.duration is not None:
            return self.duration
        return GLIDE_SECONDS if english_name(self.label) in GLIDES else VOWEL_SECONDS


#: Text such as "W AY:0.3:140 sil Y UW", where each word is label[:seconds[:pitch]]; or gestures, or their fields.
Score = str | Iterable[Gesture | str | tuple]


def gestures_of(score: Score) -> list[Gesture]:
    """A score in any of its forms as a list of gestures."""
    if isinstance(score, str):
        score = map(_parse, score.split())
    items = ((item,) if isinstance(item, str) else item for item in score)
    gestures = [item if isinstance(item, Gesture) else Gesture(*item) for item in items]
    if all(gesture.label == PAUSE for gesture in gestures):
        raise ValueError("The score has nothing to say.")
    if (total := sum(gesture.seconds for gesture in gestures)) > LONGEST_SECONDS:
        raise ValueError(f"The score lasts {total:.0f} s, over the limit of {LONGEST_SECONDS}: split it.")
    return gestures


def read_score(path: str | PathLike[str]) -> list[Gesture]:
    """A score from a CSV file with the columns label, duration (in seconds) and perhaps pitch (in Hz)."""
    gestures = []
    for row in read_csv(path, ("label", "duration"), ("pitch", "f0")):
        duration, pitch = row.number("duration"), row.number("pitch" if "pitch" in row.cells else "f0")
        try:
            gestures.append(Gesture(row.text("label"), duration, pitch))
        except ValueError as error:
            raise ValueError(f"{row.place}: {error}.") from None
    return gestures


def _parse(word: str) -> Gesture:
    label, *numbers = WORD.findall(word)[0]
    try:
        return Gesture(label, *(float(number) if number else None for number in numbers))
    except ValueError as error:
        raise ValueError(f"Cannot read {word!r} as label[:seconds[:pitch]]: {error}.") from None
