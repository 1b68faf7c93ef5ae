"""Find the vowels and glides in a recording of continuous voiced speech, or align known ones, as a TextGrid."""

import argparse
from pathlib import Path

from statespeech.cli.options import add_channel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", type=Path, metavar="IN", help="a sound file")
    add("--out", required=True, type=Path, metavar="OUT.TextGrid", help="a new file")
    known = parser.add_mutually_exclusive_group().add_argument
    known("--sequence", metavar="TEXT", help='what was said, such as "W AY Y UW": only align it')
    known("--labels", metavar="TEXT", help="the labels to choose among (default: those of --targets, or English)")
    add("--targets", type=Path, metavar="TARGETS.csv", help="your own, as for `statespeech synth`")
    add_channel(add)


def run(arguments: argparse.Namespace) -> int:
    from statespeech.speech.recognition import decode
    from statespeech.speech.synthesis import read_targets

    if arguments.out.exists():  # a TextGrid may hold hours of someone's corrections
        raise ValueError(f"{arguments.out} exists: delete it, or choose another --out.")
    targets = read_targets(arguments.targets) if arguments.targets else None
    decoding = decode(
        arguments.audio,
        sequence=arguments.sequence,
        labels=arguments.labels,
        targets=targets,
        channel=arguments.channel,
    )
    decoding.save(arguments.out)
    print(*decoding.labels)
    return 0
