"""Open a sound file by its content. libsndfile reads those that state their length in samples, and FFmpeg the rest."""

import os
import re
from collections.abc import Iterator

import numpy as np
import soundfile

# libsndfile reads a cut-off file as far as it goes, and says so only in its log.
SIZE_MISMATCH = re.compile(r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
LARGEST_OGG_PAGE = 65_307  # bytes
UNKNOWN_SIZE = 0x7F000000  # programs that write to a pipe put a number above this in the header
UNKNOWN_LENGTH = 1 << 62
PRAAT_SKIPS = 625  # samples at the start of every MP3
UNRECOGNISED = 1  # libsndfile's code for a format that it does not know


class Reader:
    """What a source of sound tells. This one is samples in memory, and its subclasses read files."""

    samples: np.ndarray | None  #: (n, channels): all of them, unless the file is longer than a block
    length: int | None  #: in samples, if that is known without decoding
    expected: int  #: the length, which may be a guess, or 0
    codec = "pcm"

    def __init__(self, samples: np.ndarray, rate: float) -> None:
        if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
            raise ValueError(f"expected real samples (n,) or (n, channels), got {samples.dtype} {samples.shape}")
        self.samples = samples[:, None] if samples.ndim == 1 else samples
        self.rate = rate
        self.expected, self.channels = self.samples.shape
        self.length = self.expected

    def blocks(self) -> Iterator[np.ndarray]:
        """Decode (n, channels) in float32, where there are no `samples`."""
        raise NotImplementedError

    def counted_length(self) -> int:
        """A closer figure than `expected`, which may take a pass through the file."""
        return self.expected

    def keeps_delay(self) -> bool:
        """Whether the sound begins with an encoder's delay, as the file does not say how long that is."""
        return False

    def decoder_lags(self) -> dict[int, int]:
        """For an MP3: each length that some decoder gives it, with that decoder's lag behind ours, in samples."""
        return {}


class SndfileReader(Reader):
    """A file of PCM, or a FLAC that states its length: a short one opens three times as fast here as in FFmpeg."""

    def __init__(self, path: str, file: soundfile.SoundFile, block: int) -> None:
        self._path, self._block = path, block
        self.rate, self.channels, self.expected = file.samplerate, file.channels, file.frames
        self.length = self.expected
        is_short = 0 < self.expected * self.channels <= block
        self.samples = np.concatenate(list(self._decode(file))) if is_short else None

    def blocks(self) -> Iterator[np.ndarray]:
        with _open(self._path) as file:
            yield from self._decode(file)

    def _decode(self, file: soundfile.SoundFile) -> Iterator[np.ndarray]:
        position, length = 0, self.expected
        try:
            while position < length and len(block := file.read(self._block, "float32", always_2d=True)):
                position += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise ValueError(f"it is truncated or damaged ({error.error_string.rstrip('.')})") from None
        if position < length:
            raise ValueError(f"it is truncated: it holds {position} of the {length} samples that its header promises")


def open_file(path: str, block: int) -> Reader:
    """A reader whose `samples` are the whole file if it fits in a block. A ValueError gives the cause of a refusal."""
    if not os.path.isfile(path):
        raise ValueError("it is a folder" if os.path.isdir(path) else "there is no such file")
    if not os.path.getsize(path):
        raise ValueError("it is empty")
    extra, complaint = "", ""
    try:
        with _open(path) as file:
            if _is_truncated(file, path):
                raise ValueError("it is truncated: it holds less audio than its header promises")
            if file.format != "OGG" and not file.subtype.startswith("MPEG") and file.frames < UNKNOWN_LENGTH:
                return SndfileReader(path, file, block)
            extra = file.format.lower()  # a WAV may hold an MP3
    except soundfile.LibsndfileError as error:
        complaint = "" if error.code == UNRECOGNISED else f"it is not readable audio ({error.error_string.rstrip('.')})"
    from statespeech.speech.io.compressed import FfmpegReader, Unreadable  # loading FFmpeg would slow every start

    try:
        return FfmpegReader(path, block, extra)
    except Unreadable as error:
        raise ValueError(complaint or str(error)) from None


def _open(path: str) -> soundfile.SoundFile:
    # Names from old archives need not be valid text, and soundfile takes those only as bytes.
    return soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)


def _is_truncated(file: soundfile.SoundFile, path: str) -> bool:
    if file.format == "NIST":
        with open(path, "rb") as raw:
            promised = re.search(rb"sample_count -i (\d+)", raw.read(1024))
        return promised is not None and int(promised[1]) > file.frames
    if file.format == "OGG":  # which states no length, but the last page states its own
        with open(path, "rb") as raw:
            raw.seek(max(os.path.getsize(path) - LARGEST_OGG_PAGE, 0))
            page = raw.read().rpartition(b"OggS\0")[2][21:]  # from its count of segments, which their sizes follow
        return not page or len(page) < 1 + page[0] + sum(page[1 : 1 + page[0]])
    log = file.extra_info
    sizes = SIZE_MISMATCH.findall(log) if "should be" in log else []
    return any(int(found) + 1 < int(promised) < UNKNOWN_SIZE for promised, found in sizes)
