"""Align English recordings to their transcripts, and write TextGrids of words and phones."""

import argparse
import sys
from pathlib import Path
from typing import Any

from statespeech.cli.options import add_channel, add_dictionary, add_inputs, add_running, expanded
from statespeech.corpus import align


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_inputs(add)
    add("--out", required=True, type=Path, metavar="DIR", help="where to write; a TextGrid there is never replaced")
    add_dictionary(add)
    add_channel(add)
    add("--model", type=Path, metavar="FILE", help="a file from `statespeech rebuild ramsay`")
    add_running(parser.add_argument_group("running").add_argument)


def run(inputs: list[str], out: Path, quiet: bool, **options: Any) -> int:
    report = align(expanded(inputs), out, progress=not quiet, **options)
    print(report, file=sys.stderr)
    return 1 if report.failures else 0
