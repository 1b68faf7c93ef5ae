"""Checks on the numbers that users hand over."""

from typing import Any

import numpy as np

from statespeech.errors import ModelError


def as_floats(name: str, values: Any) -> np.ndarray:
    """A contiguous array of doubles, in which masked values are NaN. It may share the original's memory."""
    try:
        if np.asarray(values).dtype.kind not in "biufO":
            raise TypeError(f"its type is {np.asarray(values).dtype}")
        if hasattr(values, "iloc"):  # pandas, whose own mark for a missing value is not a number
            values = values.to_numpy(float, na_value=np.nan)
        if hasattr(values, "filled"):
            values = values.astype(float).filled(np.nan)
        return np.asarray(values, float, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be an array of real numbers ({error})") from None


def frozen(name: str, values: Any) -> np.ndarray:
    """A finite, read-only copy."""
    array = as_floats(name, values).copy()
    if not np.isfinite(array).all():
        raise ModelError(f"{name} must be finite, but holds {array[~np.isfinite(array)].flat[0]}")
    array.flags.writeable = False
    return array


def covariance_factor(name: str, cov: np.ndarray) -> np.ndarray:
    """A square matrix S with S Sᵀ = cov, which may be singular."""
    if cov.ndim != 2 or cov.shape[0] != cov.shape[1]:
        raise ModelError(f"{name} must be a square matrix, not of shape {cov.shape}")
    std = np.sqrt(np.abs(np.diag(cov)))
    scale = np.where(std > 0, std, 1.0)
    correlation = cov / np.outer(scale, scale)  # so that the tolerances do not depend on units
    values, vectors = np.linalg.eigh(correlation)
    if np.abs(correlation - correlation.T).max() > 1e-6 or values[0] < -1e-9:
        raise ModelError(f"{name} must be symmetric and positive semi-definite")
    return std[:, None] * vectors * np.sqrt(np.where(values > 1e-15 * len(cov), values, 0))
