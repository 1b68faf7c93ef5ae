"""The first network: which peaks of the spectrum are F1-F4, and is there a voice at all?

Two convolutions along frequency read each frame. Residual blocks then mix it with every second frame, from 20 ms
ahead to about 0.7 s back, which tells them the speaker and the channel. Each formant gets a distribution over a grid.
"""

from typing import Any, NamedTuple

import numpy as np

from statespeech.kernels import inline, kernel
from statespeech.kernels._numba.simd import largest, load, store, total
from statespeech.kernels.audio.float32 import FLOATS, zeros
from statespeech.kernels.maths import float32_exp, maximum
from statespeech.speech.models.resonance.layers import Layers, Size
from statespeech.speech.models.resonance.spectra import BINS, SILENT, Spectra

STRIDE = 2  # frames between those that are mixed, so training can skip the rest
AHEAD, PAST = STRIDE, 34 * STRIDE
WIDTH = 128
CACHED = 96  # frames whose convolutions fit in the cache
GRID = 48  # points for each formant, evenly spaced in log frequency
LOWEST = np.log([150, 450, 1100, 2000], dtype=np.float32)
SPACING = (np.log([1500, 4000, 5000, 6500], dtype=np.float32) - LOWEST) / (GRID - 1)
VOICING, PITCH, SCALE = range(4 * GRID, 4 * GRID + 3)  # the outputs that follow the grids
BAND = 8  # bins
_INTERLEAVED = np.arange(2 * BINS // BAND).reshape(2, -1).T.ravel()  # each band of the spectrum, then of the envelope
#: What each block mixes, as `Layers.recall` takes it. The first span is the frame itself.
SPANS = np.array(
    [
        [(0, 0, 1), (1, 1, 1), (-1, -1, 1)],
        [(0, 0, 1), (1, 1, 1), (2, 2, 1)],
        [(0, 0, 1), (0, 3, 4), (0, 15, 12)],
        [(0, 0, 1), (0, 1, 2), (0, 15, 12)],
    ]
)
SIZES = {
    "peaks": Size(48, 32, rectified=True, step=2 * BAND),  # three adjacent bands of the spectrum and of its envelope
    "groups": Size(128, 48, rectified=True, step=64),
    "frame": Size(480, WIDTH),
    **{f"mix{k}": Size(3 * WIDTH, WIDTH, rectified=True) for k in range(4)},
    **{f"update{k}": Size(WIDTH, WIDTH) for k in range(4)},
    "summary": Size(WIDTH, WIDTH, rectified=True),
    "output": Size(WIDTH, SCALE + 1),
}
ONSET = Size(1, WIDTH)  # weights for the rise in level, which are added as they stand


class Located(NamedTuple):
    """Rough formants of T frames."""

    hertz: np.ndarray  #: (T, 4) medians
    spread: np.ndarray  #: (T, 4) half the width of the central 80%, in log frequency
    voicing: np.ndarray  #: (T,) log odds of a voice
    pitch: np.ndarray  #: (T,) log of the pitch over 180 Hz


def locate(layers: Layers, spectra: Spectra) -> Located:
    pieces = [describe(layers, spectra.shape[k : k + CACHED]) for k in range(0, len(spectra.shape), CACHED)]
    described = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
    return Located(*_summarise(decide(layers, described, spectra.level, STRIDE)))


def describe(layers: Layers, shape: Any) -> Any:
    """What each frame says by itself: (..., WIDTH) from (..., 2, BINS)."""
    frames = shape.shape[:-2]
    bands = shape.reshape(*frames, -1, BAND).take(_INTERLEAVED, axis=-2).reshape(*frames, 2 * BINS)
    return layers.apply("frame", layers.apply("groups", layers.apply("peaks", bands)))


def decide(layers: Layers, described: Any, level: Any, stride: int) -> Any:
    """Scores for each grid point, then voicing, pitch and tract size, from (..., T, WIDTH) and (..., T)."""
    rise = level - layers.xp.concatenate([level[..., :stride], level[..., :-stride]], axis=-1)
    state = described + layers.xp.tanh(rise / 4)[..., None] * layers.weights["onset"]
    heard = level > SILENT  # digital silence counts as lying outside the recording
    for k, spans in enumerate(SPANS):
        recalled = layers.recall(state, heard, spans, stride)
        state = recalled[..., :WIDTH] + layers.apply(f"update{k}", layers.apply(f"mix{k}", recalled))
    return layers.apply("output", layers.apply("summary", state))


@kernel
def _summarise(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Located`."""
    count, mass = len(outputs), np.empty((1, GRID), np.float32)
    hertz, spread = np.empty((count, 4), np.float32), np.empty((count, 4), np.float32)
    voicing, pitch = np.empty(count, np.float32), np.empty(count, np.float32)
    for t in range(count):
        voicing[t], pitch[t] = outputs[t, VOICING], outputs[t, PITCH]
        for k in range(4):
            whole = _masses(outputs, t, k * GRID, mass)
            low, point, below = _quantile(mass, 0.1 * whole, 0, 0.0)
            middle, point, below = _quantile(mass, 0.5 * whole, point, below)
            high, point, below = _quantile(mass, 0.9 * whole, point, below)
            hertz[t, k] = np.exp(np.float32(LOWEST[k] + SPACING[k] * (middle - 0.5)))
            spread[t, k] = SPACING[k] / 2 * (high - low)
    return hertz, spread, voicing, pitch


@inline
def _masses(scores: np.ndarray, row: int, start: int, mass: np.ndarray) -> float:
    """Fill `mass` with numbers in proportion to a grid's probabilities, and return their sum."""
    best, whole = load(scores, row, start), zeros()
    for point in range(FLOATS, GRID, FLOATS):
        best = maximum(best, load(scores, row, start + point))
    for point in range(0, GRID, FLOATS):
        store(mass, 0, point, float32_exp(load(scores, row, start + point) - largest(best)))
        whole += load(mass, 0, point)
    return total(whole)


@inline
def _quantile(mass: np.ndarray, wanted: float, point: int, below: float) -> tuple[float, int, float]:
    """Walk on from a point with the mass `below` before it. Gives where the `wanted` mass is passed, and those two."""
    while point < GRID - 1 and below + mass[0, point] < wanted:
        below += mass[0, point]
        point += 1
    return point + (wanted - below) / mass[0, point], point, below
