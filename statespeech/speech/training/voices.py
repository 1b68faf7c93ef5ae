"""A fast source-filter synthesiser of random voices and recording channels, for training audio.

Signals and tracks are as in `acoustics.source_filter`.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from statespeech.kernels import kernel
from statespeech.speech.acoustics import tube
from statespeech.speech.acoustics.source_filter import RATE, interpolate, resonate, usual_pitch, white_noise

CYCLE = 512  # samples in a stored glottal cycle


def frames(areas: ArrayLike, length: ArrayLike, rng: np.random.Generator, size: int = 400) -> np.ndarray:
    """Steady voiced audio (N, size) of unit power from areas (N, S) in cm² and lengths (N,) or () in cm.

    Each row has its own pitch, glottal pulse, breath, bandwidths, channel colour and background noise.
    """
    frequency, bandwidth = tube.resonances(np.atleast_2d(np.asarray(areas)), length, count=10)
    count = len(frequency)
    settled = fft.next_fast_len(size + 320, real=True)
    pitch = typical_pitch(np.broadcast_to(length, count), rng)[:, None] * rng.normal(1, 0.01, (count, 2))
    bandwidth = (bandwidth + 20) * log_uniform(rng, 0.7, 1.8, bandwidth.shape)
    pulses, opening = glottal_source(pitch, settled, rng)
    breath = white_noise(rng, pulses.shape) * (0.3 + opening) * log_uniform(rng, 0.003, 0.1, (count, 1))
    sound = resonate(pulses + breath, frequency[:, None], bandwidth[:, None])
    colour = 10 ** (smooth_curves(rng, count, settled // 2 + 1, 2.0) / 20)
    sound = unit_power(fft.irfft(fft.rfft(sound) * colour)[:, -size - 32 : -32])
    return unit_power(sound + white_noise(rng, sound.shape) * log_uniform(rng, 3e-4, 0.02, (count, 1)))


def typical_pitch(length: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random pitches in Hz, tied loosely to tract lengths in cm."""
    return np.clip(usual_pitch(length) * np.exp(rng.normal(0, 0.25, length.shape)), 60, 500)


def glottal_source(pitch: np.ndarray, samples: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The derivative of glottal flow, of about unit power, and the glottis' opening from 0 to 1, for a pitch track.

    The voice quality of each row drifts between two random pulse shapes, with its own jitter and shimmer.
    """
    count = len(pitch)
    spectra, openings = _pulse_shapes()
    shape = np.clip(
        rng.integers(len(spectra), size=(count, 1)) + rng.integers(-40, 41, (count, 2)), 0, len(spectra) - 1
    )
    hertz = (pitch.mean(axis=1)[:, None, None] * np.arange(spectra.shape[1])).astype(np.float32)
    # A slow closure of the folds is a low-pass filter; some voices close at once.
    corner = log_uniform(rng, 500, 30_000, (count, 1, 1)) * log_uniform(rng, 0.6, 1.6, (count, 2, 1))
    harmonics = spectra[shape] * (hertz < 0.5 * RATE) / (1 + 1j * hertz / corner)
    cycles = unit_power(fft.irfft(harmonics, CYCLE))
    roughness = log_uniform(rng, 0.001, 0.02, (count, 1, 1)) * np.array([1, 5], np.float32)
    wobble = 1 + roughness * white_noise(rng, (count, int(samples * pitch.max() / RATE) + 3, 2))
    return _vibrate(cycles, openings[shape[:, 0]], pitch.astype(np.float32), wobble, rng.random(count), samples)


def smooth_curves(rng: np.random.Generator, count: int, points: int, std: float, terms: int = 8) -> np.ndarray:
    """Random curves (count, points) with zero mean and this deviation, made of the first few cosines."""
    order = np.arange(1, terms + 1)[:, None]
    basis = np.cos(np.pi * order * np.linspace(0, 1, points)) / np.sqrt(order)
    return rng.standard_normal((count, terms), np.float32) @ (basis * std / np.sqrt((0.5 / order).sum())).astype("f")


def log_uniform(rng: np.random.Generator, low: float, high: float, shape: int | tuple[int, ...]) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape)).astype(np.float32)


def unit_power(sound: np.ndarray) -> np.ndarray:
    return sound / np.sqrt(np.einsum("...i,...i", sound, sound)[..., None] / sound.shape[-1] + 1e-30)


@cache
def _pulse_shapes() -> tuple[np.ndarray, np.ndarray]:
    """Harmonics of the flow's derivative, and the flow itself, for 256 pulses from pressed to breathy."""
    rng = np.random.default_rng(0)
    open_share = np.linspace(0.3, 0.95, 256)[:, None]
    x = np.minimum(np.arange(8 * CYCLE) / (8 * CYCLE) / open_share, 1)
    rise = rng.uniform(1.3, 3.5, (256, 1))
    polynomial = x**rise - x ** (rise + rng.uniform(0.5, 2.5, (256, 1)))
    peak = rng.uniform(0.55, 0.85, (256, 1))
    rosenberg = np.where(x < peak, np.sin(np.pi / 2 * x / peak) ** 2, np.cos(np.pi / 2 * (x - peak) / (1 - peak)))
    flow = np.where(rng.random((256, 1)) < 0.7, polynomial / polynomial.max(axis=1, keepdims=True), rosenberg)
    spectra = fft.rfft(flow)[:, :128] * 1j * np.arange(128) / CYCLE
    return spectra.astype(np.complex64), flow[:, ::8].astype(np.float32)


@kernel
def _vibrate(
    cycles: np.ndarray, openings: np.ndarray, pitch: np.ndarray, wobble: np.ndarray, phases: np.ndarray, samples: int
) -> tuple[np.ndarray, np.ndarray]:
    pulses, opening = np.empty((len(pitch), samples), np.float32), np.empty((len(pitch), samples), np.float32)
    hertz = np.empty(samples, np.float32)
    for n in range(len(pitch)):
        interpolate(pitch[n], hertz)
        phase, period = phases[n] * CYCLE, 0
        for i in range(samples):
            left = int(phase)
            right, part = (left + 1) % CYCLE, phase - left
            first = cycles[n, 0, left] + part * (cycles[n, 0, right] - cycles[n, 0, left])
            last = cycles[n, 1, left] + part * (cycles[n, 1, right] - cycles[n, 1, left])
            pulses[n, i] = (first + (last - first) * (i / samples)) * wobble[n, period, 1]
            opening[n, i] = openings[n, left]
            phase += hertz[i] * wobble[n, period, 0] * (CYCLE / RATE)
            if phase >= CYCLE:
                phase, period = phase - CYCLE, (period + 1) % wobble.shape[1]
    return pulses, opening
