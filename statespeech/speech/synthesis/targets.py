"""What each label aims for: the shipped English vowels and glides, and users' own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np

from statespeech.speech.io.csv_reader import read_csv
from statespeech.speech.measurement.labels import composed
from statespeech.speech.synthesis.articulators import posture_for_areas, posture_for_formants
from statespeech.speech.synthesis.sound import check_length

REFERENCE_LENGTH = 17.5  # cm
PAUSE = "sil"


@dataclass(frozen=True)
class Target:
    """A posture, given either by its F1 and F2, and perhaps F3 and F4, in Hz, or by its areas.

    `length` is that of the tract, in cm, in which the formants hold; other speakers take the same shape. Without it
    they hold in the speaker's own tract. `areas` are of equal sections, glottis first, and only their ratios count.
    """

    formants: Sequence[float] | None = None
    length: float | None = None
    areas: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if (self.formants is None) == (self.areas is None):
            raise ValueError("give a target either formants or areas")
        name = "formants" if self.areas is None else "areas"
        values = np.array(getattr(self, name), float, ndmin=1)
        if values.ndim > 1 or len(values) < 2 or not (np.isfinite(values) & (values > 0)).all():
            raise ValueError(f"a target's {name} must be two or more positive numbers, not {values}")
        if name == "formants" and (len(values) > 4 or values[0] < 100 or (np.diff(values) <= 0).any()):
            raise ValueError(f"a target's formants must be two to four rising frequencies over 100 Hz, not {values}")
        if self.length is not None:
            check_length(self.length)
        vars(self)[name] = tuple(values.tolist())

    def posture(self, length: float) -> np.ndarray:
        """The articulators that reach this target in a tract of this length."""
        if self.areas is not None:
            return posture_for_areas(self.areas)
        return posture_for_formants(self.formants or (), self.length or length)


#: A label has one target, or several to pass through in turn.
Targets = Mapping[str, Target | Sequence[Target]]


def _man(*formants: tuple[int, int, int]) -> tuple[Target, ...]:
    return tuple(Target(hertz, REFERENCE_LENGTH) for hertz in formants)


ENGLISH = {
    "IY": _man((300, 2300, 3000)),
    "IH": _man((420, 2000, 2650)),
    "EH": _man((570, 1800, 2550)),
    "AE": _man((680, 1700, 2450)),
    "AA": _man((740, 1150, 2500)),
    "AO": _man((600, 900, 2500)),
    "UH": _man((460, 1100, 2400)),
    "UW": _man((340, 900, 2300)),
    "AH": _man((620, 1250, 2500)),
    "AX": _man((500, 1500, 2500)),
    "ER": _man((470, 1350, 1700)),
    "EY": _man((480, 2000, 2600), (360, 2230, 2800)),
    "OW": _man((530, 960, 2450), (400, 830, 2350)),
    "AY": _man((740, 1250, 2500), (460, 1900, 2600)),
    "AW": _man((740, 1400, 2500), (480, 980, 2400)),
    "OY": _man((530, 850, 2500), (430, 1900, 2600)),
    "W": _man((300, 650, 2250)),
    "Y": _man((260, 2200, 3150)),
    "R": _man((350, 1050, 1500)),
    "L": _man((380, 1000, 2750)),
}
"""General American vowels and glides by their ARPAbet names, in round figures for a man."""
GLIDES = ("W", "Y", "R", "L")
IPA = dict(zip("i ɪ ɛ æ ɑ ɔ ʊ u ʌ ə ɝ eɪ oʊ aɪ aʊ ɔɪ w j ɹ l".split(), ENGLISH, strict=True)) | {"ɚ": "ER"}  # noqa: SIM905


def english_name(label: str) -> str:
    """The key in `ENGLISH` of a label in IPA, or in ARPAbet of either case, with any mark of stress or length."""
    return "AX" if label.upper() == "AH0" else IPA.get(label.strip("ˈˌː:"), label.upper().rstrip("012"))


def read_targets(path: str | PathLike[str]) -> dict[str, list[Target]]:
    """Targets from a CSV file with the columns label, F1, F2, and perhaps F3, F4 and length.

    Successive rows with one label are the stages of a diphthong.
    """
    targets: dict[str, list[Target]] = {}
    for row in read_csv(path, ("label", "f1", "f2"), ("f3", "f4", "length")):
        label = composed(row.text("label"))
        length = row.number("length")
        formants = [row.number(f"f{k}") for k in (1, 2, 3, 4)]
        while formants and formants[-1] is None:
            formants.pop()
        try:
            if label in ("", PAUSE):
                raise ValueError(f"a target needs a label, other than {PAUSE!r}")
            if label in targets and label != next(reversed(targets)):
                raise ValueError(f"{label!r} was given earlier; the stages of a diphthong must be on successive rows")
            targets.setdefault(label, []).append(Target([hertz or np.nan for hertz in formants], length))
        except ValueError as error:
            raise ValueError(f"{row.place}: {error}.") from None
    return targets
