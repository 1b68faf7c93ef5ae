import numpy as np
import pandas
import parselmouth
import pytest
import soundfile

from statespeech.cli import main
from statespeech.speech import pitch, read_textgrid
from tests.speech.sounds import SAMPLE


def test_a_score_with_the_users_targets_gives_sound_trajectories_and_textgrids(tmp_path):
    (tmp_path / "a.b.csv").write_text("label,duration,pitch\nW,0.1,\nøy,0.4,150\n,0.105,\n", encoding="utf-8")
    (tmp_path / "own.csv").write_text("label,F1,F2,F3\nøy,450,1550,2300\nøy,300,1800,\n", encoding="utf-8")
    options = ["--targets", f"{tmp_path}/own.csv", "--takes", "2", "--out", f"{tmp_path}/out"]
    assert main(["synth", f"{tmp_path}/a.b.csv", *options]) == 0
    first, second = (soundfile.read(tmp_path / "out" / f"a.b_00{k}.wav")[0] for k in (1, 2))
    assert len(first) == 0.61 * 16_000 and not np.allclose(first, second)
    table = pandas.read_csv(tmp_path / "out" / "a.b_002.csv")
    np.testing.assert_allclose(table.loc[[17, 55], ["F1", "F2"]], [[450, 1550], [300, 1800]], rtol=0.05)
    grid = tmp_path / "out" / "a.b_001.TextGrid"
    assert read_textgrid(grid)[0].intervals == [(0, 0.1, "W"), (0.1, 0.5, "øy")]
    assert parselmouth.praat.call(parselmouth.read(str(grid)), "Get label of interval", 1, 2) == "øy"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a,700,,2500", "line 2: a target's formants"), ("a,700,1200\nb,300,2000\na,600,1200", "line 4: 'a' was given")],
)
def test_a_faulty_target_is_named_by_its_line_and_nothing_is_written(tmp_path, capsys, rows, cause):
    (tmp_path / "own.csv").write_text("label,F1,F2,F3\n" + rows)
    assert main(["synth", "--say", "a", "--targets", f"{tmp_path}/own.csv", "--out", f"{tmp_path}/out"]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_resynth_changes_the_pitch_and_never_replaces_its_input(tmp_path, capsys):
    low = str(tmp_path / "low.wav")
    assert main(["resynth", str(SAMPLE), "--out", low, "--pitch", "110", "--length", "18"]) == 0
    assert np.nanmedian(pitch(low)) == pytest.approx(110, rel=0.05)
    assert main(["resynth", low, "--out", low]) == 2
    assert "would be overwritten" in capsys.readouterr().err
