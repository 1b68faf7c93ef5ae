"""Cut audio into frames, and a long stream into overlapping windows, which keep memory bounded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from statespeech.kernels import kernel


def mirrored(samples: np.ndarray, before: int, after: int) -> np.ndarray:
    """The audio continued past its ends by reflection, since zeros would turn a DC offset into a click."""
    if len(samples) < max(before, after):
        return np.pad(samples, (before, after), mode="symmetric")
    return np.concatenate([samples[:before][::-1], samples, samples[::-1][:after]])  # the same, in a tenth of the time


def cut_frames(samples: np.ndarray, width: int, hop: int) -> np.ndarray:
    """A (ceil(n / hop), width) view whose row k is centred on sample k·hop of the `mirrored` audio."""
    padded, size = mirrored(samples, width // 2, (width - 1) // 2), samples.itemsize
    return np.ndarray((-(-len(samples) // hop), width), padded.dtype, padded, strides=(hop * size, size))


@kernel
def windowed(padded: np.ndarray, window: np.ndarray, hop: int) -> np.ndarray:
    """Every frame that fits in float32 audio, times the window. NumPy takes several times as long on such a view."""
    frames = np.empty(((len(padded) - len(window)) // hop + 1, len(window)), np.float32)
    for t in range(len(frames)):
        frame = padded[t * hop :]
        for n in range(len(window)):
            frames[t, n] = frame[n] * window[n]
    return frames


def frame_power(samples: np.ndarray, hop: int) -> np.ndarray:
    """The mean square (ceil(n / hop),) about each frame, over four hops, which span two periods."""
    window = np.hanning(4 * hop).astype(np.float32)
    return np.einsum("ti,i->t", cut_frames(np.square(samples), 4 * hop, hop), window / window.sum())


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
