"""Pronounce a written word: from the dictionaries, by the rules for numbers, compounds and clitics, or by a guess."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from statespeech.speech.text.abbreviations import ABBREVIATIONS, FILLERS, UNITS, WITH_FULL_STOP
from statespeech.speech.text.dictionary import Dictionary, Pronunciation, cmudict
from statespeech.speech.text.joint_sequence import guess
from statespeech.speech.text.numbers import DECIMAL, number_readings, roman_readings
from statespeech.speech.text.spelling import headword, unaccented

MOST_PRONUNCIATIONS = 8  # of a word that is put together by rule
LONGEST_INITIALISM = 5
SIBILANTS = ("S", "Z", "SH", "ZH", "CH", "JH")
VOICELESS = ("P", "T", "K", "F", "TH", "S", "SH", "CH")
CLITICS = {"'ll": "L", "'d": "D", "'ve": "V", "'re": "R", "'m": "M", "n't": "N T"}
PART = re.compile(rf"[$£€¥]{DECIMAL}|\d\d?:\d\d|{DECIMAL}(?:(?:st|nd|rd|th|'?s)\b)?|[a-z]+(?:'[a-z]+)*|[&%+@#°¢$£€¥]")


class Spoken(NamedTuple):
    """The ways in which something may be said, likeliest first."""

    pronunciations: tuple[Pronunciation, ...]
    is_guessed: bool = False


def either(*choices: Spoken) -> Spoken:
    """Each choice's first pronunciation comes before any one's second."""
    ranks = zip_longest(*(choice.pronunciations for choice in choices))
    distinct = dict.fromkeys(phones for rank in ranks for phones in rank if phones)
    return Spoken(tuple(distinct)[:MOST_PRONUNCIATIONS], choices[0].is_guessed)


def in_turn(parts: Iterable[Spoken]) -> Spoken:
    """One part after another, ranked by the sum of their ranks."""
    ranked: list[tuple[int, Pronunciation]] = [(0, ())]
    is_guessed = False
    for part in parts:
        choices = list(enumerate(part.pronunciations or [()]))
        longer = [(total + rank, start + phones) for total, start in ranked for rank, phones in choices]
        ranked = sorted(longer, key=lambda pair: pair[0])[:MOST_PRONUNCIATIONS]
        is_guessed |= part.is_guessed
    return Spoken(tuple(dict.fromkeys(phones for _, phones in ranked if phones)), is_guessed)


@dataclass(frozen=True)
class Pronouncer:
    """The rules, over a user's dictionary."""

    dictionary: Dictionary
    has_case: bool  #: whether the text is not nearly all capitals, so that they suggest an initialism

    def own(self, word: str) -> Spoken | None:
        """From the user's dictionary."""
        entry = self.dictionary.entries.get(word)
        return None if entry is None else Spoken(entry)

    def listed(self, word: str) -> Spoken | None:
        """From either dictionary."""
        return self.own(word) or (Spoken(tuple(shipped)) if (shipped := cmudict(word)) else None)

    def say(self, written: str) -> Spoken:
        """Any word, number or symbol."""
        word = unaccented(headword(written))
        if own := self.own(headword(written)) or self.own(word):
            return own
        _require_latin(written, word)
        spoken = self._word(word)
        stem = written[:-1].rstrip("'’") if written.endswith("s") else written
        if not stem.isupper():
            return spoken
        numeral = [self._phrase(reading) for reading in roman_readings(word)]
        if numeral and (self.has_case or spoken.is_guessed):
            return either(*numeral, self._spelled(word), spoken)
        if stem.isalpha() and 1 < len(stem) <= LONGEST_INITIALISM and (self.has_case or spoken.is_guessed):
            letters = self._spelled(unaccented(headword(stem)))._replace(is_guessed=spoken.is_guessed)
            letters = letters if stem == written else _with_clitic(letters, "'s")
            is_likelier = spoken.is_guessed and self.has_case and len(stem) <= 3
            return either(letters, spoken) if is_likelier else either(spoken, letters)
        return spoken

    def before_full_stop(self, written: str) -> Spoken:
        """It may be an abbreviation, or end a sentence."""
        word = headword(written)
        if own := self.own(word + ".") or self.own(word):
            return own
        expansions = self._readings(WITH_FULL_STOP.get(word, ""))
        plain = self.say(written)
        dotted = [listed] if (listed := self.listed(word + ".")) else []
        if plain.is_guessed and (expansions or dotted):
            return either(*expansions, *dotted, plain)
        return either(plain, *expansions, *dotted)

    def elided(self, word: str) -> Spoken | None:
        """A word with an apostrophe at one end, if that stands for a sound left out."""
        if listed := self.listed(word):
            return listed
        if word.endswith("in'") and (full := self.listed(word[:-1] + "g")):
            return Spoken(tuple((*phones[:-1], "N") for phones in full.pronunciations))
        return None

    def cut_off(self, written: str) -> Spoken:
        """A word that the speaker broke off, as in "th-"."""
        if own := self.own(headword(written) + "-"):
            return own
        whole = self.say(written)
        word = unaccented(headword(written))
        if not word.isalpha():
            return whole
        beginning = Spoken(guess(word, is_whole=False), is_guessed=True)
        if whole.is_guessed or not re.search("[aeiouy]", word):
            return beginning if beginning.pronunciations else whole
        return either(whole, beginning)

    def _word(self, word: str) -> Spoken:
        """A headword in ASCII, or a symbol."""
        if own := self.own(word):
            return own
        listed = self.listed(word)
        known = [listed] if listed else []
        if word in ABBREVIATIONS:
            return either(*self._readings(ABBREVIATIONS[word]), *known)
        for pattern, sounds in FILLERS.items():
            if re.fullmatch(pattern, word):
                return either(Spoken(tuple(tuple(sound.split()) for sound in sounds.split("|"))), *known)
        if re.fullmatch(r"(?:[a-z]\.)+[a-z]", word):
            return self._spelled(word.replace(".", ""))
        if listed:
            return listed
        if readings := number_readings(word):
            return either(*map(self._phrase, readings))
        for clitic in "'s", *CLITICS:
            if word.endswith(clitic) and word != clitic:
                return _with_clitic(self._word(word.removesuffix(clitic)), clitic)
        if re.fullmatch("[a-z']+", word):
            return self._unknown(word)
        return self._compound(word)

    def _unknown(self, word: str) -> Spoken:
        guesses = Spoken(guess(word), is_guessed=True)
        if not guesses.pronunciations or not re.search("[aeiouy]", word):
            return either(self._spelled(word.replace("'", ""))._replace(is_guessed=True), guesses)
        if word.endswith("s") and (singular := self.own(word[:-1])):
            return _with_clitic(singular, "'s")._replace(is_guessed=True)
        return guesses

    def _compound(self, word: str) -> Spoken:
        """Such as "well-read", "R2D2", "5km" and "AT&T"."""
        point = " point " if word.count(".") > 1 else "."  # as in the version 1.2.3
        parts = PART.findall(re.sub(r"\.(?=\d)", point, re.sub(r"\.(?=[a-z]{3})", " dot ", word)))
        spoken = []
        for before, part in zip(["", *parts], parts):
            is_unit = part in UNITS and (before[-1:].isdigit() or before == "°")
            choices = self._readings(UNITS[part]) if is_unit else []
            # A number that no rule reads is read character by character.
            choices.append(self._word(part) if part != word else in_turn(map(self._word, part)))
            if part.isalpha() and len(part) <= 3 and not word.replace("-", "").isalpha():
                choices.append(self._spelled(part))
            spoken.append(either(*choices))
        return in_turn(spoken)

    def _spelled(self, letters: str) -> Spoken:
        return in_turn(Spoken(tuple(cmudict(letter + ".")[:1])) for letter in letters)

    def _readings(self, readings: str) -> list[Spoken]:
        return [self._phrase(reading) for reading in readings.split("|") if reading]

    def _phrase(self, reading: str) -> Spoken:
        return in_turn(self.listed(word) or self._word(word) for word in reading.split())


def _with_clitic(stem: Spoken, clitic: str) -> Spoken:
    return Spoken(tuple(phones + _clitic(phones[-1], clitic) for phones in stem.pronunciations), stem.is_guessed)


def _clitic(last: str, clitic: str) -> Pronunciation:
    """Its form after this phone."""
    if clitic == "'s":
        return ("IH0", "Z") if last in SIBILANTS else ("S",) if last in VOICELESS else ("Z",)
    phones = tuple(CLITICS[clitic].split())
    if last[0] in "AEIOU" or (clitic == "'d" and last not in ("T", "D")):
        return ("T",) if last in VOICELESS else phones
    return ("ER0",) if clitic == "'re" else ("AH0", *phones)


def _require_latin(written: str, word: str) -> None:
    if foreign := [letter for letter in word if letter.isalnum() and not letter.isascii()]:
        name = unicodedata.name(foreign[0], "unnamed").lower()
        raise ValueError(
            f"Cannot pronounce {written!r}: {foreign[0]!r} ({name}) is not in the English alphabet. "
            "Only English is aligned. Spell the word in Latin letters, or give it in a dictionary."
        )
