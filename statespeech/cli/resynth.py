"""Track a recording and speak it again, perhaps with another tract length or pitch."""

import argparse
from pathlib import Path
from typing import Any

from statespeech.cli.options import add_channel, add_speech_model, protect_inputs, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", type=Path, metavar="IN", help="a sound file")
    add("--out", required=True, type=Path, metavar="OUT.wav")
    add("--length", type=float, metavar="CM", help="the tract's median length (default: as tracked)")
    add("--pitch", type=float, metavar="HZ", help="the median pitch (default: as recorded)")
    add("--draw", action="store_true", help="follow a path drawn from the posterior; each --seed gives another")
    add("--voiced-only", action="store_true", help="silence the unvoiced sounds, which are otherwise copied")
    add("--seed", type=whole_number, default=0)
    add_speech_model(add)
    add_channel(add)


def run(audio: Path, out: Path, voiced_only: bool, **options: Any) -> int:
    from statespeech.speech.synthesis import resynthesise

    if out.suffix.lower() != ".wav":
        raise ValueError(f"--out must name a .wav file, not {out}.")
    protect_inputs(out, [audio])
    resynthesise(audio, unvoiced=not voiced_only, **options).write_wav(out)
    print(f"Wrote {out}")
    return 0
