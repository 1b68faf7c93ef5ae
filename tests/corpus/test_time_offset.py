"""TextGrids whose times are not those of the audio."""

import io

import numpy as np
import parselmouth
import pytest
import soundfile
import soxr
from parselmouth.praat import call
from scipy import signal

from statespeech import speech
from statespeech.corpus import Measurement, Settings, measure
from tests.speech.sounds import SAMPLE, encode, textgrid

SPEECH = soundfile.read(SAMPLE)[0]
DURATION = len(SPEECH) / 16_000
PHONES = speech.Selection().chosen_tiers(speech.read_textgrid(SAMPLE.with_suffix(".TextGrid")))[0].intervals
VOWELS = Settings(selection=speech.Selection(vowels=True))


def grid(folder, start, end, shift=0.0, phones=PHONES):
    moved = [(a + shift, b + shift, label) for a, b, label in phones if a + shift >= start and b + shift <= end]
    (folder / "take.TextGrid").write_text(textgrid([("phones", moved)], end, start), "utf-8")
    return speech.read_textgrid(folder / "take.TextGrid")


def f2(measurement):
    return np.array([row["F2_50"] for row in measurement.rows])


@pytest.fixture
def truth(tmp_path):
    return f2(Measurement(SAMPLE, grid(tmp_path, 0, DURATION), VOWELS))


@pytest.mark.parametrize("shift", [0.015, 0.5, 3600.123, -0.3])
def test_an_excerpt_s_textgrid_may_keep_its_times(tmp_path, truth, shift):
    result = Measurement(SAMPLE, grid(tmp_path, shift, shift + DURATION, shift), VOWELS)
    np.testing.assert_allclose(f2(result), truth, atol=0.11)
    assert result.rows[0]["offset"] == shift and result.rows[0]["start"] > shift
    assert result.tier(0).intervals[0].start == pytest.approx(PHONES[0].start)


@pytest.mark.parametrize(("start", "end"), [(0.0125, DURATION - 0.004), (0, round(DURATION + 0.005, 2)), (0, 60)])
def test_a_textgrid_whose_ends_are_rough_is_taken_as_it_is(tmp_path, truth, start, end):
    np.testing.assert_array_equal(f2(Measurement(SAMPLE, grid(tmp_path, start, end), VOWELS)), truth)


def test_a_textgrid_may_cover_a_part_of_the_recording(tmp_path, truth):
    part = f2(Measurement(SAMPLE, grid(tmp_path, 0.8, DURATION), VOWELS))
    np.testing.assert_array_equal(part, truth[-len(part) :])


def test_a_textgrid_from_elsewhere_fails_with_the_cause_and_its_rows_say_so(tmp_path):
    grid(tmp_path, 100, 101.5, 100)
    report = measure([SAMPLE, tmp_path / "take.TextGrid"], tmp_path / "out", VOWELS)
    assert "runs from 100.000 to 101.500 s" in report.failures["roy.wav"]
    assert all(row["status"].startswith("failed") for row in report.tokens) and report.tokens


def mp3(path, rate, has_header):
    soundfile.write(file := io.BytesIO(), soxr.resample(SPEECH, 16_000, rate), rate, format="MP3", compression_level=0)
    data = file.getvalue()
    path.write_bytes(data if has_header else data[data.index(data[:2], 60) :])
    return path


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100, 48_000])
@pytest.mark.parametrize("program", ["Praat", "libsndfile"])
def test_an_mp3_is_lined_up_with_the_decoder_that_its_textgrid_was_drawn_on(tmp_path, truth, rate, has_header, program):
    path = mp3(tmp_path / "take.mp3", rate, has_header)
    if program == "Praat":
        heard = parselmouth.Sound(str(path)).values[0]
    else:  # which has to guess the length if there is no header, so it is given silence to read on into
        length = speech.Recording(path).sound.length
        (tmp_path / "padded.mp3").write_bytes(path.read_bytes() + bytes(0 if has_header else 10**6))
        heard = soundfile.read(tmp_path / "padded.mp3", length)[0]
    source = soxr.resample(SPEECH, 16_000, rate)
    lag = (signal.correlate(heard, source).argmax() - len(source) + 1) / rate
    result = Measurement(path, grid(tmp_path, 0, len(heard) / rate, lag), VOWELS)
    assert np.abs(f2(result) - truth).mean() < 10
    ours = result.recordings[0].samples(rate)
    assert result.offset * rate == pytest.approx(signal.correlate(heard, ours).argmax() - len(ours) + 1, abs=0.01)


@pytest.mark.parametrize("tag", [b"", b"TAG" + bytes(125)], ids=["no tag", "a tag at the end"])
@pytest.mark.parametrize("header", ["LAME", "without the delay", None])
def test_tags_and_headers_change_praat_s_length_and_not_our_reading_of_it(tmp_path, header, tag):
    path = mp3(tmp_path / "take.mp3", 44_100, header)
    path.write_bytes(path.read_bytes().replace(b"LAME", b"LAME" if header == "LAME" else b"none", 1) + tag)
    heard = parselmouth.Sound(str(path))
    result = Measurement(path, grid(tmp_path, 0, heard.duration))
    ours = result.recordings[0].samples(44_100)
    assert round(result.offset * 44_100) == signal.correlate(heard.values[0], ours).argmax() - len(ours) + 1


