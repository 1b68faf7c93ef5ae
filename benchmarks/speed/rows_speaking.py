"""Synthesis and word recognition, each from its real input to its real output."""

from collections.abc import Iterator

from benchmarks.speed.race import Race
from statespeech.speech import Recording
from statespeech.speech.recognition import learn
from statespeech.speech.synthesis import ENGLISH, produce, resynthesise, synthesise

SENTENCE = "W AY W ER Y UW AX W EY AX Y IH R sil R OY "


def _alone(name: str, job, seconds: float) -> Race:
    return Race(name, None, None, job, per=(seconds, "s of audio"))


def races() -> Iterator[Race]:
    take = synthesise(SENTENCE, seed=0)[0]
    sentence, seconds = Recording(take.samples, take.rate), take.time[-1]
    yield _alone("Synthesis, 100 takes of a vowel", lambda: synthesise("AY:0.3", 100, seed=0), 30)
    yield _alone("Synthesis, a sentence", lambda: synthesise(SENTENCE, seed=0), seconds)
    yield _alone("Synthesis, a minute", lambda: synthesise(SENTENCE * 22, seed=0), 22 * seconds)
    yield _alone("Production with feedback, a sentence", lambda: produce(SENTENCE, seed=0), seconds)
    yield _alone("Tracking and resynthesis, a sentence", lambda: resynthesise(sentence, length=15), seconds)

    spoken = [(take, label) for label in list(ENGLISH)[:12] for take in synthesise(f"{label}:0.3", 5, seed=0)]
    examples = [(Recording(take.samples, take.rate), label) for take, label in spoken]
    recogniser = learn(examples)
    yield _alone("Learning 12 vowels from 60 recordings", lambda: learn(examples), 18)
    yield _alone("Recognising one of 12 vowels", lambda: recogniser.recognise(examples[0][0]), 0.3)
