"""Measure formants and vocal tract shapes in recordings, and in the tokens of their TextGrids."""

import argparse
import sys
from pathlib import Path
from typing import Any

from statespeech.cli.options import add_channel, add_dictionary, add_inputs, add_running, add_speech_model, expanded
from statespeech.corpus import Settings, measure
from statespeech.speech import Selection
from statespeech.speech.models.speech_model import METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_inputs(add)
    add("--out", required=True, type=Path, metavar="DIR", help="where to write; a run into the same folder resumes")

    add = parser.add_argument_group("tracking").add_argument
    add_speech_model(add)
    add("--method", choices=METHODS, help="default: the model's own")
    add_channel(add)
    add("--seed", type=int, default=0, help="for the particle methods")

    add = parser.add_argument_group("tokens", "By default, every labelled interval of the phone tiers.").add_argument
    add("--textgrids", type=Path, metavar="DIR", help="where the TextGrids are, if not among the recordings")
    add("--tier", action="append", default=[], help="a tier's name, or its number from 1; may be repeated")
    add("--word-tier", metavar="TIER", help="the tier that fills the word column")
    add("--labels", nargs="+", action="extend", default=[], metavar="LABEL", help="measure these labels")
    add("--label-pattern", metavar="REGEX", help="measure the labels that match this in full")
    add("--vowels", action="store_true", help="measure the vowels of ARPAbet, IPA and X-SAMPA")

    add = parser.add_argument_group("more outputs").add_argument
    add("--plot", action="store_true", help="a picture of each recording, and a vowel chart of the tokens")
    add("--html", action="store_true", help="a page that plays each recording with a moving tract")
    add("--span", nargs=2, type=float, metavar=("START", "END"), help="the seconds that pictures and pages show")
    add("--praat", action="store_true", help="a Praat Formant file for each recording")

    add = parser.add_argument_group("alignment").add_argument
    add("--align", action="store_true", help="first align the recordings that have a transcript and no phone tier")
    add_dictionary(add)

    add_running(parser.add_argument_group("running").add_argument)


def run(inputs: list[str], out: Path, span: list[float] | None, quiet: bool, **options: Any) -> int:
    selection = Selection(*map(options.pop, ("tier", "word_tier", "labels", "label_pattern", "vowels")))
    running = {name: options.pop(name) for name in ("textgrids", "workers", "scheduler")}
    settings = Settings(selection=selection, span=(span[0], span[1]) if span else None, **options)
    report = measure(expanded(inputs), out, settings, progress=not quiet, **running)
    print(report, file=sys.stderr)
    return 1 if report.failures else 0
