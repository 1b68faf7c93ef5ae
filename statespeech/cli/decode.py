"""Recognise the phones of a recording, or place known ones, and write them as a TextGrid."""

import argparse
from pathlib import Path
from typing import Any

from statespeech.cli.options import add_channel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", type=Path, metavar="IN", help="a sound file")
    add("--out", required=True, type=Path, metavar="OUT.TextGrid", help="a new file")
    known = parser.add_mutually_exclusive_group().add_argument
    known("--sequence", metavar="TEXT", help='the phones that were said, such as "S P IY CH": only place them')
    known("--labels", metavar="TEXT", help="the labels to choose among (default: those of --targets, or English)")
    add("--targets", type=Path, metavar="TARGETS.csv", help="your own, as for `statespeech synth`")
    add_channel(add)


def run(audio: Path, out: Path, targets: Path | None, **options: Any) -> int:
    from statespeech.speech.recognition import decode
    from statespeech.speech.synthesis import read_targets

    if out.exists():  # a TextGrid may hold hours of someone's corrections
        raise ValueError(f"{out} exists: delete it, or choose another --out.")
    decoding = decode(audio, targets=read_targets(targets) if targets else None, **options)
    decoding.save(out)
    print(*decoding.labels)
    return 0
