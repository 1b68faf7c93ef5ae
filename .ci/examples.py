"""Run the README's `statespeech track` commands and Python blocks in a new folder, and leave their results there.

Usage: python examples.py FOLDER
"""

import os
import re
import runpy
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]


def blocks(language):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", readme, re.MULTILINE | re.DOTALL))


def run_commands():
    commands = re.findall(r"\bstatespeech (track [^#&\n]*)", blocks("sh"))
    assert commands, "The README has no `statespeech track` command."
    # In this process, because an emulated Python cannot start another.
    main = distribution("statespeech").entry_points["statespeech"].load()
    for command in commands:
        print("statespeech", command, flush=True)
        assert main(shlex.split(command)) == 0


def run_python():
    Path("program.py").write_text(blocks("python"), encoding="utf-8")
    with open("printed.txt", "w", encoding="utf-8") as file, redirect_stdout(file):
        runpy.run_path("program.py", run_name="__main__")
    assert Path("printed.txt").stat().st_size, "The README's Python printed nothing."


if __name__ == "__main__":
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    for folder in "docs/sample", "CORPUS/ann", "CORPUS/Zoë B":  # two recordings, so that workers start
        shutil.copytree(ROOT / "docs/sample", folder, ignore=shutil.ignore_patterns("*.png"))
    run_commands()
    run_python()
