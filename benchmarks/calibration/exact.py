"""Exact laws, from plain NumPy that shares no code with statespeech."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special


class Laws(NamedTuple):
    """Each is the mean and the standard deviation, as (2, T, d)."""

    filtered: np.ndarray
    smoothed: np.ndarray
    log_likelihood: float


def transition(A: np.ndarray, V: np.ndarray, span: float) -> tuple[np.ndarray, np.ndarray]:
    """F and Q of dX = A X dt + V dV over an interval, by Van Loan's exponential."""
    size = len(A)
    whole = linalg.expm(span * np.block([[-A, V @ V.T], [np.zeros_like(A), A.T]]))
    flow = whole[size:, size:].T
    return flow, flow @ whole[:size, size:]


def kalman(steps: list, H: np.ndarray, noises: np.ndarray, mean: np.ndarray, cov: np.ndarray, y: np.ndarray) -> Laws:
    """The Kalman filter and the Bryson–Frazier smoother. `steps` has T - 1 of (F, c, Q), and `noises` is (T, m)."""
    size, filtered, notes, total = len(mean), [], [], 0.0
    for (F, c, Q), sample, noise in zip([(np.eye(size), 0.0, 0.0), *steps], y, noises):
        mean, cov, seen = F @ mean + c, F @ cov @ F.T + Q, ~np.isnan(sample)
        rows, miss, R = H[seen], (sample - H @ mean)[seen], np.diag(noise[seen] ** 2)
        precision = np.linalg.inv(rows @ cov @ rows.T + R)
        gain = cov @ rows.T @ precision
        kept = np.eye(size) - gain @ rows
        mean, cov = mean + gain @ miss, kept @ cov @ kept.T + gain @ R @ gain.T
        total += (np.linalg.slogdet(precision / (2 * np.pi))[1] - miss @ precision @ miss) / 2
        filtered.append((mean, cov))
        notes.append((F, kept, rows.T @ precision @ miss, rows.T @ precision @ rows))
    smoothed, pull, curvature = [], np.zeros(size), np.zeros((size, size))
    for (mean, cov), (F, kept, score, information) in zip(filtered[::-1], notes[::-1]):
        smoothed.append((mean + cov @ pull, cov - cov @ curvature @ cov))
        pull, curvature = F.T @ (score + kept.T @ pull), F.T @ (information + kept.T @ curvature @ kept) @ F
    return Laws(_moments(filtered), _moments(smoothed[::-1]), total)


def _moments(laws: list) -> np.ndarray:
    return np.array([[mean for mean, _ in laws], [np.sqrt(np.abs(cov.diagonal())) for _, cov in laws]])


def diffusion_on_nodes(x: np.ndarray, potential: np.ndarray, v: float, span: float, jumps: ArrayLike = 0) -> np.ndarray:
    """The chances of going from node to node under dX = -U'(X) dt + v dV, by a reversible chain of neighbours.

    `jumps` are any further rates from node to node.
    """
    rate, rise = v**2 / 2 / (x[1] - x[0]) ** 2, np.diff(potential) / v**2
    generator = np.diag(rate * np.exp(-rise), 1) + np.diag(rate * np.exp(rise), -1) + jumps
    return np.maximum(linalg.expm(span * (generator - np.diag(generator.sum(axis=1)))), 0)


def forward_backward(x: np.ndarray, start: np.ndarray, moves: np.ndarray, densities: np.ndarray) -> Laws:
    """For one state on the nodes x. `densities` (T, nodes) are of the samples, and NaN where those are missing."""
    densities, law, filtered, total = np.nan_to_num(densities, nan=1.0), start / start.sum(), [], 0.0
    for density in densities:
        filtered.append(law * density / (law @ density))
        total, law = total + np.log(law @ density), filtered[-1] @ moves
    smoothed, later = [], np.ones(len(x))
    for law, density in zip(filtered[::-1], densities[::-1]):
        smoothed.append(law * later / (law @ later))
        later = moves @ (density * later / later.max())
    means = [laws @ x for laws in (np.array(filtered), np.array(smoothed[::-1]))]
    squares = [laws @ x**2 for laws in (np.array(filtered), np.array(smoothed[::-1]))]
    return Laws(
        *(np.array([mean, np.sqrt(square - mean**2)])[..., None] for mean, square in zip(means, squares)), total
    )


def switching(steps: list, chain: np.ndarray, noise: float, y: np.ndarray) -> Laws:
    """For one state that starts as N(0, 1) and is seen directly, over every history. Each regime has its (F, c, Q)."""
    histories = np.array(list(itertools.product(range(len(chain)), repeat=len(y))))
    F, c, Q = np.array(steps)[histories].T
    logs = np.log(chain[histories[:, :-1], histories[:, 1:]]).sum(axis=1) - np.log(len(chain))
    mean, variance, before, after, filtered = np.zeros(len(logs)), np.ones(len(logs)), [], [], []
    for k, sample in enumerate(y[:, 0]):
        if k:
            mean, variance = F[k] * mean + c[k], F[k] ** 2 * variance + Q[k]
        before.append((mean, variance))
        if not np.isnan(sample):
            spread = variance + noise**2
            logs = logs - (np.log(2 * np.pi * spread) + (sample - mean) ** 2 / spread) / 2
            mean, variance = mean + variance / spread * (sample - mean), variance * noise**2 / spread
        after.append((mean, variance))
        filtered.append(_mixed(logs, mean, variance))
    smoothed = [filtered[-1]]
    for k in range(len(y) - 2, -1, -1):
        gain = after[k][1] * F[k + 1] / before[k + 1][1]
        mean = after[k][0] + gain * (mean - before[k + 1][0])
        variance = after[k][1] + gain**2 * (variance - before[k + 1][1])
        smoothed.append(_mixed(logs, mean, variance))
    return Laws(np.array(filtered).T[..., None], np.array(smoothed[::-1]).T[..., None], special.logsumexp(logs))


def _mixed(logs: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
    weights = special.softmax(logs)
    mean = weights @ means
    return mean, np.sqrt(weights @ (variances + (means - mean) ** 2))
