"""Signs that a model does not fit its data, or that the particles were too few.

If it fits, the whitened innovations have mean zero and variance one, and are uncorrelated. A departure is reported
only if it is both too large for chance and large enough to matter.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

SURE = 4.5  # standard errors
OUTLIER = 7.0  # standard deviations
MOST_LAGS = 12
WILD, LONGEST_RUN, RARE = 4.0, 8, 1e-6  # an innovation, a run of such, and its chance anywhere in the series
FEWEST_EFFECTIVE = 10
LARGE_SHARE, LASTING = 0.2, 8  # a Monte Carlo error, of the posterior's spread, over so many samples; twice that at one


def _outliers(e: np.ndarray, dof: float) -> bool:
    return dof == math.inf and 0 < int(np.count_nonzero(np.abs(e) > OUTLIER)) <= max(1, 0.05 * len(e))


def _departures(e: np.ndarray, dof: float, least_size: float) -> list[str]:
    """Those of one channel, apart from any outliers. Innovations smaller than `least_size` are let pass."""
    found, root = [], math.sqrt(len(e))
    if dof < math.inf or _outliers(e, dof):
        # The median of |Student's t| lies between the normal's 0.6745 and about that times 1 + 0.4 / dof.
        # Heavier tails also make it less sure.
        size, error, slack = np.median(np.abs(e)) / 0.6745, (1.2 + 0.4 / dof) / root, math.log1p(0.6 / dof)
        e = np.clip(e, -3 * size, 3 * size)
    else:
        size, slack = math.sqrt(e @ e / len(e)), 0.0
        squares = np.square(e / (size or 1.0))
        error = math.sqrt(max(squares @ squares / len(e) - 1, 2)) / (2 * root)
    is_off = abs(math.log(size + 1e-300) - slack / 2) > max(0.15 + slack / 2, SURE * error)
    if len(e) >= 5 and size >= least_size and is_off:
        fault = "small" if size > 1 else "large"
        found.append(f"innovations {size:.3g} times their predicted size; w or v is too {fault} (or is w PerSample?)")
    mean, std = e.mean(), e.std()
    if std > 0 and size >= least_size:
        if len(e) >= 20 and abs(mean / std) > max(0.25, SURE / root):
            found.append(f"innovations biased by {mean:+.2g} standard deviations; check g and h")
        centred = (e - mean) / std
        lags = range(1, 2 + min(len(e) // 10, MOST_LAGS - 1))
        correlations = np.array([centred[lag:] @ centred[:-lag] / len(e) for lag in lags])
        if (sizes := np.abs(correlations)).max() > max(0.15, SURE / root):
            lag = 1 if sizes[0] > max(0.15, SURE / root) else 1 + sizes.argmax()
            apart = "from one sample to the next" if lag == 1 else f"{lag} samples apart"
            found.append(f"innovations correlated {apart} ({correlations[lag - 1]:+.2f}); check g and v")
    return found


def _channels(whitened: np.ndarray | None) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each channel that has samples, which those are, and their innovations."""
    for channel, e in enumerate(() if whitened is None else whitened.T):
        if (seen := ~np.isnan(e)).any():
            yield channel, seen, e[seen]


def wild_run(e: np.ndarray, dof: float) -> int | None:
    """Where heavy tails cannot explain so many large innovations of one sign in a row, if anywhere."""
    if dof == math.inf:
        return None
    from scipy import special  # which is slow to import

    for length in range(3, min(len(e), LONGEST_RUN) + 1):
        runs = sliding_window_view(e, length)
        least = np.maximum(runs.min(axis=1), -runs.max(axis=1))
        if least.max() > WILD and 2 * len(e) * special.stdtr(dof, -least.max()) ** length < RARE:
            return int(least.argmax())
    return None


def has_wild_run(whitened: np.ndarray, dof: float) -> bool:
    return any(wild_run(e, dof) is not None for _, _, e in _channels(whitened))


def model_misfits(t: np.ndarray, whitened: np.ndarray | None, dof: float) -> list[str]:
    found = []
    for channel, seen, e in _channels(whitened):
        if _outliers(e, dof):
            size, time = np.abs(e).max(), t[seen][np.abs(e).argmax()]
            outlier = f"an outlier of {size:.3g} standard deviations at t = {time:g}; try w=StudentT(...)"
            found.append(f"channel {channel} has {outlier}")
        if (first := wild_run(e, dof)) is not None:
            found.append(
                f"channel {channel} has a run of wild samples on one side from t = {t[seen][first]:g}; if the state "
                "jumped there, the filter lags far behind it: use a larger v, or regimes"
            )
        found += [f"channel {channel} has {departure}" for departure in _departures(e, dof, 0.0)]
    return found


def rejections(whitened: np.ndarray | None, dof: float) -> list[str]:
    """The misfits that wrong parameters can cause: not outliers, nor data that the model follows all too well."""
    return [
        f"channel {channel} has {one}" for channel, _, e in _channels(whitened) for one in _departures(e, dof, 0.85)
    ]


def is_skewed(whitened: np.ndarray | None) -> bool:
    """Whether some channel's innovations are, even with any outliers drawn in."""
    for _, _, e in _channels(whitened):
        centred = np.clip(e, -WILD, WILD)
        centred -= centred.mean()
        if abs(np.mean(centred**3)) > max(0.3, SURE * math.sqrt(6 / len(e))) * centred.std() ** 3:
            return True
    return False


def total_error(variances: ArrayLike) -> float:
    """The standard error of a log-likelihood, from what each sample added to its variance, which may be negative."""
    return math.sqrt(max(np.asarray(variances).sum(), 0.0))


def error_shares(mc_error: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """The Monte Carlo error over the spread, where that is more than rounding."""
    return mc_error / np.maximum(std, 1e-12 * np.abs(mean) + 1e-140)


def particle_misfits(t: np.ndarray, ess: np.ndarray, shares: np.ndarray) -> list[str]:
    """A peak that is lost leaves no trace in later particles, so a doubt at any time is a doubt from then on."""
    found = []
    if ess.min() < FEWEST_EFFECTIVE:
        found.append(
            f"only {ess.min():.1f} particles counted at t = {t[ess.argmin()]:g}; check the model there, or use more"
        )
    lasting = sliding_window_view(shares, min(LASTING, len(t)), axis=0).mean(axis=2)
    is_large = shares > 2 * LARGE_SHARE
    is_large[-len(lasting) :] |= lasting > LARGE_SHARE
    if is_large.any():
        first, state = np.argwhere(is_large)[0]
        found.append(
            f"the Monte Carlo error of state {state} reaches {shares[:, state].max():.2f} of its spread, and is large "
            f"first at t = {t[first]:g}; if the law has several modes, one may have been lost. Use ten times the "
            "particles and compare two seeds; or use UKF, or Grid for one or two states"
        )
    return found
