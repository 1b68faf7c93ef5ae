"""Text as a list of words, each with the ways in which it may be said."""

from functools import cache
from typing import NamedTuple

from statespeech.speech.text.dictionary import DictionarySource, Pronunciation, load_dictionary
from statespeech.speech.text.pronouncing import Pronouncer, Spoken, either
from statespeech.speech.text.spelling import headword
from statespeech.speech.text.tokens import Token, tokenise


class Word(NamedTuple):
    """A word of a transcript."""

    label: str  #: as written, without the punctuation around it
    pronunciations: tuple[Pronunciation, ...]  #: in ARPAbet, likeliest first; none for a noise such as [laughter]
    is_guessed: bool = False  #: whether no dictionary has it, or a part of it


def read_words(text: str, dictionary: DictionarySource = None) -> list[Word]:
    """The words of English text. `dictionary` adds to the CMU Pronouncing Dictionary, and overrides it."""
    if not isinstance(text, str):
        raise TypeError(f"The text must be a string of the words themselves, not {type(text).__name__}.")
    tokens = list(tokenise(text))
    letters = "".join(token.text for token in tokens if not token.is_mark)
    has_case = 4 * sum(map(str.islower, letters)) > sum(map(str.isupper, letters))
    pronouncer = Pronouncer(load_dictionary(dictionary), has_case)
    word = cache(lambda token: _word(token, pronouncer))
    return [word(token) for token in tokens]


def _word(token: Token, pronouncer: Pronouncer) -> Word:
    label, spoken = _labelled(token, pronouncer)
    return Word(label, spoken.pronunciations, spoken.is_guessed)


def _labelled(token: Token, pronouncer: Pronouncer) -> tuple[str, Spoken]:
    text = token.text
    after = headword(token.after)
    if token.is_mark:
        return text, pronouncer.own(headword(text)) or Spoken(())
    if after == "-":
        return text + token.after, pronouncer.cut_off(text)
    if after == ".":
        return text, pronouncer.before_full_stop(text)
    # An apostrophe at one end may be an elision or a quotation mark.
    elided = token.before + text + token.after if after == "'" else token.before + text
    if elided != text and (listed := pronouncer.elided(headword(elided))):
        plain = pronouncer.listed(headword(text))
        return elided, either(listed, plain) if plain and not pronouncer.own(headword(elided)) else listed
    return text, pronouncer.say(text)
