"""Tracking speech, beside Praat's Burg tracker at its default settings and the same 10 ms step."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import parselmouth
import soundfile
import soxr

from benchmarks.speed.limits import SAMPLE
from benchmarks.speed.race import Race
from statespeech import speech


def praat(*sound: Any) -> Any:
    return parselmouth.Sound(*sound).to_formant_burg(time_step=0.01)


def agree(formant: Any, track: speech.Track) -> bool:
    theirs = [formant.get_value_at_time(2, time) for time in track.time[track.voiced][:200]]
    return np.nanmedian(np.abs(theirs / track.formants[track.voiced][:200, 1] - 1)) < 0.1


def race(seconds: float, rate: int, target: float | None = None, file: Path | None = None, **options: str) -> Race:
    samples, own_rate = soundfile.read(SAMPLE)
    sound: tuple[Any, ...] = np.resize(soxr.resample(samples, own_rate, rate), round(seconds * rate)), rate
    name = ", ".join([f"track {seconds:g} s at {rate / 1000:g} kHz", *options.values()])
    if file:
        soundfile.write(file, *sound)
        sound, name = (str(file),), f"{name}, from a file"
    ours = partial(speech.track, *sound, **options)
    return Race(name, "Praat", partial(praat, *sound), ours, agree, target, (seconds, "s of audio"))


def races() -> Iterator[Race]:
    for seconds in (0.6, 3, 60):
        for rate in (8000, 16_000, 48_000):
            yield race(seconds, rate, target=2)
    with tempfile.TemporaryDirectory() as folder:
        for seconds, rate in ((0.6, 22_050), (3, 44_100)):
            yield race(seconds, rate, target=2, file=Path(folder) / f"{rate}.wav")
    for method in ("analysis-by-synthesis", "kushner-stratonovich"):
        yield race(3, 16_000, method=method)
    yield race(3, 16_000, model="richards")
