"""The first network: which peaks of the spectrum are F1-F4, and is there a voice at all?

Two convolutions along frequency read each frame. Residual blocks then mix it with every second frame, from 20 ms
ahead to about 0.7 s back, which tells them the speaker and the channel. Each formant gets a distribution over a grid.
The same code runs on NumPy and, in training, on JAX.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from statespeech.speech.resonance.spectra import BINS, SILENT, Spectra

Layers = Mapping[str, Any]

STRIDE = 2  # frames between those that are mixed, so training can skip the rest
AHEAD, PAST = STRIDE, 34 * STRIDE
WIDTH = 128
CACHED = 64  # frames whose convolutions fit in the cache
GRID = 48  # points for each formant, evenly spaced in log frequency
LOWEST = np.log([150, 450, 1100, 2000], dtype=np.float32)
SPACING = (np.log([1500, 4000, 5000, 6500], dtype=np.float32) - LOWEST) / (GRID - 1)
BANDS = BINS // 8
# The first convolution reads three adjacent bands of the spectrum and of its envelope.
_PATCHES = (np.arange(BANDS - 2)[:, None, None] + np.arange(3)[:, None] + [0, BANDS]).ravel()
#: The inputs and outputs of each layer.
SIZES = {
    "peaks": (48, 32),
    "groups": (128, 48),
    "frame": (480, WIDTH),
    "onset": (1, WIDTH),
    **{f"mix{k}": (3 * WIDTH, WIDTH) for k in range(4)},
    **{f"update{k}": (WIDTH, WIDTH) for k in range(4)},
    "summary": (WIDTH, WIDTH),
    "output": (WIDTH, 4 * GRID + 3),
}


class Located(NamedTuple):
    """Rough formants of T frames."""

    hertz: np.ndarray  #: (T, 4) medians
    spread: np.ndarray  #: (T, 4) half the width of the central 80%, in log frequency
    voicing: np.ndarray  #: (T,) log odds of a voice
    pitch: np.ndarray  #: (T,) log of the pitch over 180 Hz


def locate(layers: Layers, spectra: Spectra) -> Located:
    pieces = [describe(layers, spectra.shape[k : k + CACHED], np) for k in range(0, len(spectra.shape), CACHED)]
    outputs = decide(layers, np.concatenate(pieces), spectra.level, STRIDE, np)
    scores = np.ascontiguousarray(outputs[:, : 4 * GRID].reshape(-1, GRID).T)
    mass = np.exp(np.maximum(scores - scores.max(axis=0), -30))
    below = np.tri(GRID, k=-1, dtype=np.float32) @ mass
    total = below[-1] + mass[-1]
    low, middle, high = (np.clip((q * total - below) / mass, 0, 1).sum(axis=0).reshape(-1, 4) for q in (0.1, 0.5, 0.9))
    return Located(
        np.exp(LOWEST + SPACING * (middle - 0.5)), SPACING / 2 * (high - low), outputs[:, -3], outputs[:, -2]
    )


def describe(layers: Layers, shape: Any, xp: ModuleType) -> Any:
    """What each frame says by itself: (..., WIDTH) from (..., 2, BINS)."""
    frames = shape.shape[:-2]
    patches = xp.take(shape.reshape(*frames, 2 * BANDS, 8), _PATCHES, axis=-2).reshape(*frames, BANDS - 2, 48)
    pairs = rectified(layers, "peaks", patches, xp).reshape(*frames, BANDS // 2 - 1, -1)
    groups = rectified(layers, "groups", xp.concatenate([pairs[..., :-1, :], pairs[..., 1:, :]], axis=-1), xp)
    return linear(layers, "frame", groups.reshape(*frames, -1))


def decide(layers: Layers, described: Any, level: Any, stride: int, xp: ModuleType) -> Any:
    """Scores for each grid point, then voicing, pitch and tract size, from (..., T, WIDTH) and (..., T)."""

    def join(*parts: Any) -> Any:
        return xp.concatenate(parts, axis=-1)

    def earlier(x: Any, steps: int) -> Any:
        gap = blank[..., : abs(steps) * stride, :]
        parts = [gap, x[..., : -steps * stride, :]] if steps > 0 else [x[..., -steps * stride :, :], gap]
        return xp.concatenate(parts, axis=-2)

    blank = xp.zeros_like(described[..., : 8 * stride, :])
    onset = xp.tanh((level - join(level[..., :stride], level[..., :-stride])) / 4)
    state = described + onset[..., None] * layers["onset"][0]
    heard = (level[..., None] > SILENT).astype(state.dtype)  # digital silence counts as lying outside the recording
    for k in range(4):
        state = state * heard
        if k < 2:
            context = earlier(state, 1), earlier(state, 2 if k else -1)
        else:
            sums = [state]
            for steps in (1, 2, 4, 8):
                sums.append(sums[-1] + earlier(sums[-1], steps))
            context = sums[2] / 4 if k == 2 else sums[1] / 2, sums[4] / 12
        state = state + linear(layers, f"update{k}", rectified(layers, f"mix{k}", join(state, *context), xp))
    return linear(layers, "output", rectified(layers, "summary", state, xp))


def linear(layers: Layers, name: str, x: Any) -> Any:
    out = x.reshape(-1, x.shape[-1]) @ layers[name]
    out += layers[name + "_bias"]
    return out.reshape(*x.shape[:-1], out.shape[-1])


def rectified(layers: Layers, name: str, x: Any, xp: ModuleType) -> Any:
    out = linear(layers, name, x)
    return np.maximum(out, 0, out=out) if xp is np else xp.where(out > 0, out, 0)
