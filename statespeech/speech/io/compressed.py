"""Decode compressed audio, with FFmpeg by way of PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import av
import numpy as np
import soxr

from statespeech.speech.io.audio_files import PRAAT_SKIPS, Reader

# FFmpeg also opens playlists, which name other files and addresses.
CONTAINERS = "aac,ac3,amr,ape,asf,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,wv"
SHORTFALL = 0.15  # s by which a container may overstate the length, as it counts an encoder's delay and padding
GAP = 0.1  # s by which timestamps may jump with no sound missing; FLAC's are exact
LONGEST_PAUSE = 600  # s
MP3_HEADER = re.compile(rb"\xff[\xe0-\xff].{2,4}\0{7,32}(?:Xing|Info|VBRI)", re.DOTALL)
LARGEST_MP3_FRAME = 1441  # bytes


class Unreadable(ValueError):
    """FFmpeg finds no audio that it knows in a file."""


class FfmpegReader(Reader):
    """The first audio stream of a file, in blocks of a given size. `extra` names another container to look for."""

    def __init__(self, path: str, block: int, extra: str = "") -> None:
        self._path, self._block, self._containers = path, block, f"{CONTAINERS},{extra}"
        with self._open() as stream:
            frames = _frames(stream)
            if (first := next(frames, None)) is None:
                raise ValueError("it is empty")
            self._coded_rate, self.channels = first.sample_rate, first.layout.nb_channels
            self.rate = _recorded_rate(stream) or first.sample_rate
            self.codec = stream.cctx.codec.canonical_name
            self._is_mp3 = stream.container.format.name == "mp3"
            # The samples that the encoder put in front, if the file says so. They are left out.
            self._skipped = round((stream.start_time or 0) * stream.time_base * self.rate)
            self.expected = round(_stated_seconds(stream) * self.rate)
            is_short = 0 < self.expected * self.channels <= block
            self.samples = np.concatenate(list(self._decode(stream, chain([first], frames)))) if is_short else None
            self.length = None if self.samples is None else len(self.samples)

    def counted_length(self) -> int:
        return round(self._packets()[1] * self.rate)

    def decoder_lags(self) -> dict[int, int]:
        if not self._is_mp3:
            return {}
        frame = 1152 if self.rate >= 32_000 else 576
        whole, header, skipped = self._packets()[0] * frame, frame * self._has_header_frame(), self._skipped
        # Praat plays the header as silence, and drops the last frame unless a tag follows it.
        lags = {whole + header - dropped - PRAAT_SKIPS: header + skipped - PRAAT_SKIPS for dropped in (0, frame)}
        return lags | {whole + header: header + skipped, whole: skipped, whole - skipped: 0}  # those that trim less

    def _packets(self) -> tuple[int, float]:
        """How many there are, and the seconds that they hold, which takes no decoding."""
        with self._open() as stream:
            durations = [packet.duration or 0 for packet in stream.container.demux(stream) if packet.size]
            return len(durations), float(sum(durations) * stream.time_base)

    def keeps_delay(self) -> bool:
        with self._open() as stream:
            is_trimmed = self._skipped or (next(stream.container.demux(stream)).pts or 0) < 0
        return self.codec.startswith(("aac", "ac3", "amr", "mp2", "mp3", "wma")) and not is_trimmed

    def _has_header_frame(self) -> bool:
        """Whether an MP3 begins with a frame that holds its length in place of sound, which FFmpeg passes over."""
        with self._open() as stream, open(self._path, "rb") as file:
            end = next(stream.container.demux(stream)).pos or 0
            return bool(MP3_HEADER.search(file.read(end)[-LARGEST_MP3_FRAME:]))

    def blocks(self) -> Iterator[np.ndarray]:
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
        queue, end, filled = av.AudioFifo(), 0.0, 0
        kind, rate = stream.container.format.name.partition(",")[0], self._coded_rate
        for frame in frames:
            if (frame.sample_rate, frame.layout.nb_channels) != (rate, self.channels):
                raise ValueError("its sample rate or channels change partway, as if files were joined: split it")
            time, frame.pts = frame.time, None
            if time and queue.samples_written and time - end > (1 / rate if kind == "flac" else GAP):
                if kind != "matroska" or time - end > LONGEST_PAUSE:
                    raise ValueError(f"it is damaged: the sound from {end:.2f} to {time:.2f} s is missing")
                # A browser leaves out packets in pauses, and silence in their place keeps the times.
                yield from map(_columns, queue.read_many(self._block, partial=True))
                filled += (count := round((time - end) * rate))
                for start in range(0, count, self._block):
                    yield np.zeros((min(count - start, self._block), self.channels), np.float32)
            end = (end if time is None else time) + frame.samples / rate
            queue.write(frame)
            if queue.samples >= self._block:
                yield from map(_columns, queue.read_many(self._block))
        # A browser's clock also drifts, and the length that it states is by that clock.
        held = max((queue.samples_written + filled) / rate, end if kind == "matroska" else 0)
        if held < (promised := self._promised_seconds(stream, kind)) - SHORTFALL:
            raise ValueError(f"it is truncated: it holds {held:.2f} of the {promised:.2f} s that its header promises")
        yield from map(_columns, queue.read_many(self._block, partial=True))

    def _promised_seconds(self, stream: Any, kind: str) -> float:
        """0 where the length is guessed from the bit rate, or is that of a video."""
        if kind == "matroska" and len(stream.container.streams) > 1:
            clock = re.fullmatch(r"(\d+):(\d+):(\d+(?:\.\d*)?)", stream.metadata.get("DURATION", ""))
            return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else 0
        is_stated = self._skipped > 0 if kind == "mp3" else kind in ("flac", "matroska", "mov", "ogg", "wv")
        return _stated_seconds(stream) if is_stated else 0

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with open(self._path, "rb") as file:
            try:
                container = av.open(file, "r", container_options={"format_whitelist": self._containers})
            except av.FFmpegError:
                raise Unreadable("it is not readable audio, or is truncated") from None
            with container:
                if not container.streams.audio:
                    raise ValueError("it has no sound track")
                try:
                    yield container.streams.audio[0]
                except av.FFmpegError:
                    raise ValueError("it is truncated or damaged") from None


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
