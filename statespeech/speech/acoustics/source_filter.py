"""The parts of a source-filter synthesiser: noise, and cascades of two-pole resonators and two-zero antiresonators.

Signals are float32 batches (N, samples) at `RATE`. A track (N, points, ...) gives a quantity at evenly spaced points
from the first sample to just past the last; a single point holds it constant.
"""

from typing import Any

import numpy as np

from statespeech.kernels import inline, kernel

RATE = 16_000


def usual_pitch(length: Any) -> Any:
    """The pitch in Hz that goes with a tract's length in cm: 120 at 17.5 cm, and 260 at 13 cm."""
    return 120 * (17.5 / length) ** 2.6


def white_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Uniform noise of unit power, which is quicker to draw than Gaussian noise and has the same spectrum."""
    return (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(12**0.5)


def resonate(
    sound: np.ndarray, frequency: np.ndarray, bandwidth: np.ndarray, damping: np.ndarray | None = None
) -> np.ndarray:
    """Pass sound through a cascade of resonators of unit gain at 0 Hz, given as tracks (N, points, resonators) in Hz.

    `damping` (N, samples) adds to the first resonator's bandwidth, as the open glottis does. Resonators that stay
    above the Nyquist frequency are left out.
    """
    radius, cosine = _pole_pairs(frequency, bandwidth)
    radius *= (frequency.min(axis=1) < 0.49 * RATE)[:, :, None]
    shrink = np.ones_like(sound, np.float32)
    if damping is not None:
        shrink -= damping.astype(np.float32) * np.float32(np.pi / RATE)
    return _cascade(np.array(sound, np.float32), radius, cosine, shrink, False)


def antiresonate(sound: np.ndarray, frequency: np.ndarray, bandwidth: np.ndarray) -> np.ndarray:
    """Like `resonate`, with zeros for poles."""
    shrink = np.ones_like(sound, np.float32)
    return _cascade(np.array(sound, np.float32), *_pole_pairs(frequency, bandwidth), shrink, True)


def upsample(track: np.ndarray, hop: int) -> np.ndarray:
    """Interpolate points (..., T) that lie `hop` samples apart to each of the hop·(T − 1) samples."""
    points = track.astype(np.float32)
    ramps = points[..., :-1, None] + np.diff(points)[..., None] * (np.arange(hop, dtype=np.float32) / hop)
    return ramps.reshape(*track.shape[:-1], -1)


def _pole_pairs(frequency: np.ndarray, bandwidth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Radius and cosine of the angle of each pair, as (N, pairs, points)."""
    frequency, bandwidth = (x.transpose(0, 2, 1).astype("f", "C") for x in np.broadcast_arrays(frequency, bandwidth))
    return np.exp(bandwidth * (-np.pi / RATE)), np.cos(np.minimum(frequency, RATE / 2) * (2 * np.pi / RATE))


@inline
def interpolate(track: np.ndarray, out: np.ndarray) -> None:
    """Interpolate a track to every sample."""
    spans = max(len(track) - 1, 1)
    for k in range(spans):
        piece = out[k * len(out) // spans : (k + 1) * len(out) // spans]
        first, slope = track[k], (track[min(k + 1, len(track) - 1)] - track[k]) / np.float32(len(piece))
        for i in range(len(piece)):
            piece[i] = first + slope * np.float32(i)


@kernel
def _cascade(
    sound: np.ndarray, radius: np.ndarray, cosine: np.ndarray, shrink: np.ndarray, inverse: bool
) -> np.ndarray:
    """In place, y[i] = gain x[i] + a₁ y[i-1] − a₂ y[i-2] for each pair in turn; or the inverse, from y to x."""
    r, c = np.empty(sound.shape[1], np.float32), np.empty(sound.shape[1], np.float32)
    for n in range(len(sound)):
        for k in range(radius.shape[1]):
            if radius[n, k, 0] == 0:
                continue
            interpolate(radius[n, k], r)
            interpolate(cosine[n, k], c)
            last = older = np.float32(0)
            for i in range(len(r)):
                now = r[i] * shrink[n, i] if k == 0 else r[i]
                a1, a2 = np.float32(2) * now * c[i], now * now
                gain = np.float32(1) - a1 + a2
                if inverse:
                    y = sound[n, i]
                    sound[n, i] = (y - a1 * last + a2 * older) / gain
                else:
                    y = sound[n, i] = (gain * sound[n, i] - a2 * older) + a1 * last
                last, older = y, last
    return sound
