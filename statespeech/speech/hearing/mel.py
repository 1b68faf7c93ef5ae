"""What the phone networks hear: the power in mel bands every 10 ms, relative to the loudest frame nearby."""

import numpy as np
from scipy import fft

from statespeech.kernels import kernel
from statespeech.kernels.audio.float32 import padded_matrix, product, take_logs
from statespeech.speech.dsp.framing import mirrored, windowed
from statespeech.speech.dsp.moving import moving_max
from statespeech.speech.models.resonance.spectra import HOP, RATE, pre_emphasise

WIDTH, BANDS = 400, 48  # samples in a frame
REACH = 2  # frames, on either side, from which a frame takes samples
LOWEST, HIGHEST = 40.0, 7400.0  # Hz, so that no resampler's edge is seen
FLOOR = np.float32(1e-7)  # of the loudest frame's power
SILENT = 1e-30  # digital silence has less power than this
HERTZ = fft.rfftfreq(WIDTH, 1 / RATE)
_WINDOW = np.hanning(WIDTH + 1)[:-1].astype(np.float32)


def filter_bank(hertz: np.ndarray) -> np.ndarray:
    """Triangular weights (bins, BANDS) for bins at these frequencies, which training warps."""
    low, high = np.log1p(LOWEST / 700), np.log1p(HIGHEST / 700)
    place = (np.log1p(hertz / 700) - low) / (high - low) * (BANDS + 1) - 1
    return padded_matrix(np.maximum(1 - np.abs(place[:, None] - np.arange(BANDS)), 0))


BANK = filter_bank(HERTZ)


def band_powers(samples: np.ndarray, bank: np.ndarray = BANK, hop: int = HOP) -> np.ndarray:
    """(T, BANDS) for float32 samples at 16 kHz. Frame k is centred on sample k·hop."""
    padded = mirrored(pre_emphasise(samples), WIDTH // 2, WIDTH // 2 - 1)
    return product(_power(fft.rfft(windowed(padded, _WINDOW, hop))), bank)


@kernel
def _power(spectra: np.ndarray) -> np.ndarray:
    return spectra.real**2 + spectra.imag**2


def relative_logs(powers: np.ndarray, before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
    """Logarithms from about -2 to 2 that no gain changes, and which frames are not digital silence."""
    level = powers.sum(axis=1)
    logs = powers / (moving_max(level, before, after) + SILENT).astype(np.float32)[:, None] + FLOOR
    take_logs(logs, 0.25, 2.25)
    return logs, level > SILENT


def spectral_change(powers: np.ndarray) -> np.ndarray:
    """Furui's (1986) spectral transition measure (T,): the mean square slope of the bands' log powers."""
    floor = 10 * FLOOR * moving_max(powers.sum(axis=1), 150, 150) + SILENT
    logs = np.log(powers + floor.astype(np.float32)[:, None])
    slopes = np.vstack([logs[1:], logs[-1:]]) - np.vstack([logs[:1], logs[:-1]])
    return np.square(slopes).mean(axis=1)
