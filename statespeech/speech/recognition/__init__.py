"""Listen: learn vowels and words from examples and recognise them, or decode continuous voiced speech."""

from statespeech.speech.recognition.decoding import Decoding, decode
from statespeech.speech.recognition.learning import learn, read_labels
from statespeech.speech.recognition.recogniser import Heard, Recogniser
from statespeech.speech.recognition.utterance import Utterance, hear
from statespeech.speech.recognition.word import Word

__all__ = ["Decoding", "Heard", "Recogniser", "Utterance", "Word", "decode", "hear", "learn", "read_labels"]
