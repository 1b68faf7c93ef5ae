"""The synthesiser's articulators: cosine modes of the tract's log area, about a tube with a narrow larynx."""

import numpy as np
from numpy.typing import ArrayLike

from statespeech.speech.acoustics.tube import resonances

MODES, SECTIONS = 8, 24
PLACES = (np.arange(SECTIONS) + 0.5) / SECTIONS  # from the glottis at 0 to the lips at 1
NEUTRAL = np.log(2.5) + np.interp(PLACES, [0.05, 0.2], [-0.7, 0.0])
#: (MODES, SECTIONS). Finer modes are weaker, so the smallest movement that reaches a target is also a smooth one.
BASIS = np.cos(np.pi * np.arange(1, MODES + 1)[:, None] * PLACES) / np.arange(1, MODES + 1)[:, None] ** 0.5
TOLERANCE = 1e-3  # in log frequency


def tract_areas(articulators: np.ndarray) -> np.ndarray:
    """Areas (..., SECTIONS) in cm², glottis first, for articulators (..., MODES)."""
    return np.exp(NEUTRAL + articulators @ BASIS)


def log_formants(articulators: np.ndarray, length: float, count: int = 3) -> np.ndarray:
    """The logarithms (..., count) of the lowest resonances in Hz."""
    return np.log(resonances(tract_areas(articulators), length, count)[0])


def linearise(articulators: np.ndarray, length: float, count: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """`log_formants` at one posture (MODES,), and their Jacobian (count, MODES)."""
    step = 1e-3
    values = log_formants(articulators + step * np.eye(MODES + 1, MODES, -1), length, count)
    return values[0], (values[1:] - values[0]).T / step


def posture_for_formants(formants: ArrayLike, length: float) -> np.ndarray:
    """The articulators (MODES,) nearest to neutral that give these lowest resonances, in Hz."""
    goal = np.log(formants)
    posture = np.zeros(MODES)
    for _ in range(60):
        reached, jacobian = linearise(posture, length, len(goal))
        step = np.linalg.pinv(jacobian) @ (goal - reached + 0.3 * jacobian @ posture) - 0.3 * posture
        if np.abs(goal - reached).max() < TOLERANCE and np.abs(step).max() < 0.02:
            return posture
        posture += step * 0.4 / max(np.abs(step).max(), 0.4)
        if np.abs(posture).max() > 6:
            break
    wanted = ", ".join(f"{hertz:g}" for hertz in np.asarray(formants))
    raise ValueError(f"no shape of a {length:g} cm tract resonates at {wanted} Hz")


def posture_for_areas(areas: ArrayLike) -> np.ndarray:
    """The articulators (MODES,) that best fit an area function of equal sections, whatever its overall size."""
    log_areas = np.log(areas)
    shape = np.interp(PLACES, (np.arange(len(log_areas)) + 0.5) / len(log_areas), log_areas)
    return np.linalg.lstsq(BASIS.T, shape - NEUTRAL, rcond=None)[0]
