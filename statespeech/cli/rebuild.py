"""Train the shipped speech models again. Needs the "train" extra."""

import argparse
from importlib import import_module
from pathlib import Path

from statespeech.speech.models.files import KINDS, WEIGHTS, save_model

#: For each shipped file, the module with its `train(seed)`.
TRAINERS = {kind: trainer for kind, (_, trainer) in KINDS.items()}
TRAINERS["pronunciation"] = "statespeech.speech.training.pronunciation.model"
LISTENER = "ramsay"  # the one that learns from recordings, whose `train` also takes their folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(TRAINERS)} (default: all that can be)"
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help=f"for {LISTENER}: speech in LibriSpeech's layout")
    parser.add_argument("--seed", type=int, default=0, help="default: 0; the weights also depend on the machine")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=f"the shipped files are in {WEIGHTS}")


def run(names: list[str], data: Path | None, seed: int, out: Path) -> int:
    if unknown := [name for name in names if name not in TRAINERS]:
        raise ValueError(f"There is no shipped model {unknown[0]!r}: choose from {', '.join(TRAINERS)}.")
    if LISTENER in names and data is None:
        raise ValueError(f"{LISTENER} learns from transcribed speech: give its folder as --data.")
    out.mkdir(parents=True, exist_ok=True)
    for name in names or [name for name in TRAINERS if data or name != LISTENER]:
        path, train = out / f"{name}.npz", import_module(TRAINERS[name]).train
        save_model(path, name, train(seed, data) if name == LISTENER else train(seed))
        print(f"Wrote {path}")
    return 0
