import csv

import numpy as np
import soundfile

from statespeech.cli import main
from tests.speech.sounds import AH, EE, vowel


def test_learn_then_recognise_keeps_labels_as_text_and_a_bad_file_costs_only_itself(tmp_path, capsys):
    (tmp_path / "new").mkdir()
    sounds = {
        "á": vowel(AH),
        "i": vowel(EE),
        "new/1": vowel(EE, pitch=130),
        "new/2": np.zeros(4000),
        "new/3": vowel(AH),
    }
    for name, samples in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16_000)
    (tmp_path / "labels.csv").write_text("file,label\na\u0301.wav,=a\n.\\i.wav,iː\n", encoding="utf-8")
    assert main(["learn", f"{tmp_path}/labels.csv", "--out", f"{tmp_path}/model.npz"]) == 0
    assert main(["recognise", f"{tmp_path}/model.npz", f"{tmp_path}/new", "--out", f"{tmp_path}/heard.csv"]) == 1
    with open(tmp_path / "heard.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["file"] for row in rows] == [(tmp_path / "new" / f"{k}.wav").as_posix() for k in (1, 2, 3)]
    assert [row["label"] for row in rows] == ["iː", "", "'=a"]
    assert float(rows[0]["probability"]) > 0.99
    assert "2.wav: it has no voiced speech" in capsys.readouterr().err


def test_a_missing_recording_is_named_by_its_line(tmp_path, capsys):
    (tmp_path / "labels.csv").write_text("file,label\nlost.wav,a\n")
    assert main(["learn", f"{tmp_path}/labels.csv", "--out", f"{tmp_path}/model.npz"]) == 2
    assert "line 2: there is no file" in capsys.readouterr().err
