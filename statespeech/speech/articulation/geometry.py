"""From a posture to an area function.

Each section has a gap, from the tongue or lower lip to the wall opposite. The tongue's body and root and the larynx
each add a fixed profile to it, as in Maeda's linear model. The tip and the lips then take over the sections around
them. Places are section numbers, from 0 at the glottis: the uvula is near 16, the soft palate 19, the hard palate 23,
the alveolar ridge 27 and the lips 31.

The profiles are our own, drawn after the vowels measured by Story, Titze & Hoffman (1996, 1998), Story (2008) and
Fant (1960). Every function here keeps float32 as float32.
"""

import numpy as np

from statespeech.speech.acoustics.shapes import SECTIONS
from statespeech.speech.articulation.articulators import INDEX, SHAPING

LENGTH = 17.0  # cm, at rest and at size 0
LENGTHENING = 1.8  # cm for each cm of protrusion, since the larynx falls as the lips round
AREA_PER_GAP = 2.0  # cm² for a gap of 1 cm; the area goes as the gap's square
SOFTNESS = 0.12  # cm over which tissue yields on contact
CLOSED_AREA = 0.01  # cm²
RIDGE, TIP_REACH = 27.0, 2.2  # the tip's place at `tip_front` 0, and the sections that it carries on each side
LIP_WIDTH, LIP_NARROWING = 1.1, 0.8  # the lips' gap for each cm of aperture, and the fall in its log with protrusion

_PLACES = np.arange(SECTIONS)
# The gap at rest, and its change for each cm of an articulator, at sections 0, 2, ... 32.
# fmt: off
_PROFILES = {
    "rest":         [.42, .40, .60, 1.02, .90, .95, 1.08, 1.10, 1.0, .88, .88, 1.02, 1.22, 1.36, 1.32, 1.2, 1.2],
    "body_height":  [0.0, .05, .30, .52, .62, .56, .36, .06, -.30, -.68, -.90, -.88, -.72, -.50, -.30, -.1, 0.0],
    "body_front":   [0.0, 0.0, 0.0, .10, .28, .46, .56, .54, .42, .18, -.18, -.56, -.82, -.82, -.55, -.2, 0.0],
    "root_front":   [0.0, .05, .35, .80, 1.0, .90, .55, .15, -.10, -.15, -.05, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    "larynx_width": [.80, .80, .80, -.2, -.4, -.1, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    "tip_front":    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -.2, -.5, -.3, 0.0],
}
# fmt: on
_LIPS = np.interp(_PLACES, [27, 28, 29, 30], [0.0, 0.1, 0.55, 1.0])  # their share in each section's gap


def _profile(name: str) -> np.ndarray:
    return np.interp(_PLACES / 2, np.arange(17), _PROFILES[name]) if name in _PROFILES else np.zeros(SECTIONS)


_AT_REST = _profile("rest")
_SLOPES = np.array([_profile(name) for name in INDEX][:SHAPING])


def area_function(postures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The areas (..., 32) in cm², glottis first, and the length (...) in cm, of postures (..., 11)."""
    return areas(gaps(postures)), length(postures)


def gaps(postures: np.ndarray) -> np.ndarray:
    """(..., 32) in cm. A gap is negative where an articulator presses on the wall."""
    dtype = np.result_type(postures, np.float32)
    aperture, protrusion, tip_height, tip_front = (
        postures[..., INDEX[name], None] for name in ("lip_aperture", "lip_protrusion", "tip_height", "tip_front")
    )
    gap = postures[..., :SHAPING] @ _SLOPES.astype(dtype) + _AT_REST.astype(dtype)
    from_tip = (_PLACES.astype(dtype) - RIDGE - tip_front * (SECTIONS / LENGTH)) / TIP_REACH
    gap += (-tip_height - gap) / (1 + from_tip**2 * (0.5 + 0.5 * from_tip**2))
    # Written so that the lips' own sections are exactly equal, and rounding cannot choose the narrowest.
    lips = _LIPS.astype(dtype)
    return (1 - lips) * gap + lips * (LIP_WIDTH * aperture * np.exp(-LIP_NARROWING * protrusion))


def areas(gap: np.ndarray) -> np.ndarray:
    """The areas in cm² of sections with these gaps."""
    opening = (gap + np.sqrt(gap**2 + SOFTNESS**2)) / 2
    return CLOSED_AREA + AREA_PER_GAP * opening**2


def length(postures: np.ndarray) -> np.ndarray:
    """(...) in cm."""
    return LENGTH * np.exp(postures[..., INDEX["size"]] + LENGTHENING / LENGTH * postures[..., INDEX["lip_protrusion"]])
