"""Means of functions under a law at each time: Ramsay's πₜ(φ), eqs. 5 and 9.

Each reader takes some rows of a result, with their points (n, count, d) and weights (n, count), and fills those rows
of its `values`. A Gaussian law reaches them through a quadrature rule.
"""

from functools import cache
from typing import Any

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, TIME, walk
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.user_function import UserFunction
from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.kernels import Matrices, Matrix, Vector, block, kernel, page
from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.program import Program, run
from statespeech.model.series import Series
from statespeech.posterior.marginals import normal_quantile
from statespeech.runtime.points import WINDOW

NEGLIGIBLE = 1e-9  # φ need not be defined at points that weigh less than this in all


@kernel
def _apply(program: Program, t: Vector, inputs: Matrix, x: Matrices, z: Matrices, out: Matrices, count: int) -> None:
    for row in range(len(t)):
        program.known[TIME] = t[row]
        for i in range(inputs.shape[1]):
            program.known[FIRST_INPUT + i] = inputs[row, i]
        run(program, page(x, row), page(z, row), page(out, row), count)


@cache
def _normal_rule(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Points (n, size) and weights for a standard normal law. Unlike Gauss's rule, they suit a φ with jumps too."""
    if size == 0:
        return np.zeros((1, 0)), np.ones(1)
    if size <= 2:  # a Fibonacci lattice under a law twice as wide, so that it also reaches the tails
        slots = np.arange(4181)[:, None]
        z = 2 * normal_quantile((slots * np.array([1, 2584])[:size] % 4181 + 0.5) / 4181)
        weights = np.exp(-(z**2).sum(axis=1) * 3 / 8)
        return z, weights / weights.sum()
    from scipy.stats import qmc

    z = qmc.MultivariateNormalQMC(np.zeros(size), seed=0).random(2048)
    z = np.concatenate([z, -z])
    return z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / len(z))).T, np.full(len(z), 1 / len(z))  # exact for cubics


class Expectation:
    """`outputs` is φ, in the symbols of a model's equations."""

    def __init__(self, series: Series, outputs: np.ndarray, name: str) -> None:
        self.series, self.name, self.function = series, name, BlockFunction(outputs.flat)
        self.values = np.empty((len(series.t), *outputs.shape))

    @classmethod
    def of(cls, problem: Problem, function: Any, name: str = "φ") -> Expectation:
        if not callable(function):
            raise ModelError(f"{name} must be a function of the state, not {function!r}")
        part = UserFunction(name, function, ("x", "t"))
        if problem.model.regimes and "p" in part.wants:
            raise ModelError(f"{name} cannot name `p`, as the parameters depend on the regime")
        return cls(problem.series, problem.equations.trace(part).outputs, name)

    def evaluate(self, rows: slice, points: np.ndarray, weights: np.ndarray, normals: Any = None) -> np.ndarray:
        """φ at every point: (n, outputs, count). A φ that draws takes standard `normals` (n, draws, count)."""
        (length, count, size), t, inputs = points.shape, self.series.t[rows], self.series.inputs[rows]
        x, out = block(length, size, count), block(length, len(self.function.outputs), count)
        x[:, :, :count] = points.transpose(0, 2, 1)
        program = self.function.program("exact", count, np.zeros(FIRST_INPUT + inputs.shape[1]))
        z = x
        if normals is not None:
            z = block(*normals.shape)
            z[:, :, :count] = normals
        _apply(program, t, inputs, x, z, out, count)
        raise_pending()
        values = out[:, :, :count]
        if (undefined := ~np.isfinite(values)).any():
            lost = undefined.any(axis=1) * weights
            if lost.sum(axis=1).max() > NEGLIGIBLE:
                row = int(np.argmax(lost.sum(axis=1) > NEGLIGIBLE))
                place = f"x = {points[row, lost[row].argmax()]}, where the state may be at t = {t[row]:g}"
                raise NumericalError(f"{self.name} is not finite at {place}")
            values[undefined] = 0.0
        return values

    def __call__(self, rows: slice, points: np.ndarray, weights: np.ndarray) -> None:
        means = self.evaluate(rows, points, weights) @ weights[:, :, None]
        self.values[rows] = means.reshape(self.values[rows].shape)

    def from_gaussian(self, mean: np.ndarray, std: np.ndarray, cov: np.ndarray) -> None:
        read = sorted({node.detail for node in walk(self.function.outputs) if node.name == "state"})
        z, weights = _normal_rule(len(read))
        length = max(1, WINDOW // (len(z) * (mean.shape[1] + len(self.function.outputs))))
        for start in range(0, len(mean), length):
            rows = slice(start, start + length)
            spread = std[rows][:, read, None]
            scale = np.where(spread > 0, spread, 1.0)
            values, vectors = np.linalg.eigh(cov[rows][:, read][:, :, read] / scale / scale.transpose(0, 2, 1))
            points = np.repeat(mean[rows, :, None], len(z), axis=2)
            points[:, read] += (spread * vectors * np.sqrt(values.clip(0))[:, None]) @ z.T
            self(rows, points.transpose(0, 2, 1), np.broadcast_to(weights, (len(points), len(z))))
