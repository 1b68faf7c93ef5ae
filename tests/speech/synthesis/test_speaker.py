import numpy as np
import parselmouth
import pytest
from scipy import signal

from statespeech.speech import track
from statespeech.speech.synthesis import ENGLISH, Gesture, Speaker, Target, synthesise

SENTENCE = "W AY W ER Y UW AX W EY AX Y IH R sil R OY"
STEADY = [label for label, stages in ENGLISH.items() if len(stages) == 1]


def by_praat(take, ceiling=5000):
    formants = parselmouth.Sound(take.samples, take.rate).to_formant_burg(maximum_formant=ceiling)
    return np.median([[formants.get_value_at_time(k, t) for k in (1, 2, 3)] for t in take.time[8:-8]], axis=0)


@pytest.mark.parametrize("label", STEADY)
def test_praat_measures_each_english_target_within_five_percent(label):
    measured = np.mean([by_praat(take) for take in synthesise(f"{label}:0.4", 4, seed=0)], axis=0)
    np.testing.assert_allclose(measured, ENGLISH[label][0].formants, rtol=0.05)


def test_a_short_tract_takes_the_same_shapes_and_sounds_its_own_higher_formants():
    child, man = Speaker(12.5, pitch=120, variability=0), Speaker(variability=0)
    take = child.say("AE:0.4")
    np.testing.assert_allclose(take.areas, man.say("AE:0.4").areas)
    np.testing.assert_allclose(by_praat(take, 7000), np.multiply(ENGLISH["AE"][0].formants, 1.4), rtol=0.05)


def test_a_users_formants_hold_in_the_speakers_own_tract():
    speaker = Speaker(15, 130, {"ø": Target((450, 1750, 2550))}, variability=0)
    np.testing.assert_allclose(by_praat(speaker.say("ø:0.4"), 5800), (450, 1750, 2550), rtol=0.05)


def test_a_users_areas_are_reached():
    areas = np.exp(np.cos(np.linspace(0, 2 * np.pi, 40)) - np.linspace(1, 0, 40))
    reached = Speaker(targets={"x": Target(areas=areas)}, variability=0).say("x").areas[-1]
    assert np.corrcoef(np.log(reached), np.interp(np.linspace(0, 39, 24), range(40), np.log(areas)))[0, 1] > 0.98


def test_a_movement_is_the_critically_damped_step_response_half_done_at_the_boundary():
    take = Speaker(variability=0, stiffness=40).say("AA:0.3 IY:0.5")
    lips = np.log(take.areas[:, -1])
    done = (lips - lips[0]) / (lips[-1] - lips[0])
    since = 40 * np.maximum(take.time - take.time[np.argmax(done > 1e-9) - 1], 0)
    np.testing.assert_allclose(done, 1 - (1 + since) * np.exp(-since), atol=1e-5)
    assert np.interp(0.5, done[25:50], take.time[25:50]) == pytest.approx(0.3, abs=0.006)


def test_takes_differ_in_proportion_to_the_variability_and_a_seed_repeats_them():
    usual, loose = ([take.formants[15] for take in synthesise("EH", 30, Speaker(variability=v), 1)] for v in (1, 3))
    assert (np.log(usual).std(axis=0) > 0.003).all()
    np.testing.assert_allclose(np.log(loose).std(axis=0), 3 * np.log(usual).std(axis=0), rtol=0.1)
    np.testing.assert_array_equal(synthesise("EH", 2, seed=1)[1].samples, synthesise("EH", 5, seed=1)[1].samples)


def test_praat_hears_the_pitch_contour_of_the_score():
    take = Speaker(variability=0).say([Gesture("AA", 0.3, 100), ("IY", 0.3, 200), ("AA", 0.3, 140)])
    pitch = parselmouth.Sound(take.samples, take.rate).to_pitch()
    np.testing.assert_allclose([pitch.get_value_at_time(t) for t in (0.15, 0.45, 0.75)], [100, 200, 140], rtol=0.04)


@pytest.mark.parametrize("length", [7, 11, 14.2, 17.5, 25])
def test_there_are_no_clicks_at_joins_pauses_or_ends(length):
    speaker = Speaker(length)
    take = speaker.say(SENTENCE, seed=0)
    highest = signal.butter(8, 7800, "highpass", fs=take.rate, output="sos")  # above the source's harmonics
    assert np.abs(signal.sosfilt(highest, np.pad(take.samples, 200))).max() < 6e-4  # a 20% step in gain exceeds this
    assert 0.5 < np.abs(take.samples).max() < 1
    assert not take.samples[round(2.15 * take.rate) : round(2.35 * take.rate)].any()


def test_tracking_recovers_the_formants_within_its_intervals():
    inside = []
    for length in (17.5, 15, 13):
        take = Speaker(length).say(SENTENCE, seed=0)
        tracked = track(take.samples, take.rate)
        low, high = tracked.formant_interval(0.9)
        assert tracked.voiced[take.voiced[:-1]].mean() > 0.9
        inside.append(((low < take.formants[:-1]) & (take.formants[:-1] < high))[tracked.voiced, :3].mean())
    assert np.mean(inside) > 0.85


def test_a_label_may_end_in_a_colon():
    speaker = Speaker(targets={"e": Target((550, 1800)), "e:": Target((380, 2100))})
    assert speaker.say("e:0.1 e::0.3:140 e:").intervals == ((0, 0.1, "e"), (0.1, 0.4, "e:"), (0.4, 0.62, "e:"))


def test_ipa_and_arpabet_with_stress_name_the_same_targets():
    takes = [Speaker().say(score, seed=0).samples for score in ("W AY1 ah0 iy", "w aɪ ə ˈiː")]
    np.testing.assert_array_equal(*takes)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: synthesise("AA K"), "no target 'K'"),
        (lambda: synthesise("sil"), "nothing to say"),
        (lambda: synthesise("AA:250"), "0.01 to 20 seconds"),
        (lambda: synthesise([("AA", np.nan)]), "0.01 to 20 seconds"),
        (lambda: synthesise("AA:0.2:5"), "pitch must be"),
        (lambda: synthesise("AA:20 " * 31), "over the limit"),
        (lambda: Speaker(175), "7 to 25 cm"),
        (lambda: Target((1200, 700)), "rising"),
        (lambda: Speaker(targets={"x": Target((3000, 3100))}).say("x"), "'x' is out of reach"),
    ],
)
def test_what_cannot_be_said_is_refused_with_its_cause(attempt, cause):
    with pytest.raises(ValueError, match=cause):
        attempt()
