"""Recordings with known formants, and measured tract shapes, for the accuracy benchmark and its tests."""

import csv
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import parselmouth
import soundfile
from parselmouth.praat import call
from scipy import signal

GROUPS = {"m": "men", "w": "women", "b": "boys", "g": "girls"}
CONDITIONS = ("clean", "noise", "telephone")
SPACING = {"m": 1000, "w": 1170, "b": 1250, "g": 1300}  # Hz between a group's upper formants


class Token(NamedTuple):
    speaker: str  #: its first letter is the group
    samples: np.ndarray
    rate: int
    pitch: float
    times: np.ndarray
    formants: np.ndarray  #: (len(times), 3) in Hz, NaN where unknown
    span: tuple[float, float]  #: the vowel, in seconds


def vowels(data: Path, every: int = 1) -> list[Token]:
    """Hillenbrand et al.'s /hVd/ words with the authors' tracks."""
    with open(data / "hillenbrand" / "formants.csv", encoding="utf-8") as file:
        words = [list(rows) for _, rows in groupby(csv.DictReader(file), lambda row: row["token"])]
    tokens = []
    for rows in words[::every]:
        word = rows[0]
        samples, rate = soundfile.read(data / "hillenbrand" / "wav" / f"{word['token']}.wav")
        times = np.array([float(row["time"]) for row in rows])
        formants = np.array([[float(row[name] or "nan") for name in ("F1", "F2", "F3")] for row in rows])
        span = float(word["start"]), float(word["end"])
        tokens.append(Token(word["speaker"], samples, rate, float(word["f0"]), times, formants, span))
    return tokens


def glides(words: list[Token], rng: np.random.Generator) -> list[Token]:
    """For each speaker, fast movements among ten of their vowels."""
    tokens = []
    for speaker in sorted({word.speaker for word in words}):
        own = [word for word in words if word.speaker == speaker and np.isfinite(word.formants[3]).all()]
        targets = rng.choice([word.formants[3] for word in own], 10)
        tokens.append(glide(speaker, targets, float(np.median([word.pitch for word in own])), rng))
    return tokens


def glide(speaker: str, targets: np.ndarray, pitch: float, rng: np.random.Generator) -> Token:
    """Speech from Praat's KlattGrid that moves between targets (N, 3) in 70 to 200 ms each, so the truth is exact."""
    parselmouth.praat.run(f"random_initializeWithSeedUnsafelyButPredictably ({rng.integers(1, 2**30)})")
    arrivals = np.cumsum([0, *rng.uniform(0.07, 0.2, len(targets) - 1)])
    times = np.arange(0, arrivals[-1], 0.005)
    done = np.clip((times[:, None] - arrivals[:-1]) / np.diff(arrivals), 0, 1)
    formants = targets[0] + np.sin(np.pi / 2 * done) ** 2 @ np.diff(targets, axis=0)
    upper = np.arange(3.5 * SPACING[speaker[0]], 22_000, SPACING[speaker[0]])
    upper[0] = max(upper[0], formants.max() + 300)
    widths = [*(np.array([70, 100, 130]) * rng.uniform(0.8, 1.5, 3)), *(0.06 * upper)]
    grid = call("Create KlattGrid", "glide", 0, arrivals[-1], len(widths), 0, 0, 0, 0, 0, 0)
    points = [("voicing amplitude", 0, 90), ("breathiness amplitude", 0, rng.uniform(25, 45))]
    points += [("open phase", 0, rng.uniform(0.5, 0.75))]
    points += [("pitch", time, pitch * rng.uniform(0.82, 1.2)) for time in arrivals]
    for kind, time, value in points:
        call(grid, f"Add {kind} point", time, value)
    for number, (track, width) in enumerate(zip([*formants.T, *upper[:, None]], widths), 1):
        call(grid, "Add oral formant bandwidth point", number, 0, width)
        for time, hertz in zip(times, track):
            call(grid, "Add oral formant frequency point", number, time, hertz)
    samples = call(grid, "To Sound").resample(16_000).values[0]
    scored = slice(12, -12, 4)
    return Token(
        speaker, samples / np.abs(2 * samples).max(), 16_000, pitch, times[scored], formants[scored], (0, times[-1])
    )


def degraded(token: Token, condition: str, rng: np.random.Generator) -> Token:
    """The token as it is, with low-pitched noise 15 dB down, or at 8 kHz through a 200-3700 Hz band."""
    if condition == "noise":
        noise = signal.lfilter([1, -0.5], [1, -0.9], rng.normal(size=len(token.samples)))
        return token._replace(samples=token.samples + 10 ** (-15 / 20) * token.samples.std() * noise / noise.std())
    if condition == "telephone":
        line = signal.butter(2, (200, 3700), "bandpass", fs=8000, output="sos")
        return token._replace(
            samples=signal.sosfiltfilt(line, signal.resample_poly(token.samples, 8000, token.rate)).copy(), rate=8000
        )
    return token


def area_functions(data: Path) -> dict[str, list[tuple[np.ndarray, float]]]:
    """Each speaker's vowels as areas in cm² of equal sections, and a length in cm."""
    speakers: dict[str, list[tuple[np.ndarray, float]]] = {}
    with open(data / "area_functions" / "areas.csv", encoding="utf-8") as file:
        for (source, _), rows in groupby(csv.DictReader(file), lambda row: (row["set"], row["vowel"])):
            sections = np.array([(float(row["area_cm2"]), float(row["section_length_cm"])) for row in rows])
            if source.startswith("dvtd"):
                sections = sections[:-2]  # these lie outside the lips
            speaker = source.replace("story2008", "story1996")  # the same man, measured twice
            speakers.setdefault(speaker, []).append((sections[:, 0], sections[:, 1].sum()))
    return speakers
