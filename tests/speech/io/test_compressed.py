"""Files as phones, browsers and pipes write them."""

import io

import av
import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

from statespeech.speech import AudioError, Recording
from tests.speech.sounds import SAMPLE, encode

SPEECH = np.r_[np.zeros(16_000), np.tile(soundfile.read(SAMPLE)[0], 3)]


class Pipe:
    """A muxer cannot go back to write the length here."""

    data = b""

    def write(self, data):
        self.data += bytes(data)
        return len(data)


KINDS = {
    "flac": ("flac", 16_000),
    "mp3": ("libmp3lame", 44_100),
    "ipod": ("aac", 44_100),
    "adts": ("aac", 16_000),
    "webm": ("libopus", 48_000),
    "ogg": ("libopus", 16_000),
    "wav": ("libmp3lame", 16_000),
}


def written(path, container, piped=False, samples=SPEECH):
    codec, rate = KINDS[container]
    target = Pipe() if piped else io.BytesIO()
    encode(target, soxr.resample(samples, 16_000, rate), rate, container, codec)
    path.write_bytes(target.data if piped else target.getvalue())
    return path


@pytest.mark.parametrize("block", [30_000, 1 << 21], ids=["read in blocks", "read at once"])
@pytest.mark.parametrize(
    ("container", "piped"), [*((kind, False) for kind in KINDS), ("flac", True), ("mp3", True), ("webm", True)]
)
def test_a_compressed_file_is_read_whole_and_in_time(tmp_path, monkeypatch, container, piped, block):
    monkeypatch.setattr("statespeech.speech.io.audio.BLOCK", block)
    recording = Recording(written(tmp_path / "take", container, piped))
    assert recording.rate == KINDS[container][1]
    samples = recording.samples(16_000)
    lag = signal.correlate(samples, SPEECH).argmax() - len(SPEECH) + 1
    states_no_delay = container in ("adts", "wav") or (container, piped) == ("mp3", True)
    assert 0 < lag < 1200 if states_no_delay else lag == 0
    assert len(SPEECH) <= len(samples) - lag < len(SPEECH) + 1200
    assert np.corrcoef(samples[lag:][: len(SPEECH)], SPEECH)[0, 1] > 0.97


def test_an_mp3_has_no_seams_between_blocks(tmp_path, monkeypatch):
    path = written(tmp_path / "take.mp3", "mp3")
    monkeypatch.setattr("statespeech.speech.io.audio.BLOCK", 10_001)
    np.testing.assert_allclose(np.concatenate(list(Recording(path).blocks())), soundfile.read(path)[0], atol=1e-5)


def test_an_mp3_with_no_header_is_whole_however_wrong_its_guessed_length(tmp_path):
    loud = np.random.default_rng(0).uniform(-0.5, 0.5, 44_100)
    soundfile.write(file := io.BytesIO(), np.r_[loud, np.zeros(9 * 44_100)], 44_100, format="MP3")
    data = file.getvalue()
    (tmp_path / "take.mp3").write_bytes(data[data.index(b"\xff\xfb", 100) :])
    assert soundfile.info(tmp_path / "take.mp3").duration < 5
    assert Recording(tmp_path / "take.mp3").duration == pytest.approx(10, abs=0.06)


@pytest.mark.parametrize("container", ["mp3", "ipod", "webm", "ogg"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, container):
    path = written(tmp_path / "take", container)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match="truncated"):
        Recording(path).samples(16_000)


@pytest.mark.parametrize("container", ["mp3", "ogg"])
def test_joined_files_are_read_to_the_end(tmp_path, container):
    path = written(tmp_path / "take", container)
    path.write_bytes(path.read_bytes() + written(tmp_path / "more", container, samples=SPEECH[:40_000]).read_bytes())
    assert Recording(path).duration == pytest.approx((len(SPEECH) + 40_000) / 16_000, abs=0.12)


def test_chained_vorbis_is_read_to_the_end(tmp_path):
    for name, samples in ("first", SPEECH), ("second", np.tile(SPEECH, 4)):
        soundfile.write(tmp_path / name, samples, 16_000, format="OGG")
    (tmp_path / "both").write_bytes((tmp_path / "first").read_bytes() + (tmp_path / "second").read_bytes())
    assert Recording(tmp_path / "both").duration == pytest.approx(5 * len(SPEECH) / 16_000, abs=0.05)


def with_a_hole(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4000] = bytes(4000)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("container", ["flac", "mp3", "adts", "ogg"])
def test_a_hole_that_would_shift_the_times_is_refused(tmp_path, container):
    with pytest.raises(AudioError, match="damaged"):
        Recording(with_a_hole(written(tmp_path / "take", container, piped=True))).samples(16_000)


def test_a_webm_keeps_its_times_across_missing_packets(tmp_path):
    whole = written(tmp_path / "whole", "webm")
    with av.open(whole) as source, av.open(tmp_path / "paused", "w", format="webm") as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size and not 2 < packet.pts * packet.time_base < 3:
                packet.stream = stream
                target.mux(packet)
    paused, expected = (Recording(path).samples(16_000) for path in (tmp_path / "paused", whole))
    assert not paused[34_000:46_000].any()
    assert signal.correlate(paused[50_000:], expected[50_000:]).argmax() + 1 == pytest.approx(
        len(expected) - 50_000, abs=16
    )


def test_a_playlist_is_not_followed(tmp_path):
    written(tmp_path / "take.mp3", "mp3")
    (tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile take.mp3\n")
    with av.open(tmp_path / "list.mp3") as followed:
        assert followed.streams.audio
    with pytest.raises(AudioError, match="not readable"):
        Recording(tmp_path / "list.mp3")


def test_a_long_file_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr("statespeech.speech.io.audio.LONGEST_HOURS", 0.001)
    with pytest.raises(AudioError, match="over the limit"):
        Recording(written(tmp_path / "take", "flac", piped=True))
