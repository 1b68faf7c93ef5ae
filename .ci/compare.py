"""Fail unless two runs of examples.py wrote the same files, with the same words and numbers in their text."""

import argparse
import csv
import re
import sys
from decimal import Decimal
from pathlib import Path

NUMBER = re.compile(r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
# Relative tolerances for steady and for sensitive numbers. Another processor rounds float32 differently. A change of
# 1e-7 in the samples moves a doubtful formant by 0.1% and its deviation by 3%. A particle filter may resample
# otherwise, as with a new seed, and the formants that the README prints differ by 4% between seeds.
SAME_PROCESSOR, OTHER_PROCESSOR = (1e-5, 1e-5), (0.003, 0.05)


def numbers_agree(expected, found, tolerance):
    """Rounding can move the last digit by one, unless both are whole numbers."""
    a, b = Decimal(expected), Decimal(found)
    exponent = min(a.as_tuple().exponent, b.as_tuple().exponent)
    return abs(a - b) <= max(Decimal(10) ** exponent if exponent else 0, tolerance * abs(float(a)))


def texts_agree(expected, found, tolerance):
    a, b = NUMBER.split(expected), NUMBER.split(found)
    words = [[word.strip() for word in parts[::2]] for parts in (a, b)]
    return words[0] == words[1] and all(numbers_agree(*pair, tolerance) for pair in zip(a[1::2], b[1::2]))


def texts(path):
    """Each cell of a table with its column's name, or each line of another file."""
    lines = path.read_text(encoding="utf-8").splitlines()
    if path.suffix == ".csv":
        return [cell for row in csv.DictReader(lines) for cell in row.items()]
    return [("", line) for line in lines]


def files(folder):
    return {path.relative_to(folder) for suffix in ("csv", "txt", "png") for path in folder.rglob(f"*.{suffix}")}


def differences(expected, found, for_steady, for_sensitive):
    yield from (f"Only one run wrote {name}." for name in files(expected) ^ files(found))
    for name in sorted(name for name in files(expected) & files(found) if name.suffix != ".png"):
        ours, theirs = texts(expected / name), texts(found / name)
        if [column for column, _ in ours] != [column for column, _ in theirs]:
            yield f"{name} has other rows or columns."
            continue
        for (column, a), (_, b) in zip(ours, theirs):
            is_sensitive = column.endswith("_sd") or name.name == "printed.txt"
            if not texts_agree(a, b, for_sensitive if is_sensitive else for_steady):
                yield f"{name} {column}: expected {a!r}, found {b!r}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expected", type=Path)
    parser.add_argument("found", type=Path)
    parser.add_argument("--other-processor", action="store_true")
    arguments = parser.parse_args()
    if not files(arguments.expected):
        sys.exit(f"{arguments.expected} has no results to compare with.")
    tolerances = OTHER_PROCESSOR if arguments.other_processor else SAME_PROCESSOR
    if report := list(differences(arguments.expected, arguments.found, *tolerances)):
        sys.exit("\n".join([*report[:30], f"{len(report)} differences."]))
    print(f"The {len(files(arguments.found))} files agree.")
