"""Find where a recording hit the limit of its recorder, at whatever level it was saved afterwards."""

from collections.abc import Iterable, Iterator

import numpy as np

CLIPPED_SHARE = 0.03  # of a frame's samples


class ClippingMeter:
    """Counts, for each frame, the samples that stay at the recording's highest or lowest value."""

    def __init__(self, samples_per_frame: float) -> None:
        self._samples_per_frame = samples_per_frame
        self._plateaus: list[tuple[float, np.ndarray, np.ndarray]] = []
        self._peak = 0.0

    def watch(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass the blocks on unchanged, measuring each."""
        position = 0
        for block in blocks:
            low, high = block.min(), block.max()
            self._peak = max(self._peak, -low, high)
            for level in (low, high) if low < high else ():
                at = (block == level).nonzero()[0]
                if len(at) > 8:
                    frames = np.rint((position + at[1:][np.diff(at) == 1]) / self._samples_per_frame).astype(int)
                    self._plateaus.append((abs(level), *np.unique(frames, return_counts=True)))
            position += len(block)
            yield block

    def clipped(self, count: int) -> np.ndarray:
        """Whether each of the first `count` frames is clipped."""
        flat = np.zeros(count)
        for level, frames, samples in self._plateaus:
            if level > 0.9 * self._peak:
                np.add.at(flat, np.minimum(frames, count - 1), samples)
        return flat > CLIPPED_SHARE * self._samples_per_frame
