"""Track audio as it arrives, with a fixed delay."""

import math
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import statespeech as ss
from statespeech.speech.dsp.screening import Screen
from statespeech.speech.io.audio import Recording
from statespeech.speech.models.files import load_model
from statespeech.speech.models.speech_model import SpeechModel
from statespeech.speech.result import Track
from statespeech.speech.tracking import read_out

GUARD = 1  # frames at each end of a buffer that resampling disturbs


class LiveTracker:
    """Give it audio in chunks of any size. The frame at time t comes back once the audio reaches t + `delay`.

    Args:
        delay: in seconds. What the front end does not need to look ahead goes to a fixed-lag smoother.
        method: the EKF or a particle filter. The default is the model's own, or the EKF if that needs whole recordings.
        channel: needed only if the chunks have several.

    The other arguments are those of `track`.
    """

    def __init__(
        self,
        sample_rate: float,
        *,
        delay: float = 0.1,
        model: str | PathLike[str] | SpeechModel | None = None,
        method: Any = None,
        channel: int | str | None = None,
        seed: int = 0,
    ) -> None:
        if Recording([0.0], sample_rate).rate % 1:  # which also refuses a rate outside the limits
            raise ValueError(f"Live audio needs a whole number of samples a second, got {sample_rate}.")
        self.sample_rate = int(sample_rate)
        self._channel = channel
        self._speech = load_model(model)
        self._front_end = front_end = self._speech.front_end.live()
        frame, self._ahead = front_end.hop / front_end.rate, front_end.ahead + GUARD
        if not self._ahead * frame - 1e-9 <= delay < math.inf:
            raise ValueError(f"This model needs a delay of at least {self._ahead * frame:g} s, got {delay:g}.")
        lag = int(delay / frame + 1e-6) - self._ahead
        self.delay = round((self._ahead + lag) * frame, 9)  #: in seconds, rounded down to whole frames
        chosen = self._speech.choose(method)
        if isinstance(chosen, ss.AnalysisBySynthesis):
            if method is not None:
                raise ValueError("Analysis-by-synthesis needs the whole recording: use the EKF or a particle filter.")
            chosen = ss.EKF()
        self._hop = front_end.samples_per_frame(self.sample_rate)
        self._buffer, self._first = np.zeros(0, np.float32), 0  # it starts on the frame numbered `_first`
        self._observed, self._finished = 0, False

        # A rehearsal compiles everything now, rather than during the first chunk.
        self._online, rehearsal = (
            ss.Online(self._speech.model, chosen, lag=lag, frame=frame, seed=seed) for _ in range(2)
        )
        frames = front_end.observe(np.zeros((lag + 1) * front_end.hop, np.float32), self.sample_rate / 2)
        posterior = rehearsal.update(frames.t, frames.y, frames.inputs)
        first = read_out(self._speech, posterior.mean, posterior.cov, frames.part(slice(1)), np.zeros(1))
        self._nothing = first.between(-2, -1)
        self._held = frames.part(slice(0))
        self._held_clipped = np.zeros(0)

    def feed(self, chunk: ArrayLike) -> Track:
        """Take in samples (n,) or (n, channels), and return the frames that are now final, which may be none.

        A chunk that is refused changes nothing.
        """
        self._require_running()
        chunk = np.asarray(chunk)
        if chunk.ndim == 2 and chunk.shape[1] > 1 and self._channel is None:
            raise ValueError(f"A chunk of shape {chunk.shape} has several channels: give LiveTracker a channel.")
        if not chunk.size:
            return self._nothing
        pieces = []
        for block in list(Recording(chunk, self.sample_rate, self._channel).blocks()):
            self._buffer = np.concatenate([self._buffer, block])
            pieces.append(self._advance(self._first + len(self._buffer) // self._hop - self._ahead + 1))
        return Track.join(pieces)

    def finish(self) -> Track:
        """End the stream, and return the frames that the delay still held back."""
        self._require_running()
        self._finished = True
        last = self._advance(self._first + math.ceil(len(self._buffer) / self._hop))
        return Track.join([last, self._release(self._online.pending())]) if len(self._held.t) else last

    def _require_running(self) -> None:
        if self._finished:
            raise ValueError("This stream has finished: make a new LiveTracker.")

    def _advance(self, end: int) -> Track:
        """Observe and filter the frames before the one numbered `end`."""
        if end <= self._observed:
            return self._nothing
        front_end, screen = self._front_end, Screen(float(self._hop))
        recording = Recording(self._buffer, self.sample_rate)
        samples = np.concatenate(list(recording.resampled(front_end.rate, screen.watch(recording.blocks()))))
        rows = slice(self._observed - self._first, end - self._first)
        frames = front_end.observe(samples if len(samples) else self._buffer[:1], self.sample_rate / 2).part(rows)
        if not len(frames.t):  # resampling rounded away the last sample
            return self._nothing
        frames, clipped = screen.apply(frames._replace(t=front_end.times(len(frames.t), self._observed)), rows.start)
        self._held = self._held.then(frames)
        self._held_clipped = np.concatenate([self._held_clipped, clipped])
        self._observed = end
        # The buffer must start on a whole sample.
        spent = max(end - front_end.past - GUARD - self._first, 0) // self._hop.denominator * self._hop.denominator
        self._buffer, self._first = self._buffer[int(spent * self._hop) :], self._first + spent
        return self._release(self._online.update(frames.t, frames.y, frames.inputs))

    def _release(self, posterior: ss.Posterior) -> Track:
        count = len(posterior.t)
        if not count:
            return self._nothing
        frames, clipped = self._held.part(slice(count)), self._held_clipped[:count]
        self._held, self._held_clipped = self._held.part(slice(count, None)), self._held_clipped[count:]
        return read_out(self._speech, posterior.mean, posterior.cov, frames, clipped)
