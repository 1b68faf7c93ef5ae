"""What `align` returns, and what it raises."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from statespeech.speech.io.textgrids import Interval, Tier, write_textgrid


class TranscriptError(ValueError):
    """A transcript that is not that of its recording."""


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """A transcript's words and phones in time. It unpacks as `words, phones`."""

    words: Tier  #: as they were written; pauses are gaps
    phones: Tier  #: in ARPAbet, with stress
    confidence: np.ndarray  #: for each interval of `words`, from 0 to 1: how well its phones fit the sound
    guessed: tuple[str, ...]  #: the words that are in no dictionary
    mismatches: tuple[Interval, ...]  #: where the transcript is wrong; each label says how
    duration: float  #: of the recording, in seconds

    def __iter__(self) -> Iterator[Tier]:
        return iter((self.words, self.phones))

    def __repr__(self) -> str:
        counts = f"{len(self.words.intervals)} words, {len(self.phones.intervals)} phones"
        return f"Alignment({counts}, {len(self.mismatches)} mismatches)"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the two tiers as a TextGrid. A file that exists is never replaced, as it may hold corrections."""
        if Path(path).exists():
            raise FileExistsError(f"{path} exists: delete it, or choose another name.")
        write_textgrid({tier.name: tier.intervals for tier in self}, self.duration, path)
