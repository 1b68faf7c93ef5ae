"""Find the frames that no model should trust, from the samples as they were recorded: resampling hides both kinds.

Clipping adds false resonances. Digital silence at an offset resamples to a rounding error that looks like a voice.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from statespeech.speech.front_end import Frames

CLIPPED_SHARE = 0.03  # of the samples in three frames; beyond it the errors on real vowels double


class _Stretch(NamedTuple):
    first: int  # frame
    moving: np.ndarray  # for each frame, whether its samples vary
    plateaus: list[tuple[float, np.ndarray]]  # a level, and each frame's count of samples that stay at it


class Screen:
    """Watches blocks of audio go by, and then marks frames as not observed."""

    def __init__(self, samples_per_frame: float) -> None:
        self._hop, self._peak = samples_per_frame, 0.0
        self._stretches: list[_Stretch] = []

    def watch(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass the blocks on unchanged."""
        position = 0
        for block in blocks:
            first, last = int(position / self._hop + 0.5), int((position + len(block) - 1) / self._hop + 0.5)
            edges = ((np.arange(first, last + 1) - 0.5) * self._hop - position).clip(0, len(block) - 1).astype(int)
            changed = np.append(block[1:] != block[:-1], False)
            low, high = block.min(), block.max()
            self._peak = max(self._peak, -low, high)
            # The limit is wherever the samples flatten out, since the level may have been changed afterwards.
            plateaus = [(abs(level), (block == level) & ~changed) for level in (low, high) if low < high]
            counts = [(level, np.add.reduceat(at, edges, dtype=int)) for level, at in plateaus if at[:-1].any()]
            self._stretches.append(_Stretch(first, np.logical_or.reduceat(changed, edges), counts))
            position += len(block)
            yield block

    def apply(self, frames: Frames, first: int) -> tuple[Frames, np.ndarray]:
        """The frames from the one numbered `first` with the bad ones blanked, and which were lost to clipping.

        `first` must not decrease from one call to the next.
        """
        self._stretches = [part for part in self._stretches if part.first + len(part.moving) >= first]
        moving, flat = np.zeros((2, len(frames.t) + 2))  # with a frame more at each end
        for start, moves, plateaus in self._stretches:
            here = slice(max(start - first + 1, 0), min(start - first + 1 + len(moves), len(moving)))
            if here.start < here.stop:
                there = slice(here.start + first - 1 - start, here.stop + first - 1 - start)
                moving[here] += moves[there]
                flat[here] += sum(counts[there] for level, counts in plateaus if level > 0.9 * self._peak)
        still = moving[:-2] + moving[1:-1] + moving[2:] == 0
        clipped = (flat[:-2] + flat[1:-1] + flat[2:] > 3 * CLIPPED_SHARE * self._hop) & frames.voiced & ~still
        bad = clipped | (still & frames.voiced)
        if bad.any():
            frames = frames._replace(y=np.where(bad[:, None], np.nan, frames.y), voiced=frames.voiced & ~bad)
        return frames, clipped
