"""What the pictures share."""

from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from statespeech.speech.io.atomic import replacing

FORMANT_COLOURS = ("#e6194b", "#f58c00", "#00a86b", "#2a7fff")


def save(figure: Figure, path: str | PathLike[str]) -> None:
    """Write a figure, whole or not at all, in the format that the path's extension names."""
    with replacing(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:] or "png", dpi=130)


def shown_span(span: tuple[float, float] | None, duration: float, longest: float) -> tuple[float, float]:
    """The seconds to show: those asked for, within the recording, or else its beginning."""
    start, end = span or (0.0, longest)
    if not max(start, 0.0) < min(end, duration):
        raise ValueError(f"There is nothing to draw from {start:g} to {end:g} s in a recording of {duration:.2f} s.")
    return max(start, 0.0), min(end, duration)


def caption(title: str, start: float, end: float, duration: float) -> str:
    """The title, saying so if only a part of the recording is shown."""
    title = title.encode(errors="replace").decode()  # a file's name need not be valid text
    return title if end - start >= duration else f"{title} ({start:.2f} to {end:.2f} s of {duration:.2f} s)".strip()
