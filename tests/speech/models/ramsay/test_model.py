import numpy as np
import pytest
import soundfile
from scipy import signal

import statespeech as ss
from benchmarks import accuracy_articulation as scores
from statespeech import speech
from statespeech.speech import Interval, Tier, tracking
from statespeech.speech.articulation.articulators import ARTICULATORS, INDEX, RANGE, REST
from statespeech.speech.articulation.geometry import area_function
from statespeech.speech.models.ramsay import heard, inputs
from statespeech.speech.models.ramsay.joint import joint_model
from statespeech.speech.models.speech_model import METHODS
from statespeech.speech.training.ramsay.tract import random_postures
from tests.speech.sounds import AH, SAMPLE, vowel


def tier(*intervals):
    return Tier(1, "phones", [Interval(*interval) for interval in intervals])


def with_a_stop(label, delay=0.0):
    hush = np.random.default_rng(0).normal(0, 1e-3, 1600)
    sound = np.r_[np.zeros(round(16_000 * delay)), vowel(AH, 0.3), hush, vowel(AH, 0.3)]
    return speech.track(sound, 16_000, phones=tier((delay + 0.3, delay + 0.42, label)))


@pytest.fixture(scope="module")
def sentences(data):
    return scores.timit(data, every=5)


def test_h_has_the_resonances_of_the_tube():
    postures = random_postures(np.random.default_rng(1), 300)
    errors = np.abs(speech.load_model().model.h(postures) - np.log(speech.tube.resonances(*area_function(postures))[0]))
    assert np.median(errors) < 0.005 and np.percentile(errors, 95) < 0.03


@pytest.mark.parametrize(("label", "sections"), [("p", (30, 31)), ("t", (25, 29)), ("k", (17, 23)), ("q", (15, 19))])
def test_a_told_stop_closes_the_tube_in_its_place(label, sections):
    result = with_a_stop(label)
    assert result.areas[35].min() < 0.05 and sections[0] <= result.areas[35].argmin() <= sections[1]
    assert np.isnan(result.formants[35]).all() and result.resonances[35, 0] < 300


def test_lips_round_before_and_after_a_rounded_sound():
    hiss = np.random.default_rng(0).normal(0, 1e-3, 11_200)  # which has no formants to say otherwise
    tiers = (tier((0.1, 0.3, "s"), (0.3, 0.42, label), (0.42, 0.6, "s")) for label in ("kʷ", "k"))
    rounded, plain = (speech.track(hiss, 16_000, phones=told).articulators["lip_protrusion"] for told in tiers)
    assert ((rounded - plain)[[27, 35, 45]] > 0.05).all()


def test_told_phones_keep_their_times_across_windows_and_leading_silence(monkeypatch):
    alone = with_a_stop("k")
    monkeypatch.setattr(tracking, "WINDOW_SECONDS", 0.3)
    monkeypatch.setattr(tracking, "MARGIN_SECONDS", 0)
    np.testing.assert_allclose(with_a_stop("k", delay=2.0).articulation[200:], alone.articulation, atol=0.02)


def test_arpabet_consonants_beside_ipa_vowels_are_not_read_as_xsampa():
    mixed, plain = (tier((0.2, 0.4, "M"), (0.4, 0.6, a), (0.6, 0.8, "S")) for a in ("æ", "AE1"))
    np.testing.assert_array_equal(*(speech.track(SAMPLE, phones=told).articulation for told in (mixed, plain)))


def test_a_told_pause_has_no_shape():
    assert np.isnan(with_a_stop("sil").areas[33:38]).all()


def test_a_text_gives_the_phones_that_its_alignment_does(data):
    audio, text = data / "aligned" / "lv0880.wav", "he was not an ill disposed young man"
    told = speech.track(audio, phones=speech.align(audio, text=text).phones)
    np.testing.assert_array_equal(speech.track(audio, text=text).articulation, told.articulation)
    assert not np.array_equal(speech.track(audio).articulation, told.articulation, equal_nan=True)


def test_live_shapes_are_the_same_for_any_chunking():
    sound, tracks = speech.Recording(SAMPLE).samples(16_000), []
    for cuts in [], np.sort(np.random.default_rng(0).integers(len(sound), size=30)):
        tracker = speech.LiveTracker(16_000)
        tracks.append(speech.Track.join([*map(tracker.feed, np.split(sound, cuts)), tracker.finish()]))
    np.testing.assert_allclose(tracks[0].articulation, tracks[1].articulation, atol=1e-3)
    assert np.median(scores.departures(tracks[0], tracks[0].voiced)) < 0.02


