"""The second network: exactly where is each formant, and how sure is that?

It sees one formant at a time, in coordinates centred on the rough value, so what it learns at one frequency serves
at all. It weighs the rough values and the poles of two linear predictors over seven frames, and adds a correction.
"""

from types import ModuleType
from typing import Any

import numpy as np

from statespeech.kernels.jit import inline, kernel
from statespeech.speech.resonance.locator import Layers, Located, linear, rectified
from statespeech.speech.resonance.poles import Poles
from statespeech.speech.resonance.spectra import BIN_HZ, BINS, Spectra

PAST, AHEAD = 4, 2
TAPS = PAST + AHEAD + 1
CANDIDATES = 3 * TAPS
PATCH = 24  # bins of spectrum around the formant
FEATURES = 2 * CANDIDATES + TAPS + 3 * PATCH + 23
SIZES = {"first": (FEATURES, 96), "second": (96, 64), "answer": (64, CANDIDATES + 2)}


def evidence(spectra: Spectra, located: Located, poles: Poles) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs (T, 4, FEATURES), and each candidate's distance from the rough value in Hz."""
    count = len(located.hertz)
    hertz, widths = np.empty((2, count, 4, 3), np.float32)
    hertz[..., 0], widths[..., 0] = located.hertz, located.hertz * located.spread
    hertz[..., 1:], widths[..., 1:] = poles.hertz, poles.widths
    widths = np.log(widths * np.float32(0.01) + np.float32(0.1))
    frame = np.stack([spectra.level, located.voicing, located.pitch], axis=1)
    features, offsets = np.empty((count, 4, FEATURES), np.float32), np.empty((count, 4, CANDIDATES), np.float32)
    _gather(hertz, widths, frame, spectra.shape, features, offsets)
    return features, offsets


def network(layers: Layers, features: Any, offsets: Any, xp: ModuleType) -> tuple[Any, Any]:
    """The correction to the rough value, and the log of its expected absolute error, both in Hz."""
    answer = linear(layers, "answer", rectified(layers, "second", rectified(layers, "first", features, xp), xp))
    weights = xp.exp(xp.clip(answer[..., :CANDIDATES], -20, 20))
    ones = xp.ones(CANDIDATES, "float32")
    return (weights * offsets) @ ones / (weights @ ones) + 20 * answer[..., -2], 3 + answer[..., -1]


@inline
def _squash(value: Any, knee: float) -> Any:
    return np.float32(3) * value / (abs(value) + np.float32(knee))


@kernel
def _gather(
    hertz: np.ndarray,
    widths: np.ndarray,
    frame: np.ndarray,
    shape: np.ndarray,
    features: np.ndarray,
    offsets: np.ndarray,
) -> None:
    last = len(hertz) - 1
    for t in range(len(hertz)):
        before, after = max(t - 2, 0), min(t + 2, last)
        for k in range(4):
            row, centre = features[t, k], hertz[t, k, 0]
            for tap in range(TAPS):
                other = min(max(t + tap - PAST, 0), last)
                for kind in range(3):
                    offsets[t, k, 3 * tap + kind] = hertz[other, k, kind] - centre
                    row[CANDIDATES + 3 * tap + kind] = widths[other, k, kind]
                row[2 * CANDIDATES + tap] = _squash(frame[other, 0] - frame[t, 0], 2)
            for i in range(CANDIDATES):
                row[i] = _squash(offsets[t, k, i], 100)
            first = min(max(int(centre / BIN_HZ) - PATCH // 2 + 1, 0), BINS - PATCH)
            patches, peak = row[2 * CANDIDATES + TAPS :], shape[t, 1, min(int(centre / BIN_HZ), BINS - 1)]
            now, envelope = shape[t, 0, first:], shape[t, 1, first:]
            early, late = shape[before, 0, first:], shape[after, 0, first:]
            for i in range(PATCH):
                patches[i] = now[i] - peak + np.float32(0.5)
                patches[PATCH + i] = np.float32(2) * (envelope[i] - peak) + np.float32(0.5)
                patches[2 * PATCH + i] = np.float32(0.5) * (early[i] + late[i]) - peak + np.float32(0.5)
            rest = patches[3 * PATCH :]
            for j in range(4):
                rest[j] = j == k
                rest[4 + j] = _squash(hertz[t, j, 0] - centre, 600)
                rest[8 + j] = _squash(hertz[t, j, 1] - hertz[t, k, 1], 100) / 3
                rest[12 + j] = _squash(hertz[t, j, 2] - hertz[t, k, 2], 100) / 3
            rest[16], rest[17] = peak, _squash(centre / BIN_HZ - first - PATCH // 2 + 0.5, 3)
            rest[18], rest[19] = _squash(centre - 1000, 1000), 2 * frame[t, 2]
            rest[20], rest[21] = _squash(frame[t, 1], 8), _squash(frame[before, 1], 8)
            rest[22] = _squash(frame[after, 1], 8)
