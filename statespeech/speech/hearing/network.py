"""The networks that give each regime's probability in each frame: residual time-delay networks on mel bands.

Two convolutions along frequency read four frames. Each block then mixes that state with earlier and later ones.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from statespeech.speech.dsp.framing import windows
from statespeech.speech.hearing import mel
from statespeech.speech.hearing.inventory import REGIMES
from statespeech.speech.models.resonance.layers import Layers, Size

TAPS = 4
BLOCK = 6144  # frames that are heard at once


class Design(NamedTuple):
    """A network's shape."""

    name: str
    width: int
    stride: int  #: frames to a step
    spans: list[tuple[tuple[int, int], ...]]  #: for each block, two means over the least to the most steps back
    loudness: tuple[int, int]  #: the frames before and after among which the loudest is sought

    @property
    def sizes(self) -> dict[str, Size]:
        blocks = range(len(self.spans))
        return {
            "peaks": Size(12 * TAPS, 32, rectified=True, step=4 * TAPS),  # twelve bands at a time
            "groups": Size(128, 48, rectified=True, step=64),
            "frame": Size(192, self.width),
            **{f"mix{k}": Size(3 * self.width, self.width, rectified=True) for k in blocks},
            **{f"update{k}": Size(self.width, self.width) for k in blocks},
            "output": Size(self.width, self.stride * REGIMES),
        }


def _around(steps: int) -> tuple[tuple[int, int], ...]:
    return (steps, steps), (-steps, -steps)


_SPEAKER = (1, 32), (-32, -1)  # long enough to tell the voice and the channel
#: For tracking, live too: it is cheap, and looks only 50 ms ahead.
QUICK = Design("quick", 96, 1, [_around(1), ((2, 3), (4, 18)), _around(1), ((2, 2), (3, 6))], (40, 0))
#: For alignment and recognition.
FULL = Design(
    "full", 192, 3, [*map(_around, (1, 1)), _SPEAKER, *map(_around, (1, 2, 3)), _SPEAKER, _around(1)], (150, 150)
)


def score(layers: Layers, design: Design, logs: Any, audible: Any) -> Any:
    """Unnormalised log probabilities (..., T, REGIMES) from `mel.relative_logs`, for tracking and training alike."""
    *batch, length, _ = logs.shape
    firsts = np.arange(0, length, design.stride)
    taps = (firsts[:, None] + np.arange(TAPS) + (design.stride - TAPS) // 2).clip(0, length - 1)
    bands = logs.take(taps, axis=-2).swapaxes(-1, -2).reshape(*batch, len(firsts), -1)
    state = layers.apply("frame", layers.apply("groups", layers.apply("peaks", bands)))
    audible = audible.take(firsts, axis=-1)  # digital silence counts as lying outside the recording
    for k, spans in enumerate(design.spans):
        pooled = layers.pool(state, audible, np.array([(a, b, b - a + 1) for a, b in ((0, 0), *spans)]), 1)
        state = state + layers.apply(f"update{k}", layers.apply(f"mix{k}", pooled))
    outputs = layers.apply("output", state)[..., : design.stride * REGIMES]
    return outputs.reshape(*batch, -1, REGIMES)[..., :length, :]


class PhoneNetwork:
    """A trained network. Frame k depends on the audio from `past` frames before it to `ahead` after."""

    def __init__(self, design: Design, arrays: Mapping[str, np.ndarray]) -> None:
        names = [layer + part for layer in design.sizes for part in ("", "_bias")]
        self.design = design
        self._layers = Layers({name: arrays[f"{design.name}.{name}"] for name in names}, design.sizes)
        spans, taps = np.array(design.spans), TAPS // 2 + design.stride - 1
        back, forth = spans.max(axis=(1, 2)).sum(), -spans.min(axis=(1, 2)).clip(max=0).sum()
        self.past = int(design.stride * back + taps + design.loudness[0] + mel.REACH)
        self.ahead = int(design.stride * forth + taps - 1 + design.loudness[1] + mel.REACH)
        self.margin = -(-max(self.past, self.ahead) // design.stride) * design.stride  #: in frames, and whole steps

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Log probabilities (T, REGIMES), less each frame's largest, for float32 samples at 16 kHz."""
        parts = windows([samples], mel.HOP, BLOCK, self.margin)
        return np.concatenate([self.from_powers(mel.band_powers(part.samples))[part.keep] for part in parts])

    def from_powers(self, powers: np.ndarray) -> np.ndarray:
        """The same, from `mel.band_powers`."""
        logs, audible = mel.relative_logs(powers, *self.design.loudness)
        scores = score(self._layers, self.design, logs, audible)
        return scores - scores.max(axis=1, keepdims=True)
