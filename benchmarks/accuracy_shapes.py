"""Speak measured area functions, and recover them with a prior that has never seen the speaker."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, signal

from statespeech import speech
from statespeech.speech.acoustics import shapes, tube
from statespeech.speech.models.files import model_path
from statespeech.speech.models.resonance.model import build
from statespeech.speech.training import voices
from statespeech.speech.training.resonance import shape_prior
from statespeech.speech.training.resonance.tract import train_tract

TAKES = 3  # random voices for each shape
WAKITA_ORDERS = (6, 8, 10, 12)
UNRELIABLE = "dvtd_s1_derived"  # scored, but part of no prior

Speakers = dict[str, list[tuple[np.ndarray, float]]]


class Recovery(NamedTuple):
    """Log areas (N, SECTIONS), each row with its mean removed."""

    measured: np.ndarray
    estimates: dict[str, np.ndarray]
    deviation: np.ndarray  #: of statespeech's
    length_error: np.ndarray  #: (N,) in cm


def recover(speakers: Speakers, steps: int = 12_000) -> Recovery:
    rng, shipped, rows = np.random.default_rng(0), dict(np.load(model_path("resonance"))), []
    for speaker, vowels in speakers.items():
        others = [theirs for name, theirs in speakers.items() if name not in (speaker, UNRELIABLE)]
        model = build(shipped | train_tract(rng, shape_prior.summarise(others), steps))
        usual = np.mean([np.log(shape_prior.resample(areas)) for theirs in others for areas, _ in theirs], axis=0)
        for areas, length in vowels:
            for sound in voices.frames(np.tile(areas, (TAKES, 1)), length, rng, size=6400):
                found = speech.track(sound, voices.RATE, model=model)
                estimates = [np.nanmean(np.log(found.areas), axis=0), usual]
                estimates += [wakita(sound, length, order) for order in WAKITA_ORDERS]
                deviation, length_error = np.nanmean(found.log_area_std, axis=0), np.nanmean(found.length) - length
                rows.append((np.log(shape_prior.resample(areas)), estimates, deviation, length_error))
    measured, estimates, deviation, length_error = map(np.array, zip(*rows))
    measured, estimates = (x - x.mean(axis=-1, keepdims=True) for x in (measured, estimates))
    ours, mean, *by_order = estimates.swapaxes(0, 1)
    best = min(by_order, key=lambda estimate: np.square(estimate - measured).mean())
    return Recovery(measured, {"statespeech": ours, "Mean shape": mean, "LPC (Wakita)": best}, deviation, length_error)


def wakita(sound: np.ndarray, length: float, order: int) -> np.ndarray:
    """Log areas from the reflection coefficients of linear prediction (Wakita 1973), given the true length."""
    rate = order * tube.SOUND_SPEED / (2 * length)
    x = np.diff(signal.resample(sound, round(len(sound) * rate / voices.RATE)))
    x *= np.hamming(len(x))
    r = np.array([x[lag:] @ x[: len(x) - lag] for lag in range(order + 1)])
    reflections = np.array([-linalg.solve_toeplitz(r[:m], r[1 : m + 1])[-1] for m in range(1, order + 1)])
    from_lips = np.cumsum([0, *np.log((1 - reflections) / (1 + reflections))])[:order]
    centres = (np.arange(shapes.SECTIONS) + 0.5) / shapes.SECTIONS
    return np.interp(centres, (np.arange(order) + 0.5) / order, from_lips[::-1])
