import csv
from dataclasses import replace

import numpy as np
import pandas
import parselmouth
import pytest

from statespeech.speech import Token, measure_tokens, read_tokens, write_formant, write_frames, write_tokens
from statespeech.speech.io.atomic import replacing
from statespeech.speech.io.decimals import comma_separated
from tests.speech.tracks import ramp

CHANGED_BY_SPREADSHEETS = ["=n", "@", "@U", "+1", "-", "=1+1", " =1", "2:", "007", "1e5", "3-4", "TRUE", "'a", "''"]
PLAIN = ["{", "a,b", '"a', "two\nlines", "ɑ̃", "NA", "9", "AA1", "0011.wav", ""]


def test_the_frame_table_holds_the_track_with_empty_cells_where_unvoiced(tmp_path):
    track = ramp(6000, unvoiced=slice(5, 9))
    track.formants[0, 3] = np.nan
    write_frames(track, tmp_path / "a.csv")
    table = pandas.read_csv(tmp_path / "a.csv", keep_default_na=False, na_values=[""])
    assert " ".join(table.columns[:12]) == "time voiced F1 F2 F3 F4 F1_sd F2_sd F3_sd F4_sd length_cm area_01"
    np.testing.assert_allclose(table.to_numpy(float), track.to_dataframe().to_numpy(float), atol=1e-3)


def test_numbers_are_printed_as_python_prints_them():
    rng, decimals = np.random.default_rng(0), [0, 1, 3, 4]
    table = rng.normal(size=(500, 4)) * 10 ** rng.uniform(-5, 8, (500, 4))
    table[:3] = [[0, 9.96, 0.9996, np.nan], [np.nan, np.inf, 1e15, -1e13], [np.nan] * 4]
    lines = comma_separated(table, decimals).splitlines()
    assert lines[:3] == ["0,10.0,1.000,", ",,,-10000000000000.0000", ",,,"]
    assert lines[3:] == [",".join(f"{x:z.{places}f}" for x, places in zip(row, decimals)) for row in table[3:]]


def test_a_users_own_parameters_keep_six_figures_at_any_size(tmp_path):
    parameters = np.tile([1.234567e-9, np.nan], (len(ramp()), 1))
    write_frames(replace(ramp(), parameters=parameters, parameter_std=parameters * 1e20), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[-1].split(",")[-4:] == ["1.23457e-09", "", "1.23457e+11", ""]


def test_labels_stay_text_in_a_spreadsheet_and_come_back_exactly(tmp_path):
    labels = CHANGED_BY_SPREADSHEETS + PLAIN
    rows = measure_tokens(ramp(), [Token(label, "phones", label, label, 0.1, 0.2) for label in labels], file="=a.wav")
    write_tokens(rows, tmp_path / "tokens.csv")
    with open(tmp_path / "tokens.csv", encoding="utf-8", newline="") as file:
        cells = list(csv.DictReader(file))
    assert [cell["label"] for cell in cells] == ["'" + label for label in CHANGED_BY_SPREADSHEETS] + PLAIN
    assert cells[0]["file"] == "'=a.wav"
    np.testing.assert_equal(read_tokens(tmp_path / "tokens.csv"), rows)


def test_praat_opens_the_formant_file_and_finds_the_same_values(tmp_path):
    track = ramp(unvoiced=slice(50, 60))
    write_formant(track, tmp_path / "a.Formant")
    formant = parselmouth.read(str(tmp_path / "a.Formant"))
    np.testing.assert_allclose(formant.xs(), track.time, atol=1e-9)
    values = [[formant.get_value_at_time(k, time) for k in (1, 2, 3, 4)] for time in track.time]
    np.testing.assert_allclose(values, track.formants, atol=0.05)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.csv") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
