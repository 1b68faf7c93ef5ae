"""The formants that are heard: the front end's measurements, smoothed with no knowledge of phones or articulators.

Each log formant is taken as a random walk, so this is the Kalman filter and Rauch–Tung–Striebel smoother of one number.
"""

import numpy as np

from statespeech.kernels import kernel

STEP = np.array([0.06, 0.08, 0.03, 0.025])  # the deviation of each log formant's change from frame to frame
CORRELATED = 0.5  # the share of a frame's error variance that its neighbours have too, so that no smoothing removes it
WIDENING = 1.15  # of the posterior's variance, which keeps the 90% intervals at 90% on real vowels
UNKNOWN = 1e3  # the variance before the first measurement


@kernel
def smoothed(y: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Measurements (T, 4) and their deviations, given their neighbours too. What is NaN stays so."""
    mean, variance, deviation = np.empty(y.shape), np.empty(y.shape), np.empty(y.shape)
    m, p = np.zeros(len(STEP)), np.full(len(STEP), UNKNOWN)
    for t in range(len(y)):
        for k in range(len(STEP)):
            p[k] += STEP[k] ** 2
            if not np.isnan(y[t, k]):
                gain = p[k] / (p[k] + std[t, k] ** 2)
                m[k] += gain * (y[t, k] - m[k])
                p[k] *= 1 - gain
            mean[t, k], variance[t, k] = m[k], p[k]
    for t in range(len(y) - 1, -1, -1):
        for k in range(len(STEP)):
            predicted = variance[t, k] + STEP[k] ** 2
            if t + 1 < len(y):
                gain = variance[t, k] / predicted
                m[k] = mean[t, k] + gain * (m[k] - mean[t, k])
                p[k] = variance[t, k] + gain**2 * (p[k] - predicted)
            mean[t, k] = np.nan if np.isnan(y[t, k]) else m[k]
            deviation[t, k] = np.sqrt((1 - CORRELATED) * WIDENING * p[k] + CORRELATED * std[t, k] ** 2)
    return mean, deviation
