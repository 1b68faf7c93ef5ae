"""Plane waves in a tube of equal sections, closed at the glottis (Sondhi & Schroeter 1987).

Areas are in cm², glottis first, lengths in cm and frequencies in Hz. With `lossy=False` the walls are rigid, the air
is inviscid and the lips are an ideal opening, so a uniform tube resonates at odd multiples of c / 4L.
"""

import cmath
import math

import numpy as np
from numpy.typing import ArrayLike

from statespeech.kernels import inner, kernel

SOUND_SPEED = 35_000.0  # cm/s
WALL_DAMPING = 130 * math.pi  # a
WALL_STIFFNESS = (30 * math.pi) ** 2  # b
CLOSED_RESONANCE = 406 * math.pi  # ω₀, the lowest resonance of a tube closed at both ends
VISCOSITY = 4.0  # c₁
LIP_RESISTANCE = 128 / (9 * math.pi**2)  # in units of ρc/A


def transfer(areas: ArrayLike, length: ArrayLike, frequencies: ArrayLike, lossy: bool = True) -> np.ndarray:
    """Flow at the lips over flow at the glottis: complex (..., F), from areas (..., S), length (...) and (F,) Hz."""
    tubes, lengths, batch = _flatten(areas, length)
    return _transfer(tubes, lengths, np.array(frequencies, float, ndmin=1), lossy).reshape(*batch, -1)


