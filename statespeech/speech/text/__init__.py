"""English text as words and their pronunciations: text normalisation, dictionaries and grapheme-to-phoneme."""

from statespeech.speech.text.dictionary import Dictionary, DictionarySource, Pronunciation, load_dictionary
from statespeech.speech.text.words import Word, read_words

__all__ = ["Dictionary", "DictionarySource", "Pronunciation", "Word", "load_dictionary", "read_words"]
