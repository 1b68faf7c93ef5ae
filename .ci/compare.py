"""Fail unless two runs of examples.py wrote the same files, with the same words and numbers in their text.

Usage: python compare.py EXPECTED FOUND
"""

import re
import sys
from decimal import Decimal
from pathlib import Path

NUMBER = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?)")  # whole numbers count as words, so they must be equal
RELATIVE = Decimal("1e-5")  # for numbers that are printed in full: some kernels work in float32


def agree(expected, found):
    """Rounding can move the last digit by one."""
    a, b = Decimal(expected), Decimal(found)
    last_digit = Decimal(10) ** min(a.as_tuple().exponent, b.as_tuple().exponent)
    return abs(a - b) <= max(last_digit, RELATIVE * abs(a))


def lines_agree(expected, found):
    a, b = (NUMBER.split(line.replace(" ", "")) for line in (expected, found))
    return a[::2] == b[::2] and all(map(agree, a[1::2], b[1::2]))


def files(folder):
    return {path.relative_to(folder) for suffix in ("csv", "txt", "png") for path in folder.rglob(f"*.{suffix}")}


def differences(expected, found):
    yield from (f"Only one run wrote {name}." for name in files(expected) ^ files(found))
    for name in sorted(files(expected) & files(found)):
        if name.suffix != ".png":
            lines = ((folder / name).read_text(encoding="utf-8").splitlines() for folder in (expected, found))
            yield from (f"{name}:\n- {a}\n+ {b}" for a, b in zip(*lines, strict=True) if not lines_agree(a, b))


if __name__ == "__main__":
    expected, found = map(Path, sys.argv[1:])
    if not files(expected):
        sys.exit(f"{expected} has no results to compare with.")
    if report := "\n".join(differences(expected, found)):
        sys.exit(report)
    print(f"The {len(files(found))} files agree.")
