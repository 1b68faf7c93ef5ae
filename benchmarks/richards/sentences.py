"""Recordings as the cepstra of their voiced frames, with each voice scaled to the synthesiser's one length."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from benchmarks.richards.codebook import codebook
from statespeech.speech.dsp.framing import cut_frames
from statespeech.speech.models.richards import WINDOW, PlpFrontEnd, cepstra, power_spectra

ROY = Path(__file__).parents[2] / "docs" / "sample" / "roy.wav"
SCALES = (1.0, 1.1, 1.2, 1.3)  # playing a voice this much slower lengthens its tract by as much


class Sentence(NamedTuple):
    name: str
    time: np.ndarray
    y: np.ndarray


def read(path: Path) -> Sentence:
    """At the scale that a small codebook fits best."""
    samples, rate = soundfile.read(path)
    samples = samples[:, 0] if samples.ndim == 2 else samples
    front_end = PlpFrontEnd()
    frames, versions = front_end(samples, rate), []
    for scale in SCALES:
        windows = cut_frames(soxr.resample(samples, rate, front_end.rate * scale), WINDOW, round(front_end.hop * scale))
        versions.append(cepstra(power_spectra(windows[np.minimum(frames.voiced.nonzero()[0], len(windows) - 1)])))
    y = min(versions, key=lambda y: np.mean(codebook(7).distances(y).min(axis=1) + np.sum(y**2, axis=1)))
    return Sentence(path.stem, frames.t[frames.voiced], y)


def read_all(data: Path) -> list[Sentence]:
    paths = [path for folder in ("speech", "aligned") for path in sorted((data / folder).rglob("*"))]
    return [read(path) for path in paths if path.suffix in (".wav", ".flac", ".ogg")]
