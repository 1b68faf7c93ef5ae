"""Check in a new folder what only Windows can get wrong, with the installed statespeech.exe.

Usage: python windows_checks.py FOLDER
"""

import _winapi
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import soundfile

SAMPLE = Path(__file__).absolute().parents[1] / "docs" / "sample"
OUT = Path("ɑː")  # the summary names it, and no Windows code page has these letters
RUNS = count()


def track(arguments):
    """The exit status and the output of a command typed into cmd.exe and redirected to a file."""
    program = Path(sysconfig.get_path("scripts"), "statespeech.exe")
    log = Path(f"log{next(RUNS)}.txt")  # the last run's workers may not have let go of its log yet
    status = subprocess.call(f'"{program}" track {arguments} --out {OUT} --quiet >{log} 2>&1', shell=True)
    output = log.read_text(encoding="utf-8")
    print(ascii(output))
    return status, output


@contextmanager
def open_as_in_excel(path):
    """Other processes may read it, and nothing else."""
    access, share_read = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, 1
    handle = _winapi.CreateFile(str(path), access, share_read, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


def make_corpus():
    os.mkdir("corpus")
    for name in "a.wav", "ʃ.WAV", "ŋ.flac":
        soundfile.write(f"corpus/{name}", *soundfile.read(SAMPLE / "roy.wav"))
        shutil.copy(SAMPLE / "roy.TextGrid", Path("corpus", name).with_suffix(".TextGrid"))


def check_wildcards_and_redirected_ipa():
    status, output = track(r"corpus\*.wav --workers 64")
    assert status == 0 and str(OUT) in output
    assert {path.name for path in OUT.glob("*.csv")} == {"a.csv", "ʃ.csv", "tokens.csv"}


def check_a_table_that_is_open():
    table = OUT / "tokens.csv"
    before, files = table.read_bytes(), set(OUT.iterdir())
    with open_as_in_excel(table):
        status, output = track("corpus")
    assert status != 0 and "Traceback" not in output
    assert any("tokens.csv" in line and "Excel" in line for line in output.splitlines())
    assert table.read_bytes() == before
    assert set(OUT.iterdir()) == files | {OUT / "ŋ.csv"}
    assert track("corpus")[0] == 0
    assert "ŋ.flac" in table.read_text(encoding="utf-8-sig")


if __name__ == "__main__":
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    make_corpus()
    check_wildcards_and_redirected_ipa()
    check_a_table_that_is_open()
