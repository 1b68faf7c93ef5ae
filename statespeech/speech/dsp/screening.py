"""Find clipping and digital silence in the samples as they were recorded: resampling hides both kinds.

Clipping adds false resonances. Digital silence at an offset resamples to a rounding error that looks like a voice.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from statespeech.kernels import kernel
from statespeech.speech.dsp.front_end import Frames, FrontEnd


def skip_silence(blocks: Iterator[np.ndarray], rate: float, front_end: FrontEnd) -> tuple[int, Iterator[np.ndarray]]:
    """How many frames of zeros lead the audio, and the audio after them, which keeps at least one sample.

    Left in, they would shift the frames at which the voice is judged to start and end, and so a word's median.
    """
    head, skipped = next(blocks), 0
    while head[0] == 0 and rate % 1 == 0:
        samples, frames = front_end.samples_per_frame(int(rate)).as_integer_ratio()  # the least that are whole in both
        silent = not head.any()
        steps = (len(head) - 1 if silent else int((head != 0).argmax())) // samples
        head, skipped = head[steps * samples :], skipped + steps * frames
        if not silent or (more := next(blocks, None)) is None:
            break
        head = np.concatenate([head, more])
    return skipped, chain([head], blocks)


class _Stretch(NamedTuple):
    first: int  # frame
    counts: np.ndarray  # (3, frames): how many samples change, stay at the lowest level, and stay at the highest
    levels: tuple[float, float]  # the sizes of those two


class Screen:
    """Watches blocks of audio go by, and then tells which frames were silent or clipped."""

    def __init__(self, samples_per_frame: float) -> None:
        self._hop, self._peak = samples_per_frame, 0.0
        self._stretches: list[_Stretch] = []

    def watch(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass the blocks on unchanged."""
        position = 0
        for block in blocks:
            first, last = int(position / self._hop + 0.5), int((position + len(block) - 1) / self._hop + 0.5)
            low, high = block.min(), block.max()
            self._peak = max(self._peak, -low, high)
            # The limit is wherever the samples flatten out, since the level may have been changed afterwards.
            counts = _count(block, low, high, (first - 0.5) * self._hop - position, self._hop, last + 1 - first)
            self._stretches.append(_Stretch(first, counts, (abs(low), abs(high))))
            position += len(block)
            yield block

    def apply(self, frames: Frames, first: int) -> tuple[Frames, np.ndarray]:
        """The frames from the one numbered `first`, blank where silent, and the clipped share of each voiced one.

        That share is of the samples in the frame and its two neighbours. In digital silence it is NaN.

        `first` must not decrease from one call to the next.
        """
        self._stretches = [part for part in self._stretches if part.first + part.counts.shape[1] >= first]
        moving, flat = np.zeros(len(frames.t), bool), np.zeros(len(frames.t))
        for start, counts, (low, high) in self._stretches:
            _spread(counts, start - first, low > 0.9 * self._peak, high > 0.9 * self._peak, moving, flat)
        silent = frames.voiced & ~moving
        if silent.any():
            frames = frames._replace(y=np.where(silent[:, None], np.nan, frames.y), voiced=frames.voiced & moving)
        return frames, np.where(moving, frames.voiced * flat / (3 * self._hop), np.nan)


@kernel
def _count(block: np.ndarray, low: float, high: float, start: float, hop: float, frames: int) -> np.ndarray:
    """`_Stretch.counts`, for frames of which the first starts at sample `start`."""
    counts = np.empty((3, frames), np.int32)
    for t in range(frames):
        end = int(max(start + (t + 1) * hop, 0)) + 1 if t + 1 < frames else len(block)
        samples = block[int(max(start + t * hop, 0)) : end]
        changes = at_low = at_high = 0
        for n in range(len(samples) - 1):
            same = samples[n] == samples[n + 1]
            changes += not same
            at_low += same & (samples[n] == low)
            at_high += same & (samples[n] == high)
        counts[0, t], counts[1, t], counts[2, t] = changes, at_low * (low < high), at_high * (low < high)
    return counts


@kernel
def _spread(counts: np.ndarray, start: int, low: bool, high: bool, moving: np.ndarray, flat: np.ndarray) -> None:
    """Add each frame's counts to itself and its two neighbours. `low` and `high` say which levels are limits."""
    for k in range(counts.shape[1]):
        for t in range(max(start + k - 1, 0), min(start + k + 2, len(flat))):
            moving[t] |= counts[0, k] > 0
            flat[t] += low * counts[1, k] + high * counts[2, k]
