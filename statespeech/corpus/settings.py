"""How a corpus is measured, and the digests that tell when that has changed."""

import hashlib
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from statespeech import speech
from statespeech.corpus.edits import checksum
from statespeech.speech.measurement.selection import Selection
from statespeech.speech.models.files import model_path


@dataclass(frozen=True)
class Settings:
    """How to measure a corpus, and what to write besides the tables."""

    model: str | Path | None = None  #: a shipped name or a model file
    method: Any = None
    channel: int | str | None = None
    seed: int = 0
    selection: Selection = field(default_factory=Selection)
    praat: bool = False  #: write Praat Formant files
    plot: bool = False  #: write a picture of each recording, and a vowel chart
    html: bool = False  #: write a page that plays each recording
    span: tuple[float, float] | None = None  #: the seconds that pictures and pages show
    align: bool = False  #: first align the recordings that have a transcript and no phone tier
    dictionary: str | Path | None = None  #: a file of pronunciations for that

    def __post_init__(self) -> None:
        if self.span and not 0 <= self.span[0] < self.span[1]:
            raise ValueError(f"The span to draw must run forward from 0 s or later, got {self.span}.")
        if self.dictionary and not self.align:
            raise ValueError("A dictionary is used only for alignment: add --align, or align=True.")

    @property
    def extensions(self) -> list[str]:
        """Those of each recording's outputs."""
        return [".csv", *[".Formant"] * self.praat, *[".png"] * self.plot, *[".html"] * self.html]


@cache
def code_digest() -> str:
    """The same on every system that has this release."""
    package = Path(speech.__file__).parents[1]
    return digest(sorted(path.read_text(encoding="utf-8") for path in package.rglob("*.py")))


def settings_digest(settings: Settings) -> str:
    """Changes whenever the measurements could: with the settings, the model's weights or the code."""
    contents = code_digest(), checksum(model_path(settings.model))
    method = speech.load_model(settings.model).choose(settings.method)
    chosen = asdict(settings.selection)
    return digest([contents, method, settings.channel, settings.seed, chosen, settings.span])


def digest(value: object) -> str:
    """A short hash of a value's text."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]
