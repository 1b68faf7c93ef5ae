import numpy as np
import pandas
import pytest

from statespeech import speech
from statespeech.cli import main
from tests.speech.sounds import SAMPLE


def test_one_command_writes_every_output_of_the_sample(tmp_path, capsys):
    assert main(["track", str(SAMPLE), "--out", str(tmp_path), "--plot", "--html", "--praat", "--vowels"]) == 0
    written = {path.name for path in tmp_path.iterdir() if path.is_file()}
    assert written == {"roy.csv", "roy.png", "roy.html", "roy.Formant", "tokens.csv", "vowels.png"}
    assert " ".join(row["label"] for row in speech.read_tokens(tmp_path / "tokens.csv")) == "aɪ ɚ u ə eɪ ə ɪ ɔɪ"
    assert "Tracked 1 of 1 recordings" in capsys.readouterr().err


def test_the_table_is_what_python_gives_for_the_same_options(tmp_path):
    main(["track", str(SAMPLE), "--out", str(tmp_path), "--model", "richards", "--method", "zakai", "--seed", "3"])
    expected = speech.track(SAMPLE, model="richards", method="zakai", seed=3)
    np.testing.assert_allclose(pandas.read_csv(tmp_path / "roy.csv").F2, expected.formants[:, 1], atol=0.051)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["absent.wav"], 1, "no such file"),
        (["."], 2, "no recordings"),
        ([str(SAMPLE), "--model", "richard"], 2, "No speech model 'richard'"),
        ([str(SAMPLE), "--label-pattern", "("], 2, "not a regular expression"),
        ([str(SAMPLE), "--tier", "phonez"], 1, "choose from 1 'words', 2 'phones'"),
        ([str(SAMPLE), "--channel", "right"], 1, "no channel 'right'"),
    ],
)
def test_a_mistake_ends_with_its_cause_and_a_failing_status(tmp_path, monkeypatch, capsys, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["track", *arguments, "--out", "out"]) == status
    assert cause in capsys.readouterr().err
