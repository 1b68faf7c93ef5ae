"""Speak measured area functions, and recover them. The `resonance` model gets a prior without the speaker."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, signal

from statespeech import speech
from statespeech.speech.acoustics import shapes, tube
from statespeech.speech.acoustics.shapes import LARGEST_AREA, SECTIONS
from statespeech.speech.models.files import model_path
from statespeech.speech.models.resonance.model import build
from statespeech.speech.training import voices
from statespeech.speech.training.resonance.shape_prior import COSINES, MODES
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


LENGTH_WEIGHT = 5.0  # how much a change of log length counts beside a change of a cosine's coefficient


def resample(areas: np.ndarray) -> np.ndarray:
    """Any number of equal sections as `SECTIONS`, by averaging log area."""
    return np.exp(np.log(np.repeat(areas, SECTIONS)).reshape(SECTIONS, -1).mean(axis=1))


def summarise(speakers: Sequence[Sequence[tuple[np.ndarray, float]]]) -> np.ndarray:
    """The mean and principal modes of each speaker's (areas, length) pairs, as a table like `MEASURED`."""
    rows = []
    for vowels in speakers:
        areas = np.minimum([resample(areas) for areas, _ in vowels], 0.75 * LARGEST_AREA)
        stretch = np.log([length for _, length in vowels])
        openness = -np.log(1 / areas - 1 / LARGEST_AREA)
        rows.append(np.c_[openness @ np.linalg.pinv(COSINES), LENGTH_WEIGHT * (stretch - stretch.mean())])
    measured = np.concatenate(rows)
    # A few speakers' vowels do not span every tract, so every smooth change keeps some variance.
    variances, modes = np.linalg.eigh(
        np.cov(measured.T) + np.diag(np.r_[0, np.full(8, 0.15**2), np.zeros(len(COSINES) - 8)])
    )
    modes = (modes * np.sqrt(np.abs(variances))).T[: -MODES - 1 : -1]
    modes *= np.sign(modes[np.arange(MODES), np.abs(modes).argmax(axis=1)])[:, None]
    return np.round(1000 * np.vstack([measured.mean(axis=0), modes]) / np.r_[np.ones(len(COSINES)), LENGTH_WEIGHT])


def recover(speakers: Speakers, steps: int = 12_000) -> Recovery:
    rng, shipped, rows = np.random.default_rng(0), dict(np.load(model_path("resonance"))), []
    for speaker, vowels in speakers.items():
        others = [theirs for name, theirs in speakers.items() if name not in (speaker, UNRELIABLE)]
        model = build(shipped | train_tract(rng, summarise(others), steps))
        usual = np.mean([np.log(resample(areas)) for theirs in others for areas, _ in theirs], axis=0)
        for areas, length in vowels:
            for sound in voices.frames(np.tile(areas, (TAKES, 1)), length, rng, size=6400):
                found, by_formants = (speech.track(sound, voices.RATE, model=one) for one in (None, model))
                estimates = [*(np.nanmean(np.log(track.areas), axis=0) for track in (found, by_formants)), usual]
                estimates += [wakita(sound, length, order) for order in WAKITA_ORDERS]
                deviation, length_error = np.nanmean(found.log_area_std, axis=0), np.nanmean(found.length) - length
                rows.append((np.log(resample(areas)), estimates, deviation, length_error))
    measured, estimates, deviation, length_error = map(np.array, zip(*rows))
    measured, estimates = (x - x.mean(axis=-1, keepdims=True) for x in (measured, estimates))
    ours, by_formants, mean, *by_order = estimates.swapaxes(0, 1)
    best = min(by_order, key=lambda estimate: np.square(estimate - measured).mean())
    named = {"statespeech": ours, "Its `resonance` model": by_formants, "Mean shape": mean, "LPC (Wakita)": best}
    return Recovery(measured, named, deviation, length_error)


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
