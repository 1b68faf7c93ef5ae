"""Quantiles and densities of single components. They are readers, as in `expectations`."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError
from statespeech.model.arrays import frozen

CELLS = 1024  # of a kernel density estimate; the particles' range takes the middle half
BANDWIDTHS = np.geomspace(1.5, CELLS / 16, 20)  # that are tried, in cells
KERNELS = np.exp(-2 * (math.pi * BANDWIDTHS[:, None] * np.fft.rfftfreq(CELLS)) ** 2)

normal_quantile = np.vectorize(NormalDist().inv_cdf, [float])


def _distribution(x: np.ndarray, weights: np.ndarray, on_lattice: bool) -> tuple[np.ndarray, np.ndarray]:
    """Values in order, and the probability below each. A point counts half of its own, and a node fills its cell."""
    if on_lattice and (cell := abs(x[1] - x[0])):
        x, weights = x[weights > 0], weights[weights > 0]
        edges = np.concatenate([x - cell / 2, x + cell / 2])
        order = np.argsort(edges)
        heights = np.cumsum(np.concatenate([weights, -weights])[order]).clip(0) / cell
        return edges[order], np.concatenate([[0], np.cumsum(heights[:-1] * np.diff(edges[order]))])
    values, places = np.unique(x[weights > 0], return_inverse=True)
    masses = np.bincount(places, weights[weights > 0])
    return values, np.cumsum(masses) - masses / 2


def _kernel_estimate(values: np.ndarray, below: np.ndarray, squares: float) -> tuple[np.ndarray, np.ndarray]:
    """A `_distribution` of particles whose weights have this sum of squares, smoothed by a Gaussian kernel.

    The bandwidth is chosen by least-squares cross-validation, so sharp peaks and edges keep it narrow.
    """
    edges = values[0] + (values[-1] - values[0]) * np.linspace(-0.5, 1.5, CELLS + 1)
    spectrum = np.fft.rfft(np.diff(np.interp(edges, values, below, left=0, right=1)))
    power = np.abs(spectrum) ** 2
    best = np.argmin((1 - squares) * KERNELS**2 @ power - 2 * KERNELS @ (power - squares))
    if best == 0 or len(values) == 1:
        return values, below
    return edges, np.cumsum(np.r_[0, np.fft.irfft(spectrum * KERNELS[best])])


class Quantiles:
    def __init__(self, length: int, size: int, levels: ArrayLike, on_lattice: bool) -> None:
        self.levels, self.on_lattice = frozen("the quantiles' levels", levels), on_lattice
        if not ((self.levels > 0) & (self.levels < 1)).all():
            raise ModelError(f"quantiles must lie between 0 and 1, such as [0.05, 0.95], not {self.levels}")
        self.values = np.empty((*self.levels.shape, length, size))

    def __call__(self, rows: slice, points: np.ndarray, weights: np.ndarray) -> None:
        out = self.values[..., rows, :]
        for row, state in np.ndindex(out.shape[-2:]):
            values, below = _distribution(points[row, :, state], weights[row], self.on_lattice)
            out[..., row, state] = np.interp(self.levels, below, values)

    def from_gaussian(self, mean: np.ndarray, std: np.ndarray, cov: Any) -> None:
        with np.errstate(invalid="ignore"):  # a diffuse component has no quantiles
            self.values[:] = mean + np.multiply.outer(normal_quantile(self.levels), std)


class Marginal:
    """One component's density at `x`. From points, that is the mean density over the stretch nearest to each x."""

    def __init__(self, length: int, size: int, x: ArrayLike, state: int, on_lattice: bool) -> None:
        self.x, self.state, self.on_lattice = frozen("x", x), state, on_lattice
        if self.x.ndim != 1 or len(self.x) < 2 or not (np.diff(self.x) > 0).all():
            raise ModelError("x must be two or more increasing values of one component")
        if not -size <= state < size:
            raise ModelError(f"there is no component {state} in a state of {size}")
        padded = np.pad(self.x, 1, "reflect", reflect_type="odd")
        self.edges, self.values = (padded[1:] + padded[:-1]) / 2, np.empty((length, len(self.x)))

    def __call__(self, rows: slice, points: np.ndarray, weights: np.ndarray) -> None:
        for out, x, masses in zip(self.values[rows], points[:, :, self.state], weights):
            law = _distribution(x, masses, self.on_lattice)
            law = law if self.on_lattice else _kernel_estimate(*law, masses @ masses)
            below = np.interp(self.edges, *law, left=0, right=1)
            out[:] = np.diff(below).clip(0) / np.diff(self.edges)

    def from_gaussian(self, mean: np.ndarray, std: np.ndarray, cov: Any) -> None:
        mean, std = mean[:, [self.state]], std[:, [self.state]]
        with np.errstate(all="ignore"):
            density = np.exp(-(((self.x - mean) / std) ** 2) / 2) / (std * math.sqrt(2 * math.pi))
        self.values[:] = np.where(std > 0, density, np.diff(self.edges > mean) / np.diff(self.edges))
