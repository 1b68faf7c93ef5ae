"""Cut a stream of samples into overlapping windows, so that time is linear and memory is bounded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """A stretch of audio that starts on a frame."""

    samples: np.ndarray
    first: int  #: the number of its first frame in the whole recording
    keep: slice  #: which of its frames it answers for; the rest are context


def windows(blocks: Iterable[np.ndarray], hop: int, frames: int, margin: int) -> Iterator[Window]:
    """Windows that each answer for `frames` frames, with `margin` more on either side where the audio has them."""
    held = np.zeros(0, np.float32)
    first = lead = 0
    for block in blocks:
        held = np.concatenate([held, block]) if len(held) else block
        while len(held) > (lead + frames + margin) * hop:
            yield Window(held[: (lead + frames + margin) * hop], first, slice(lead, lead + frames))
            dropped = max(lead + frames - margin, 0)
            held, first, lead = held[dropped * hop :], first + dropped, lead + frames - dropped
    yield Window(held if len(held) else np.zeros(1, np.float32), first, slice(lead, None))
