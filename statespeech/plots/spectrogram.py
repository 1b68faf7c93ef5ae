"""A wide-band spectrogram, as phoneticians know it from Praat."""

import numpy as np

from statespeech.speech.dsp.framing import cut_frames

RATE = 16_000
TOP_HERTZ = 5500
WINDOW, FFT_SIZE = 128, 512  # 8 ms: short enough to show formants rather than harmonics
RANGE_DB = 50


def darkness(samples: np.ndarray, most_columns: int) -> np.ndarray:
    """From 0 to 1, for frequencies from 0 to `TOP_HERTZ` (rows) over the span of samples at `RATE` (columns)."""
    samples = samples if len(samples) else np.zeros(1)
    emphasised = np.diff(samples, prepend=samples[0])
    frames = cut_frames(emphasised, WINDOW, max(16, len(samples) // most_columns))
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW), FFT_SIZE)[:, : FFT_SIZE * TOP_HERTZ // RATE + 1]) ** 2
    level = 10 * np.log10(power / (np.percentile(power, 99.9) or 1) + 1e-12)
    return np.clip(1 + level.T / RANGE_DB, 0, 1)
