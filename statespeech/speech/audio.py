"""Read one channel of a recording, a block at a time, refusing what cannot be measured."""

import os
import re
from collections.abc import Iterator
from os import PathLike

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike

from statespeech.speech.channels import named_channel, speech_channel

Audio = str | PathLike[str] | ArrayLike

LOWEST_RATE, HIGHEST_RATE = 8_000, 384_000
LONGEST_HOURS = 6
MOST_CHANNELS = 64
LARGEST_SAMPLE = 1e15
BLOCK = 1 << 19
# libsndfile reads a cut-off file as far as it goes, and says so only in its log.
SIZE_MISMATCH = re.compile(r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
UNFINISHED_OGG = "lacks an end-of-stream", "ended unexpectedly"
UNKNOWN_SIZE = 0x7F000000  # programs that write to a pipe put a number above this in the header


class AudioError(ValueError):
    """A recording that cannot be measured. The message names the cause."""


class Recording:
    """A sound file, or samples (n,) or (n, channels) with their rate."""

    def __init__(self, audio: Audio, sample_rate: float | None = None, channel: int | str | None = None) -> None:
        self.path = os.fspath(audio) if isinstance(audio, str | PathLike) else None
        if (self.path is None) == (sample_rate is None):
            raise TypeError("Give either a file, which states its own rate, or samples and their sample_rate.")
        self._samples: np.ndarray | None  # None for a long file, which is decoded whenever it is read
        try:
            if self.path is None:
                self._samples = _as_columns(np.asarray(audio))
                self.rate, (self.length, channels) = float(sample_rate or 0), self._samples.shape
                _check_limits(self.length, self.rate, channels)
            else:
                with _open(self.path) as file:
                    self.rate, self.length, channels = file.samplerate, file.frames, file.channels
                    _check_limits(self.length, self.rate, channels)
                    self._samples = np.concatenate(list(_decode(file))) if self.length * channels <= BLOCK else None
            if channel is not None:
                self.channel = named_channel(channel, channels)
            else:
                self.channel = speech_channel(self._read(slice(None)), self.rate, self.length) if channels > 1 else 0
        except ValueError as error:
            raise self.refusal(error) from None

    @classmethod
    def of(
        cls, audio: Audio | Recording, sample_rate: float | None = None, channel: int | str | None = None
    ) -> Recording:
        """A recording as it is, or else a new one."""
        return audio if isinstance(audio, Recording) else cls(audio, sample_rate, channel)

    @property
    def duration(self) -> float:
        """In seconds."""
        return self.length / self.rate

    def blocks(self) -> Iterator[np.ndarray]:
        """The chosen channel as successive float32 blocks."""
        try:
            yield from self._read(self.channel)
        except ValueError as error:
            raise self.refusal(error) from None

    def resampled(self, rate: float, blocks: Iterator[np.ndarray] | None = None) -> Iterator[np.ndarray]:
        """Like `blocks`, at another sample rate."""
        blocks = blocks or self.blocks()
        if rate == self.rate:
            yield from blocks
            return
        resampler, block = soxr.ResampleStream(self.rate, rate, 1), next(blocks)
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

    def refusal(self, cause: object) -> AudioError:
        """The error that says why this recording cannot be measured."""
        return AudioError(f"Cannot track {self.path or 'the audio'}: {cause}.")

    def _read(self, channels: int | slice) -> Iterator[np.ndarray]:
        position = 0
        for block in self._columns():
            block = np.ascontiguousarray(block[:, channels], np.float32)
            _check_finite(block, position, self.rate)
            position += len(block)
            yield block

    def _columns(self) -> Iterator[np.ndarray]:
        if self._samples is not None:
            yield from _split(self._samples)
        elif self.path:
            with _open(self.path) as file:
                yield from _decode(file)


def _check_finite(block: np.ndarray, position: int, rate: float) -> None:
    """Refuse NaN, infinity and what would overflow a spectrum, in a block that starts at sample `position`."""
    if not np.abs(block).max() < LARGEST_SAMPLE:
        first = tuple(np.argwhere(~(np.abs(block) < LARGEST_SAMPLE))[0])
        kind = (
            f"sample of {block[first]:.0e}, which is no sound,"
            if np.isfinite(block[first])
            else "NaN or infinite sample"
        )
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


def _as_columns(samples: np.ndarray) -> np.ndarray:
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        raise ValueError(f"expected real samples (n,) or (n, channels), got {samples.dtype} {samples.shape}")
    return samples[:, None] if samples.ndim == 1 else samples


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


def _open(path: str) -> soundfile.SoundFile:
    if not os.path.isfile(path):
        raise ValueError("it is a folder" if os.path.isdir(path) else "there is no such file")
    try:
        # Names from old archives need not be valid text, and soundfile takes those only as bytes.
        file = soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)
    except soundfile.LibsndfileError as error:
        cause = f"it is not readable audio ({error.error_string.rstrip('.')})"
        raise ValueError(cause if os.path.getsize(path) else "it is empty") from None
    if _is_truncated(file, path):
        file.close()
        raise ValueError("it is truncated: it holds less audio than its header promises")
    return file


def _is_truncated(file: soundfile.SoundFile, path: str) -> bool:
    if file.format == "NIST":
        with open(path, "rb") as raw:
            promised = re.search(rb"sample_count -i (\d+)", raw.read(1024))
        return promised is not None and int(promised[1]) > file.frames
    log = file.extra_info
    if file.frames >= 1 << 62 or any(sign in log for sign in UNFINISHED_OGG):
        return True
    sizes = SIZE_MISMATCH.findall(log) if "should be" in log else []
    return any(int(found) + 1 < int(promised) < UNKNOWN_SIZE for promised, found in sizes)


def _decode(file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    position, length = 0, file.frames
    try:
        while position < length and len(block := file.read(BLOCK, "float32", always_2d=True)):
            position += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is truncated or damaged ({error.error_string.rstrip('.')})") from None
    # The length of an MP3 file is only an estimate.
    if position < length and (file.format != "MP3" or position < 0.95 * length):
        raise ValueError(f"it is truncated: it holds {position} of the {length} samples that its header promises")
