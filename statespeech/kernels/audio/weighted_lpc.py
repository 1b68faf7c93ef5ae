"""Linear prediction that discounts the samples which plain prediction explains worst.

Those are the glottal pulses. What is left is the tract ringing freely, whose poles are not drawn to harmonics.
The kernels work on a vector of successive frames at a time, with a frame in each column.
"""

import numpy as np

from statespeech.kernels import LANES, aligned, inline, kernel
from statespeech.kernels._numba.simd import load, splat, store
from statespeech.kernels.audio.float32 import FLOATS, zeros
from statespeech.speech.models.resonance.spectra import HOP, ORDER, TINY, WIDTH, Spectra, noise_floor

SPAN = 8  # samples over which the prediction error is summed to weigh one
SOFTENING = 0.1 * SPAN  # the summed error that halves a sample's weight
TERMS = ORDER + 1
SAMPLES = HOP + ORDER + SPAN  # that a frame reads
START = (WIDTH - HOP - SPAN) // 2 - ORDER  # where they start in the frame's window
TOGETHER = 4  # running sums, which hide each other's latency


def weighted_predictor(spectra: Spectra, bandwidth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The predictors (T, ORDER + 1), and each frame's mean weight (T,) and mean reciprocal weight (T,)."""
    rows = aligned((3, SAMPLES + TOGETHER, FLOATS), np.float32)
    return _fit(spectra.samples, spectra.predictor, spectra.residual, noise_floor(bandwidth), rows)


@kernel
def _fit(
    samples: np.ndarray, plain: np.ndarray, residual: np.ndarray, floor: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, x, weight, weighted = len(plain), rows[0], rows[1], rows[2]
    predictor = np.empty_like(plain)
    mean_weight, mean_reciprocal = np.empty(count, np.float32), np.empty(count, np.float32)
    a, solved = np.empty((TERMS, FLOATS), np.float32), np.empty((TERMS, FLOATS))
    # Before the columns of the newest frames come the last two of the vector before, as neighbours.
    cov, normal = np.zeros((TERMS * (TERMS + TOGETHER), 2 + FLOATS), np.float32), np.empty((TERMS * TERMS, FLOATS))
    for first in range(-1, count + 1, FLOATS):
        for lane in range(FLOATS):
            t = min(max(first + lane, 0), count - 1)
            frame, scale = samples[t * HOP + START :], np.float32(1) / np.sqrt(residual[t] + TINY)
            for n in range(SAMPLES):
                x[n, lane] = frame[n] * scale
            for i in range(TERMS):
                a[i, lane] = plain[t, i]
        _weigh(x, a, weight)
        for lane in range(max(-first, 0), min(FLOATS, count - first)):
            mean_weight[first + lane] = weight[HOP, lane] * (SOFTENING / HOP)
            mean_reciprocal[first + lane] = weight[HOP + 1, lane] / (SOFTENING * HOP)
        _covariance(x, weight, weighted, cov)
        _pool(cov, floor, normal)
        for lane in range(0, FLOATS, LANES):
            _solve(normal, solved, lane)
        for lane in range(max(1 - first, 0), min(FLOATS, count + 1 - first)):
            for i in range(TERMS):
                predictor[first - 1 + lane, i] = solved[ORDER - i, lane]
    return predictor, mean_weight, mean_reciprocal


@inline
def _weigh(x: np.ndarray, a: np.ndarray, weight: np.ndarray) -> None:
    """Each sample's weight, the reciprocal of the plain predictor's squared error around it.

    After the weights come their total, and that of their reciprocals.
    """
    for n in range(HOP + SPAN):
        error = zeros()
        for i in range(TERMS):
            error += load(a, i, 0) * load(x, n + ORDER - i, 0)
        store(weight, n, 0, error * error)
    whole = reciprocals = zeros()
    for n in range(HOP):
        around = zeros() + SOFTENING
        for i in range(SPAN):
            around += load(weight, n + i, 0)
        store(weight, n, 0, 1 / around)
        whole += 1 / around
        reciprocals += around
    store(weight, HOP, 0, whole)
    store(weight, HOP + 1, 0, reciprocals)


@inline
def _covariance(x: np.ndarray, weight: np.ndarray, weighted: np.ndarray, cov: np.ndarray) -> None:
    """The weighted covariance of the samples, oldest first: entry (i, j), for i ≥ j, in row i·TERMS + j."""
    for j in range(TERMS):
        for n in range(HOP):
            store(weighted, n, 0, load(weight, n, 0) * load(x, n + SPAN // 2 + j, 0))
        for i in range(j, TERMS, TOGETHER):
            p = q = r = s = zeros()
            for n in range(HOP):
                factor, row = load(weighted, n, 0), n + SPAN // 2 + i
                p += factor * load(x, row, 0)
                q += factor * load(x, row + 1, 0)
                r += factor * load(x, row + 2, 0)
                s += factor * load(x, row + 3, 0)
            store(cov, i * TERMS + j, 2, p)
            store(cov, (i + 1) * TERMS + j, 2, q)
            store(cov, (i + 2) * TERMS + j, 2, r)
            store(cov, (i + 3) * TERMS + j, 2, s)


@inline
def _pool(cov: np.ndarray, floor: np.ndarray, normal: np.ndarray) -> None:
    """The normal equations of the frames one before the newest: with half of each neighbour's, and the noise floor."""
    for i in range(TERMS):
        for row in range(i * TERMS, i * TERMS + i + 1):
            store(normal, row, 0, load(cov, row, 1) + 0.5 * (load(cov, row, 0) + load(cov, row, 2)))
            cov[row, 0], cov[row, 1] = cov[row, FLOATS], cov[row, FLOATS + 1]
    for lane in range(0, FLOATS, LANES):
        power = 0.5 * (load(normal, 0, lane) + load(normal, TERMS * TERMS - 1, lane) + 1e-6)
        for i in range(TERMS):
            for j in range(i + 1):
                store(normal, i * TERMS + j, lane, load(normal, i * TERMS + j, lane) + floor[i - j] * power)


@inline
def _solve(normal: np.ndarray, solved: np.ndarray, lane: int) -> None:
    """The combination of the samples with the least variance, given that the newest has weight one.

    Factors the equations as L D Lᵀ, leaving L D in the lower triangle and Lᵀ in the upper.
    """
    for j in range(ORDER):
        inverse = splat(0.0)
        for i in range(j, TERMS):
            entry = load(normal, i * TERMS + j, lane)
            for k in range(j):
                entry -= load(normal, i * TERMS + k, lane) * load(normal, k * TERMS + j, lane)
            if i == j:
                inverse = 1 / entry
            store(normal, i * TERMS + j, lane, entry)
            store(normal, j * TERMS + i, lane, entry * inverse)
    store(solved, ORDER, lane, splat(1.0))
    for j in range(ORDER - 1, -1, -1):
        value = splat(0.0)
        for i in range(ORDER, j, -1):
            value -= load(normal, j * TERMS + i, lane) * load(solved, i, lane)
        store(solved, j, lane, value)
