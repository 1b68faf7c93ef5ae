"""Where each sound sends the articulators, from its phonetic features.

A target is a mean and a spread for each articulator: how it would lie if the sound were held. A sound names only the
articulators that it needs. The rest keep their whole range about rest, which is what lets neighbours move them.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from statespeech.speech.articulation.articulators import INDEX, RANGE, REST
from statespeech.speech.articulation.phonetics import Consonant, Segment, Vowel, segments
from statespeech.speech.hearing.inventory import PHONES, STAGES

type Gesture = dict[str, tuple[float, float]]  # the mean and spread of some articulators

UNRELEASED = "\u031a"

# The unrounded vowels at the corners of the chart, and how closely a vowel keeps to its place.
# fmt: off
_CORNERS = {        # close front, close back, open front, open back, spread
    "lip_aperture":   (0.65,  0.60,  1.10,  1.15, 0.18),
    "lip_protrusion": (-.15,  0.00, -0.15,  0.00, 0.16),
    "tip_height":     (-.50, -1.25, -1.25, -1.50, 0.25),
    "body_height":    (0.38,  0.58, -0.38, -0.40, 0.20),
    "body_front":     (0.52, -0.60,  0.30, -0.52, 0.22),
    "root_front":     (0.02, -0.08, -0.20, -0.10, 0.09),
}
# fmt: on
_ROUNDED_APERTURE, _ROUNDED_PROTRUSION = (0.72, 0.62), (0.35, 0.65)  # a factor, and cm; for open and close vowels

#: For each place, the articulator that makes the constriction with its position at contact and its way of opening,
#: and then what the others must do. The jaw carries the lower lip up with the tongue's tip.
_PLACES: dict[str, tuple[str, float, int, Gesture]] = {
    "bilabial": ("lip_aperture", 0.0, 1, {}),
    "labiodental": ("lip_aperture", -0.05, 1, {"lip_protrusion": (-0.15, 0.2)}),
    "dental": (
        "tip_height",
        0.0,
        -1,
        {"tip_front": (0.7, 0.15), "body_height": (-0.1, 0.25), "body_front": (0.1, 0.25), "lip_aperture": (0.7, 0.22)},
    ),
    "alveolar": (
        "tip_height",
        0.0,
        -1,
        {"tip_front": (0.0, 0.15), "body_height": (0.05, 0.25), "body_front": (0.08, 0.25), "lip_aperture": (0.6, 0.2)},
    ),
    "postalveolar": (
        "tip_height",
        0.0,
        -1,
        {
            "tip_front": (-0.7, 0.15),
            "body_height": (0.25, 0.2),
            "body_front": (0.35, 0.2),
            "lip_protrusion": (0.35, 0.2),
            "lip_aperture": (0.7, 0.2),
        },
    ),
    "retroflex": ("tip_height", 0.0, -1, {"tip_front": (-1.2, 0.2), "body_front": (-0.1, 0.3)}),
    "palatal": (
        "body_height",
        0.7,
        -1,
        {"body_front": (0.7, 0.15), "tip_height": (-0.55, 0.25), "lip_aperture": (0.65, 0.22)},
    ),
    "velar": (
        "body_height",
        1.0,
        -1,
        {"body_front": (0.15, 0.3), "tip_height": (-1.0, 0.3), "lip_aperture": (0.7, 0.25)},
    ),
    "uvular": ("body_height", 1.0, -1, {"body_front": (-1.0, 0.2), "tip_height": (-1.2, 0.3)}),
    "pharyngeal": ("root_front", -0.45, 1, {"body_height": (-0.4, 0.15), "body_front": (-0.55, 0.15)}),
}
#: For each manner, the gap at the constriction in cm, and its spread. A closure aims past contact.
_MANNERS = {
    "stop": (-0.15, 0.1),
    "nasal": (-0.12, 0.1),
    "tap": (0.05, 0.12),
    "trill": (0.05, 0.1),
    "fricative": (0.15, 0.08),
    "lateral": (0.3, 0.16),  # the gap stands for the channels beside the tongue
    "approximant": (0.33, 0.12),
    "release": (0.22, 0.12),
}
_VOICED, _VOICELESS = {"glottis": (0.0, 0.12)}, {"glottis": (1.0, 0.2)}
_SEALED, _ORAL, _NASAL = {"velum": (0.0, 0.1)}, {"velum": (0.1, 0.25)}, {"velum": (1.0, 0.15)}
_ROUNDED = {"lip_protrusion": (0.7, 0.15), "lip_aperture": (0.35, 0.12)}
#: English /r/ narrows the tube at the lips, the palate and the pharynx, each of which lowers F3.
_RHOTIC = {
    "tip_height": (-0.4, 0.15),
    "tip_front": (-1.4, 0.25),
    "body_height": (0.0, 0.25),
    "body_front": (-0.1, 0.25),
    "root_front": (-0.25, 0.1),
    "lip_aperture": (0.55, 0.18),
    "lip_protrusion": (0.3, 0.2),
}
#: Diacritics that add a gesture,
_ADDED: dict[str, Gesture] = {
    "̃": _NASAL,
    "̥": _VOICELESS,
    "̊": _VOICELESS,
    "̬": _VOICED,
    "̤": {"glottis": (0.4, 0.2)},  # breathy
    "̰": {"glottis": (-0.5, 0.2)},  # creaky
    "ʼ": {"glottis": (-1.0, 0.2)},  # ejective
    "̪": {"tip_front": (0.6, 0.15)},  # dental
    "˞": _RHOTIC,
    "ʷ": _ROUNDED,
    "ʲ": {"body_height": (0.45, 0.18), "body_front": (0.6, 0.18)},
    "ˠ": {"body_height": (0.05, 0.25), "body_front": (-0.7, 0.25), "lip_aperture": (0.7, 0.22)},
    "ˤ": {"body_front": (-0.5, 0.2), "root_front": (-0.3, 0.08)},
}
#: and those that shift a vowel's height, frontness and rounding.
_SHIFTS = {
    "̝": (0.15, 0.1, 0),  # raised
    "̞": (-0.15, 0, 0),  # lowered
    "̟": (0, 0.15, 0),  # advanced
    "̠": (0, -0.15, 0),  # retracted
    "̹": (0, -0.15, 0.2),  # more rounded
    "̜": (0, 0, -0.4),  # less rounded
}


def stages(sounds: Sequence[Segment]) -> tuple[Segment, Segment, Segment]:
    """What is said at the beginning, middle and end of a phone with one, two or three sounds."""
    first, last = sounds[0], sounds[-1]
    if isinstance(first, Consonant) and first.manner == "stop":
        if len(sounds) == 1 and UNRELEASED not in first.marks:
            last = first._replace(manner="release")
        elif isinstance(last, Consonant) and last.manner == "fricative":  # an affricate closes where it will hiss
            first = last._replace(manner="stop")
    return first, sounds[1] if len(sounds) > 2 else first, last


def stage_targets(sounds: Sequence[Segment]) -> np.ndarray:
    """(STAGES, 2, 11): the means and spreads of a phone's stages. With no sounds, every articulator is free."""
    if not sounds:
        return np.array([_table({})] * STAGES)
    start, middle, end = (_table(_gesture(sound)) for sound in stages(sounds))
    if len(sounds) == 2 and isinstance(sounds[0], Vowel):  # a diphthong is under way by then
        middle = 0.6 * start + 0.4 * end
    return np.array([start, middle, end])


