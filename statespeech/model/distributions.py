"""Laws for the state at the first time."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError
from statespeech.kernels.random import standard_normals
from statespeech.model.arrays import as_floats, covariance_factor, frozen


class Law:
    """What the methods ask of a start."""

    is_gaussian = False
    is_diffuse = False  # whether some component has an infinite variance
    has_density = True  # whether `log_density` and `outline` may be called
    mean: np.ndarray  # (d,)
    factor: np.ndarray  # (d, d), lower triangular, of the covariance

    def _set_moments(self, mean: np.ndarray, cov: np.ndarray) -> None:
        matched = Gaussian(mean, cov=cov)
        self.mean, self.factor = matched.mean, matched.factor

    @property
    def cov(self) -> np.ndarray:
        return self.factor @ self.factor.T

    @property
    def std(self) -> np.ndarray:
        return np.sqrt((self.factor**2).sum(axis=1))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, d) independent draws."""
        raise NotImplementedError

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """(n,) at the points x (n, d)."""
        raise NotImplementedError

    def outline(self, depth: float) -> np.ndarray:
        """Points (k, d) outside whose hull the density is under exp(-depth) of its peak, or has no mass to speak of."""
        raise NotImplementedError

    def support(self) -> np.ndarray:
        """(2, d): bounds below and above each component."""
        return np.outer([-math.inf, math.inf], np.ones(len(self.mean)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(mean={self.mean}, std={self.std})"


def require_gaussian(start: Law) -> None:
    if not start.is_gaussian:
        raise ModelError(
            f"this method needs a Gaussian start, not {type(start).__name__}: "
            "use KushnerStratonovich or Grid, or settle for x0=Gaussian(start.mean, cov=start.cov)"
        )


def require_proper(start: Law, user: str) -> None:
    if start.is_diffuse:
        raise ModelError(
            f"{user} cannot take a diffuse start: give x0 a finite std, or use EKF or UKF on a model without regimes"
        )


def _without_infinite_variances(name: str, given: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A std or a cov with zeros in their place, and which components had them."""
    spread = as_floats(name, given)
    is_infinite = spread == math.inf
    if spread.ndim == 2:
        is_infinite &= np.eye(len(spread), spread.shape[1]) == 1
    return frozen(name, np.where(is_infinite, 0.0, spread)), is_infinite.diagonal() if spread.ndim == 2 else is_infinite


def _corners(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    return np.array(list(itertools.product(*np.transpose([low, high]))))


def _shares(name: str, weights: ArrayLike | None, count: int) -> np.ndarray:
    shares = np.ones(count) if weights is None else frozen(f"the weights of {name}", weights)
    if shares.shape != (count,) or (shares < 0).any() or not shares.any():
        raise ModelError(f"{name} needs {count} weights, none negative and not all zero")
    return shares / shares.sum()


class Gaussian(Law):
    """A normal law with this mean (d,), and either `std` (a number or (d,)) or `cov` (d, d).

    With neither, or with zeros, the start is known exactly. A component whose std or variance is `np.inf` is diffuse:
    nothing is known of it. `EKF` and `UKF` treat that exactly, in a linear model.
    """

    is_gaussian = True

    def __init__(self, mean: ArrayLike, std: ArrayLike | None = None, cov: ArrayLike | None = None) -> None:
        self.mean = np.atleast_1d(frozen("the start's mean", mean))
        given: tuple[Any, ...] = mean, std, cov
        self.names = [list(part.keys()) for part in given if hasattr(part, "keys")]  # from pandas
        size = len(self.mean)
        if self.mean.ndim != 1 or size == 0:
            raise ModelError(f"the start's mean must be a number or a vector, not of shape {self.mean.shape}")
        if std is not None and cov is not None:
            raise ModelError("give a Gaussian either std or cov, not both")
        name = "the start's std" if cov is None else "the start's cov"
        spread, diffuse = _without_infinite_variances(name, cov if cov is not None else 0.0 if std is None else std)
        if spread.shape not in ((), (size,), *([] if cov is None else [(size, size)])):
            raise ModelError(f"{name} has shape {spread.shape}, but its mean has {size} components")
        self.diffuse = np.broadcast_to(diffuse, size)  # (d,); `factor` has rows of zeros for these components
        self.is_diffuse = bool(diffuse.any())
        if spread.ndim == 2:
            if self.is_diffuse and (spread[diffuse].any() or spread[:, diffuse].any()):
                raise ModelError(f"{name} must have zeros in the rest of the row and column of an infinite variance")
            self.factor = np.linalg.qr(covariance_factor(name, spread).T).R.T
        elif (spread < 0).any():
            raise ModelError(f"{name} must not be negative")
        else:
            self.factor = np.eye(size) * (spread if cov is None else np.sqrt(spread))
        self.factor.flags.writeable = False
        self._is_diagonal = spread.ndim < 2 or not np.tril(self.factor, -1).any()

    @property
    def cov(self) -> np.ndarray:
        return np.where(np.diag(self.diffuse), math.inf, super().cov) if self.is_diffuse else super().cov

    @property
    def std(self) -> np.ndarray:
        return np.where(self.diffuse, math.inf, super().std) if self.is_diffuse else super().std

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        require_proper(self, "simulate, or a method that draws random states,")
        draws = standard_normals(rng, len(self.mean), count).T
        if self._is_diagonal:  # a matrix product would wake BLAS's threads, which then spin beside a run's own
            draws *= self.factor.diagonal()
        else:
            draws = draws @ self.factor.T
        return np.add(draws, self.mean, out=draws)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """For a singular law, this is the density within its support, up to a constant."""
        scale, pivots = np.where(self.std > 0, self.std, 1.0), np.abs(np.diag(self.factor))
        z = ((x - self.mean) / scale) @ np.linalg.pinv(self.factor / scale[:, None]).T
        return -(z**2).sum(axis=1) / 2 - np.log(math.sqrt(2 * math.pi) * pivots[pivots > 0]).sum()

    def outline(self, depth: float) -> np.ndarray:
        reach = np.full(len(self.mean), math.sqrt(2 * depth))
        return self.mean + _corners(-reach, reach) @ self.factor.T


class Uniform(Law):
    """Equally likely anywhere in the box from `low` (d,) to `high` (d,)."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        low, high = np.atleast_1d(frozen("a Uniform's low", low), frozen("a Uniform's high", high))
        if low.ndim != 1 or low.shape != high.shape or not (low < high).all():
            raise ModelError(f"a Uniform needs two vectors of one length with low < high, not {low} and {high}")
        self.low, self.high = low, high
        self._set_moments((low + high) / 2, (high - low) ** 2 / 12)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(self.low, self.high, (count, len(self.low)))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.where(((self.low <= x) & (x <= self.high)).all(axis=1), -np.log(self.high - self.low).sum(), -np.inf)

    def outline(self, depth: float) -> np.ndarray:
        return _corners(self.low, self.high)

    def support(self) -> np.ndarray:
        return np.array([self.low, self.high])


class Independent(Law):
    """One continuous SciPy distribution for each component, such as `Independent(scipy.stats.gamma(2))`."""

    def __init__(self, *components: Any) -> None:
        if not components or not all(hasattr(part, "logpdf") and hasattr(part, "ppf") for part in components):
            raise ModelError("Independent takes one continuous scipy.stats distribution for each component")
        self.components = components
        self._set_moments(*np.array([(part.mean(), part.var()) for part in components]).T)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([part.rvs(count, random_state=rng) for part in self.components])

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.sum([part.logpdf(column) for part, column in zip(self.components, x.T)], axis=0)

    def outline(self, depth: float) -> np.ndarray:
        return _corners(*np.transpose([part.ppf([1e-9, 1 - 1e-9]) for part in self.components]))

    def support(self) -> np.ndarray:
        return np.transpose([part.support() for part in self.components])


class Mixture(Law):
    """One of the laws in `parts`, chosen with odds `weights`, which are equal by default."""

    def __init__(self, parts: Sequence[Law], weights: ArrayLike | None = None) -> None:
        parts = tuple(parts)
        if not all(isinstance(part, Law) for part in parts) or len({len(part.mean) for part in parts}) != 1:
            raise ModelError("a Mixture needs one or more laws of one size, such as Gaussians; for points, use Samples")
        for part in parts:
            require_proper(part, "a Mixture")
        weights = _shares("a Mixture", weights, len(parts))
        self.parts, self.weights = [part for part, weight in zip(parts, weights) if weight], weights[weights > 0]
        self.has_density = all(part.has_density and np.diag(part.factor).all() for part in self.parts)
        mean = self.weights @ [part.mean for part in self.parts]
        spreads = [part.cov + np.outer(part.mean - mean, part.mean - mean) for part in self.parts]
        self._set_moments(mean, np.tensordot(self.weights, spreads, 1))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        counts = rng.multinomial(count, self.weights)
        return rng.permutation(np.concatenate([part.sample(n, rng) for part, n in zip(self.parts, counts)]))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce([part.log_density(x) + math.log(w) for part, w in zip(self.parts, self.weights)])

    def outline(self, depth: float) -> np.ndarray:
        return np.concatenate([part.outline(depth) for part in self.parts])

    def support(self) -> np.ndarray:
        bounds = np.concatenate([part.support() for part in self.parts])
        return np.array([bounds.min(axis=0), bounds.max(axis=0)])


class Samples(Law):
    """One of the `points` (n, d), such as the last particles of another run, chosen with odds `weights` (n,)."""

    has_density = False

    def __init__(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        points = frozen("the points of Samples", points)
        if points.ndim not in (1, 2) or not points.size:
            raise ModelError(f"Samples needs points of shape (n, d), not {points.shape}")
        self.points, self.weights = points.reshape(len(points), -1), _shares("Samples", weights, len(points))
        mean = self.weights @ self.points
        self._set_moments(mean, ((self.points - mean).T * self.weights) @ (self.points - mean))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.points, count, p=self.weights)
