"""Track a recording and speak it again, perhaps with another tract length or pitch."""

import argparse
from pathlib import Path

from statespeech.cli.options import add_channel, add_speech_model, protect_inputs, seed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", type=Path, metavar="IN", help="a sound file")
    add("--out", required=True, type=Path, metavar="OUT.wav")
    add("--length", type=float, metavar="CM", help="the tract's median length (default: as tracked)")
    add("--pitch", type=float, metavar="HZ", help="the median pitch (default: as recorded)")
    add("--draw", action="store_true", help="follow a path drawn from the posterior; each --seed gives another")
    add("--voiced-only", action="store_true", help="silence the unvoiced sounds, which are otherwise copied")
    add("--seed", type=seed, default=0)
    add_speech_model(add)
    add_channel(add)


def run(arguments: argparse.Namespace) -> int:
    from statespeech.speech.synthesis import resynthesise

    if arguments.out.suffix.lower() != ".wav":
        raise ValueError(f"--out must name a .wav file, not {arguments.out}.")
    protect_inputs(arguments.out, [arguments.audio])
    take = resynthesise(
        arguments.audio,
        length=arguments.length,
        pitch=arguments.pitch,
        draw=arguments.draw,
        unvoiced=not arguments.voiced_only,
        model=arguments.model,
        channel=arguments.channel,
        seed=arguments.seed,
    )
    take.write_wav(arguments.out)
    print(f"Wrote {arguments.out}")
    return 0
