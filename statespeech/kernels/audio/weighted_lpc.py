"""The loops of `speech.dsp.lpc.weighted_lpc`, which has the equations. Each lane holds one of successive frames."""

import numpy as np

from statespeech.kernels import LANES, inline, kernel
from statespeech.kernels._numba.simd import load, splat, store
from statespeech.kernels.audio.float32 import FLOATS, zeros

SPAN = 8  # samples over which the prediction error is summed to weigh one
SOFTENING = 0.1 * SPAN  # the summed error that halves a sample's weight
TOGETHER = 4  # running sums, which hide each other's latency


@kernel
def fit_weighted(
    samples: np.ndarray, hop: int, plain: np.ndarray, variance: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frame t reads the hop + order + SPAN samples from t·hop on."""
    count, terms = plain.shape
    rows = np.zeros((3, hop + terms + SPAN + TOGETHER, FLOATS), np.float32)
    x, weight, weighted = rows[0], rows[1], rows[2]
    predictor = np.empty_like(plain)
    mean_weight, mean_reciprocal = np.empty(count, np.float32), np.empty(count, np.float32)
    a = np.empty((terms, FLOATS), np.float32)
    # Before the columns of the newest frames come the last two of the vector before, as neighbours.
    cov = np.zeros((terms * (terms + TOGETHER), 2 + FLOATS), np.float32)
    normal, solved = np.empty((terms * terms, FLOATS)), np.empty((terms, FLOATS))
    for first in range(-1, count + 1, FLOATS):
        for lane in range(FLOATS):
            t = min(max(first + lane, 0), count - 1)
            frame = samples[t * hop :]
            scale = np.float32(1) / np.sqrt(variance[t] + np.float32(1e-30))
            for n in range(hop + terms - 1 + SPAN):
                x[n, lane] = frame[n] * scale
            for i in range(terms):
                a[i, lane] = plain[t, i]
        _weigh(x, a, hop, weight)
        for lane in range(max(-first, 0), min(FLOATS, count - first)):
            mean_weight[first + lane] = weight[hop, lane] * (SOFTENING / hop)
            mean_reciprocal[first + lane] = weight[hop + 1, lane] / (SOFTENING * hop)
        _covariance(x, weight, weighted, hop, terms, cov)
        _pool(cov, floor, terms, normal)
        for lane in range(0, FLOATS, LANES):
            _solve(normal, solved, lane)
        for lane in range(max(1 - first, 0), min(FLOATS, count + 1 - first)):
            for i in range(terms):
                predictor[first - 1 + lane, i] = solved[terms - 1 - i, lane]
    return predictor, mean_weight, mean_reciprocal


@inline
def _weigh(x: np.ndarray, a: np.ndarray, hop: int, weight: np.ndarray) -> None:
    """Each sample's weight, the reciprocal of the plain predictor's squared error around it.

    After the weights come their total, and that of their reciprocals.
    """
    for n in range(hop + SPAN):
        error = zeros()
        for i in range(len(a)):
            error += load(a, i, 0) * load(x, n + len(a) - 1 - i, 0)
        store(weight, n, 0, error * error)
    whole = reciprocals = zeros()
    for n in range(hop):
        around = zeros() + SOFTENING
        for i in range(SPAN):
            around += load(weight, n + i, 0)
        store(weight, n, 0, 1 / around)
        whole += 1 / around
        reciprocals += around
    store(weight, hop, 0, whole)
    store(weight, hop + 1, 0, reciprocals)


@inline
def _covariance(x: np.ndarray, weight: np.ndarray, weighted: np.ndarray, hop: int, terms: int, cov: np.ndarray) -> None:
    """The weighted covariance of the samples, oldest first: entry (i, j), for i ≥ j, in row i·terms + j."""
    for j in range(terms):
        for n in range(hop):
            store(weighted, n, 0, load(weight, n, 0) * load(x, n + SPAN // 2 + j, 0))
        for i in range(j, terms, TOGETHER):
            p = q = r = s = zeros()
            for n in range(hop):
                factor, row = load(weighted, n, 0), n + SPAN // 2 + i
                p += factor * load(x, row, 0)
                q += factor * load(x, row + 1, 0)
                r += factor * load(x, row + 2, 0)
                s += factor * load(x, row + 3, 0)
            store(cov, i * terms + j, 2, p)
            store(cov, (i + 1) * terms + j, 2, q)
            store(cov, (i + 2) * terms + j, 2, r)
            store(cov, (i + 3) * terms + j, 2, s)


@inline
def _pool(cov: np.ndarray, floor: np.ndarray, terms: int, normal: np.ndarray) -> None:
    """The normal equations of the frames one before the newest: with half of each neighbour's, and the noise floor."""
    for i in range(terms):
        for row in range(i * terms, i * terms + i + 1):
            store(normal, row, 0, load(cov, row, 1) + 0.5 * (load(cov, row, 0) + load(cov, row, 2)))
            cov[row, 0], cov[row, 1] = cov[row, FLOATS], cov[row, FLOATS + 1]
    for lane in range(0, FLOATS, LANES):
        power = 0.5 * (load(normal, 0, lane) + load(normal, terms * terms - 1, lane) + 1e-6)
        for i in range(terms):
            for j in range(i + 1):
                store(normal, i * terms + j, lane, load(normal, i * terms + j, lane) + floor[i - j] * power)


@inline
def _solve(normal: np.ndarray, solved: np.ndarray, lane: int) -> None:
    """The combination of the samples with the least variance, given that the newest has weight one.

    Factors the equations as L D Lᵀ, leaving L D in the lower triangle and Lᵀ in the upper.
    """
    terms = len(solved)
    order = terms - 1
    for j in range(order):
        inverse = splat(0.0)
        for i in range(j, terms):
            entry = load(normal, i * terms + j, lane)
            for k in range(j):
                entry -= load(normal, i * terms + k, lane) * load(normal, k * terms + j, lane)
            if i == j:
                inverse = 1 / entry
            store(normal, i * terms + j, lane, entry)
            store(normal, j * terms + i, lane, entry * inverse)
    store(solved, order, lane, splat(1.0))
    for j in range(order - 1, -1, -1):
        value = splat(0.0)
        for i in range(order, j, -1):
            value -= load(normal, j * terms + i, lane) * load(solved, i, lane)
        store(solved, j, lane, value)
