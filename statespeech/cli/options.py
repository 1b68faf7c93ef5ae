"""Options and checks that several subcommands share."""

import argparse
import glob
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from statespeech.speech.models.files import DEFAULT, KINDS


def add_speech_model(add: Callable[..., Any]) -> None:
    add("--model", help=f"{', '.join(KINDS)} or a model file (default: {DEFAULT})")


def add_channel(add: Callable[..., Any]) -> None:
    add("--channel", type=_channel, help="left, right, or a number from 0 (default: the one with the speech)")


def add_dictionary(add: Callable[..., Any]) -> None:
    add("--dictionary", type=Path, metavar="FILE", help="pronunciations in ARPAbet, to add to the CMU dictionary")


def add_running(add: Callable[..., Any]) -> None:
    add("--workers", type=int, metavar="N", help="default: one per core")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster that has this scheduler")
    add("--quiet", action="store_true", help="show no progress bar")


def progress[Item](items: Iterable[Item], unit: str) -> Iterable[Item]:
    """The items, with a progress bar if they take a while and there is a terminal."""
    from tqdm import tqdm

    return tqdm(items, unit=unit, delay=1, disable=None)


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def protect_inputs(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is a folder, or that would replace one of the inputs."""
    if output.is_dir():
        raise ValueError(f"{output} is a folder: give --out the name of a file.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input, and would be overwritten: choose another --out.")


def _channel(text: str) -> int | str:
    if text not in ("left", "right") and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not left, right or a number from 0")
    return int(text) if text.isdecimal() else text


def add_inputs(add: Callable[..., Any]) -> None:
    add("inputs", nargs="+", metavar="IN", help="sound files, or folders to search")


def expanded(names: list[str]) -> list[Path]:
    """Windows' shells leave wildcards to the program. One that matches nothing stays, to be named in an error."""
    matches = ([] if os.path.lexists(name) else glob.glob(name.replace("[", "[[]")) for name in names)
    return [Path(one) for name, found in zip(names, matches) for one in sorted(found) or [name]]
