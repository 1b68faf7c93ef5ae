"""A midsagittal outline of the vocal tract, as a function of the articulators.

The tongue and the lips lie at the model's own gap from the wall opposite. The rest is drawn only for orientation: the
model has no jaw, and neither the nose nor the vocal folds have a shape in it.

A point is x + iy, in the cm of a 17 cm tract, with the origin inside the tongue and the face to the left.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from statespeech.speech.acoustics.shapes import SECTIONS
from statespeech.speech.articulation import geometry
from statespeech.speech.articulation.articulators import POSTURE, posture

BOUNDS = (-6.8, 4.4, -7.6, 6.4)  # left, right, bottom and top of the view, which the head and neck run past

#: At some of the geometry's places: the wall, and the direction in degrees in which the gap is measured from it.
_LANDMARKS = {
    0: (2.9 - 6.0j, 180),  # glottis
    3: (3.0 - 4.5j, 180),
    6: (3.3 - 3.0j, 180),
    10: (3.35 - 1.0j, 180),
    13: (3.3 + 0.5j, 187),
    16: (2.75 + 2.0j, 210),  # uvula
    19: (1.4 + 3.15j, 243),  # soft palate
    23: (-1.0 + 3.6j, 273),  # hard palate
    25: (-2.1 + 3.3j, 284),
    27: (-3.05 + 2.65j, 290),  # alveolar ridge
    28: (-3.55 + 2.3j, 292),
    29: (-3.95 + 1.8j, 295),  # the edge of the upper teeth
}
_WALL = CubicSpline(list(_LANDMARKS), [point for point, _ in _LANDMARKS.values()])
_DEGREES = CubicSpline(list(_LANDMARKS), [degrees for _, degrees in _LANDMARKS.values()])
_ROOT, _TEETH = 6, 29  # the places between which the tongue can lie


def outline(articulators: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Each part as a closed polygon (..., points, 2), in the order in which to paint them.

    Articulators (...) that are not named are at rest.
    """
    posture(**dict.fromkeys(articulators, 0.0))  # refuses an unknown name
    columns = np.broadcast_arrays(*(articulators.get(name, usual.rest) for name, usual in POSTURE.items()))
    at = {name: column[..., None] for name, column in zip(POSTURE, columns)}
    gap = np.maximum(geometry.gaps(np.stack(columns, axis=-1)), 0)
    velum = np.clip(at["velum"], 0, 1)
    jaw = -1j * (0.35 * np.maximum(at["lip_aperture"], 0) + 0.3 * np.maximum(-at["tip_height"] - 0.6, 0))
    larynx = -1j * (geometry.LENGTHENING - 1) * at["lip_protrusion"]  # the lips make up the rest of the length
    parts = {
        **_vocal_folds(at["glottis"], larynx),
        **_teeth(jaw),
        **_lips(gap[..., -1:], at["lip_protrusion"], jaw),
        "pharynx": _pharynx(larynx),
        "jaw": _jaw(gap, jaw, larynx),
        "tongue": _tongue(gap, at["tip_front"], velum, jaw),
        "velum": _velum(velum),
        "palate": _palate(),
    }
    return {name: _polygon(points, gap.shape[:-1]) for name, points in parts.items()}


def _inside(places: np.ndarray, distance: ArrayLike = 0.0, velum: ArrayLike = 0.0) -> np.ndarray:
    """The points at a distance from the wall, which sags with the velum."""
    sag = np.interp(places, [9, 16, 18, 22], [0, 0.3, 0.3, 0]) * velum
    return _WALL(places) + (sag + distance) * np.exp(1j * np.radians(_DEGREES(places)))


def _tongue(gap: np.ndarray, tip_front: np.ndarray, velum: np.ndarray, jaw: np.ndarray) -> np.ndarray:
    end = np.clip(geometry.RIDGE + 0.3 + tip_front * SECTIONS / geometry.LENGTH, 22, _TEETH)
    places = _ROOT + (end - _ROOT) * np.linspace(0, 1, 24)
    below, above = (np.take_along_axis(gap, np.nan_to_num(places).astype(int) + k, axis=-1) for k in (0, 1))
    surface = _inside(places, below + (above - below) * (places % 1), velum)
    tip = surface[..., -1:]
    underside = tip + np.array([-0.3 - 0.25j, -0.05 - 0.6j, 0.6 - 0.85j])
    base = np.array([-1.9 + 0.1j, -2.2 - 0.9j, -1.2 - 2.0j]) + jaw
    return _joined(surface, underside, base, [0.6 - 3.1j])


def _velum(velum: np.ndarray) -> np.ndarray:
    underside = _inside(np.arange(23.0, 15, -1), velum=velum)
    raised = np.array([2.95 + 1.45j, 3.3 + 1.75j, 3.4 + 2.6j, 3.4 + 3.5j, 2.5 + 4.1j, 0.8 + 4.15j, -1.1 + 4.15j])
    lowered = np.array([2.6 + 1.1j, 2.85 + 1.2j, 2.8 + 2.1j, 2.35 + 3.0j, 1.6 + 3.65j, 0.6 + 4.05j, -1.1 + 4.15j])
    return _joined(underside, raised + velum * (lowered - raised))


