"""Write a file whole or not at all."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a hidden path beside `path` to write to, and move it into place only if the writing succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_prefix(path)}.{os.urandom(6).hex()}.partial")
    try:
        yield partial
        try:
            partial.replace(path)
        except PermissionError as error:
            raise PermissionError(f"Cannot replace {path}: if it is open in Excel, close it and run again.") from error
    finally:
        partial.unlink(missing_ok=True)


def remove_partial(path: Path) -> None:
    """Remove what a process left behind if it was killed while writing `path`."""
    for partial in path.parent.glob(f"{_prefix(path)}.*.partial"):
        partial.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    """The name itself could make the hidden one too long."""
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"
