"""What Windows' shells leave to the program."""

import os
import subprocess
import sys

import soundfile

from statespeech.cli import main
from tests.speech.sounds import textgrid, vowel


def test_wildcards_are_expanded_and_brackets_stay_as_they_are(tmp_path):
    (tmp_path / "[old]").mkdir()
    for name in ("a.wav", "b.wav", "c.flac"):
        soundfile.write(tmp_path / "[old]" / name, vowel(), 16_000)
    assert main(["track", f"{tmp_path}/[old]/*.wav", "--out", f"{tmp_path}/out", "--workers", "1"]) == 0
    assert {path.name for path in (tmp_path / "out").glob("*.csv")} == {"a.csv", "b.csv"}
    assert main(["track", f"{tmp_path}/*.mp3", "--out", f"{tmp_path}/out"]) == 1


def test_ipa_reaches_an_output_whose_own_encoding_lacks_it(tmp_path):
    soundfile.write(tmp_path / "a.wav", vowel(), 16_000)
    (tmp_path / "a.TextGrid").write_text(textgrid([("phones", [(0.1, 0.4, "a")])]), "utf-8")
    command = [sys.executable, "-m", "statespeech", "track", tmp_path, "--out", tmp_path / "out", "--labels", "ɑ"]
    run = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert "'ɑ'" in run.stderr.decode("utf-8")
