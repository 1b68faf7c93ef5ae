"""Decode compressed audio, with FFmpeg by way of PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import av
import numpy as np
import soxr

# FFmpeg also opens playlists, which name other files and addresses.
CONTAINERS = "aac,ac3,amr,ape,asf,avi,caf,flac,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,wv"
SHORTFALL = 0.15  # s by which a container may overstate the length, as it counts an encoder's delay and padding
MP3_HEADER = re.compile(rb"\xff[\xe0-\xff].{2,4}\0{7,32}(?:Xing|Info|VBRI)", re.DOTALL)
LARGEST_MP3_FRAME = 1441  # bytes


class Unreadable(ValueError):
    """FFmpeg finds no audio that it knows in a file."""


class Compressed:
    """The first audio stream of a file, in blocks of a given size. `extra` names another container to look for."""

    def __init__(self, path: str, block: int, extra: str = "") -> None:
        self._path, self._block, self._containers = path, block, f"{CONTAINERS},{extra}"
        with self._open() as stream:
            frames = _frames(stream)
            if (first := next(frames, None)) is None:
                raise ValueError("it is empty")
            self._coded_rate, self.channels = first.sample_rate, first.layout.nb_channels
            self.rate = _recorded_rate(stream) or first.sample_rate
            self.is_mp3 = stream.container.format.name == "mp3"
            #: The samples that the encoder put in front, if the file says so. They are left out.
            self.skipped = round((stream.start_time or 0) * stream.time_base * self.rate)
            self.expected = round(_stated_seconds(stream) * self.rate)  #: the length, which may be a guess, or 0
            is_short = 0 < self.expected * self.channels <= block
            self.samples = np.concatenate(list(self._decode(stream, chain([first], frames)))) if is_short else None

    def packets(self) -> tuple[int, float]:
        """How many there are, and the seconds that they hold, which takes no decoding."""
        with self._open() as stream:
            durations = [packet.duration or 0 for packet in stream.container.demux(stream) if packet.size]
            return len(durations), float(sum(durations) * stream.time_base)

    def has_header_frame(self) -> bool:
        """Whether an MP3 begins with a frame that holds its length in place of sound, which FFmpeg passes over."""
        with self._open() as stream, open(self._path, "rb") as file:
            end = next(stream.container.demux(stream)).pos or 0
            return bool(MP3_HEADER.search(file.read(end)[-LARGEST_MP3_FRAME:]))

    def blocks(self) -> Iterator[np.ndarray]:
        """(n, channels) in float32."""
        with self._open() as stream:
            yield from self._decode(stream, _frames(stream))

    def _decode(self, stream: Any, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        if self.rate == self._coded_rate:
            yield from self._gather(stream, frames)
        else:
            resampler = soxr.ResampleStream(self._coded_rate, self.rate, self.channels)
            blocks = (resampler.resample_chunk(block) for block in self._gather(stream, frames))
            yield from filter(len, blocks)
            yield from filter(len, [resampler.resample_chunk(np.empty((0, self.channels), np.float32), last=True)])

    def _gather(self, stream: Any, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        queue, last_time = av.AudioFifo(), 0.0
        for frame in frames:
            if (frame.sample_rate, frame.layout.nb_channels) != (self._coded_rate, self.channels):
                raise ValueError("its sample rate or channels change partway, as if files were joined: split it")
            last_time, frame.pts = frame.time or last_time, None
            queue.write(frame)
            if queue.samples >= self._block:
                yield from map(_columns, queue.read_many(self._block))
        # A browser leaves out packets in pauses, so there only the last one's time shows where the sound ends.
        held = last_time if "matroska" in stream.container.format.name else queue.samples_written / self._coded_rate
        if self._states_length(stream) and held < (stated := _stated_seconds(stream)) - SHORTFALL:
            raise ValueError(f"it is truncated: it holds {held:.2f} of the {stated:.2f} s that its header promises")
        yield from map(_columns, queue.read_many(self._block, partial=True))

    def _states_length(self, stream: Any) -> bool:
        """Elsewhere the length is guessed from the bit rate, or is that of a video."""
        kind = stream.container.format.name.partition(",")[0]
        if kind == "mp3":
            return self.skipped > 0
        return len(stream.container.streams) == 1 if kind == "matroska" else kind in ("flac", "mov", "ogg", "wv")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with open(self._path, "rb") as file:
            try:
                container = av.open(file, "r", container_options={"format_whitelist": self._containers})
            except av.FFmpegError as error:
                raise Unreadable(f"it is not readable audio, or is truncated ({error.strerror})") from None
            with container:
                if not container.streams.audio:
                    raise ValueError("it has no sound track")
                try:
                    yield container.streams.audio[0]
                except av.FFmpegError as error:
                    raise ValueError(f"it is truncated or damaged ({error.strerror})") from None


def _frames(stream: Any) -> Iterator[av.AudioFrame]:
    """Tags, and whatever ends a file, may fail to decode. Any other failure would shift the times that follow."""
    failure = None
    for packet in stream.container.demux(stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError as error:
            failure = failure if bytes(packet).startswith((b"ID3", b"TAG")) else error
            continue
        if frames and failure:
            raise failure
        yield from frames


def _stated_seconds(stream: Any) -> float:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (stream.container.duration or 0) / av.time_base


def _recorded_rate(stream: Any) -> int | None:
    """Opus always decodes at 48 kHz. A lower rate in its header tells where the sound's band ends."""
    header = stream.cctx.extradata or b""
    rate = int.from_bytes(header[12:16], "little")
    return rate if header.startswith(b"OpusHead") and 8000 <= rate <= 24_000 else None


def _columns(frame: av.AudioFrame) -> np.ndarray:
    return np.ascontiguousarray(av.AudioResampler("fltp").resample(frame)[0].to_ndarray().T)
