"""Say which of the learned vowels or words each recording holds, and how probably."""

import argparse
import sys
from pathlib import Path

from statespeech.cli.options import add_channel, add_inputs, expanded, progress, protect_inputs
from statespeech.corpus.discovery import discover
from statespeech.speech import AudioError
from statespeech.speech.io.tables import as_cell, csv_writer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.npz", help="what `statespeech learn` wrote")
    add_inputs(add)
    add("--out", required=True, type=Path, metavar="HEARD.csv", help="gets the columns file, label and probability")
    add_channel(add)


def run(model: Path, inputs: list[str], out: Path, channel: int | str | None) -> int:
    from statespeech.speech.recognition import Recogniser

    recogniser = Recogniser.load(model)
    files = list(dict.fromkeys(file for path in expanded(inputs) for file in _recordings(path)))
    protect_inputs(out, [model, *files])
    failures = []
    with csv_writer(out) as writer:
        writer.writerow(["file", "label", "probability"])
        for file in progress(files, "file"):
            try:
                heard = recogniser.recognise(file, channel=channel)
                answer = [as_cell(heard.label), f"{heard.probability:.4f}"]
            except AudioError as error:
                failures.append(error)
                answer = ["", ""]
            writer.writerow([as_cell(file.as_posix()), *answer])
    summary = f"Recognised {len(files) - len(failures)} of {len(files)} recordings into {out}"
    print(*failures, summary, sep="\n", file=sys.stderr if failures else sys.stdout)
    return 1 if failures else 0


def _recordings(path: Path) -> list[Path]:
    files = [path / entry.file for entry in discover([path])[0]] if path.is_dir() else [path]
    if not files:
        raise ValueError(f"There are no recordings in {path}.")
    return files
