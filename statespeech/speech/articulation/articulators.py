"""The named articulators. A posture (..., 11) holds them in this order, with the speaker's size among them.

Distances are in the cm of a 17 cm tract, whatever the speaker's size. An articulator may pass the point of contact,
which stands for pressing harder.
"""

from typing import NamedTuple

import numpy as np


class Articulator(NamedTuple):
    rest: float  #: where it is in a neutral vowel
    range: float  #: its standard deviation about that, when no phone needs it
    seconds: float  #: the time constant with which it then returns to rest


#: Those that shape the tube come first, so that h reads only the leading states.
POSTURE = {
    "lip_aperture": Articulator(0.7, 0.35, 0.1),  # cm between the lips, which touch at 0
    "lip_protrusion": Articulator(0.0, 0.35, 0.2),  # cm forward; spread lips are negative
    "tip_height": Articulator(-1.0, 0.5, 0.1),  # cm up; the tongue's tip touches the roof of the mouth at 0
    "tip_front": Articulator(0.0, 0.45, 0.15),  # cm forward of the alveolar ridge
    "body_height": Articulator(0.0, 0.45, 0.15),  # cm up; the tongue's body meets the palate near 1
    "body_front": Articulator(0.0, 0.45, 0.15),  # cm forward
    "root_front": Articulator(0.0, 0.14, 0.2),  # cm forward of where the body alone would put the tongue's root
    "larynx_width": Articulator(0.0, 0.08, 0.5),  # cm by which the tube just above the glottis is wider than usual
    "size": Articulator(-0.1, 0.13, 20.0),  # the natural logarithm of the speaker's scale
    "velum": Articulator(0.2, 0.4, 0.15),  # 0 seals the nose, and 1 opens it as for a nasal
    "glottis": Articulator(0.2, 0.4, 0.08),  # 0 is voicing, 1 is open as for /s/, and -1 is pressed shut
}
INDEX = {name: number for number, name in enumerate(POSTURE)}
ARTICULATORS = tuple(name for name in POSTURE if name != "size")
SHAPING = INDEX["velum"]  # how many shape the tube
REST, RANGE, SECONDS = np.array(list(POSTURE.values())).T


def posture(**positions: float) -> np.ndarray:
    """The posture (11,) with these articulators moved, and the others at rest."""
    if unknown := positions.keys() - POSTURE.keys():
        raise ValueError(f"There is no articulator {min(unknown)!r}: choose from {', '.join(POSTURE)}.")
    return np.array([positions.get(name, articulator.rest) for name, articulator in POSTURE.items()])
