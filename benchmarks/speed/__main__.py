"""Time every feature beside its peer on one core, and write docs/performance.md."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path


def main() -> None:
    topics = [
        found.name[5:] for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.name[:5] == "rows_"
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=topics, help="print these topics, and write nothing")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before any library counts the cores

    from benchmarks.speed.race import run

    for topic in arguments.only or topics:
        for race in importlib.import_module(f"benchmarks.speed.rows_{topic}").races():
            theirs, ours = run(race)
            print(f"{race.name:60} ours {ours * 1e3:9.3f} ms", f"{theirs / ours:7.2f}x {race.peer}" if theirs else "")


main()
