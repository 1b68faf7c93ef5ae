"""Speak a score of vowels and glides: any number of takes, each as sound, trajectories and a TextGrid."""

import argparse
from pathlib import Path
from typing import Any

from statespeech.cli.options import progress, protect_inputs, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    score = parser.add_mutually_exclusive_group(required=True).add_argument
    score("score", nargs="?", type=Path, metavar="SCORE.csv", help="columns label, duration (s) and perhaps pitch (Hz)")
    score("--say", metavar="TEXT", help='a score of words label[:seconds[:pitch]], such as "W AY:0.3 sil Y UW"')
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="where to write NAME_001.wav, .csv and .TextGrid")
    add("--takes", type=int, default=1, metavar="N")
    add("--length", type=float, default=17.5, metavar="CM", help="of the tract (default: %(default)s)")
    add("--pitch", type=float, metavar="HZ", help="for a score without pitches (default: one that suits the length)")
    add("--targets", type=Path, metavar="TARGETS.csv", help="your own: columns label, F1, F2, perhaps F3, F4, length")
    add("--variability", type=float, default=1.0, help="scales every random movement (default: 1)")
    add("--seed", type=whole_number, default=0, help="another seed gives other takes (default: 0)")


def run(score: Path | None, say: str, out: Path, takes: int, targets: Path | None, seed: int, **voice: Any) -> int:
    from statespeech.speech.synthesis import Speaker, read_score, read_targets

    if takes < 1:
        raise ValueError(f"Ask for at least one take, not {takes}.")
    speaker = Speaker(targets=read_targets(targets) if targets else {}, **voice)
    plan = speaker.plan(read_score(score) if score else say)
    name = score.stem if score else "take"
    for k in progress(range(takes), "take"):
        stem = out / f"{name}_{k + 1:03}"
        protect_inputs(Path(f"{stem}.csv"), [score, targets])
        speaker.say(plan, (seed, k)).save(stem)
    print(f"Wrote {takes} take{'s' * (takes > 1)} to {out}")
    return 0