@cache
def regime_targets() -> np.ndarray:
    """(REGIMES, 2, 11): the means and spreads of every regime of the phone chain."""
    table = np.concatenate([stage_targets(segments(phone, arpabet=True)) for phone in PHONES])
    table.flags.writeable = False
    return table


def _table(gesture: Gesture) -> np.ndarray:
    table = np.array([REST, RANGE])
    for name, target in gesture.items():
        table[:, INDEX[name]] = target
    return table


def _gesture(sound: Segment) -> Gesture:
    gesture = _vowel(sound) if isinstance(sound, Vowel) else _consonant(sound)
    # A secondary articulation leaves the constriction itself alone.
    kept = _PLACES[sound.place][0] if isinstance(sound, Consonant) and sound.place in _PLACES else ""
    for mark in sound.marks:
        gesture |= {name: target for name, target in _ADDED.get(mark, {}).items() if name != kept}
    return gesture


def _vowel(vowel: Vowel) -> Gesture:
    shifts = [_SHIFTS[mark] for mark in vowel.marks if mark in _SHIFTS]
    height, front, rounding = np.sum([vowel[:3], *shifts], axis=0)
    shares = np.outer([height, 1 - height], [front, 1 - front]).ravel()
    means = {name: float(shares @ row[:4]) for name, row in _CORNERS.items()}
    means["lip_aperture"] *= np.interp(height, (0, 1), _ROUNDED_APERTURE) ** rounding
    means["lip_protrusion"] += np.interp(height, (0, 1), _ROUNDED_PROTRUSION) * rounding
    shape = {name: (means[name], row[4]) for name, row in _CORNERS.items()}
    return shape | {"tip_front": (0.0, 0.3)} | _VOICED | _ORAL


def _consonant(consonant: Consonant) -> Gesture:
    place, manner, voiced, _ = consonant
    if place == "glottal":
        return _ORAL | {"glottis": (0.4 if voiced else 0.9 if manner == "fricative" else -1.0, 0.2)}
    velum = _NASAL if manner == "nasal" else _SEALED if manner in ("stop", "release", "fricative") else _ORAL
    source = velum | (_VOICED if voiced else _VOICELESS)
    if (place, manner) == ("postalveolar", "approximant"):
        return source | _RHOTIC
    articulator, contact, opening, others = _PLACES[place]
    gap, spread = _MANNERS[manner]
    gesture = source | others | {articulator: (contact + opening * gap, spread)}
    if (place, manner) == ("velar", "approximant"):
        gesture |= {"body_height": (0.6, 0.16), "body_front": (-0.7, 0.2), "tip_height": (-1.3, 0.3)}
    return gesture
