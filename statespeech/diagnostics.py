"""Signs that a model does not fit its data, or that the particles were too few.

If it fits, the whitened innovations have mean zero and variance one, and are uncorrelated. A departure is reported
only if it is both too large for chance and large enough to matter.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SURE = 4.5  # standard errors
OUTLIER = 7.0  # standard deviations
FEWEST_EFFECTIVE = 10
LARGE_SHARE, LASTING = 0.2, 8  # a Monte Carlo error, of the posterior's spread, over so many samples; twice that at one


def _channel_misfits(t: np.ndarray, e: np.ndarray, dof: float) -> list[str]:
    found, root, heavy = [], math.sqrt(len(e)), dof < math.inf
    is_outlier = np.abs(e) > OUTLIER
    if not heavy and 0 < is_outlier.sum() <= max(1, 0.05 * len(e)):
        worst = np.abs(e).argmax()
        found.append(f"an outlier of {abs(e[worst]):.3g} standard deviations at t = {t[worst]:g}; try w=StudentT(...)")
    if heavy or found:
        # The median of |Student's t| lies between the normal's 0.6745 and about that times 1 + 0.4 / dof.
        # Heavier tails also make it less sure.
        size, error, slack = np.median(np.abs(e)) / 0.6745, (1.2 + 0.4 / dof) / root, math.log1p(0.6 / dof)
        e = np.clip(e, -3 * size, 3 * size)
    else:
        size, slack = math.sqrt(np.mean(e**2)), 0.0
        error = math.sqrt(max(np.mean((e / (size or 1.0)) ** 4) - 1, 2)) / (2 * root)
    if len(e) >= 5 and abs(math.log(size + 1e-300) - slack / 2) > max(0.15 + slack / 2, SURE * error):
        fault = "small" if size > 1 else "large"
        found.append(f"innovations {size:.3g} times their predicted size; w or v is too {fault} (or is w PerSample?)")
    if e.std() > 0:
        bias, centred = e.mean() / e.std(), (e - e.mean()) / e.std()
        if len(e) >= 20 and abs(bias) > max(0.25, SURE / root):
            found.append(f"innovations biased by {e.mean():+.2g} standard deviations; check g and h")
        if abs(correlation := centred[1:] @ centred[:-1] / len(e)) > max(0.15, SURE / root):
            found.append(f"innovations correlated from one sample to the next ({correlation:+.2f}); check g and v")
    return found


def model_misfits(t: np.ndarray, whitened: np.ndarray | None, dof: float) -> list[str]:
    found = []
    for channel, e in enumerate(() if whitened is None else whitened.T):
        if (seen := ~np.isnan(e)).any():
            found += [f"channel {channel} has {misfit}" for misfit in _channel_misfits(t[seen], e[seen], dof)]
    return found


def particle_misfits(
    t: np.ndarray, ess: np.ndarray, mc_error: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> list[str]:
    """A peak that is lost leaves no trace in later particles, so a doubt at any time is a doubt from then on."""
    found = []
    if ess.min() < FEWEST_EFFECTIVE:
        found.append(
            f"only {ess.min():.1f} particles counted at t = {t[ess.argmin()]:g}; check the model there, or use more"
        )
    shares = mc_error / np.maximum(std, 1e-12 * np.abs(mean) + 1e-140)
    lasting = sliding_window_view(shares, min(LASTING, len(t)), axis=0).mean(axis=2)
    is_large = shares > 2 * LARGE_SHARE
    is_large[-len(lasting) :] |= lasting > LARGE_SHARE
    if is_large.any():
        first, state = np.argwhere(is_large)[0]
        found.append(
            f"the Monte Carlo error of state {state} reaches {shares[:, state].max():.2f} of its spread, and is large "
            f"first at t = {t[first]:g}, so a peak may have been lost; use ten times the particles and compare two "
            "seeds, or use Grid or UKF"
        )
    return found
