"""Our synthesiser's vowels and glides as training sentences, since read speech has no held or isolated vowels."""

from pathlib import Path

import numpy as np

from statespeech.speech.hearing.inventory import PHONES, STAGES
from statespeech.speech.hearing.mel import HOP, RATE
from statespeech.speech.synthesis import ENGLISH, Gesture, Speaker
from statespeech.speech.synthesis.targets import GLIDES, PAUSE
from statespeech.speech.training.ramsay.augmentation import SILENCE
from statespeech.speech.training.ramsay.sentences import Sentence
from statespeech.speech.training.voices import log_uniform

LENGTHS = (13.5, 15.0, 16.5, 17.5)  # cm


def random_takes(count: int, rng: np.random.Generator) -> list[Sentence]:
    """Each is a few gestures, with their true labels."""
    speakers = [Speaker(length, Speaker(length).usual_pitch * scale) for length in LENGTHS for scale in (0.8, 1, 1.25)]
    return [_take(speakers[number % len(speakers)], rng) for number in range(count)]


def _take(speaker: Speaker, rng: np.random.Generator) -> Sentence:
    names, score = [name for name in ENGLISH if name in PHONES], [Gesture(PAUSE, 0.15)]
    for name in rng.choice(names, rng.integers(1, 8), replace=False):
        if name in GLIDES:
            score += [Gesture(name, rng.uniform(0.07, 0.14))]
            continue
        score += [Gesture(name, float(log_uniform(rng, 0.12, 0.4 if rng.random() < 0.85 else 2, 1)[0]))]
        score += [Gesture(PAUSE, rng.uniform(0.08, 0.3))] * (rng.random() < 0.3)
    while score[-1].label in (*GLIDES, PAUSE) and len(score) > 2:  # a glide needs a vowel to lead to
        score.pop()
    take = speaker.say(score, int(rng.integers(2**31)))
    sentence = Sentence(take.samples, [], Path())
    time = np.arange(-(-len(take.samples) // HOP)) * HOP / RATE
    sentence.labels = np.full(len(time), SILENCE)
    for start, end, name in take.intervals:
        rows = (time >= start) & (time < end)
        # However long it is held, only its first and last 60 ms are transitions.
        edge = min((end - start) / STAGES, 0.06 if len(ENGLISH[name]) == 1 else np.inf)
        sentence.labels[rows] = STAGES * PHONES.index(name) + np.digitize(time[rows], [start + edge, end - edge])
    return sentence
