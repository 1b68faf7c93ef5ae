"""The `statespeech` command. Each subcommand is a module with `add_arguments(parser)` and `run(**arguments)`."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from statespeech.kernels import on_first_compilation

COMMANDS = ("track", "align", "synth", "resynth", "learn", "recognise", "decode", "rebuild")
INTERRUPTED = 130
COMPILING = "Compiling for this machine. This happens once, and takes up to half a minute."


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    atexit.register(gc.freeze)  # collecting Numba's objects on the way out would take a sixth of a short run
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it has an encoding without IPA
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = argparse.ArgumentParser("statespeech", description="Track the vocal tract in recorded speech.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"statespeech.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = vars(parser.parse_args(argv))
    try:
        with on_first_compilation(lambda: print(COMPILING, file=sys.stderr)):
            return arguments.pop("run")(**arguments)
    except (ValueError, OSError, ImportError) as error:
        print(f"statespeech: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("statespeech: interrupted.", file=sys.stderr)
        return INTERRUPTED