def test_an_unknown_label_leaves_its_frames_to_the_ear():
    told = speech.track(SAMPLE, phones=tier((0.2, 0.6, "<unk>"), (9.0, 9.1, "a")))
    np.testing.assert_array_equal(told.articulation, speech.track(SAMPLE).articulation)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"phones": tier((0, 1, "speech"))}, "is a phone in ARPAbet"),
        ({"phones": tier((0, 0, "a"))._replace(points=True)}, "holds points"),
        ({"phones": tier((0, 1, "he"))._replace(name="words")}, "holds words"),
        ({"phones": ["a"]}, "must be a Tier"),
        ({"phones": tier((0, 1, "a")), "text": "ah"}, "not both"),
        ({"phones": tier((0, 1, "a")), "model": "resonance"}, "cannot use"),
    ],
)
def test_phones_that_cannot_be_used_are_refused(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        speech.track(SAMPLE, **options)


def test_wrong_labels_move_no_formant_and_few_resonances(sentences):
    rng, apart = np.random.default_rng(0), []
    for samples, rate, phones in sentences[::3]:
        plain, misled = speech.track(samples, rate), speech.track(samples, rate, phones=scores.shuffled(phones, rng))
        np.testing.assert_array_equal(misled.formants, plain.formants)
        np.testing.assert_array_equal(misled.formant_std, plain.formant_std)
        apart.append(scores.departures(misled, scores.vowel_cores(misled, phones)))
    assert np.median(np.concatenate(apart)) < 0.02 and np.mean(np.concatenate(apart) < 0.1) > 0.95


@pytest.mark.parametrize(("tracker", "least"), [("**Default**", 0.65), ("Default, given the phones", 0.9)])
def test_real_sentences_have_a_shape_throughout_and_closures_in_their_places(sentences, tracker, least):
    shaped, *places = scores.place_scores(map(scores.TRACKERS[tracker], sentences), sentences).values()
    assert shaped > 0.98 and min(places) > least


@pytest.mark.parametrize("pole", [0.0, 0.9, 0.99])
def test_steady_noise_has_no_shape(pole):
    noise = signal.lfilter([0.01], [1, -pole], np.random.default_rng(0).normal(size=32_000))
    result = speech.track(noise, 16_000)
    assert np.isnan(result.areas).all() and np.isnan(result.resonances).all() and np.isnan(result.articulation).all()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_shapes_that_resonate_at_the_formants(method):
    result, default = speech.track(SAMPLE, method=method), speech.track(SAMPLE)
    assert np.median(scores.departures(result, result.voiced)) < 0.02
    assert np.nanmedian(np.abs(result.articulation - default.articulation) / default.articulation_std) < 1


def test_the_readout_carries_the_posteriors_spread_through_h():
    model = speech.load_model()
    frames, rng = model.front_end(vowel(seconds=0.05), 16_000), np.random.default_rng(0)
    mean, factor = REST + RANGE * rng.normal(0, 0.5, (5, 11)), rng.normal(0, 0.05, (5, 11, 11))
    found, h = model.readout(mean, factor @ factor.swapaxes(1, 2), frames), model.model.h
    spread = np.linalg.norm(h.jacobian(mean) @ factor, axis=2)
    np.testing.assert_allclose(found.resonances, np.exp(h(mean)), rtol=1e-5)
    np.testing.assert_allclose(found.resonance_std / found.resonances, np.hypot(spread, 0.015), rtol=1e-4)
    np.testing.assert_allclose(found.articulation_std[:, -1], np.linalg.norm(factor[:, INDEX["glottis"]], axis=1))


def test_heard_formants_are_the_posterior_of_a_random_walk():
    rng = np.random.default_rng(0)
    y, std = rng.normal(7, 0.1, (30, 4)), rng.uniform(0.01, 0.1, (30, 4))
    y[10:14] = np.nan
    moves, weights = np.diff(np.eye(30), axis=0) / heard.STEP[2], np.isfinite(y[:, 2]) / std[:, 2] ** 2
    expected = np.linalg.solve(moves.T @ moves + np.diag(weights), weights * np.nan_to_num(y[:, 2]))
    np.testing.assert_allclose(heard.smoothed(y, std)[0][:, 2], np.where(weights, expected, np.nan), atol=1e-4)


def test_the_joint_switching_model_agrees_with_the_two_passes(data):
    samples, rate = soundfile.read(data / "aligned" / "lv0880.wav", frames=24_000)
    model, frames = joint_model(samples, rate)
    joint = ss.smooth(model, frames.t, frames.y, ss.GaussianSum(1), inputs=frames.inputs)
    passes = speech.track(samples, rate)
    spoken = frames.inputs[:, inputs.SPEECH] > 0.5
    agreement = [
        np.corrcoef(joint.mean[spoken, INDEX[name]], passes.articulators[name][spoken])[0, 1] for name in ARTICULATORS
    ]
    assert np.median(agreement) > 0.75  # the joint model cannot anticipate, so its articulators lag
    np.testing.assert_allclose(
        np.exp(speech.load_model().model.h(joint.mean))[frames.voiced].mean(axis=0),
        passes.resonances[frames.voiced].mean(axis=0),
        rtol=0.03,
    )


def test_a_users_own_drift_can_hold_an_articulator():
    default = speech.load_model()
    drift, is_free = default.model.g, np.arange(11) != INDEX["lip_aperture"]
    held = default.replace(g=lambda x, u: drift(x, u) * is_free, v=default.model.v * is_free)
    free, still = (speech.track(SAMPLE, model=one).articulators["lip_aperture"] for one in (default, held))
    assert np.nanstd(free) > 0.1 and np.nanstd(still) < 1e-6


def test_the_frame_table_adds_its_columns_after_those_of_the_first_release(tmp_path):
    result, old = speech.track(SAMPLE), list(speech.track(SAMPLE, model="resonance").columns())
    speech.write_frames(result, tmp_path / "frames.csv")
    table = np.genfromtxt(tmp_path / "frames.csv", delimiter=",", names=True)
    assert list(table.dtype.names[: len(old)]) == old and tuple(result.articulator_std) == ARTICULATORS
    np.testing.assert_allclose(table["R2"], result.resonances[:, 1], atol=0.051)
    np.testing.assert_allclose(table["velum_sd"], result.articulator_std["velum"], atol=0.001)
