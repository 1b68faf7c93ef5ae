"""Learn one stochastic model for each vowel or word from labelled recordings."""

import argparse
from pathlib import Path

from statespeech.cli.options import add_channel, progress, protect_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=Path, metavar="LABELS.csv", help="columns file and label; each file holds one vowel or word")
    add("--out", required=True, type=Path, metavar="MODEL.npz")
    add_channel(add)


def run(labels: Path, out: Path, channel: int | str | None) -> int:
    from statespeech.speech.recognition import learn, read_labels

    examples = read_labels(labels)
    protect_inputs(out, [labels, *(file for file, _ in examples)])
    recogniser = learn(progress(examples, "file"), channel=channel)
    recogniser.save(out)
    print(f"Learned {len(recogniser.words)} labels from {len(examples)} recordings: {' '.join(recogniser.words)}")
    return 0
