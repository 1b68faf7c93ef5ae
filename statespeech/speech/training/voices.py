"""A fast source-filter synthesiser of random voices and recording channels, for training audio.

Signals are float32 batches (N, samples) at `RATE`. A track (N, points, ...) gives a quantity at evenly spaced points
from the first sample to just past the last; a single point holds it constant.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from statespeech.kernels import inline, kernel
from statespeech.speech.acoustics import tube

RATE = 16_000
CYCLE = 512  # samples in a stored glottal cycle


def frames(areas: ArrayLike, length: ArrayLike, rng: np.random.Generator, size: int = 400) -> np.ndarray:
    """Steady voiced audio (N, size) of unit power from areas (N, S) in cm² and lengths (N,) or () in cm.

    Each row has its own pitch, glottal pulse, breath, bandwidths, channel colour and background noise.
    """
    frequency, bandwidth = tube.resonances(np.atleast_2d(np.asarray(areas)), length, count=10)
    count, settled = len(frequency), fft.next_fast_len(size + 320, real=True)
    pitch = typical_pitch(np.broadcast_to(length, count), rng)[:, None] * rng.normal(1, 0.01, (count, 2))
    bandwidth = (bandwidth + 20) * log_uniform(rng, 0.7, 1.8, bandwidth.shape)
    pulses, opening = glottal_source(pitch, settled, rng)
    breath = white_noise(rng, pulses.shape) * (0.3 + opening) * log_uniform(rng, 0.003, 0.1, (count, 1))
    sound = resonate(pulses + breath, frequency[:, None], bandwidth[:, None])
    colour = 10 ** (smooth_curves(rng, count, settled // 2 + 1, 2.0) / 20)
    sound = unit_power(fft.irfft(fft.rfft(sound) * colour)[:, -size - 32 : -32])
    return unit_power(sound + white_noise(rng, sound.shape) * log_uniform(rng, 3e-4, 0.02, (count, 1)))


def typical_pitch(length: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random pitches in Hz, tied loosely to tract lengths in cm: about 120 at 17.5 cm and 260 at 13 cm."""
    return np.clip(120 * (17.5 / length) ** 2.6 * np.exp(rng.normal(0, 0.25, length.shape)), 60, 500)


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


def resonate(
    sound: np.ndarray, frequency: np.ndarray, bandwidth: np.ndarray, damping: np.ndarray | None = None
) -> np.ndarray:
    """Pass sound through a cascade of resonators of unit gain at 0 Hz, given as tracks (N, points, resonators) in Hz.

    `damping` (N, samples) adds to the first resonator's bandwidth, as the open glottis does. Resonators that stay
    above the Nyquist frequency are left out.
    """
    out = np.array(sound, np.float32)
    radius, cosine = _pole_pairs(frequency, bandwidth)
    radius *= (frequency.min(axis=1) < 0.49 * RATE)[:, :, None]
    shrink = np.ones_like(out) if damping is None else 1 - damping.astype(np.float32) * np.float32(np.pi / RATE)
    _resonate(out, radius, cosine, shrink)
    return out


def antiresonate(sound: np.ndarray, frequency: np.ndarray, bandwidth: np.ndarray) -> np.ndarray:
    """Like `resonate`, with zeros for poles."""
    out = np.array(sound, np.float32)
    _antiresonate(out, *_pole_pairs(frequency, bandwidth))
    return out


def smooth_curves(rng: np.random.Generator, count: int, points: int, std: float, terms: int = 8) -> np.ndarray:
    """Random curves (count, points) with zero mean and this deviation, made of the first few cosines."""
    order = np.arange(1, terms + 1)[:, None]
    basis = np.cos(np.pi * order * np.linspace(0, 1, points)) / np.sqrt(order)
    return rng.standard_normal((count, terms), np.float32) @ (basis * std / np.sqrt((0.5 / order).sum())).astype("f")


def white_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Uniform noise of unit power, which is quicker to draw than Gaussian noise and has the same spectrum."""
    return (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(12**0.5)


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


def _pole_pairs(frequency: np.ndarray, bandwidth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Radius and cosine of the angle of each pair, as (N, pairs, points)."""
    frequency, bandwidth = (x.transpose(0, 2, 1).astype("f", "C") for x in np.broadcast_arrays(frequency, bandwidth))
    return np.exp(bandwidth * (-np.pi / RATE)), np.cos(np.minimum(frequency, RATE / 2) * (2 * np.pi / RATE))


@inline
def _spread(track: np.ndarray, out: np.ndarray) -> None:
    """Interpolate a track to every sample."""
    spans = max(len(track) - 1, 1)
    for k in range(spans):
        piece = out[k * len(out) // spans : (k + 1) * len(out) // spans]
        first, slope = track[k], (track[min(k + 1, len(track) - 1)] - track[k]) / np.float32(len(piece))
        for i in range(len(piece)):
            piece[i] = first + slope * np.float32(i)


@kernel
def _vibrate(
    cycles: np.ndarray, openings: np.ndarray, pitch: np.ndarray, wobble: np.ndarray, phases: np.ndarray, samples: int
) -> tuple[np.ndarray, np.ndarray]:
    pulses, opening = np.empty((len(pitch), samples), np.float32), np.empty((len(pitch), samples), np.float32)
    hertz = np.empty(samples, np.float32)
    for n in range(len(pitch)):
        _spread(pitch[n], hertz)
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


@kernel
def _resonate(sound: np.ndarray, radius: np.ndarray, cosine: np.ndarray, shrink: np.ndarray) -> None:
    r, c = np.empty(sound.shape[1], np.float32), np.empty(sound.shape[1], np.float32)
    for n in range(len(sound)):
        for k in range(radius.shape[1]):
            if radius[n, k, 0] == 0:
                continue
            _spread(radius[n, k], r)
            _spread(cosine[n, k], c)
            last = older = np.float32(0)
            for i in range(len(r)):
                now = r[i] * shrink[n, i] if k == 0 else r[i]
                a1, a2 = np.float32(2) * now * c[i], now * now
                last, older = ((np.float32(1) - a1 + a2) * sound[n, i] - a2 * older) + a1 * last, last
                sound[n, i] = last


@kernel
def _antiresonate(sound: np.ndarray, radius: np.ndarray, cosine: np.ndarray) -> None:
    r, c = np.empty(sound.shape[1], np.float32), np.empty(sound.shape[1], np.float32)
    for n in range(len(sound)):
        for k in range(radius.shape[1]):
            _spread(radius[n, k], r)
            _spread(cosine[n, k], c)
            last = older = np.float32(0)
            for i in range(len(r)):
                a1, a2, now = np.float32(2) * r[i] * c[i], r[i] * r[i], sound[n, i]
                sound[n, i] = (now - a1 * last + a2 * older) / (np.float32(1) - a1 + a2)
                last, older = now, last
