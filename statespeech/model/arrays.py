"""Checks on the numbers that users hand over."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statespeech.errors import ModelError

PLAIN = {float, int, np.float64, np.ndarray}


def _is_missing(value: Any) -> bool:
    return value is None or value is np.ma.masked or type(value).__name__ == "NAType"  # pandas' own mark


def _stack(values: Any) -> np.ndarray:
    """Row by row, as NumPy would drop the rows' masks."""
    rows = [None if _is_missing(row) else _floats(row) for row in values]
    missing = np.full(next((row.shape for row in rows if row is not None), ()), np.nan)
    return np.array([missing if row is None else row for row in rows])


def _floats(values: Any) -> np.ndarray:
    if isinstance(values, list | tuple) and not set(map(type, values)) <= PLAIN:
        return _stack(values)
    array = np.asarray(values)
    if array.dtype.kind in "mM" or hasattr(values, "isoformat"):
        raise TypeError(
            'it holds dates or durations: count them in a unit, as (dates - origin) / np.timedelta64(1, "D")'
        )
    if array.dtype == object and array.ndim:
        array = _stack(array)
    elif array.dtype.kind not in "biufO":
        raise TypeError(f"its type is {array.dtype}")
    array = np.asarray(array, float, order="C")
    return np.where(values.mask, np.nan, array) if isinstance(values, np.ma.MaskedArray) else array


def as_floats(name: str, values: Any) -> np.ndarray:
    """A contiguous array of doubles, which may share the original's memory. None and masked values become NaN."""
    try:
        return np.ascontiguousarray(array) if (array := _floats(values)).ndim else array
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be an array of real numbers ({error})") from None


def frozen(name: str, values: Any) -> np.ndarray:
    """A finite, read-only copy."""
    array = as_floats(name, values).copy()
    if not np.isfinite(array).all():
        raise ModelError(f"{name} must be finite, but holds {array[~np.isfinite(array)].flat[0]}")
    array.flags.writeable = False
    return array


def names(name: str, given: Any) -> tuple[str, ...]:
    labels = (given,) if isinstance(given, str) else tuple(given)
    if not all(isinstance(label, str) for label in labels) or len(set(labels)) < len(labels):
        raise ModelError(f"{name} must list names that all differ, not {given!r}")
    return labels


def component_numbers(name: str, given: Any, states: Sequence[str] | None, size: int) -> np.ndarray:
    """Those of some components of the state, which may be given by name."""
    numbers: dict[Any, int] = {i: i % size for i in range(-size, size)} | {
        label: i for i, label in enumerate(states or ())
    }
    given = np.atleast_1d(np.array(given, object)).tolist()
    if not all(
        isinstance(one, str | int | np.integer) and not isinstance(one, bool) and one in numbers for one in given
    ):
        raise ModelError(f"{name} must list components of the state, from 0 to {size - 1} or by name, not {given!r}")
    return np.array([numbers[one] for one in given], np.int64)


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
