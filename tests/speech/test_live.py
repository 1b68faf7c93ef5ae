import csv

import numpy as np
import pytest
import soundfile

from statespeech import speech
from statespeech.speech import LiveTracker, Recording, Track
from tests.speech.sounds import AH, SAMPLE, vowel


def live(samples, rate, cuts, **options):
    tracker = LiveTracker(rate, **options)
    return Track.join([*map(tracker.feed, np.split(samples, cuts)), tracker.finish()])


@pytest.mark.parametrize("rate", [16_000, 22_050])
def test_each_frame_comes_back_exactly_100_ms_after_its_time(rate):
    tracker, sound, received = LiveTracker(rate), vowel(seconds=0.4, rate=rate), 0
    for end in range(101, len(sound), 101):
        received += len(tracker.feed(sound[end - 101 : end]))
        assert received == max(100 * end // rate - 9, 0)
    assert tracker.delay == 0.1


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 48_000])
def test_any_chunking_gives_one_track_close_to_the_whole_files(rate):
    sound = Recording(SAMPLE).samples(rate)
    cuts = np.sort(np.random.default_rng(0).integers(len(sound), size=30))
    whole, at_once, chunked = speech.track(sound, rate), live(sound, rate, []), live(sound, rate, np.r_[0, cuts])
    np.testing.assert_array_equal(chunked.time, whole.time)
    np.testing.assert_array_equal(chunked.voiced, whole.voiced)
    np.testing.assert_allclose(chunked.formants, at_once.formants, rtol=0.005)
    assert np.nanmedian(np.abs(chunked.formants / whole.formants - 1)) < 0.005


def test_live_errors_on_real_vowels_are_within_a_fifth_of_the_whole_files(data):
    with open(data / "hillenbrand" / "formants.csv") as file:
        rows = list(csv.DictReader(file))
    errors = []
    for first in range(0, len(rows), 8 * 17):
        table = np.array([[float(r[k] or "nan") for k in ("time", "F1", "F2", "F3")] for r in rows[first : first + 8]])
        sound, rate = soundfile.read(data / "hillenbrand" / "wav" / f"{rows[first]['token']}.wav")
        tracks = speech.track(sound, rate), live(sound, rate, range(1600, len(sound), 1600))
        errors.append([track.formants[np.rint(table[:, 0] * 100).astype(int), :3] - table[:, 1:] for track in tracks])
    whole, streamed = np.nanmean(np.abs(errors), axis=(0, 2, 3))
    assert streamed < 1.2 * whole


@pytest.mark.parametrize("options", [{"method": "zakai"}, {"model": "richards"}, {"delay": 0.07}, {"delay": 0.5}])
def test_other_methods_models_and_delays_follow_a_vowel(options):
    result = live(vowel(), 16_000, [3000], **options)
    assert len(result) == 50
    np.testing.assert_allclose(result.formants[30, :3], AH, rtol=0.15)


@pytest.mark.parametrize("length", [0, 1, 441, 442])
def test_the_shortest_streams_end_cleanly(length):
    assert len(live(np.zeros(length), 44_100, [])) == min(length, 1)


def test_a_refused_chunk_changes_nothing():
    tracker, sound = LiveTracker(16_000), vowel()
    first = tracker.feed(sound[:4000])
    for chunk, cause in [(np.r_[sound, np.nan], "NaN"), (np.c_[sound, sound], "several channels")]:
        with pytest.raises(ValueError, match=cause):
            tracker.feed(chunk)
    result = Track.join([first, tracker.feed(sound[4000:]), tracker.finish()])
    np.testing.assert_array_equal(result.formants, live(sound, 16_000, [4000]).formants)
    with pytest.raises(ValueError, match="finished"):
        tracker.feed(sound)


def test_a_delay_or_method_that_cannot_work_is_refused():
    with pytest.raises(ValueError, match="delay of at least"):
        LiveTracker(16_000, delay=0.01)
    with pytest.raises(ValueError, match="whole recording"):
        LiveTracker(16_000, method="analysis-by-synthesis")
