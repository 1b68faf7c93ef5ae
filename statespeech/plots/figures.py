"""What the pictures share."""

from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from statespeech.speech.dsp.framing import cut_frames
from statespeech.speech.io.atomic import replacing
from statespeech.speech.io.audio import Audio, Recording

FORMANT_COLOURS = ("#e6194b", "#f58c00", "#00a86b", "#2a7fff")
RATE = 16_000
TOP_HERTZ = 5500
WINDOW, FFT_SIZE = 128, 512  # 8 ms: short enough to show formants rather than harmonics
RANGE_DB = 50


def save(figure: Figure, path: str | PathLike[str]) -> None:
    """Write a figure, whole or not at all, in the format that the path's extension names."""
    with replacing(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:] or "png", dpi=130)


def excerpt(
    audio: Audio | Recording, span: tuple[float, float] | None, longest: float, title: str
) -> tuple[float, float, np.ndarray, str]:
    """The start, end, samples and caption of the span, within the recording, or else of its beginning."""
    recording = Recording.of(audio)
    first, last = span or (0.0, longest)
    duration = recording.duration
    start, end = max(first, 0.0), min(last, duration)
    if not start < end:
        raise ValueError(f"There is nothing to draw from {first:g} to {last:g} s in a recording of {duration:.2f} s.")
    caption = title.encode(errors="replace").decode()  # a file's name need not be valid text
    if end - start < duration:
        caption = f"{caption} ({start:.2f} to {end:.2f} s of {duration:.2f} s)".strip()
    return start, end, recording.samples(RATE, start, end), caption


def darkness(samples: np.ndarray, most_columns: int) -> np.ndarray:
    """A wide-band spectrogram from 0 to 1, of samples at `RATE`. Its rows run from 0 to `TOP_HERTZ`."""
    samples = samples if len(samples) else np.zeros(1)
    emphasised = np.diff(samples, prepend=samples[0])
    frames = cut_frames(emphasised, WINDOW, max(16, len(samples) // most_columns))
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW), FFT_SIZE)[:, : FFT_SIZE * TOP_HERTZ // RATE + 1]) ** 2
    level = 10 * np.log10(power / (np.percentile(power, 99.9) or 1) + 1e-12)
    return np.clip(1 + level.T / RANGE_DB, 0, 1)
