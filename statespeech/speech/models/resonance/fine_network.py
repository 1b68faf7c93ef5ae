"""The fine network: exactly where is each formant, and how sure is that?

It sees one formant at a time, in coordinates centred on the coarse value, so what it learns at one frequency serves
at all. A softmax weighs the coarse values and the poles of plain and weighted LPC over seven frames, and a correction
is added.
"""

from typing import Any

import numpy as np

from statespeech.kernels import inline, kernel
from statespeech.speech.models.resonance.coarse_network import CoarseFormants
from statespeech.speech.models.resonance.layers import Layers, Size
from statespeech.speech.models.resonance.poles import Poles
from statespeech.speech.models.resonance.spectra import BIN_HZ, BINS, Spectra

PAST, AHEAD = 4, 2
TAPS = PAST + AHEAD + 1
CANDIDATES = 3 * TAPS
LARGEST_SCORE = 20  # in the softmax over the candidates
PATCH = 24  # bins of spectrum around the formant
FEATURES = 2 * CANDIDATES + TAPS + 3 * PATCH + 23
SIZES = {
    "first": Size(FEATURES, 96, rectified=True),
    "second": Size(96, 64, rectified=True),
    "answer": Size(64, CANDIDATES + 2),
}


def inputs(spectra: Spectra, coarse: CoarseFormants, poles: Poles, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs (4N, FEATURES) in the N numbered frames, and each candidate's Hz from the coarse value."""
    hertz = np.concatenate([coarse.hertz[..., None], poles.hertz], axis=2)  # each formant's three candidates
    widths = np.log(0.01 * np.concatenate([(coarse.hertz * coarse.spread)[..., None], poles.widths], axis=2) + 0.1)
    return _gather(frames, hertz, widths, spectra.level, coarse.voicing, coarse.pitch, spectra.logs)


def refine(layers: Layers, features: Any, offsets: Any) -> tuple[Any, Any]:
    """The correction to the coarse value, and the log of its expected absolute error, both in Hz."""
    answer = layers.apply("answer", layers.apply("second", layers.apply("first", features)))
    odds = layers.xp.exp(answer[:, :CANDIDATES].clip(-LARGEST_SCORE, LARGEST_SCORE))
    blend = layers.xp.einsum("nk,nk->n", odds, offsets) / layers.xp.einsum("nk->n", odds)
    return blend + 20 * answer[:, CANDIDATES], 3 + answer[:, CANDIDATES + 1]


@inline
def _squash(value: Any, knee: float) -> Any:
    return np.float32(3) * value / (abs(value) + np.float32(knee))


@kernel
def _gather(
    frames: np.ndarray,
    hertz: np.ndarray,
    widths: np.ndarray,
    level: np.ndarray,
    voicing: np.ndarray,
    pitch: np.ndarray,
    logs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    features = np.empty((4 * len(frames), FEATURES), np.float32)
    offsets, last = np.empty((4 * len(frames), CANDIDATES), np.float32), len(hertz) - 1
    for n, t in enumerate(frames):
        before, after = max(t - 2, 0), min(t + 2, last)
        for k in range(4):
            row, centre = features[4 * n + k], hertz[t, k, 0]
            for tap in range(TAPS):
                other = min(max(t + tap - PAST, 0), last)
                for kind in range(3):
                    offsets[4 * n + k, 3 * tap + kind] = hertz[other, k, kind] - centre
                    row[CANDIDATES + 3 * tap + kind] = widths[other, k, kind]
                row[2 * CANDIDATES + tap] = _squash(level[other] - level[t], 2)
            for i in range(CANDIDATES):
                row[i] = _squash(offsets[4 * n + k, i], 100)
            first = min(max(int(centre / BIN_HZ) - PATCH // 2 + 1, 0), BINS - PATCH)
            patches, peak = row[2 * CANDIDATES + TAPS :], logs[t, 1, min(max(int(centre / BIN_HZ), 0), BINS - 1)]
            now, envelope = logs[t, 0, first:], logs[t, 1, first:]
            early, late = logs[before, 0, first:], logs[after, 0, first:]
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
            rest[18], rest[19] = _squash(centre - 1000, 1000), 2 * pitch[t]
            rest[20], rest[21] = _squash(voicing[t], 8), _squash(voicing[before], 8)
            rest[22] = _squash(voicing[after], 8)
    return features, offsets
