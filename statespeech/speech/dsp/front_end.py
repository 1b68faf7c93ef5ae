"""What every front end does: turn audio into the times, observations and inputs that a filter takes."""

from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import soxr


class Frames(NamedTuple):
    """Audio as a filter sees it."""

    t: np.ndarray  #: (T,) frame centres in seconds
    y: np.ndarray  #: (T, m) observations, NaN where there is nothing to measure
    inputs: np.ndarray | None  #: (T, k) known data for the model, such as each frame's noise
    voiced: np.ndarray  #: (T,) bool: the frames for which formants are reported

    def part(self, rows: slice | np.ndarray) -> Frames:
        """The given frames alone."""
        return Frames(self.t[rows], self.y[rows], None if self.inputs is None else self.inputs[rows], self.voiced[rows])

    def then(self, later: Frames) -> Frames:
        """These frames followed by those."""
        joined: list[Any] = [None if a is None or b is None else np.concatenate([a, b]) for a, b in zip(self, later)]
        return Frames(*joined)


class FrontEnd(ABC):
    """Frame k is centred on sample k·hop, and depends only on audio from `past` frames before it to `ahead` after.

    Those two limits let long and live audio be analysed in pieces with the same result.
    """

    rate: int = 16_000  #: the sample rate that `observe` takes, in Hz
    hop: int = 160  #: samples between frames
    past: int = 2
    ahead: int = 2

    @abstractmethod
    def observe(self, samples: np.ndarray, bandwidth: float) -> Frames:
        """Analyse float32 samples at `self.rate` into ceil(len(samples) / hop) frames.

        `bandwidth` is half the recording's own sample rate, in Hz: there is no signal above it.
        """

    def __call__(self, samples: np.ndarray, sample_rate: float) -> Frames:
        """Analyse one channel of audio at any sample rate."""
        samples = np.asarray(samples, np.float32)
        if sample_rate != self.rate:
            samples = soxr.resample(samples, sample_rate, self.rate)
        return self.observe(samples, sample_rate / 2)

    def speaking(self, frames: Frames) -> np.ndarray:
        """(T,) bool: the frames for which a tract is reported."""
        return frames.voiced

    def live(self) -> FrontEnd:
        """The front end to use on audio that is still arriving, which may look less far ahead."""
        return self

    def told(self, phones: Any) -> FrontEnd:
        """The front end for a recording whose phones are known, as a `Tier`."""
        raise ValueError("This speech model cannot use `text` or `phones`: leave them out, or use the default model.")

    def starting_at(self, time: float) -> FrontEnd:
        """The front end for a piece that begins so many seconds into the recording of which it was `told`."""
        return self

    def samples_per_frame(self, sample_rate: int) -> Fraction:
        """The hop at another sample rate. At 22,050 Hz, say, only every second frame starts on a whole sample."""
        return Fraction(sample_rate * self.hop, self.rate)

    def times(self, count: int, first: int = 0) -> np.ndarray:
        """The centres of `count` frames from the one numbered `first`, in seconds."""
        return np.arange(first, first + count) * self.hop / self.rate
