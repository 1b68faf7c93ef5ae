"""Tell whether a user has changed one of our files, and keep it if so."""

import filecmp
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


@contextmanager
def keeping_edits(path: Path, written: str, notes: list[str]) -> Iterator[None]:
    """Around the replacing of a file whose checksum was `written`, or empty. A changed one gets another name."""
    if not path.exists() or checksum(path) == written:
        yield
        return
    names = (path.with_name(f"{path.stem}.edited-{number}{path.suffix}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    shutil.copy2(path, kept)
    try:
        yield
    finally:
        if filecmp.cmp(path, kept, shallow=False):
            kept.unlink()
        else:
            notes.append(f"{path.name} {'had' if written else 'may have'} been edited, and is kept as {kept}.")
