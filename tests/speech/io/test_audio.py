import numpy as np
import pytest
import soundfile
from scipy import signal

from statespeech.speech import AudioError, Recording
from statespeech.speech.dsp.framing import windows
from tests.speech.sounds import AH, EE, SAMPLE, vowel

FORMATS = ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "NIST", "FLAC", "OGG", "MP3"]
SPEECH = soundfile.read(SAMPLE)[0]


@pytest.mark.parametrize("block", [30_000, 1 << 19], ids=["read in blocks", "read at once"])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_is_read_by_its_content_and_refused_once_cut_short(tmp_path, monkeypatch, kind, block):
    monkeypatch.setattr("statespeech.speech.io.audio.BLOCK", block)
    path = tmp_path / "ça va.WAV"
    soundfile.write(path, np.tile(SPEECH, 3), 16_000, format=kind)
    assert np.corrcoef(Recording(path).samples(16_000)[: len(SPEECH)], SPEECH)[0, 1] > 0.98
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match="truncated"):
        Recording(path).samples(16_000)


def test_a_wav_written_to_a_pipe_is_not_taken_for_truncated(tmp_path):
    data = bytearray(SAMPLE.read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "piped.wav").write_bytes(data)
    np.testing.assert_allclose(Recording(tmp_path / "piped.wav").samples(16_000), SPEECH)


def test_each_format_sample_is_read_or_refused_with_its_cause(data):
    causes = {"1234Hz": "sample rate", "no-data": "not readable", "eof.": "truncated", "incomplete": "not readable"}
    causes |= {f"5S-{bits}bit": "unimplemented format" for bits in (36, 45, 53, 64)} | {"LICENSE": "not readable"}
    for path in (data / "audio_formats").glob("*/*"):
        cause = next((cause for part, cause in causes.items() if part in path.name), None)
        if cause:
            with pytest.raises(AudioError, match=cause):
                Recording(path, channel=0)
        else:
            expected, rate = soundfile.read(path, dtype="float32", always_2d=True)
            samples = Recording(path, channel=0).samples(rate)
            if path.suffix == ".opus":  # whose standard leaves the resampling to each decoder
                assert np.corrcoef(samples, expected[:, 0])[0, 1] > 0.998
            else:
                np.testing.assert_allclose(samples, expected[:, 0], atol=1e-5 if path.suffix == ".mp3" else 1e-6)


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(0), 16_000, "empty"),
        (np.r_[np.zeros(8000), np.nan], 16_000, "NaN or infinite sample at 0.500 s"),
        (np.r_[np.zeros(8000), -1e20], 16_000, r"sample of -1e\+20, which is no sound, at 0.500 s"),
        (np.zeros(100), 7999, "sample rate"),
        (np.zeros(100), 1e6, "sample rate"),
        (np.zeros(100), np.nan, "sample rate"),
        (np.zeros((2, 1000)), 16_000, r"\(samples, channels\)"),
        (np.zeros(100, complex), 16_000, "real samples"),
        (np.broadcast_to(0.0, 7 * 3600 * 8000), 8000, "7.0 hours"),
    ],
)
def test_bad_samples_are_refused_with_their_cause(samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        Recording(samples, rate).samples(16_000)


def test_resampling_keeps_a_tone_in_time_across_blocks():
    t = np.arange(1_200_000) / 44_100
    result = Recording(np.sin(2 * np.pi * 440 * t), 44_100).samples(16_000)
    expected = np.sin(2 * np.pi * 440 * np.arange(len(result)) / 16_000)
    assert np.abs(result - expected)[200:-200].max() < 1e-3


def echoing(sound, seed):
    tail = np.random.default_rng(seed).standard_normal(4000) * np.exp(-np.arange(4000) / 700)
    return 0.7 * sound + 0.7 * signal.fftconvolve(sound, tail / np.linalg.norm(tail))[: len(sound)]


@pytest.mark.parametrize(
    "other",
    [
        0 * SPEECH,
        0 * SPEECH + 0.3,
        0.003 * np.random.default_rng(0).standard_normal(len(SPEECH)),
        -0.9 * SPEECH,
        0.5 * np.roll(SPEECH, 20),
        0.5 * echoing(SPEECH, 0),
    ],
    ids=["dead", "offset", "hiss", "inverted", "delayed", "far microphone"],
)
def test_one_voice_in_stereo_is_read_from_its_strongest_channel_unmixed(other):
    np.testing.assert_allclose(Recording(np.c_[other, SPEECH], 16_000).samples(16_000), SPEECH)


@pytest.mark.parametrize("bleed", [0, 0.1, 0.4])
@pytest.mark.parametrize("turns", [False, True])
def test_two_voices_in_stereo_need_a_choice(bleed, turns):
    first, second = (SPEECH, SPEECH[::-1]) if turns else (vowel(AH), vowel(EE, pitch=205))
    if turns:
        first, second = np.r_[first, 0 * second], np.r_[0 * first, second]
    stereo = np.c_[first + bleed * second, second + bleed * first]
    with pytest.raises(AudioError, match="two speakers"):
        Recording(stereo, 16_000)
    np.testing.assert_allclose(Recording(stereo, 16_000, "right").samples(16_000), stereo[:, 1], atol=1e-7)


def test_a_channel_that_does_not_exist_is_refused():
    with pytest.raises(AudioError, match="no channel 1: it has 1"):
        Recording(SAMPLE, channel=1)


def test_windows_answer_for_every_frame_once_with_their_margins():
    rng = np.random.default_rng(0)
    for _ in range(200):
        length, frames, margin = rng.integers(1, 400), rng.integers(1, 20), rng.integers(0, 25)
        samples = np.arange(length, dtype=np.float32)
        pieces = list(windows(np.split(samples, np.sort(rng.integers(length, size=5))), 4, frames, margin))
        assert np.concatenate([piece.samples[::4][piece.keep] for piece in pieces]).tolist() == samples[::4].tolist()
        for piece in pieces:
            assert piece.samples[0] == 4 * piece.first
            assert piece.keep.start == margin or piece.first == 0
