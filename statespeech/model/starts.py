"""Laws for the state at the first time."""

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError
from statespeech.model.arrays import covariance_factor, frozen


class Gaussian:
    """A normal law with this mean (d,), and either `std` (a number or (d,)) or `cov` (d, d).

    With neither, or with zeros, the start is known exactly.
    """

    is_gaussian = True

    def __init__(self, mean: ArrayLike, std: ArrayLike | None = None, cov: ArrayLike | None = None) -> None:
        self.mean = np.atleast_1d(frozen("the start's mean", mean))
        size = len(self.mean)
        if self.mean.ndim != 1 or size == 0:
            raise ModelError(f"the start's mean must be a number or a vector, not of shape {self.mean.shape}")
        if std is not None and cov is not None:
            raise ModelError("give a Gaussian either std or cov, not both")
        name = "the start's std" if cov is None else "the start's cov"
        spread = frozen(name, cov if cov is not None else 0.0 if std is None else std)
        if spread.shape not in ((), (size,), *([] if cov is None else [(size, size)])):
            raise ModelError(f"{name} has shape {spread.shape}, but its mean has {size} components")
        if spread.ndim == 2:
            self.factor = np.linalg.qr(covariance_factor(name, spread).T).R.T
        elif (spread < 0).any():
            raise ModelError(f"{name} must not be negative")
        else:
            self.factor = np.eye(size) * (spread if cov is None else np.sqrt(spread))
        self.factor.flags.writeable = False  # lower triangular

    @property
    def cov(self) -> np.ndarray:
        return self.factor @ self.factor.T

    @property
    def std(self) -> np.ndarray:
        return np.sqrt((self.factor**2).sum(axis=1))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, d) independent draws."""
        return self.mean + rng.standard_normal((count, len(self.mean))) @ self.factor.T

    def __repr__(self) -> str:
        return f"Gaussian(mean={self.mean}, std={self.std})"
