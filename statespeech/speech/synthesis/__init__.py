"""Speak: from a score of gestures, from a recording, or while listening to oneself."""

from statespeech.speech.synthesis.feedback import Production, produce
from statespeech.speech.synthesis.resynthesis import resynthesise
from statespeech.speech.synthesis.score import Gesture, read_score
from statespeech.speech.synthesis.speaker import Speaker, synthesise
from statespeech.speech.synthesis.take import Take
from statespeech.speech.synthesis.targets import ENGLISH, Target, read_targets

__all__ = [
    "ENGLISH",
    "Gesture",
    "Production",
    "Speaker",
    "Take",
    "Target",
    "produce",
    "read_score",
    "read_targets",
    "resynthesise",
    "synthesise",
]
