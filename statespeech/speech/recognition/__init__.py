"""Listen: learn vowels and words from examples and recognise them, or decode continuous voiced speech."""

from statespeech.speech.recognition.learning import learn, read_labels
from statespeech.speech.recognition.recogniser import Heard, Recogniser
from statespeech.speech.recognition.utterance import Utterance, hear
from statespeech.speech.recognition.word import Word

__all__ = ["Heard", "Recogniser", "Utterance", "Word", "hear", "learn", "read_labels"]
