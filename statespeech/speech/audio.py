"""Read one channel of a recording, a block at a time, refusing what cannot be measured."""

import os
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike

from statespeech.speech.channels import named_channel, speech_channel

Audio = str | PathLike[str] | ArrayLike

LOWEST_RATE, HIGHEST_RATE = 8_000, 384_000
LONGEST_HOURS = 6
MOST_CHANNELS = 64
BLOCK = 1 << 19
# libsndfile reads a cut-off file as far as it goes, and says so only in its log.
SIZE_MISMATCH = re.compile(r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
UNFINISHED_OGG = re.compile("lacks an end-of-stream|ended unexpectedly")
UNKNOWN_SIZE = 0x7F000000  # programs that write to a pipe put a number above this in the header


class AudioError(ValueError):
    """A recording that cannot be measured. The message names the cause."""


class Recording:
    """A sound file, or samples (n,) or (n, channels) with their rate."""

    def __init__(self, audio: Audio, sample_rate: float | None = None, channel: int | str | None = None) -> None:
        self.path = Path(audio) if isinstance(audio, str | PathLike) else None
        if (self.path is None) == (sample_rate is None):
            raise TypeError("Give either a file, which states its own rate, or samples and their sample_rate.")
        try:
            if self.path is None:
                self._samples = _as_columns(np.asarray(audio))
                self.rate, (self.length, channels) = float(sample_rate or 0), self._samples.shape
            else:
                self.rate, self.length, channels = _read_header(self.path)
            check_rate(self.rate)
            _check_size(self.length, self.rate, channels)
            if channel is not None:
                self.channel = named_channel(channel, channels)
            else:
                self.channel = speech_channel(self._read(slice(None)), self.rate, self.length) if channels > 1 else 0
        except ValueError as error:
            raise self.refusal(error) from None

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
        resampler = soxr.ResampleStream(self.rate, rate, 1)
        offset = None
        for block in blocks:
            if offset is None:
                # The resampler starts from zeros, which would turn a DC offset into a click. A slight one stays,
                # so that digital silence is still exactly zero.
                offset = block.mean() if abs(block.mean()) > 0.01 * np.ptp(block) else 0
            yield resampler.resample_chunk(block - offset)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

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
        for block in _decode(self.path, self.length) if self.path else _split(self._samples):
            block = np.ascontiguousarray(block[:, channels], np.float32)
            check_finite(block, position, self.rate)
            position += len(block)
            yield block


def check_rate(rate: float) -> None:
    """Refuse a sample rate outside the stated limits."""
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ValueError(f"its sample rate is {rate:g} Hz, and must be from {LOWEST_RATE} to {HIGHEST_RATE} Hz")


def check_finite(block: np.ndarray, position: int, rate: float) -> None:
    """Refuse NaN and infinity in a block that starts at sample `position`."""
    if not np.isfinite(block).all():
        first = np.argwhere(~np.isfinite(block))[0, 0]
        raise ValueError(f"it has a NaN or infinite sample at {(position + first) / rate:.3f} s")


def _check_size(length: int, rate: float, channels: int) -> None:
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
    for start in range(0, len(samples), BLOCK):
        block = samples[start : start + BLOCK]
        yield block if block.dtype.kind == "f" else block / np.iinfo(block.dtype).max


def _open(path: Path) -> soundfile.SoundFile:
    """Names from old archives need not be valid text, and soundfile takes those only as bytes."""
    return soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)


def _read_header(path: Path) -> tuple[float, int, int]:
    if not path.is_file():
        raise ValueError("it is a folder" if path.is_dir() else "there is no such file")
    if path.stat().st_size == 0:
        raise ValueError("it is empty")
    try:
        with _open(path) as file:
            if _is_truncated(file, path):
                raise ValueError("it is truncated: it holds less audio than its header promises")
            return file.samplerate, file.frames, file.channels
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is not readable audio ({error.error_string.rstrip('.')})") from None


def _is_truncated(file: soundfile.SoundFile, path: Path) -> bool:
    if file.format == "NIST":
        with open(path, "rb") as raw:
            promised = re.search(rb"sample_count -i (\d+)", raw.read(1024))
        return promised is not None and int(promised[1]) > file.frames
    sizes = SIZE_MISMATCH.findall(file.extra_info)
    unfinished = file.frames >= 1 << 62 or UNFINISHED_OGG.search(file.extra_info) is not None
    return unfinished or any(int(found) + 1 < int(promised) < UNKNOWN_SIZE for promised, found in sizes)


def _decode(path: Path, length: int) -> Iterator[np.ndarray]:
    position = 0
    with _open(path) as file:
        try:
            while len(block := file.read(BLOCK, "float32", always_2d=True)):
                position += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise ValueError(f"it is truncated or damaged ({error.error_string.rstrip('.')})") from None
        # The length of an MP3 file is only an estimate.
        if position < length * (0.95 if file.format == "MP3" else 1):
            raise ValueError(f"it is truncated: it holds {position} of the {length} samples that its header promises")
