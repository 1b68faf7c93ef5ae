"""Read a recording, a block at a time, refusing what cannot be measured."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike

import numpy as np
import soxr
from numpy.typing import ArrayLike

from statespeech.speech.io.audio_files import Reader, open_file
from statespeech.speech.io.channels import distinct_channels, named_channel, only_channel

Audio = str | PathLike[str] | ArrayLike

LOWEST_RATE, HIGHEST_RATE = 8_000, 384_000
LONGEST_HOURS = 6
MOST_CHANNELS = 64
LARGEST_SAMPLE = 1e15
BLOCK = 1 << 19


class AudioError(ValueError):
    """A recording that cannot be measured. The message names the cause."""


class Sound:
    """Every channel of a file, or of samples (n,) or (n, channels) with their rate."""

    def __init__(self, audio: Audio, sample_rate: float | None = None) -> None:
        self.path = os.fspath(audio) if isinstance(audio, str | PathLike) else None
        if (self.path is None) == (sample_rate is None):
            raise TypeError("Give either a file, which states its own rate, or samples and their sample_rate.")
        with self.refusing():
            if self.path is None:
                self.reader = Reader(np.asarray(audio), float(sample_rate or 0))
            else:
                self.reader = open_file(self.path, BLOCK)
            self.rate, self.channels = self.reader.rate, self.reader.channels
            self._length, self._expected = self.reader.length, self.reader.expected
            if self._length is None and not 0 < self._expected < LONGEST_HOURS * 3600 * self.rate / 8:
                self._expected = self.reader.counted_length()  # a guess can be several times off
            _check_limits(self._length or self._expected, self.rate, self.channels)

    @cached_property
    def distinct_channels(self) -> list[int]:
        """The strongest channel, and then those that are not dead and hold another sound."""
        return distinct_channels(self.blocks(), self.rate, self._expected) if self.channels > 1 else [0]

    @property
    def length(self) -> int:
        """In samples. That of a long compressed file is known only once it has been read."""
        if self._length is None:
            self._length = sum(map(len, self.blocks()))
        return self._length

    @property
    def duration(self) -> float:
        """In seconds."""
        return self.length / self.rate

    def blocks(self, channels: int | slice = slice(None)) -> Iterator[np.ndarray]:
        """Successive float32 blocks: (n,) of one channel, or else (n, channels)."""
        position = 0
        with self.refusing():
            for block in self.reader.blocks() if self.reader.samples is None else _split(self.reader.samples):
                block = np.ascontiguousarray(block[:, channels], np.float32)
                _check_finite(block, position, self.rate)
                position += len(block)
                yield block
        self._length = position

    def refusal(self, cause: object) -> AudioError:
        """The error that says why this sound cannot be measured."""
        return AudioError(f"Cannot track {self.path or 'the audio'}: {cause}.")

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Turn a ValueError into a `refusal`."""
        try:
            yield
        except AudioError:
            raise
        except ValueError as error:
            raise self.refusal(error) from None


class Recording:
    """One channel of a sound file, or of samples (n,) or (n, channels) with their rate."""

    def __init__(
        self, audio: Audio | Sound, sample_rate: float | None = None, channel: int | str | None = None
    ) -> None:
        self.sound = sound = audio if isinstance(audio, Sound) else Sound(audio, sample_rate)
        self.path, self.rate, self.refusal = sound.path, sound.rate, sound.refusal
        with sound.refusing():
            if channel is not None:
                self.channel = named_channel(channel, sound.channels)
            else:
                self.channel = only_channel(sound.distinct_channels)

    @classmethod
    def of(
        cls, audio: Audio | Recording, sample_rate: float | None = None, channel: int | str | None = None
    ) -> Recording:
        """A recording as it is, or else a new one."""
        return audio if isinstance(audio, Recording) else cls(audio, sample_rate, channel)

    @property
    def duration(self) -> float:
        """In seconds."""
        return self.sound.duration

    def blocks(self) -> Iterator[np.ndarray]:
        """The chosen channel as successive float32 blocks."""
        return self.sound.blocks(self.channel)

    def resampled(self, rate: float, blocks: Iterator[np.ndarray] | None = None) -> Iterator[np.ndarray]:
        """Like `blocks`, at another sample rate."""
        blocks = blocks or self.blocks()
        if rate == self.rate:
            yield from blocks
            return
        resampler = soxr.ResampleStream(self.rate, rate, 1)
        block = next(blocks)
        # The resampler starts from zeros, which would turn a DC offset into a click. A slight one stays, so that
        # digital silence is still exactly zero.
        mean = block.sum() / np.float32(len(block))
        offset = mean if abs(mean) > 0.01 * (block.max() - block.min()) else 0
        for following in blocks:
            yield resampler.resample_chunk(block - offset)
            block = following
        yield resampler.resample_chunk(block - offset, last=True)

    def samples(self, rate: float, start: float = 0.0, end: float = np.inf) -> np.ndarray:
        """The stretch between two times in seconds, at the given rate."""
        pieces, position = [], 0
        first, last = round(start * rate), round(min(end, self.duration) * rate)
        for block in self.resampled(rate):
            pieces.append(block[max(first - position, 0) : last - position].copy())
            position += len(block)
            if position >= last:
                break
        return np.concatenate(pieces)


def _check_finite(block: np.ndarray, position: int, rate: float) -> None:
    """Refuse NaN, infinity and what would overflow a spectrum, in a block that starts at sample `position`."""
    if not np.abs(block).max() < LARGEST_SAMPLE:
        first = tuple(np.argwhere(~(np.abs(block) < LARGEST_SAMPLE))[0])
        value = block[first]
        kind = f"sample of {value:.0e}, which is no sound," if np.isfinite(value) else "NaN or infinite sample"
        raise ValueError(f"it has a {kind} at {(position + first[0]) / rate:.3f} s")


def _check_limits(length: int, rate: float, channels: int) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ValueError(f"its sample rate is {rate:g} Hz, and must be from {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    if length * channels == 0:
        raise ValueError("it is empty")
    if channels > MOST_CHANNELS:
        raise ValueError(
            f"it has {channels} channels, over the limit of {MOST_CHANNELS}; arrays are (samples, channels)"
        )
    if length > LONGEST_HOURS * 3600 * rate:
        raise ValueError(f"it lasts {length / rate / 3600:.1f} hours, over the limit of {LONGEST_HOURS}: split it")


def _split(samples: np.ndarray) -> Iterator[np.ndarray]:
    middle, scale = _integer_range(samples) if samples.dtype.kind in "iu" else (0.0, 0.0)
    for start in range(0, len(samples), BLOCK):
        block = samples[start : start + BLOCK]
        yield (block - middle) / scale if scale else block


def _integer_range(samples: np.ndarray) -> tuple[float, float]:
    """The value of silence, and full scale. A wide type, as of a list, may hold the samples of a narrower one."""
    is_unsigned, low, high = samples.dtype.kind == "u", int(samples.min()), int(samples.max())
    for bits in (8,) if samples.itemsize == 1 else (16, 24, 32, 64):
        half = 2 ** (bits - 1)
        if -half <= low and high < half * (1 + is_unsigned):
            break
    return float(half * is_unsigned), half - 1.0
