import csv

import numpy as np
import pytest

from statespeech import speech
from statespeech.speech.acoustics import tube
from statespeech.speech.models import files as model_files
from statespeech.speech.training import richards as richards_training
from tests.speech.sounds import AH, SAMPLE, vowel


def test_real_vowels_are_within_100_hz_for_men_and_200_hz_overall(data):
    with open(data / "hillenbrand" / "formants.csv") as file:
        rows = list(csv.DictReader(file))[3::8][::11]
    errors = []
    for row in rows:
        result = speech.track(data / "hillenbrand" / "wav" / f"{row['token']}.wav", model="richards")
        found = np.nan_to_num(result.formants[round(float(row["time"]) * 100), :3])
        errors.append(np.abs(found - [float(row[name] or "nan") for name in ("F1", "F2", "F3")]))
    assert np.nanmean(errors) < 200
    assert np.nanmean([error for error, row in zip(errors, rows) if row["token"][0] == "m"]) < 100


def test_the_reported_shapes_resonate_at_the_reported_formants():
    result = speech.track(SAMPLE, model="richards")
    resonances = tube.resonances(result.areas[result.voiced], result.length[result.voiced])[0]
    np.testing.assert_allclose(result.formants[result.voiced, :3], resonances[:, :3], rtol=0.03)


def test_noise_is_not_voiced():
    assert not speech.track(np.random.default_rng(0).standard_normal(32_000), 16_000, model="richards").voiced.any()


def test_a_freshly_trained_model_file_tracks_a_vowel(tmp_path):
    model_files.save_model(tmp_path / "mine.npz", "richards", richards_training.train(examples=4000, steps=2000))
    result = speech.track(vowel(), 16_000, model=tmp_path / "mine.npz")
    np.testing.assert_allclose(result.formants[25, :3], AH, rtol=0.15)


def test_a_damaged_model_file_or_one_from_a_later_format_is_refused(tmp_path):
    path, shipped = tmp_path / "bad.npz", model_files.model_path("richards")
    for content in (b"", b"text", shipped.read_bytes()[:-500]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            speech.load_model(path)
    for change, cause in [({"format_version": 2}, "format 2"), ({"h.1": np.array([{}])}, "damaged")]:
        np.savez(path, **{**np.load(shipped), **change})
        with pytest.raises(ValueError, match=cause):
            speech.load_model(path)
