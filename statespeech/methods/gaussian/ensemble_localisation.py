"""Covariance localisation: few members show correlations by chance, so those between distant places are tapered away.

The ensemble's covariance P becomes ρ ∘ P, entry by entry (Houtekamer and Mitchell 2001), where ρ is the compactly
supported correlation function of Gaspari and Cohn (1999, eq. 4.10). Nothing here is dense in pairs of places.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from statespeech.errors import ModelError
from statespeech.kernels import Integers, Struct, Vector
from statespeech.model.traced.couplings import states_read
from statespeech.model.traced.equations import Equations


class Localisation(NamedTuple):
    """The settings of `Ensemble` of these names. Positions are tuples of points, and an axis with no period has inf."""

    radius: float
    period: tuple[float, ...]
    positions: Any
    channel_positions: Any


class Taper(Struct):
    """ρ between each channel and the rows below it in [channels; states], as a compressed sparse row matrix."""

    is_set: bool = True
    starts: Integers
    rows: Integers
    weights: Vector


NO_TAPER = Taper(is_set=False, starts=np.zeros(0, np.int64), rows=np.zeros(0, np.int64), weights=np.zeros(0))


def gaspari_cohn(distance: np.ndarray, radius: float) -> np.ndarray:
    """Like a Gaussian of standard deviation 0.27 radius, but zero from the radius on."""
    z = 2 * distance / radius
    near = 1 - 5 / 3 * z**2 + 5 / 8 * z**3 + z**4 / 2 - z**5 / 4
    far = (2 - z) ** 4 * (2 * z**2 + 4 * z - 1) / (24 * np.maximum(z, 1))
    return np.where(z <= 1, near, np.where(z < 2, far, 0.0))


def correlations(points: np.ndarray, localisation: Localisation) -> Any:
    """ρ between all the points (n, axes), as a sparse matrix.

    On a periodic axis the two ways round are added, which keeps ρ positive semi-definite where both are in reach.
    """
    from scipy import sparse, spatial  # which are slow to import

    radius = localisation.radius
    period = np.broadcast_to(localisation.period, points.shape[1])
    points = np.where(period < np.inf, points % period, points)
    shifts = itertools.product(*((-length, 0, length) if length < np.inf else (0,) for length in period))
    images = np.concatenate([points + shift for shift in shifts])
    pairs = spatial.KDTree(points).sparse_distance_matrix(spatial.KDTree(images), radius, output_type="ndarray")
    pairs = pairs[pairs["v"] < radius]
    return sparse.csr_array((gaspari_cohn(pairs["v"], radius), (pairs["i"], pairs["j"] % len(points))))


def _points(name: str, positions: Any, count: int) -> np.ndarray:
    if len(positions) != count:
        raise ModelError(f"the Ensemble's {name} has {len(positions)} places, but the model needs {count}")
    return np.array(positions, float)


def state_positions(equations: Equations, localisation: Localisation) -> np.ndarray:
    if localisation.positions is None:
        return np.arange(equations.size, dtype=float)[:, None]
    return _points("positions", localisation.positions, equations.size)


def channel_positions(equations: Equations, localisation: Localisation) -> np.ndarray:
    """Unless they were given, each is in the middle of the states that its entry of h reads."""
    if localisation.channel_positions is not None:
        return _points("channel_positions", localisation.channel_positions, equations.channels)
    states, period = state_positions(equations, localisation), np.array(localisation.period)
    turn = np.where(period < np.inf, period, 0.0)
    positions = np.zeros((equations.channels, states.shape[1]))
    for channel, is_read in enumerate(states_read(list(equations.h), equations.size)):
        read = states[is_read] if is_read.any() else states[:1]  # one that reads none moves none, wherever it is
        read = read - turn * np.round((read - read[0]) / period)
        positions[channel] = (read.min(axis=0) + read.max(axis=0)) / 2
        if np.linalg.norm(read - positions[channel], axis=1).max() > localisation.radius / 2:
            cause = "h could not be traced" if equations.routes["h"].startswith("called") else "it reads distant states"
            raise ModelError(
                f"channel {channel} has no one place within radius={localisation.radius:g}, as {cause}: "
                "give channel_positions=, a larger radius, or none"
            )
    return positions


def state_correlations(equations: Equations, localisation: Localisation) -> Any:
    return correlations(state_positions(equations, localisation), localisation)


def taper(equations: Equations, localisation: Localisation) -> Taper:
    from scipy import sparse

    points = np.concatenate([channel_positions(equations, localisation), state_positions(equations, localisation)])
    below = sparse.triu(correlations(points, localisation)[: equations.channels], 1, "csr")
    return Taper(starts=below.indptr.astype(np.int64), rows=below.indices.astype(np.int64), weights=below.data)
