"""The way up from a distant start.

Far from the top, the scores' outer product gives the curvature (Berndt, Hall, Hall and Hausman 1974), at no cost beyond
the gradient. Near it, BFGS updates correct that toward the true one.
"""

from typing import NamedTuple

import numpy as np

from statespeech.fitting.landscape import LONGEST_STEP, Landscape, Point, Slopes, whitener

TOLERANCE = 4e-4  # of the squared distance from the top, in standard errors; Newton's method does the rest
NEAR = 1.0  # likewise
PATIENCE = 15  # steps between leaps
LEAPS = 10
NEAR_LEAPS, FAR_LEAPS = np.arange(-3.5, 4), np.arange(-25.0, 26, 2)  # logarithms of factors


class Ascent(NamedTuple):
    point: Point
    information: np.ndarray
    limits: np.ndarray  # the bound that each coordinate has run into, or NaN
    arrived: bool  # rather than run out of iterations


def _limits(landscape: Landscape, slopes: Slopes) -> np.ndarray:
    """In a logarithmic coordinate, the gradient is all that is left to gain on the way to the bound."""
    free, gradient = landscape.free, slopes.gradient
    little, close = (0.3, 1.0) if landscape.noise else (1e-5, 1e-4)
    if slopes.information.diagonal().min() >= close:
        return np.full(len(gradient), np.nan)
    bound = np.where(gradient > 0, free.high, free.low)
    spent = (gradient != 0) & (np.abs(gradient) < little) & (slopes.information.diagonal() < close)
    return np.where(spent & np.isfinite(bound), bound, np.nan)


def _search(landscape: Landscape, point: Point, step: np.ndarray, rise: float) -> Point:
    """A higher point along the step, which is longer or shorter as need be. `rise` is the slope along it."""
    longest = LONGEST_STEP / np.abs(step[landscape.bounded]).max(initial=1e-9)
    best, length = point, min(1.0, longest)
    for _ in range(5 if landscape.noise else 25):
        trial = landscape.at(point.place + length * step)
        if trial.height <= best.height and best is not point:
            break
        bend = 1 - (trial.height - point.height) / (length * rise)  # a half at the top of a parabola
        if trial.height > best.height:
            best = trial
            if bend > 0.3 or length >= longest:
                break
        length = min(length * min(max(0.5 / max(bend, 1e-9), 0.1), 8), longest)
    return best


def _direction(landscape: Landscape, slopes: Slopes, curvature: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Newton's step. Damping keeps a step toward a bound finite without holding back the other coordinates."""
    damping = np.diag(np.abs(slopes.gradient) * landscape.bounded / LONGEST_STEP)
    basis = whitener(curvature + damping, active & (curvature.diagonal() > 0))[0]
    return basis @ (slopes.gradient @ basis)


def _is_flattened(landscape: Landscape, slopes: Slopes, active: np.ndarray) -> bool:
    """Close to a bound a logarithmic coordinate is flat, however much there is to gain farther on."""
    steep = np.abs(slopes.gradient) > LONGEST_STEP * slopes.information.diagonal()
    return not landscape.noise and bool((steep & active & landscape.bounded).any())


def ascend(landscape: Landscape, point: Point, iterations: int) -> Ascent:
    slopes = landscape.slopes(point)
    curvature = slopes.information
    for iteration in range(1, iterations + 1):
        limits, gradient = _limits(landscape, slopes), slopes.gradient
        active = np.isnan(limits) & (slopes.information.diagonal() > 0)
        step = _direction(landscape, slopes, curvature, active)
        rise = float(gradient @ step)
        is_top = rise <= (NEAR if landscape.noise else TOLERANCE) and not _is_flattened(landscape, slopes, active)
        higher = point if is_top or rise <= 0 else _search(landscape, point, step, rise)
        if higher is point and (is_top or curvature is slopes.information):
            return Ascent(point, slopes.information, limits, True)
        if iteration % PATIENCE == 0:  # a few wild scores overstate the curvature, and make the steps crawl
            higher = leap(landscape, higher, np.zeros_like(active))
        if landscape.noise:
            landscape.measure_noise(higher)
        step, gain = higher.place - point.place, higher.height - point.height
        point, slopes = higher, landscape.slopes(higher) if gain else slopes
        fall, pushed = gradient - slopes.gradient, curvature @ step
        found, expected = fall @ step, pushed @ step
        if gain < NEAR and not landscape.noise and found > 0 and expected > 0:
            curvature = curvature + fall[:, None] * (fall / found) - pushed[:, None] * (pushed / expected)
        else:
            curvature = slopes.information
    return Ascent(point, slopes.information, _limits(landscape, slopes), False)


def leap(landscape: Landscape, point: Point, stuck: np.ndarray) -> Point:
    """A clearly higher point some long way off along the coordinates, or else the same one.

    A Kalman filter that has lost track of the state has a likelihood so rough that its slopes mean nothing. And a
    coordinate that is `stuck` may be on a plateau, as when a noise is far too small to matter.
    """
    for _ in range(LEAPS):
        before = point
        for i, is_chosen in enumerate(np.eye(len(point.place), dtype=bool)):
            here, logs = point.place[i], FAR_LEAPS if stuck[i] else NEAR_LEAPS
            places = here + logs if landscape.bounded[i] else here * np.exp(logs)
            trials = [landscape.at(np.where(is_chosen, place, point.place)) for place in places]
            best = max(trials, key=lambda trial: trial.height)
            point = best if best.height > point.height + NEAR + 4 * landscape.noise else point
        if point is before:
            break
    return point
