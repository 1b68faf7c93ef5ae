import numpy as np
import parselmouth
import pytest

import statespeech as ss
from benchmarks import accuracy_sets as sets
from benchmarks.accuracy_shapes import resample, summarise
from statespeech import speech
from statespeech.speech.acoustics import shapes, tube
from statespeech.speech.training import voices
from statespeech.speech.training.resonance import shape_prior
from tests.speech.sounds import SAMPLE

MAN = np.array([(700, 1150, 2500), (300, 2250, 2950), (480, 1350, 1700), (350, 900, 2300), (600, 1800, 2500)])


def errors_and_margins(tokens):
    errors, margins = [], []
    for token in tokens:
        track = speech.track(token.samples, token.rate)
        found = np.hstack([track.formants[:, :3], 1.645 * track.formant_std[:, :3]])[track.voiced]
        found = np.transpose([np.interp(token.times, track.time[track.voiced], column) for column in found.T])
        errors.append(np.abs(found[:, :3] - token.formants))
        margins.append(found[:, 3:])
    errors, margins = np.concatenate(errors), np.concatenate(margins)
    return errors[np.isfinite(errors)], margins[np.isfinite(errors)]


@pytest.mark.parametrize(("speaker", "scale", "pitch"), [("m", 1.0, 120), ("w", 1.17, 210), ("g", 1.3, 250)])
def test_fast_glides_from_praats_synthesiser_are_followed_better_than_by_praat(speaker, scale, pitch):
    token = sets.glide(speaker, np.tile(MAN * scale, (2, 1)), pitch, np.random.default_rng(0))
    errors, margins = errors_and_margins([token])
    burg = parselmouth.Sound(token.samples, token.rate).to_formant_burg(time_step=0.01, maximum_formant=5000 * scale)
    praats = np.array([[burg.get_value_at_time(k, time) for k in (1, 2, 3)] for time in token.times])
    assert errors.mean() < 0.8 * np.abs(praats - token.formants).mean() and (errors < margins).mean() > 0.85


@pytest.mark.parametrize(("condition", "limit"), [("clean", 32), ("noise", 42), ("telephone", 36)])
def test_real_vowels_are_measured_with_honest_intervals(data, condition, limit):
    rng = np.random.default_rng(0)
    errors, margins = errors_and_margins([sets.degraded(word, condition, rng) for word in sets.vowels(data, every=3)])
    assert errors.mean() < limit
    assert 0.85 < (errors < margins).mean() < 0.96


def test_men_have_longer_tracts_than_women_and_women_than_children(data):
    words = sets.vowels(data, every=7)
    lengths = np.array([np.nanmean(speech.track(word.samples, word.rate).length) for word in words])
    men, women, children = (lengths[[word.speaker[0] in group for word in words]].mean() for group in ("m", "w", "bg"))
    assert 19 > men > women > children > 12


def test_the_length_follows_a_change_of_speaker():
    rng = np.random.default_rng(1)
    man = sets.glide("m", np.tile(MAN, (3, 1)), 115, rng).samples
    girl = sets.glide("g", np.tile(MAN * 1.3, (3, 1)), 250, rng).samples
    joined = speech.track(np.r_[man, girl], 16_000).length
    alone = [speech.track(sound, 16_000).length for sound in (man, girl)]
    assert np.nanmean(alone[0]) > 1.2 * np.nanmean(alone[1])
    np.testing.assert_allclose(np.nanmean(joined[:100]), np.nanmean(alone[0][:100]), rtol=0.04)
    np.testing.assert_allclose(np.nanmean(joined[-100:]), np.nanmean(alone[1][-100:]), rtol=0.04)


@pytest.mark.parametrize("method", ["ekf", "kushner-stratonovich", "zakai", "analysis-by-synthesis"])
def test_every_method_gives_the_same_formants_and_shapes_that_resonate_at_them(method):
    track, default = (speech.track(SAMPLE, model="resonance", method=one) for one in (method, None))
    resonances, _ = tube.resonances(track.areas, track.length, count=3)
    np.testing.assert_allclose(resonances, track.formants[:, :3], rtol=0.03)
    assert np.nanmedian(np.abs(track.formants / default.formants - 1)) < 0.01


def test_the_readout_gives_the_networks_values_and_the_posteriors_spread():
    rng, readout = np.random.default_rng(0), speech.load_model("resonance").readout
    mean, factor, noise = rng.normal(size=(7, 6)), rng.normal(0, 0.1, (7, 6, 6)), rng.uniform(0, 0.1, (7, 4))
    frames = speech.Frames(np.arange(7), np.zeros((7, 4)), noise, np.ones(7, bool))
    found = readout(mean, factor @ factor.swapaxes(1, 2), frames)
    formants, (areas, length) = np.exp(readout.resonances(mean)), shapes.tract(readout.shape(mean))
    heard, shaped = (((net.jacobian(np.zeros(6)) @ factor) ** 2).sum(2) for net in (readout.resonances, readout.shape))
    formant_std, spread = formants * np.sqrt((heard + noise**2) / 2), np.sqrt(shaped + readout.residual_std**2)
    expected = formants, formant_std, areas, spread[:, :-1] * (1 - areas / 15), length, length * spread[:, -1]
    np.testing.assert_allclose(np.column_stack(found[:6]), np.column_stack(expected), rtol=2e-5)


def test_the_smoother_recovers_after_f2_and_f3_meet(data):
    track = speech.track(data / "hillenbrand" / "wav" / "m09er.wav", model="resonance")
    np.testing.assert_allclose(tube.resonances(track.areas, track.length, count=3)[0], track.formants[:, :3], rtol=0.03)
    assert np.nanmax(track.formants[:, 3]) < 4000


def test_particles_do_not_collapse_on_the_sharp_observations():
    model = speech.load_model("resonance")
    frames = model.front_end(speech.Recording(SAMPLE).samples(16_000), 16_000)
    posterior = ss.filter(model.model, frames.t, frames.y, ss.Zakai(particles=500), inputs=frames.inputs, seed=0)
    assert np.median(posterior.ess[frames.voiced]) > 100


def test_the_prior_summarises_the_measured_shapes(data):
    speakers = [vowels for name, vowels in sets.area_functions(data).items() if not name.startswith("dvtd")]
    np.testing.assert_allclose(summarise(speakers), shape_prior.MEASURED, atol=1)


def test_shapes_outside_the_prior_are_recovered_better_than_by_its_mean(data):
    rng, usual, gains = (
        np.random.default_rng(0),
        np.log(shapes.tract(shape_prior.prior(shape_prior.MEASURED)[0])[0]),
        [],
    )
    for areas, length in sets.area_functions(data)["dvtd_s1_derived"]:
        found = speech.track(voices.frames(areas, length, rng, size=6400)[0], voices.RATE, model="resonance")
        measured = np.log(resample(areas))
        gains.append(np.std(np.nanmean(np.log(found.areas), axis=0) - measured) / np.std(usual - measured))
    assert np.mean(gains) < 0.9
