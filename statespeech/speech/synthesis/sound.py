"""From a moving tract to sound: glottal pulses ring the poles of the lossy tube."""

from functools import cache

import numpy as np

from statespeech.speech.acoustics.source_filter import RATE, resonate, upsample, white_noise
from statespeech.speech.acoustics.tube import SOUND_SPEED, resonances

HOP = 160  # samples between frames
FRAME = HOP / RATE
LONGEST_SECONDS = 600
LOWEST_PITCH, HIGHEST_PITCH = 40, 1000
TOP_HERTZ = 7600  # harmonics above this are left out, so none is aliased
CYCLE = 4096  # samples in a stored glottal cycle
OPEN_SHARE = 0.7  # of each cycle
GLOTTAL_LOSS = 35.0  # Hz of bandwidth: the tube's own glottis is always closed
BREATH = 0.01


def check_length(length: float) -> None:
    """Refuse a tract that is no human's."""
    if not 7 <= length <= 25:
        raise ValueError(f"a tract's length must be from 7 to 25 cm, not {length:g}")


def check_pitch(hertz: float) -> None:
    """Refuse a pitch that the source cannot make."""
    if not LOWEST_PITCH <= hertz <= HIGHEST_PITCH:
        raise ValueError(f"a pitch must be from {LOWEST_PITCH} to {HIGHEST_PITCH} Hz, not {hertz:g}")


def poles(areas: np.ndarray, length: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies and bandwidths (T, count) of every audible resonance along a path of areas (T, S)."""
    return resonances(areas, length, max(round(np.max(length) * RATE / SOUND_SPEED), 4), is_path=True)


def phonate(frequency: np.ndarray, bandwidth: np.ndarray, pitch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Unbroken voice, HOP·(T − 1) samples at `RATE`, from `poles` and a pitch (T,) in Hz at the frames."""
    hertz = upsample(np.clip(pitch, LOWEST_PITCH, HIGHEST_PITCH), HOP)
    phase = (np.cumsum(hertz, dtype=float) * (CYCLE / RATE)).astype(np.int64) & (CYCLE - 1)
    cycles, opening = _glottal_cycles()
    breath = BREATH * opening[phase] * white_noise(rng, phase.shape)
    source = cycles[(TOP_HERTZ / hertz).astype(np.int64), phase] + breath
    # A pole fades out as it nears the Nyquist frequency, where it would meet its own alias.
    bandwidth = bandwidth + GLOTTAL_LOSS + np.maximum(frequency - 6500, 0) ** 2 / 1500
    return resonate(source[None], frequency[None], bandwidth[None])[0]


def fade(sounding: np.ndarray) -> np.ndarray:
    """A gain (T,) that is zero at both ends and wherever `sounding` is false, and takes 20 ms to reach one."""
    gate = np.r_[False, False, sounding[1:-1], False, False]
    return gate[1:-1] * (1 + (gate[:-2] & gate[2:])) / 2


@cache
def _glottal_cycles() -> tuple[np.ndarray, np.ndarray]:
    """A cycle of the flow's derivative with each number of harmonics, and of the flow x² − x³ itself."""
    x = np.minimum(np.arange(CYCLE) / CYCLE / OPEN_SHARE, 1)
    flow, order = 6.75 * (x**2 - x**3), np.arange(TOP_HERTZ // LOWEST_PITCH + 1)
    harmonics = np.fft.rfft(flow)[order] * 1j * order
    return np.fft.irfft(np.tril(np.tile(harmonics, (len(order), 1))), CYCLE).astype("f"), flow.astype("f")
