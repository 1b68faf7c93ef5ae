"""Choose the tiers and labels of a TextGrid that are to be measured."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from statespeech.speech.io.textgrids import Tier
from statespeech.speech.measurement.labels import composed, is_known, vowels_among

# The names that the common aligners give, after "speaker - " where a file has several speakers.
PHONE_TIER = re.compile(r"(?:(.*) - )?(?:phon(?:e|eme)?s?|segments?|MAU)", re.IGNORECASE)
WORD_TIER = re.compile(r"(?:(.*) - )?(?:words?|ORT(?:-MAU)?)", re.IGNORECASE)


class Token(NamedTuple):
    """A selected interval and its context."""

    speaker: str  #: from the tier's name, or empty
    tier: str
    word: str
    label: str
    start: float
    end: float


@dataclass(frozen=True)
class Selection:
    """Which tokens to measure. By default, every labelled interval of the phone tiers."""

    tiers: Sequence[str | int] = ()  #: names, or numbers from 1
    word_tier: str | int | None = None
    labels: Sequence[str] = ()  #: exact labels
    pattern: str | None = None  #: a regular expression that a whole label must match
    vowels: bool = False  #: the vowels of ARPAbet, IPA and X-SAMPA. A label is selected if it meets any of the three.

    def __post_init__(self) -> None:
        for name in ("tiers", "labels"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str | int) else tuple(value))
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise ValueError(f"The label pattern {self.pattern!r} is not a regular expression: {error}.") from None

    def tokens(self, grid: list[Tier]) -> Iterator[Token]:
        """The selected tokens, tier by tier. A tier that is missing or in doubt is a ValueError."""
        for tier in self.chosen_tiers(grid):
            yield from self.tokens_of(tier, grid)

    def tokens_of(self, tier: Tier, grid: list[Tier]) -> Iterator[Token]:
        """The selected tokens of one tier."""
        is_unique = sum(other.name == tier.name for other in grid) == 1
        name = tier.name if is_unique else f"{tier.name} ({tier.number})"
        speaker = speaker_of(tier)
        words = self._words(tier, grid)
        spans = words.intervals if words else []
        starts = [span.start for span in spans]
        wanted = self.wanted({interval.label for interval in tier.intervals})
        for start, end, label in tier.intervals:
            if label in wanted:
                k = bisect_right(starts, (start + end) / 2) - 1
                word = spans[k].label if k >= 0 and (start + end) / 2 <= spans[k].end else ""
                yield Token(speaker, name, word, label, start, end)

    def wanted(self, labels: set[str]) -> set[str]:
        """The selected ones among a tier's labels. An accent matches whether or not it is composed with its letter."""
        if not (self.labels or self.pattern or self.vowels):
            return labels
        exact = set(map(composed, self.labels))
        pattern = re.compile(composed(self.pattern or ""))
        named = {label for label in labels if composed(label) in exact or pattern.fullmatch(composed(label))}
        return named | (vowels_among(labels) if self.vowels else set())

    def passed_over(self, grid: list[Tier]) -> Counter[str]:
        """The labels that `vowels` left out without knowing them for consonants or pauses, with their counts."""
        counts = Counter(interval.label for tier in self.chosen_tiers(grid) for interval in tier.intervals)
        left = counts.keys() - self.wanted(set(counts)) if self.vowels else ()
        return Counter({label: counts[label] for label in left if not is_known(label)})

    def chosen_tiers(self, grid: list[Tier]) -> list[Tier]:
        """The tiers to measure."""
        if self.tiers:
            return list({tier.number: tier for key in self.tiers for tier in _named(key, grid)}.values())
        spans = [tier for tier in grid if not tier.points]
        phones = [tier for tier in spans if PHONE_TIER.fullmatch(tier.name)]
        if not phones and len(spans) != 1:
            raise ValueError(f"No tier is clearly the phone tier: choose with --tier from {_listing(grid)}.")
        return phones or spans

    def _words(self, tier: Tier, grid: list[Tier]) -> Tier | None:
        if self.word_tier is not None:
            found = _named(self.word_tier, grid)
        else:
            found = [
                other for other in grid if WORD_TIER.fullmatch(other.name) and speaker_of(other) == speaker_of(tier)
            ]
        # Where names repeat, the second phone tier goes with the second word tier.
        place = [other.number for other in grid if other.name == tier.name].index(tier.number)
        return found[min(place, len(found) - 1)] if found else None


def speaker_of(tier: Tier) -> str:
    """The speaker that a tier's name gives, or nothing."""
    match = PHONE_TIER.fullmatch(tier.name) or WORD_TIER.fullmatch(tier.name)
    return (match[1] or "") if match else ""


def holds_phones(tier: Tier) -> bool:
    """Whether most labels are phones. The name is not enough, as a tier called "segments" may hold utterances."""
    is_named = bool(PHONE_TIER.fullmatch(tier.name))
    phones = sum(" " not in label and (is_named or is_known(label)) for _, _, label in tier.intervals)
    return 2 * phones > len(tier.intervals)


def _named(key: str | int, grid: list[Tier]) -> list[Tier]:
    found = [tier for tier in grid if composed(tier.name) == composed(str(key))]
    found = found or [tier for tier in grid if str(tier.number) == str(key)]
    if not found:
        raise ValueError(f"There is no tier {key!r}: choose from {_listing(grid)}.")
    return found


def _listing(grid: list[Tier]) -> str:
    return ", ".join(f"{tier.number} {tier.name!r}" for tier in grid)
