"""The pieces of the page."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

PAGE = Path(__file__).parents[2] / "docs/measurements/richards.md"
FIGURES = PAGE.with_suffix("")


class Section(NamedTuple):
    title: str
    claims: list[tuple[str, str, str]]  # the paper's claim, our verdict and our figure
    blocks: list[str]  # paragraphs, tables and pictures


def verdict(holds: bool, partly: bool = False) -> str:
    return "Yes" if holds else "**Partly**" if partly else "**No**"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


@contextmanager
def figure(name: str, width: float, height: float, colours: int = 48) -> Iterator[Figure]:
    """A figure that is saved beside the page, with a palette so that it is small."""
    with rc_context({"font.size": 9, "axes.titlesize": 9, "legend.frameon": False}):
        drawing = Figure((width, height), dpi=90, layout="constrained")
        yield drawing
        FIGURES.mkdir(exist_ok=True)
        drawing.savefig(FIGURES / name)
    picture = Image.open(FIGURES / name).convert("RGB")
    picture.quantize(colours, Image.Quantize.MAXCOVERAGE).save(FIGURES / name, optimize=True)
