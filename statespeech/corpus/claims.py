"""Claim the outputs of a whole corpus, such as its tables, so that no file of the user's is taken for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from statespeech.corpus.edits import checksum, keeping_edits
from statespeech.corpus.job import RECORDS


def refuse_to_replace(path: Path) -> None:
    """Raise if a file is in the way."""
    if path.exists():
        raise ValueError(f"{path} was not written by statespeech: move it, or choose another output folder.")


def _claim_of(path: Path) -> Path:
    return path.parent / RECORDS / f"{path.name}.claimed"


def claim(out: Path, name: str, needed: bool) -> Path | None:
    """The path of one of the corpus's own outputs, if this run or an earlier one writes it."""
    marker = _claim_of(out / name)
    if needed and not marker.exists():
        refuse_to_replace(out / name)
        marker.touch()
    return out / name if marker.exists() else None


@contextmanager
def rewriting(path: Path, notes: list[str]) -> Iterator[None]:
    """Around the writing of a claimed output. Its claim holds its checksum."""
    marker = _claim_of(path)
    with keeping_edits(path, marker.read_text(encoding="ascii"), notes):
        yield
    marker.write_text(checksum(path), encoding="ascii")
