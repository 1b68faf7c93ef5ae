"""Multiplicative inflation: before each sample, a state's anomalies are scaled by √α to make up for sampling error.

Adaptive inflation (Miyoshi 2011) follows each state's α with a scalar Kalman filter. Let a channel's whitened
innovation be r and its variance in the inflated ensemble s, so that E r² = 1 + s. With sums weighted by the taper ρ
over the channels that were seen, and p = Σ ρ:

    αᵒ = α (Σ ρ r² - p) / Σ ρ s        vᵒ = (2 / p) (α (Σ ρ s + p) / Σ ρ s)²        α ← α + (αᵒ - α) vᵇ / (vᵇ + vᵒ)

The new α, which is kept from falling below 1, serves the next sample.
"""

import math

import numpy as np

from statespeech.kernels import Struct, Vector, Zeros, inline, inner, rows_of
from statespeech.kernels.columns import centre, uncentre
from statespeech.kernels.gaussian import student_weight
from statespeech.methods.gaussian.ensemble_localisation import Taper

PRIOR_VARIANCE = 0.04**2  # vᵇ
FIRST_FACTOR = 1.04  # √α at the start. α moves slowly, and from 1 a small ensemble may lose track before it has risen


class Inflation(Struct):
    is_set: bool
    is_adaptive: bool
    alpha: Vector  # (d,)
    factors: Vector  # (d,): what the current sample's anomalies were scaled by
    # For each channel, and then their tapered sums for each state.
    seen = Zeros("m + d")
    squares = Zeros("m + d")
    variances = Zeros("m + d")


@inner
def _sum_nearby(taper: Taper, values: np.ndarray, channels: int) -> None:
    """Fill in each state's Σ ρ value, from the channels' values before them."""
    total = 0.0
    if not taper.is_set:
        for channel in range(channels):
            total += values[channel]
    for row in range(channels, len(values)):
        values[row] = total
    for channel in range(len(taper.starts) - 1):
        for k in range(taper.starts[channel], taper.starts[channel + 1]):
            if taper.rows[k] >= channels:
                values[taper.rows[k]] += taper.weights[k] * values[channel]


@inline
def inflate(inflation: Inflation, taper: Taper, y: np.ndarray, x: np.ndarray, scratch: np.ndarray, count: int) -> None:
    """Widen the members x. A state that no channel of this sample reaches is left alone, as nothing would narrow it."""
    for channel in range(len(y)):
        inflation.seen[channel] = not math.isnan(y[channel])
    _sum_nearby(taper, inflation.seen, len(y))
    centre(x, 1.0, scratch, count)
    for i in range(len(x)):
        inflation.factors[i] = math.sqrt(inflation.alpha[i]) if inflation.seen[len(y) + i] > 0 else 1.0
        if inflation.factors[i] > 1:
            uncentre(rows_of(scratch, i, 1), inflation.factors[i], rows_of(x, i, 1), count)


@inner
def adapt(inflation: Inflation, taper: Taper, residuals: np.ndarray, count: int, dof: float) -> None:
    """From the whitened [ŷ - y | H L⁻]. Under Student's t, r² is weighted so that it keeps its mean of 1 + s."""
    channels = len(residuals)
    for channel in range(channels):
        square, variance = residuals[channel, 0] ** 2, 0.0
        for member in range(count):
            variance += residuals[channel, 1 + member] ** 2
        inflation.squares[channel] = square * student_weight(square / (1 + variance), dof)
        inflation.variances[channel] = variance
    _sum_nearby(taper, inflation.squares, channels)
    _sum_nearby(taper, inflation.variances, channels)
    for i in range(len(inflation.alpha)):
        alpha, p, spread = inflation.alpha[i], inflation.seen[channels + i], inflation.variances[channels + i]
        observed = alpha * (inflation.squares[channels + i] - p) / spread
        variance = 2 / p * (alpha * (spread + p) / spread) ** 2
        if variance < math.inf:
            inflation.alpha[i] = max(alpha + (observed - alpha) * PRIOR_VARIANCE / (PRIOR_VARIANCE + variance), 1.0)