def _palate() -> np.ndarray:
    roof = _inside(np.arange(22.0, 29))
    return _joined(roof, [-4.0 + 2.6j, -4.9 + 2.8j, -4.9 + 3.7j, -4.6 + 4.1j, -2.0 + 4.2j, -0.4 + 4.15j])


def _pharynx(larynx: np.ndarray) -> np.ndarray:
    """The back wall, from the windpipe up, and on over the nasal cavity to the tip of the nose."""
    places = np.arange(0.0, 13, 2)
    wall = _inside(places) + larynx * np.maximum(1 - places / _ROOT, 0)
    cavity = [3.35 + 2.0j, 3.4 + 3.9j, 2.6 + 5.1j, -1.0 + 5.5j, -4.0 + 5.4j, -5.2 + 4.6j, -5.6 + 3.9j]
    nose = [-6.5 + 4.2j, -5.9 + 5.4j, -4.8 + 7.0j, -4.8 + 7.0j]
    return _joined([3.3 - 9j], 3.3 - 6.4j + larynx, wall, cavity, nose, [6 + 9j, 6 - 9j])


def _jaw(gap: np.ndarray, jaw: np.ndarray, larynx: np.ndarray) -> np.ndarray:
    """The front of the larynx, the floor of the mouth, the chin and the neck."""
    places = np.arange(_ROOT + 1.0)
    wall = _inside(places, gap[..., : _ROOT + 1]) + larynx * (1 - places / _ROOT)
    floor = np.array([-1.0 + 0.2j, -2.8 - 0.1j, -3.3 + 0.7j, -4.0 + 0.6j, -4.8 + 0.5j, -4.5 - 0.4j])
    chin = np.array([-5.0 - 1.6j, -4.2 - 2.7j])
    neck = [-0.8 - 3.7j, 0.3 - 4.8j, 0.2 - 6.2j, 0.6 - 9j]
    return _joined([2.0 - 9j], 2.0 - 6.4j + larynx, wall, [1.0 - 2.0j], floor + jaw, chin + jaw, neck)


def _lips(gap: np.ndarray, protrusion: np.ndarray, jaw: np.ndarray) -> dict[str, np.ndarray]:
    """Each is rooted in the face, and they part from a point in front of the upper teeth."""
    meeting = -4.75 + 1.65j - np.maximum(protrusion, -0.3)
    upper = np.array([0.55 + 0.3j, 0.3, -0.3, -0.65 + 0.45j])
    return {
        "upper_lip": _joined(meeting + 0.25j * gap + upper, [-4.95 + 3.0j, -4.7 + 3.7j, -4.0 + 3.2j, -4.05 + 2.5j]),
        "lower_lip": _joined(
            meeting - 0.75j * gap + upper.conj(), np.array([-4.8 + 0.2j, -4.4 - 0.5j, -3.8, -3.9 + 0.7j]) + jaw
        ),
    }


def _teeth(jaw: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "upper_teeth": _joined([-3.3 + 2.9j], _inside(np.array([28, 29, 29.1])), [-4.15 + 2.2j, -3.9 + 3.0j]),
        "lower_teeth": np.array([-3.2 + 0.2j, -3.3 + 0.9j, -3.6 + 1.65j, -3.8 + 1.65j, -3.85 + 0.9j, -3.6 + 0.2j])
        + jaw,
    }


def _vocal_folds(glottis: np.ndarray, larynx: np.ndarray) -> dict[str, np.ndarray]:
    """They part sideways, which this view cannot show, so they are turned to face it."""
    centre = 2.67 - 6.55j + larynx
    half_slit = np.interp(glottis, [-1, 0, 1], [0, 0.05, 0.42])
    fold = np.array([0.15j, -0.15j, 0.9 - 0.5j, 0.9 + 0.35j]) + half_slit * np.array([1, 1, 0, 0])
    return {"back_fold": centre + fold, "front_fold": centre - fold.conj()}


def _joined(*runs: ArrayLike) -> np.ndarray:
    """Runs of points (..., k), of which some may be the same in every frame, as one."""
    frames = np.broadcast_shapes(*(np.shape(run)[:-1] for run in runs))
    return np.concatenate([np.broadcast_to(run, (*frames, np.shape(run)[-1])) for run in runs], axis=-1)


def _polygon(points: np.ndarray, frames: tuple[int, ...]) -> np.ndarray:
    """(*frames, points, 2), with the corners rounded by Chaikin's algorithm."""
    for _ in range(2):
        side = np.roll(points, -1, axis=-1) - points
        points = points.repeat(2, axis=-1) + np.kron(side, [0.25, 0.75])
    return np.broadcast_to(np.stack([points.real, points.imag], axis=-1), (*frames, points.shape[-1], 2))
