"""Linear predictive coding (LPC). A predictor is the row 1, a₁, ... aₚ of A(z) = 1 + a₁z⁻¹ + ... + aₚz⁻ᵖ."""

import numpy as np

from statespeech.kernels import kernel
from statespeech.kernels.audio.roots import newton_roots
from statespeech.kernels.audio.weighted_lpc import SPAN, fit_weighted

START_RADIUS, NEWTON_STEPS = np.float32(0.985), 7
LONGEST_STEP = 0.04  # in the z-plane, or 100 Hz at 16 kHz: a longer one could leap to a distant pole


@kernel
def levinson(r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictors (T, p + 1) and their error powers (T,), by the Levinson–Durbin recursion on lags r[:, 0..p]."""
    a, errors = np.zeros(r.shape), np.empty(len(r))
    for t in range(len(r)):
        a[t, 0] = 1
        errors[t] = r[t, 0]
    for m in range(1, r.shape[1]):
        for t in range(len(r)):  # innermost, so that the frames hide each other's latency
            unexplained = 0.0
            for i in range(m):
                unexplained += a[t, i] * r[t, m - i]
            reflection = -unexplained / errors[t]
            for i in range(m // 2 + 1):
                a[t, i], a[t, m - i] = a[t, i] + reflection * a[t, m - i], a[t, m - i] + reflection * a[t, i]
            errors[t] *= 1 - reflection**2
    return a, errors


def weighted_lpc(
    samples: np.ndarray, width: int, hop: int, plain: np.ndarray, variance: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted LPC by the covariance method, in float32. Frame t is the `width` samples from t·hop on.

    It minimises Σ w[n] (Σ aᵢ x[n - i])² over the frame's middle hop, plus half that sum for each neighbour, with

        w[n] = 1 / (1 + 10 · the mean of e² over the 8 samples about n),

    where e is the error of the `plain` predictor (T, p + 1), and x and e are in units of that error's √`variance` (T,).
    That discounts the glottal pulses, so harmonics pull the poles less. `floor` (p + 1,) is the autocorrelation of a
    noise to add, relative to the frame's power. Returns the predictors, and the means (T,) of w and of 1 / w.
    """
    order = plain.shape[1] - 1
    return fit_weighted(samples[(width - hop - SPAN) // 2 - order :], hop, plain, variance, floor)


def nearest_poles(predictors: tuple[np.ndarray, ...], hertz: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The frequency and bandwidth (T, K, P) of the root of A(z) that Newton's method reaches from each of (T, K) Hz.

    Each of the P predictors is (T, p + 1), in float32.
    """
    hertz_per_radian = np.float32(rate / (2 * np.pi))
    angles, logs = newton_roots(predictors, hertz / hertz_per_radian, START_RADIUS, NEWTON_STEPS, LONGEST_STEP)
    return angles * hertz_per_radian, logs * hertz_per_radian
