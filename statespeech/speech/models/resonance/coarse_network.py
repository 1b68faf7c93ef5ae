"""The coarse network: which peaks of the spectrum are F1-F4, and is there a voice at all?

Two convolutions along frequency read each frame. Residual blocks then mix it with every second frame, from 20 ms
ahead to about 0.7 s back, which tells them the speaker and the channel. Each formant gets a distribution over a grid.
"""

from typing import Any, NamedTuple

import numpy as np

from statespeech.kernels import kernel
from statespeech.kernels.audio.float32 import softmax_masses
from statespeech.speech.models.resonance.layers import Layers, Size
from statespeech.speech.models.resonance.spectra import BINS, SILENT, Spectra

STRIDE = 2  # frames between those that are mixed, so training can skip the rest
AHEAD, PAST = STRIDE, 34 * STRIDE
WIDTH = 128
GRID = 48  # points for each formant, evenly spaced in log frequency
LOWEST = np.log([150, 450, 1100, 2000], dtype=np.float32)
SPACING = (np.log([1500, 4000, 5000, 6500], dtype=np.float32) - LOWEST) / (GRID - 1)
VOICING, PITCH, SCALE = range(4 * GRID, 4 * GRID + 3)  # the outputs that follow the grids
SHARES = np.array([0.1, 0.5, 0.9], np.float32)  # the quantiles that sum up a grid
PRIOR_LOG_ODDS = np.float32(9)  # at most, so that a peak of which the network is surer than this always stands
BAND = 8  # bins
_INTERLEAVED = np.arange(2 * BINS // BAND).reshape(2, -1).T.ravel()  # each band of the spectrum, then of the envelope
#: What each block mixes, as `Layers.pool` takes it. The first span is the frame itself.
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


class CoarseFormants(NamedTuple):
    """Of T frames."""

    hertz: np.ndarray  #: (T, 4) medians
    spread: np.ndarray  #: (T, 4) half the width of the central 80%, in log frequency
    voicing: np.ndarray  #: (T,) log odds of a voice
    pitch: np.ndarray  #: (T,) log of the pitch over 180 Hz


def estimate(layers: Layers, spectra: Spectra, expected: np.ndarray | None = None) -> CoarseFormants:
    """The network's distributions, as medians and spreads. `expected` (T, 2, 4) has a prior's means and deviations."""
    outputs = score(layers, encode(layers, spectra.logs), spectra.level, STRIDE)
    if expected is not None:
        _add_log_prior(outputs, expected)
    mass = softmax_masses(outputs, 4, GRID)
    low, median, high = LOWEST + SPACING * _quantiles(mass, SHARES)
    return CoarseFormants(np.exp(median), (high - low) / 2, outputs[:, VOICING].copy(), outputs[:, PITCH].copy())


def encode(layers: Layers, logs: Any) -> Any:
    """What each frame says by itself: (..., WIDTH) from (..., 2, BINS)."""
    frames = logs.shape[:-2]
    bands = logs.reshape(*frames, -1, BAND).take(_INTERLEAVED, axis=-2).reshape(*frames, 2 * BINS)
    return layers.apply("frame", layers.apply("groups", layers.apply("peaks", bands)))


def score(layers: Layers, encoded: Any, level: Any, stride: int) -> Any:
    """Scores for each grid point, then voicing, pitch and tract size, from (..., T, WIDTH) and (..., T)."""
    rise = level - layers.xp.concatenate([level[..., :stride], level[..., :-stride]], axis=-1)
    state = encoded + layers.xp.tanh(rise / 4)[..., None] * layers.weights["onset"]
    audible = level > SILENT  # digital silence counts as lying outside the recording
    for k, spans in enumerate(SPANS):
        pooled = layers.pool(state, audible, spans, stride)
        state = pooled[..., :WIDTH] + layers.apply(f"update{k}", layers.apply(f"mix{k}", pooled))
    return layers.apply("output", layers.apply("summary", state))


@kernel
def _add_log_prior(outputs: np.ndarray, expected: np.ndarray) -> None:
    """Gaussian in log frequency, with flat tails."""
    for t in range(len(outputs)):
        for k in range(4):
            first, step = (LOWEST[k] - expected[t, 0, k]) / expected[t, 1, k], SPACING[k] / expected[t, 1, k]
            for point in range(GRID):
                z = first + np.float32(point) * step
                outputs[t, GRID * k + point] -= min(np.float32(0.5) * z * z, PRIOR_LOG_ODDS)


@kernel
def _quantiles(mass: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Where on the grid, (len(shares), T, 4), these rising shares of each mass (T, 4, GRID) are passed."""
    out = np.empty((len(shares), len(mass), 4), np.float32)
    for t in range(len(mass)):
        for k in range(4):
            whole = below = np.float32(0)
            for point in range(GRID):
                whole += mass[t, k, point]
            point = 0
            for n, share in enumerate(shares):
                while point < GRID - 1 and below + mass[t, k, point] < share * whole:
                    below += mass[t, k, point]
                    point += 1
                out[n, t, k] = point - 0.5 + (share * whole - below) / mass[t, k, point]
    return out