def resonances(
    areas: ArrayLike, length: ArrayLike, count: int = 4, lossy: bool = True, *, is_path: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest poles of `transfer`, as frequencies and bandwidths, each (..., count). NaN areas give NaN.

    Along a path (T, S) of lossy tubes it is quicker to start from the last frame's poles, though the highest may then
    stay with a pole that has just been passed by the next one up.
    """
    tubes, lengths, batch = _flatten(areas, length)
    poles = _poles(tubes, lengths, count, lossy, is_path and lossy).reshape(*batch, count)
    return poles.imag / (2 * np.pi), -poles.real / np.pi


def _flatten(areas: ArrayLike, length: ArrayLike) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    areas = np.array(areas, float, ndmin=1)
    length = np.asarray(length, float)
    if (areas <= 0).any() or (length <= 0).any():
        raise ValueError("A tube's areas and length must be positive; give a closure a small area such as 0.001 cm².")
    batch = np.broadcast_shapes(areas.shape[:-1], length.shape)
    tubes = np.broadcast_to(areas, (*batch, areas.shape[-1])).reshape(-1, areas.shape[-1])
    return tubes.copy(), np.broadcast_to(length, batch).flatten(), batch


@inner
def _glottal_flow(areas: np.ndarray, length: float, s: complex, lossy: bool) -> complex:
    """The flow at the glottis that drives unit flow at the lips, at complex frequency s in rad/s."""
    if s == 0:
        return 1 + 0j
    gamma, sigma, pressure = 1 + 0j, s, 0j  # pressure is in units of ρc
    if lossy:
        alpha = cmath.sqrt(s * VISCOSITY)
        beta = s * CLOSED_RESONANCE**2 / ((s + WALL_DAMPING) * s + WALL_STIFFNESS) + alpha
        gamma = cmath.sqrt((alpha + s) / (beta + s))
        sigma = gamma * (beta + s)
        pressure = _lip_load(areas[-1], s) / areas[-1]
    growth = cmath.exp(sigma * (length / len(areas) / SOUND_SPEED))
    cosh, sinh = (growth + 1 / growth) * 0.5, (growth - 1 / growth) * 0.5
    series, shunt, flow = sinh * gamma, sinh / gamma, 1 + 0j
    for area in areas[::-1]:
        pressure, flow = cosh * pressure + series * (1 / area) * flow, cosh * flow + shunt * area * pressure
    return flow


@inner
def _find_poles(areas: np.ndarray, length: float, lossy: bool, out: np.ndarray) -> None:
    """Fill the complex vector `out` with the lowest poles -πB + 2πjF, in order."""
    if not math.isfinite(areas.sum() + length):
        out[:] = complex(math.nan, math.nan)
        return
    for index in range(len(out)):
        # Bisection on the standing wave's count of nodes cannot skip a resonance, however close its neighbour.
        low, high = 0.0, (index + len(areas) + 1) * math.pi * SOUND_SPEED / length
        while high - low > (3e-3 if lossy else 1e-13) * high:
            middle = (low + high) / 2
            low, high = (low, middle) if _flow_nodes(areas, length, middle, lossy) > index else (middle, high)
        out[index] = complex(0, high)
        if lossy:
            out[index] = _polish(areas, length, complex(-100, math.hypot(high, CLOSED_RESONANCE)), out[:index])
        for k in range(index, 0, -1):
            if out[k].imag < out[k - 1].imag:
                out[k], out[k - 1] = out[k - 1], out[k]


@inner
def _polish(areas: np.ndarray, length: float, s: complex, known: np.ndarray) -> complex:
    """The lossy tube's pole beside s, by the secant method, with the known poles divided out."""
    step, previous = 10 + 0j, 0j
    for iteration in range(40):
        flow = _glottal_flow(areas, length, s, True)
        for root in known:
            flow *= s / (s - root)
        if abs(step) < 1e-7 * s.imag or flow == previous:
            break
        if iteration:
            step *= flow / (previous - flow)
            step *= min(1.0, 0.05 * s.imag / abs(step))  # a long step could reach another pole
        s, previous = s + step, flow
    return s


@inner
def _lip_load(area: float, s: complex) -> complex:
    """Radiation impedance in units of ρc/A: a resistance in parallel with an inertance."""
    inertance = s * (8 * math.sqrt(area / math.pi) / (3 * math.pi * SOUND_SPEED))
    return LIP_RESISTANCE * inertance / (LIP_RESISTANCE + inertance)


@inner
def _flow_nodes(areas: np.ndarray, length: float, omega: float, lip_load: bool) -> int:
    """How many resonances of the rigid tube lie below omega: the sign changes of its flow from lips to glottis."""
    lip_phase = 0.0
    if lip_load:
        load = _lip_load(areas[-1], complex(0, omega))
        lip_phase = -cmath.phase((1 - load) / (1 + load)) / 2
    half_turns, turn = divmod(omega * length / len(areas) / SOUND_SPEED, math.pi)
    cos, sin = math.cos(turn), math.sin(turn)
    pressure, flow, nodes = math.sin(lip_phase) / areas[-1], math.cos(lip_phase), int(half_turns) * len(areas)
    for area in areas[::-1]:
        before = flow
        pressure, flow = cos * pressure + sin / area * flow, cos * flow - sin * area * pressure
        nodes += (before > 0) != (flow > 0)
    return nodes


@kernel
def _transfer(areas: np.ndarray, lengths: np.ndarray, frequencies: np.ndarray, lossy: bool) -> np.ndarray:
    out = np.empty((len(areas), len(frequencies)), np.complex128)
    for n in range(len(areas)):
        for k, hertz in enumerate(frequencies):
            flow = _glottal_flow(areas[n], lengths[n], complex(0, 2 * math.pi * hertz), lossy)
            out[n, k] = 1 / flow if flow != 0 else math.inf
    return out


@kernel
def _poles(areas: np.ndarray, lengths: np.ndarray, count: int, lossy: bool, is_path: bool) -> np.ndarray:
    out = np.empty((len(areas), count), np.complex128)
    for n in range(len(areas)):
        followed = is_path and n > 1
        for k in range(count):
            if not followed:
                break
            guess = 2 * out[n - 1, k] - out[n - 2, k]
            out[n, k] = _polish(areas[n], lengths[n], guess, out[n, :k])
            # A pole that lands far from its guess, or out of order, may have skipped a neighbour.
            followed = abs(out[n, k] - guess) < 600 and out[n, k].imag > (out[n, k - 1].imag if k else 0)
        if not followed:
            _find_poles(areas[n], lengths[n], lossy, out[n])
    return out
