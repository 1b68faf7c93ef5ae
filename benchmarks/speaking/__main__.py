"""Measure synthesis and recognition, and write docs/measurements/synthesis-and-recognition.md."""

import argparse
from pathlib import Path

from benchmarks.speaking import takes, vowels

ROOT = Path(__file__).resolve().parents[2]
HEADING = """# Synthesis and recognition: measured figures

`python -m benchmarks.speaking` writes this page, with the default speech model. It needs Hillenbrand's recordings.
Speeds are in [Performance](performance.md).
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ROOT.parent / "shared" / "data" / "hillenbrand"
    parser.add_argument("--data", type=Path, default=default, help="the folder that holds wav/m01ae.wav and the rest")
    parser.add_argument("--tune", action="store_true", help="print the baseline's best settings, and write nothing")
    arguments = parser.parse_args()
    if not (arguments.data / "wav").is_dir():
        parser.error(f"there is no folder {arguments.data / 'wav'}: give --data")
    if arguments.tune:
        return vowels.tune(arguments.data)
    synthesis, decoding = takes.report()
    page = "\n".join([HEADING, synthesis, vowels.report(arguments.data), decoding])
    (ROOT / "docs/measurements/synthesis-and-recognition.md").write_text(page, encoding="utf-8")
    print(page)


main()