def test_an_mp3_s_formant_file_is_on_praat_s_clock(tmp_path):
    path = mp3(tmp_path / "take.mp3", 44_100, True)
    grid(tmp_path, 0, parselmouth.Sound(str(path)).duration, 0.037)
    row = measure(path, tmp_path / "out", Settings(selection=VOWELS.selection, praat=True)).tokens[1]
    formant = parselmouth.read(str(tmp_path / "out/take.Formant"))
    middle = (row["start"] + row["end"]) / 2
    assert call(formant, "Get value at time", 2, middle, "hertz", "linear") == pytest.approx(row["F2_50"], abs=0.2)


def test_an_mp3_whose_textgrid_fits_no_decoder_fails(tmp_path):
    with pytest.raises(speech.AudioError, match="which MP3 decoder"):
        Measurement(mp3(tmp_path / "take.mp3", 44_100, True), grid(tmp_path, 0, DURATION - 0.2))


@pytest.mark.parametrize("has_header", [True, False])
def test_a_wav_made_from_the_mp3_that_praat_showed_fails(tmp_path, has_header):
    path = mp3(tmp_path / "take.mp3", 44_100, has_header)
    soundfile.write(tmp_path / "take.wav", speech.Recording(path).samples(44_100), 44_100)
    with pytest.raises(speech.AudioError, match="an MP3's or another decoder's copy"):
        Measurement(tmp_path / "take.wav", grid(tmp_path, 0, parselmouth.Sound(str(path)).duration))


@pytest.mark.parametrize("name", ["lv0870", "lv0920"])
def test_audio_and_a_textgrid_that_were_cut_apart_fail_unless_they_still_start_together(data, tmp_path, name):
    samples = soundfile.read(data / f"aligned/{name}.wav")[0]
    whole = speech.read_textgrid(data / f"aligned/{name}.TextGrid")
    for audio, is_sound in (
        (samples[:-20_000], True),
        (np.r_[samples, samples[::-1]], True),
        (samples[12_000:], False),
        (np.r_[samples[-30_000:], samples], False),
    ):
        soundfile.write(tmp_path / "take.wav", audio, 16_000)
        if is_sound:
            assert Measurement(tmp_path / "take.wav", whole, VOWELS).offset == 0
        else:
            with pytest.raises(speech.AudioError, match="one was cut without the other"):
                Measurement(tmp_path / "take.wav", whole, VOWELS)


def test_a_wav_that_praat_made_of_an_mp3_fails_with_the_original_s_textgrid(tmp_path):
    parselmouth.Sound(str(mp3(tmp_path / "take.mp3", 16_000, True))).save(str(tmp_path / "take.wav"), "WAV")
    with pytest.raises(speech.AudioError, match="another decoder's copy"):
        Measurement(tmp_path / "take.wav", grid(tmp_path, 0, DURATION))


def test_aac_is_taken_as_it_is_only_where_its_delay_is_stated(tmp_path, truth):
    for container in "ipod", "adts":
        encode(str(tmp_path / container), SPEECH, 16_000, container, "aac")
    for end in DURATION, 1024 * np.ceil(len(SPEECH) / 1024) / 16_000:  # older decoders leave the padding at the end
        assert np.abs(f2(Measurement(tmp_path / "ipod", grid(tmp_path, 0, end), VOWELS)) - truth).mean() < 20
    with pytest.raises(speech.AudioError, match="another decoder's copy"):
        Measurement(tmp_path / "adts", grid(tmp_path, 0, DURATION))


def test_tokens_after_a_cut_in_the_middle_are_misaligned_and_those_well_before_it_are_not(data, tmp_path):
    samples, phones = np.zeros(0), []
    for path in sorted(data.glob("timit_sample/*.flac"))[:10]:
        tier = speech.Selection().chosen_tiers(speech.read_textgrid(path.with_suffix(".TextGrid")))[0]
        phones += [(a + len(samples) / 16_000, b + len(samples) / 16_000, label) for a, b, label in tier.intervals]
        samples = np.r_[samples, soundfile.read(path)[0]]
    whole, noise = grid(tmp_path, 0, len(samples) / 16_000, phones=phones), np.random.default_rng(0).normal
    soundfile.write(tmp_path / "take.wav", samples + noise(0, 0.3 * samples.std(), len(samples)), 16_000)
    assert "misaligned" not in {row["status"] for row in Measurement(tmp_path / "take.wav", whole, VOWELS).rows}
    soundfile.write(tmp_path / "take.wav", np.r_[samples[:320_000], samples[330_000:], np.zeros(10_000)], 16_000)
    result = Measurement(tmp_path / "take.wav", whole, VOWELS)
    starts, is_astray = np.transpose([(row["start"], row["status"] == "misaligned") for row in result.rows])
    assert not is_astray[starts < 14].any() and is_astray[starts > 20].mean() > 0.9
    assert "do not lie on the voice" in result.notes[0]
